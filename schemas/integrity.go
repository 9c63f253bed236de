package schemas

// Integrity says how far a run.json can be trusted. It is found when the file
// is opened, and is never written into it. A run that was made in this process has none.
type Integrity string

// The degrees of integrity.
const (
	// IntegrityIntact means that the content fits its checksum, and its verdict fits its results.
	IntegrityIntact Integrity = "intact"
	// IntegrityUnsealed means that the measurements are from release 0.1.0, which
	// wrote no checksum. Nothing is visibly wrong, but an edit would not show.
	IntegrityUnsealed Integrity = "unsealed"
	// IntegrityAltered means that the file was edited, was stripped of its checksum, or contradicts itself.
	IntegrityAltered Integrity = "altered"
)

// Altered reports whether nothing in the run can be relied on.
func (r *Run) Altered() bool { return r.Edited || r.Integrity == IntegrityAltered }

package schemas

// Import says where an imported run came from. In such a run, what the files do
// not say is absent, empty or 0, and the times are those of the import.
type Import struct {
	Files []ImportedFile `json:"files"`
	// What was inferred or left out, and what the files cannot show.
	Notes []string `json:"notes,omitempty"`
}

// ImportedFile is one file of another tool's results.
type ImportedFile struct {
	// As it was given.
	Path   string       `json:"path"`
	SHA256 string       `json:"sha256"`
	Format ImportFormat `json:"format"`
	// The program that wrote it, such as "nccl-tests 2.17.8".
	Tool string `json:"tool,omitempty"`
	// When it was measured, in the file's own words.
	MeasuredAt string `json:"measured_at,omitempty"`
}

// ImportFormat is a kind of file that muster imports.
type ImportFormat string

// The formats: what nccl-tests and rccl-tests print, what they write for -J and -Z, and CVS's run.json.
const (
	ImportTable       ImportFormat = "table"
	ImportJSONReport  ImportFormat = "json_report"
	ImportJSONRecords ImportFormat = "json_records"
	ImportCSVRecords  ImportFormat = "csv_records"
	ImportCVS         ImportFormat = "rccl_cvs.run.v1"
)

// Choices lists the valid values.
func (ImportFormat) Choices() []string {
	return names(ImportTable, ImportJSONReport, ImportJSONRecords, ImportCSVRecords, ImportCVS)
}

// CaseSource says where an imported case was read.
type CaseSource struct {
	File string `json:"file"`
	// The line on which its test starts; absent for a JSON document.
	Line int `json:"line,omitempty"`
	// The nodes that it ran on.
	Nodes []string `json:"nodes,omitempty"`
}

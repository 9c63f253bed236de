package schemas

import "time"

// Attempt is an earlier run that this one resumes, directly or through others.
type Attempt struct {
	// The first attempt is 1.
	Number int `json:"number"`
	// The id, checksum and verdict of that attempt's own run.json.
	RunID    string    `json:"run_id"`
	Checksum string    `json:"checksum,omitempty"`
	Status   RunStatus `json:"status"`
	// What the engineer gave as --note when starting it.
	Note       string    `json:"note,omitempty"`
	Tool       Tool      `json:"tool"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Why that run as a whole could not start or go on.
	Error string `json:"error,omitempty"`
}

// AttemptNumber counts this run and the ones that it resumes.
func (r *Run) AttemptNumber() int { return len(r.Attempts) + 1 }

// StageAttempt is a result of a stage that a later attempt has replaced. It
// stays on record, and has no bearing on the verdict.
type StageAttempt struct {
	// The unit as it was. For a stage that could not start, it has the stage's nodes and error.
	Unit      Unit       `json:"unit"`
	Cases     []Case     `json:"cases,omitempty"`
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
	// The digest of the settings that the stage had at the time.
	Settings string `json:"settings,omitempty"`
	// The number of the attempt that replaced it, and why the result did not carry over.
	ReplacedBy int    `json:"replaced_by"`
	Reason     string `json:"reason"`
}

// Identity holds short digests of a node as a stage found it. A result carries
// over into a later attempt only while they stay the same.
type Identity struct {
	// The machine's name and id, its processors and its memory.
	Machine string `json:"machine,omitempty"`
	// The GPUs and the NICs, with their serial numbers and firmware.
	GPUs string `json:"gpus,omitempty"`
	NICs string `json:"nics,omitempty"`
	// The kernel, the GPU driver, the collective library and its plugin.
	Software string `json:"software,omitempty"`
	// The env script and the variables that it leaves.
	Environment string `json:"environment,omitempty"`
}

package schemas

import "time"

// RunSchemaVersion is the format of the run.json that this release writes.
const RunSchemaVersion = "muster.run.v1"

// Run is the content of run.json.
type Run struct {
	SchemaVersion string `json:"schema_version"`
	Suite         string `json:"suite"`
	// "sha256:" and the hash of the canonical content. It is no signature. Release 0.1.0 wrote none.
	Checksum string `json:"checksum,omitempty"`
	// Integrity says how far the file that was read can be trusted.
	Integrity Integrity `json:"-"`
	// Edited is true if Integrity is [IntegrityAltered]. Ask [Run.Altered], which knows both.
	Edited bool `json:"-"`
	// The subcommand that made the run.
	Command string `json:"command"`
	// The name of the run's directory.
	RunID     string    `json:"run_id"`
	Tool      Tool      `json:"tool"`
	StartedAt time.Time `json:"started_at"`
	// Absent while the run goes on, or if the runner was killed.
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Summary    Summary   `json:"summary"`
	// Why the run as a whole could not start or go on.
	Error   string   `json:"error,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	// Absent if auto found no library.
	Backend     Backend       `json:"backend,omitempty"`
	Topology    Topology      `json:"topology"`
	Cluster     ClusterRecord `json:"cluster"`
	Config      Config        `json:"config"`
	Environment Environment   `json:"environment"`
	Preflight   []Check       `json:"preflight"`
	// The steps of the plan, in order. Absent in an imported run, and before release 0.3.0.
	Stages []Stage `json:"stages,omitempty"`
	// Every planned case, whether it ran or not.
	Cases []Case `json:"cases"`
	// Whether every node confirmed that no process is left.
	Cleanup *Check `json:"cleanup,omitempty"`
	// The nodes that were left out, and whether the run shrank for it.
	Exclusion *Exclusion `json:"exclusion,omitempty"`
	// What `muster diagnose` found, or the diagnosis that a failed gate started.
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
	// The verdict of `muster ab` on its two sides.
	Comparison *Comparison `json:"comparison,omitempty"`
	// What the engineer gave as --note.
	Note string `json:"note,omitempty"`
	// The earlier runs that this one resumes, oldest first.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Present if another tool made the measurements.
	Imported *Import `json:"imported,omitempty"`
	// Present in a copy that `muster judge` made with other thresholds.
	Rejudged *Rejudged `json:"rejudged,omitempty"`
}

// Recount gives the summary with the counts that follow from the cases.
func (r *Run) Recount() Summary {
	counts := map[CaseStatus]int{}
	for _, c := range r.Cases {
		counts[c.Status]++
	}
	return Summary{
		CasesTotal: len(r.Cases), CasesPassed: counts[CasePassed], CasesFailed: counts[CaseFailed],
		CasesSkipped: counts[CaseSkipped], OverallStatus: r.Summary.OverallStatus,
	}
}

// Rejudged ties a copy to the run that made its measurements.
type Rejudged struct {
	// The id, checksum and verdict of that run.
	RunID    string    `json:"run_id"`
	Checksum string    `json:"checksum,omitempty"`
	Status   RunStatus `json:"status"`
	At       time.Time `json:"at"`
	By       Tool      `json:"by"`
}

// Tool identifies the build of muster.
type Tool struct {
	Version string `json:"version"`
	Commit  string `json:"commit"`
}

// Topology says how ranks are laid out: rank r is on node r / ranks_per_node.
type Topology struct {
	NumRanks      int `json:"num_ranks"`
	RanksPerNode  int `json:"ranks_per_node"`
	RequiredNodes int `json:"required_nodes"`
}

// Summary counts the cases and gives the verdict.
type Summary struct {
	CasesTotal    int       `json:"cases_total"`
	CasesPassed   int       `json:"cases_passed"`
	CasesFailed   int       `json:"cases_failed"`
	CasesSkipped  int       `json:"cases_skipped"`
	OverallStatus RunStatus `json:"overall_status"`
}

// RunStatus is the verdict on a run.
type RunStatus string

// The states of a run.
const (
	RunRunning      RunStatus = "running"
	RunPassed       RunStatus = "passed"
	RunFailed       RunStatus = "failed"
	RunError        RunStatus = "error"
	RunInconclusive RunStatus = "inconclusive"
	RunInterrupted  RunStatus = "interrupted"
)

// Choices lists the valid values.
func (RunStatus) Choices() []string {
	return names(RunRunning, RunPassed, RunFailed, RunError, RunInconclusive, RunInterrupted)
}

// Environment is what the ranks were started with, before any case's variables.
type Environment struct {
	EnvScript       string `json:"env_script,omitempty"`
	EnvScriptSHA256 string `json:"env_script_sha256,omitempty"`
	// The variables that bear on the result, as most nodes have them.
	CapturedVars Env `json:"captured_vars"`
	// The nodes that depart from the above.
	Differences []EnvDifference `json:"differences,omitempty"`
	// Whether the ranks turned on the library's encryption.
	TLS bool `json:"tls"`
}

// EnvDifference is how one node's environment departs from the common one.
type EnvDifference struct {
	Node            string     `json:"node"`
	EnvScript       string     `json:"env_script,omitempty"`
	EnvScriptSHA256 string     `json:"env_script_sha256,omitempty"`
	Set             Env        `json:"set,omitempty"`
	Unset           []Variable `json:"unset,omitempty"`
}

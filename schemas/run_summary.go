package schemas

import "time"

// SummarySchemaVersion is the format of what `--output json` prints. Like run.json, it only gains fields.
const SummarySchemaVersion = "muster.summary.v1"

// RunSummary is the short account of a run that `--output json` prints.
type RunSummary struct {
	SchemaVersion string `json:"schema_version"`
	RunID         string `json:"run_id"`
	// The subcommand that made the run.
	Command string `json:"command"`
	// The verdict. Only "passed" is a pass.
	Verdict RunStatus `json:"verdict"`
	// What has become of the process that carries out the run.
	Runner     RunnerState `json:"runner"`
	StartedAt  time.Time   `json:"started_at"`
	FinishedAt time.Time   `json:"finished_at,omitzero"`
	// The first attempt is 1, and each --resume adds one.
	Attempt int `json:"attempt"`
	// The runner's last report. Absent once the run has ended.
	Progress *LiveProgress  `json:"progress,omitempty"`
	Stages   []StageSummary `json:"stages"`
	Nodes    NodeLists      `json:"nodes"`
	// What keeps the run from passing. Empty exactly if it has passed.
	Reasons []ReasonSummary `json:"reasons"`
	Paths   RunPaths        `json:"paths"`
}

// RunnerState says what has become of the process that carries out a run.
type RunnerState string

// The states of a runner.
const (
	// RunnerAlive is a runner that is still at work.
	RunnerAlive RunnerState = "alive"
	// RunnerEnded is a runner that has finished run.json and the reports.
	RunnerEnded RunnerState = "ended"
	// RunnerKilled is a runner that is gone, and has not finished run.json.
	RunnerKilled RunnerState = "killed"
	// RunnerSilent is a runner on another machine that gives no sign of life. It may be dead or only cut off.
	RunnerSilent RunnerState = "silent"
)

// Choices lists the valid values.
func (RunnerState) Choices() []string {
	return names(RunnerAlive, RunnerEnded, RunnerKilled, RunnerSilent)
}

// LiveProgress is where a run stands.
type LiveProgress struct {
	// When the runner reported this, by its own clock.
	At time.Time `json:"at"`
	// The current stage, and its place among all stages, from 1.
	Stage       string `json:"stage"`
	StageNumber int    `json:"stage_number"`
	Stages      int    `json:"stages"`
	Activity    string `json:"activity"`
	// The fraction of the current stage that is over.
	Done float64 `json:"done"`
	// The least time that the run still needs: what the durations of this stage and the later ones ask for.
	SecondsLeft float64 `json:"seconds_left"`
	// The latest bus bandwidth at the largest size, in GB/s.
	BusBW float64 `json:"bus_bw,omitempty"`
	// The cases, and the units and stages without a failed case, that have failed so far.
	Failures int `json:"failures"`
}

// StageSummary is the verdict on one stage.
type StageSummary struct {
	Name             string      `json:"name"`
	Kind             StageKind   `json:"kind"`
	Status           StageStatus `json:"status"`
	Units            int         `json:"units"`
	UnitsPassed      int         `json:"units_passed"`
	RequiredDuration Duration    `json:"required_duration,omitempty"`
	ActualDuration   Duration    `json:"actual_duration,omitempty"`
	// The nodes that this stage has found at fault.
	BadNodes []string `json:"bad_nodes"`
}

// NodeLists sorts a run's nodes by what it has shown of them. Each node is in one list.
type NodeLists struct {
	// These have passed every stage that they were planned for.
	Good []string `json:"good"`
	// Some stage has found these at fault.
	Bad []string `json:"bad"`
	// These are not at fault, but a stage with them has not passed or has not run.
	Undecided []string `json:"undecided"`
	// These are in the cluster file, and were left out of the run.
	NotTested []string `json:"not_tested"`
}

// ReasonSummary is one thing that keeps a run from passing.
type ReasonSummary struct {
	// Such as "case_failed", "preflight" or "error".
	Kind   string    `json:"kind"`
	Stage  string    `json:"stage,omitempty"`
	CaseID string    `json:"case_id,omitempty"`
	Check  CheckName `json:"check,omitempty"`
	Nodes  []string  `json:"nodes,omitempty"`
	Text   string    `json:"text"`
}

// RunPaths says where a run's files are. It is empty if run.json could be written nowhere.
type RunPaths struct {
	Directory string `json:"directory,omitempty"`
	RunFile   string `json:"run_json,omitempty"`
	// The reports that are beside run.json, by format.
	Reports map[ReportFormat]string `json:"reports,omitempty"`
	// What a detached run has printed.
	Output string `json:"output,omitempty"`
}

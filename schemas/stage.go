package schemas

import "time"

// Stage is one step of a run's plan, and what became of it.
type Stage struct {
	Name   string      `json:"name"`
	Kind   StageKind   `json:"kind"`
	Scope  Scope       `json:"scope"`
	Status StageStatus `json:"status"`
	// How far the stage has come.
	Progress   Progress  `json:"progress"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// The time that the config asks the stage to last, if it asks for one.
	RequiredDuration Duration `json:"required_duration,omitempty"`
	// The time that the stage's work took, without its preflight.
	ActualDuration Duration `json:"actual_duration,omitempty"`
	// The sets of nodes that were tested together.
	Units []Unit `json:"units,omitempty"`
	StageResult
}

// StageResult is the part of a stage's record that a run of one stage keeps in
// its top-level fields instead. [Run.StageViews] finds it in either place.
type StageResult struct {
	// Why the stage as a whole could not start or go on.
	Error   string   `json:"error,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	// The ranks of the whole stage.
	Topology  Topology `json:"topology,omitzero"`
	Preflight []Check  `json:"preflight,omitempty"`
	// What a diagnosis found: the stage's own, or one that a missed gate started.
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
	// The verdict of `muster ab` on its two sides.
	Comparison *Comparison `json:"comparison,omitempty"`
}

// Unit is a set of nodes that a stage tested together.
type Unit struct {
	// In the order of their ranks.
	Nodes  []string    `json:"nodes"`
	Status StageStatus `json:"status"`
}

// StageKind says what a stage does.
type StageKind string

// The kinds of stage.
const (
	KindCollective StageKind = "collective"
	KindPreflight  StageKind = "preflight"
	KindAB         StageKind = "ab"
	KindDiagnose   StageKind = "diagnose"
	KindTransport  StageKind = "transport"
)

// Choices lists the valid values.
func (StageKind) Choices() []string {
	return names(KindCollective, KindPreflight, KindAB, KindDiagnose, KindTransport)
}

// Scope says which nodes a stage tests together.
type Scope string

// The scopes.
const (
	ScopeCluster Scope = "cluster"
)

// Choices lists the valid values.
func (Scope) Choices() []string { return names(ScopeCluster) }

// StageStatus is the verdict on a stage or a unit: any [RunStatus], or skipped.
type StageStatus string

// The states of a stage or a unit.
const (
	StageRunning      = StageStatus(RunRunning)
	StagePassed       = StageStatus(RunPassed)
	StageFailed       = StageStatus(RunFailed)
	StageError        = StageStatus(RunError)
	StageInconclusive = StageStatus(RunInconclusive)
	StageInterrupted  = StageStatus(RunInterrupted)
	StageSkipped      = StageStatus("skipped")
)

// Choices lists the valid values.
func (StageStatus) Choices() []string {
	return names(StageRunning, StagePassed, StageFailed, StageError, StageInconclusive, StageInterrupted, StageSkipped)
}

// Progress says how much of a stage's or a case's planned work was done. It says nothing of the result.
type Progress string

// The degrees of progress.
const (
	// ProgressPending means that the work has not begun.
	ProgressPending Progress = "pending"
	// ProgressPartial means that the work has begun, and has not reached its end.
	ProgressPartial Progress = "partial"
	// ProgressComplete means that nothing is left to do, whether the work went well or not.
	ProgressComplete Progress = "complete"
	// ProgressInapplicable means that the work cannot be done on this system, as a GPU test on the host backend.
	ProgressInapplicable Progress = "inapplicable"
)

// Choices lists the valid values.
func (Progress) Choices() []string {
	return names(ProgressPending, ProgressPartial, ProgressComplete, ProgressInapplicable)
}

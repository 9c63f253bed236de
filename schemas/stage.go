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
	// The nodes that failed here and were left out of the later stages.
	Excluded []string `json:"excluded,omitempty"`
	// The spares that took the place of nodes which earlier stages had excluded.
	Spares []string `json:"spares,omitempty"`
	// Why the stage did not run in this attempt.
	SkipReason string `json:"skip_reason,omitempty"`
	StageResult
	// What the ranks were started with, if that differs from the run's environment.
	Environment *Environment `json:"environment,omitempty"`
	// For kind burn: how each figure was measured, by its name.
	Methods map[string]string `json:"methods,omitempty"`
	// A digest of the settings that bear on the stage's results.
	Settings string `json:"settings,omitempty"`
	// Each node as the stage found it, by name.
	Identities map[string]Identity `json:"identities,omitempty"`
	// The results that later attempts have replaced, oldest first.
	Attempts []StageAttempt `json:"attempts,omitempty"`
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
	// How far the unit's work has come.
	Progress Progress `json:"progress,omitempty"`
	// For scope rack: the rack.
	Rack string `json:"rack,omitempty"`
	// For scope pair: the node of a failed pair that this unit tries again, with a partner that has passed.
	RetestOf string `json:"retest_of,omitempty"`
	// The number of the attempt that did the unit's work, or the last piece of it.
	Attempt    int       `json:"attempt,omitempty"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// The time that the work took, and in how many attempts it ran if that is more than one.
	Duration Duration `json:"duration,omitempty"`
	Pieces   int      `json:"pieces,omitempty"`
	// Why the unit could not start or go on. For scope cluster, that is the stage's error instead.
	Error   string   `json:"error,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	// The checks of a kind of stage that has no cases.
	Checks []Check `json:"checks,omitempty"`
	UnitResults
}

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

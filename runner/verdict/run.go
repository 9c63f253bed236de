package verdict

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
)

// An Outcome is the verdict on a run and on each of its parts.
type Outcome struct {
	// Status gives the exit code. An altered run has failed.
	Status schemas.RunStatus
	// Stages go with [schemas.Run.StageViews].
	Stages []StageOutcome
	// Cases go with the run's cases.
	Cases []schemas.CaseStatus
	// Reasons are in the order of the run. There is none exactly if the run has passed.
	Reasons []Reason
}

// A StageOutcome is the verdict on a stage and on its units.
type StageOutcome struct {
	Name   string
	Kind   schemas.StageKind
	Status schemas.StageStatus
	Units  []schemas.Unit
}

// Has reports whether there is a reason of that kind.
func (o Outcome) Has(kind ReasonKind) bool { return hasReason(o.Reasons, kind) }

// Conclude gives the verdict on a recorded run. Every reader of a run uses it. The
// verdict follows from the results, but is never better than the one on record.
func Conclude(run *schemas.Run) Outcome {
	outcome := judgeRun(run)
	for i, view := range run.StageViews() {
		stage := &outcome.Stages[i]
		stage.Status = withRecorded(stage.Status, view.Status)
		allPassed := stage.Status == schemas.StagePassed
		for j, unit := range view.Units {
			stage.Units[j].Status = withRecorded(stage.Units[j].Status, unit.Status)
			allPassed = allPassed && stage.Units[j].Status == schemas.StagePassed
		}
		if !allPassed && len(outcome.Reasons) == 0 && run.Summary.OverallStatus == schemas.RunPassed {
			text := "the stage, or one of its units, is not recorded as passed"
			outcome.Reasons = []Reason{{Kind: ReasonRecorded, Status: schemas.RunError, Stage: view.Name, Text: text}}
		}
	}

	derived := schemas.StageStatus(statusOf(outcome.Reasons))
	outcome.Status = schemas.RunStatus(withRecorded(derived, schemas.StageStatus(run.Summary.OverallStatus)))
	if gravity(outcome.Status) < 0 {
		outcome.Status = schemas.RunError
	}
	outcome.Reasons = append(recordedReasons(run, outcome), outcome.Reasons...)

	if run.Altered() {
		outcome.Status = schemas.RunFailed
		altered := Reason{Kind: ReasonAltered, Status: schemas.RunFailed, Text: "the run was changed after muster wrote it"}
		outcome.Reasons = append([]Reason{altered}, outcome.Reasons...)
	}
	return outcome
}

// withRecorded joins the status that follows from the results with the one on record.
// Only the record can tell that the work still goes on, or was interrupted.
func withRecorded(derived, recorded schemas.StageStatus) schemas.StageStatus {
	switch {
	case recorded == schemas.StageRunning || recorded == schemas.StageInterrupted:
		return recorded
	case recorded == schemas.StagePassed || derived == schemas.StageFailed || derived == schemas.StageSkipped:
		return derived
	case slices.Contains(recorded.Choices(), string(recorded)):
		return recorded
	default:
		return schemas.StageError
	}
}

// recordedReasons explains a status that does not follow from the results.
func recordedReasons(run *schemas.Run, outcome Outcome) []Reason {
	status := outcome.Status
	switch {
	case status == schemas.RunRunning:
		return []Reason{{Kind: ReasonRunning, Status: status, Text: "the run is still going on, or muster was killed"}}
	case status == schemas.RunInterrupted:
		return []Reason{{Kind: ReasonInterrupted, Status: status, Text: "the run was interrupted"}}
	case gravity(status) > gravity(statusOf(outcome.Reasons)):
		text := fmt.Sprintf("the run is recorded as %q", run.Summary.OverallStatus)
		return []Reason{{Kind: ReasonRecorded, Status: status, Text: text}}
	default:
		return nil
	}
}

// judgeRun gives the verdict that follows from the results of a run that has ended.
func judgeRun(run *schemas.Run) Outcome {
	outcome := Outcome{Reasons: resultReasons(resultOutsideStages(run))}
	inStage := make([]bool, len(run.Cases))
	for _, view := range run.StageViews() {
		judged := judgeStage(view)
		outcome.Stages = append(outcome.Stages, judged.outcome(view))
		outcome.Reasons = append(outcome.Reasons, judged.reasons...)
		if len(judged.reasons) == 0 {
			outcome.Reasons = append(outcome.Reasons, exclusionReasons(view)...)
		}
		for _, index := range view.CaseIndexes {
			inStage[index] = true
		}
	}
	for i, c := range run.Cases {
		outcome.Cases = append(outcome.Cases, recordedCaseStatus(c))
		if !inStage[i] {
			text := fmt.Sprintf("the case belongs to stage %q, which the run does not have", c.Stage)
			outcome.Reasons = append(outcome.Reasons, Reason{Kind: ReasonUnknownStage, Status: schemas.RunError, Case: &i, Text: text})
			outcome.Reasons = append(outcome.Reasons, caseReasons(c, i, true)...)
		}
	}
	for i, reason := range outcome.Reasons {
		// An import's error is a failure of the other tool that belongs to none of its tests.
		if run.Imported != nil && reason.Kind == ReasonError {
			outcome.Reasons[i].Status = schemas.RunFailed
		}
	}
	outcome.Reasons = append(outcome.Reasons, cleanupReasons(run.Cleanup, outcome.Has(ReasonError))...)
	outcome.Reasons = append(outcome.Reasons, originalReasons(run.Rejudged)...)
	outcome.Status = statusOf(outcome.Reasons)
	return outcome
}

// originalReasons keeps a judged copy from passing if its original came to no verdict.
// The copy's own status may not show that, since a missed gate makes it failed.
func originalReasons(original *schemas.Rejudged) []Reason {
	if original == nil || ranToEnd(original.Status) {
		return nil
	}
	text := fmt.Sprintf("the run that made the measurements has the status %q", original.Status)
	return []Reason{{Kind: ReasonOriginal, Status: schemas.RunInconclusive, Text: text}}
}

// resultOutsideStages is the result that the run's stage views leave out.
func resultOutsideStages(run *schemas.Run) schemas.StageResult {
	switch len(run.Stages) {
	case 0:
		return schemas.StageResult{}
	case 1:
		return run.Stages[0].StageResult
	default:
		return schemas.StageResult{
			Error: run.Error, Failure: run.Failure, Preflight: run.Preflight, Diagnosis: run.Diagnosis, Comparison: run.Comparison,
		}
	}
}

// cleanupReasons fails a run that may have left a process. After an error, such
// as a node that cannot be reached, that is only an effect of the error.
func cleanupReasons(cleanup *schemas.Check, afterError bool) []Reason {
	if cleanup == nil || cleanup.Status == schemas.Passed {
		return nil
	}
	reason := Reason{Kind: ReasonCleanup, Status: schemas.RunFailed, Check: cleanup, Nodes: cleanup.Nodes, Text: cleanup.Reason}
	if afterError {
		reason.Status = schemas.RunError
	}
	return []Reason{reason}
}

// Finish writes the summary of a run that has ended, and the statuses of its stages
// and units. The cases' statuses and the stages' progress must be set. It replaces
// the run's list of stages instead of writing into it, since a snapshot may share it.
func Finish(run *schemas.Run, interrupted bool) {
	outcome := judgeRun(run)
	run.Stages = slices.Clone(run.Stages)
	for i := range run.Stages {
		stage := &run.Stages[i]
		stage.Status = outcome.Stages[i].Status
		stage.Units = outcome.Stages[i].Units
		if interrupted && stage.Progress == schemas.ProgressPartial {
			markInterrupted(stage)
		}
	}
	run.Summary = run.Recount()
	run.Summary.OverallStatus = outcome.Status
	if interrupted {
		run.Summary.OverallStatus = schemas.RunInterrupted
		return
	}
	recordMissing(run, outcome)
}

// markInterrupted keeps the verdicts of those among several units that had one before the interrupt.
func markInterrupted(stage *schemas.Stage) {
	stage.Status = schemas.StageInterrupted
	for i, unit := range stage.Units {
		if unit.Progress != schemas.ProgressComplete && (len(stage.Units) == 1 || unit.Status == schemas.StageError) {
			stage.Units[i].Status = schemas.StageInterrupted
		}
	}
}

// recordMissing writes what a stage has not shown as its error, since no other field would say it.
func recordMissing(run *schemas.Run, outcome Outcome) {
	for _, reason := range outcome.Reasons {
		if reason.Kind != ReasonNothingShown {
			continue
		}
		if len(run.Stages) > 1 {
			i := slices.IndexFunc(run.Stages, func(stage schemas.Stage) bool { return stage.Name == reason.Stage })
			run.Stages[i].Error = cmp.Or(run.Stages[i].Error, reason.Text)
		} else if outcome.Status == schemas.RunInconclusive {
			run.Error = cmp.Or(run.Error, reason.Text)
		}
	}
}

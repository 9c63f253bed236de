// Package resume decides which results of an earlier run carry over into the
// run that resumes it, and keeps the others as its history. It does no I/O.
//
// A resumed run starts with all the earlier results, in stages that are pending
// and so cannot pass. Each stage confirms or replaces its own when its turn comes
// and the nodes have been looked at. So a run that is killed before then loses nothing.
package resume

import (
	"errors"
	"fmt"
	"slices"

	"muster/config"
	"muster/runner/internal/record"
	"muster/schemas"
)

// Check refuses a run that a plan cannot resume.
func Check(earlier *schemas.Run, plan *config.Plan) error {
	switch {
	case earlier.Integrity != schemas.IntegrityIntact:
		return errors.New("it does not have the checksum that muster gave it, so its results cannot be trusted; `muster verify` says more")
	case earlier.Imported != nil:
		return errors.New("it was imported from another tool; start a new run")
	case earlier.Rejudged != nil:
		return fmt.Errorf("it is a copy that `muster judge` made; resume the original, run %s", earlier.Rejudged.RunID)
	}
	for _, view := range earlier.StageViews() {
		planned := slices.ContainsFunc(plan.Stages, func(stage config.Stage) bool { return stage.Entry.Name == view.Name })
		if !planned {
			return fmt.Errorf("it has a stage %q that the config lacks, and whose results would be dropped; give the config that it ran with, or start a new run", view.Name)
		}
	}
	return nil
}

// Earlier is a run that is being resumed.
type Earlier struct {
	// Attempts are the run itself and those that it had resumed.
	Attempts []schemas.Attempt
	stages   map[string]record.StageState
}

// From prepares to resume a run. It does not change that run.
func From(run *schemas.Run) *Earlier {
	last := schemas.Attempt{
		Number: run.AttemptNumber(), RunID: run.RunID, Checksum: run.Checksum, Status: run.Summary.OverallStatus,
		Note: run.Note, Tool: run.Tool, StartedAt: run.StartedAt, FinishedAt: run.FinishedAt, Error: run.Error,
	}
	if last.Status == schemas.RunRunning {
		last.Status = schemas.RunInterrupted
		last.Error = record.JoinLines(last.Error, "the runner was killed")
	}
	earlier := &Earlier{Attempts: append(slices.Clone(run.Attempts), last), stages: map[string]record.StageState{}}
	for _, view := range run.StageViews() {
		earlier.stages[view.Name] = record.StateOf(view)
	}
	return earlier
}

// Restore returns a stage's first state in the new run, given the state that it would have in a fresh one.
func (e *Earlier) Restore(planned record.StageState) record.StageState {
	old, found := e.stages[planned.Stage.Name]
	if !found {
		return planned
	}
	h := newHistory(old, len(e.Attempts)+1)
	old.Units = slices.Clone(old.Units)
	h.takeError(&old)

	state := planned
	switch {
	case old.Stage.Settings == "":
		h.replaceAll(old, "the release that ran it did not record its settings")
	case old.Stage.Settings != planned.Stage.Settings:
		h.replaceAll(old, "the stage's settings have changed")
	case slices.ContainsFunc(old.Units, hasBegun):
		state.Units = old.Units
		for i := range state.Units {
			state.Units[i].Status = statusOf(old, state.Units[i])
		}
		state.Stage.Identities = old.Stage.Identities
		state.Stage.Diagnosis = old.Stage.Diagnosis
		state.Stage.ActualDuration = old.Stage.ActualDuration
	}
	state.Stage.Attempts = h.attempts
	return state
}

// hasBegun also holds for a unit of release 0.2.0, which has no progress.
func hasBegun(unit record.UnitState) bool { return unit.Progress != schemas.ProgressPending }

// statusOf is a unit's status in a run that has ended, however it ended.
func statusOf(stage record.StageState, unit record.UnitState) schemas.StageStatus {
	status := stage.StatusOf(unit)
	if unit.Progress == schemas.ProgressPartial && status != schemas.StageFailed {
		return schemas.StageInterrupted
	}
	return status
}

// A history gathers a stage's replaced results.
type history struct {
	attempts []schemas.StageAttempt
	// number is that of the attempt that replaces them.
	number int
}

func newHistory(state record.StageState, number int) *history {
	return &history{attempts: slices.Clone(state.Stage.Attempts), number: number}
}

// replace keeps a unit on record, unless it has nothing to keep.
func (h *history) replace(stage record.StageState, unit record.UnitState, reason string) {
	if !hasBegun(unit) {
		return
	}
	unit.Status = statusOf(stage, unit)
	unit.Attempt = max(unit.Attempt, 1)
	cases := slices.DeleteFunc(slices.Clone(unit.Cases), func(c schemas.Case) bool { return c.Progress == schemas.ProgressPending })
	h.attempts = append(h.attempts, schemas.StageAttempt{
		Unit: unit.Unit, Cases: cases, Diagnosis: stage.Stage.Diagnosis, Settings: stage.Stage.Settings, ReplacedBy: h.number, Reason: reason,
	})
}

func (h *history) replaceAll(stage record.StageState, reason string) {
	for _, unit := range stage.Units {
		h.replace(stage, unit, reason)
	}
}

// takeError keeps the error of the last attempt's stage: with the unit that it ended, or else by itself.
func (h *history) takeError(old *record.StageState) {
	stage := old.Stage
	if stage.Error == "" {
		return
	}
	last := h.number - 1
	if len(old.Units) == 1 && hasBegun(old.Units[0]) && max(old.Units[0].Attempt, 1) == last {
		// An error beside an unfinished unit without a failure, such as a job that Slurm ended, is not the unit's fault.
		if unit := &old.Units[0]; stage.Failure != nil || unit.Progress != schemas.ProgressPartial {
			unit.Error = stage.Error
			unit.Failure = stage.Failure
			return
		}
	}
	unit := schemas.Unit{
		Nodes: []string{}, Status: schemas.StageError, Progress: schemas.ProgressComplete, Attempt: last,
		StartedAt: stage.StartedAt, FinishedAt: stage.FinishedAt, Error: stage.Error, Failure: stage.Failure,
	}
	if len(old.Units) == 1 {
		unit.Nodes = old.Units[0].Nodes
	}
	h.attempts = append(h.attempts, schemas.StageAttempt{Unit: unit, Settings: stage.Settings, ReplacedBy: h.number, Reason: "the stage could not run"})
}

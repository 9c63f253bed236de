package record

import (
	"cmp"
	"slices"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
)

// Close gives a run that has ended its verdict, and says of each unfinished case why it is so.
func Close(run *schemas.Run, interrupted bool) {
	views := run.StageViews()
	run.Cases = slices.Clone(run.Cases)
	for _, view := range views {
		units := map[string]schemas.Unit{}
		for _, unit := range view.Units {
			units[UnitKey(unit.Nodes)] = unit
		}
		for _, index := range view.CaseIndexes {
			c := &run.Cases[index]
			unfinished := c.Progress == schemas.ProgressPending || c.Progress == schemas.ProgressPartial
			if unfinished && c.Status == schemas.CaseSkipped {
				c.Error = cmp.Or(skipReason(run, view, units[UnitKey(c.Nodes)], interrupted), c.Error)
			}
		}
	}
	verdict.Finish(run, interrupted)
	run.FinishedAt = time.Now().UTC()
	for i := range run.Stages {
		if stage := &run.Stages[i]; !stage.StartedAt.IsZero() && stage.FinishedAt.IsZero() {
			stage.FinishedAt = run.FinishedAt
		}
	}
}

// skipReason is empty if the unit ran to its end, since its stage has then given each case a reason of its own.
func skipReason(run *schemas.Run, view schemas.StageView, unit schemas.Unit, interrupted bool) string {
	stageError := cmp.Or(view.Error, run.Error)
	switch {
	case unit.Error != "":
		return unit.Error
	case view.SkipReason != "":
		return view.SkipReason
	case unit.Progress == schemas.ProgressComplete && view.Progress == schemas.ProgressComplete:
		return ""
	case interrupted:
		return "the run was interrupted"
	case !unit.StartedAt.IsZero():
		return stageError
	case len(run.Stages) > 1 && view.Error != "":
		return "the stage could not start; see its error"
	default:
		return "the run could not start; see its error"
	}
}

package verdict

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
	"muster/schemas/words"
)

// StageStatus gives the status of a stage that has ended. The stage's progress and
// its cases' statuses must be set. The status that it has on record is not looked at.
func StageStatus(view schemas.StageView) schemas.StageStatus {
	return judgeStage(view).status
}

// Stage is [StageStatus], and also gives the statuses of the stage's units.
func Stage(view schemas.StageView) StageOutcome { return judgeStage(view).outcome(view) }

func (v stageVerdict) outcome(view schemas.StageView) StageOutcome {
	outcome := StageOutcome{Name: view.Name, Kind: view.Kind, Status: v.status, Units: slices.Clone(view.Units)}
	for i, status := range v.units {
		outcome.Units[i].Status = status
	}
	return outcome
}

// UnitStatus gives the status of one unit of a stage that has ended. It follows from the
// cases that ran on the unit's nodes, and from what the stage has found about those nodes.
func UnitStatus(view schemas.StageView, unit schemas.Unit) schemas.StageStatus {
	return unitStatuses(view, []schemas.Unit{unit})[0]
}

// A stageVerdict is what follows from a stage's results.
type stageVerdict struct {
	status  schemas.StageStatus
	units   []schemas.StageStatus
	reasons []Reason
}

func judgeStage(view schemas.StageView) stageVerdict {
	reasons := stageReasons(view)
	units := unitStatuses(view, view.Units)
	if len(reasons) == 0 {
		// A unit without a case has no case that could be a reason.
		for i, unit := range view.Units {
			if units[i] != schemas.StagePassed {
				text := "nothing was tested on " + words.Nodes(unit.Nodes)
				reasons = append(reasons, Reason{Kind: ReasonUnfinished, Status: schemas.RunError, Nodes: unit.Nodes, Text: text})
			}
		}
	}
	for i := range reasons {
		reasons[i].Stage = view.Name
	}
	return stageVerdict{status: stageStatusOf(reasons), units: units, reasons: reasons}
}

func stageStatusOf(reasons []Reason) schemas.StageStatus {
	status := statusOf(reasons)
	if status != schemas.RunFailed && hasReason(reasons, ReasonStageSkipped) {
		return schemas.StageSkipped
	}
	return schemas.StageStatus(status)
}

func stageReasons(view schemas.StageView) []Reason {
	rules, known := kinds[view.Kind]
	notRun := view.Progress == schemas.ProgressPending || view.Progress == schemas.ProgressInapplicable

	reasons := resultReasons(view.StageResult)
	finished := isComplete(view.Progress)
	for _, unit := range view.Units {
		reasons = append(reasons, unitReasons(unit)...)
		finished = finished && isComplete(unit.Progress)
	}
	for i, c := range view.Cases {
		mayBeSkipped := notRun || rules.maySkip != nil && rules.maySkip(c)
		reasons = append(reasons, caseReasons(c, indexInRun(view, i), mayBeSkipped)...)
	}
	switch {
	case notRun:
		text := cmp.Or(view.SkipReason, "the stage was not run")
		return append(reasons, Reason{Kind: ReasonStageSkipped, Status: schemas.RunInconclusive, Text: text})
	case !known:
		text := fmt.Sprintf("this release does not know stages of kind %q; open the run with a newer muster", view.Kind)
		return append(reasons, Reason{Kind: ReasonUnknownStage, Status: schemas.RunError, Text: text})
	case len(reasons) == 0 && !finished:
		return []Reason{{Kind: ReasonUnfinished, Status: schemas.RunError, Text: "the stage did not finish"}}
	case len(reasons) == 0:
		return rules.missing(view)
	case len(reasons) == 1 && view.Error != "":
		// Finish records what is missing as the stage's error. That must not turn into a graver status.
		missing := rules.missing(view)
		if len(missing) > 0 && missing[0].Text == view.Error {
			return missing
		}
	}
	return reasons
}

// isComplete takes a progress that is not recorded for complete. The statuses on record then tell the rest.
func isComplete(progress schemas.Progress) bool {
	return progress == "" || progress == schemas.ProgressComplete
}

func indexInRun(view schemas.StageView, i int) int {
	if i < len(view.CaseIndexes) {
		return view.CaseIndexes[i]
	}
	return i
}

// resultReasons judges what a stage or a run records beside its cases.
func resultReasons(result schemas.StageResult) []Reason {
	var reasons []Reason
	for _, check := range result.Preflight {
		if check.Status == schemas.Failed {
			reasons = append(reasons, Reason{
				Kind: ReasonPreflight, Status: schemas.RunFailed, Check: &check, Nodes: check.Nodes, Text: check.Reason,
			})
		}
	}
	reasons = slices.Concat(reasons, diagnosisReasons(result.Diagnosis), comparisonReasons(result.Comparison))
	if result.Error == "" && result.Failure == nil {
		return reasons
	}

	// Work that could not start or go on has no verdict, whatever it had found until then.
	for i := range reasons {
		reasons[i].Status = schemas.RunError
	}
	return append([]Reason{errorReason(result.Error, result.Failure)}, reasons...)
}

// errorReason needs a text or a failure.
func errorReason(text string, failure *schemas.Failure) Reason {
	reason := Reason{Kind: ReasonError, Status: schemas.RunError, Text: text}
	if text == "" {
		reason.Text = failure.String()
	}
	if failure != nil && failure.Node != nil {
		reason.Nodes = []string{*failure.Node}
	}
	return reason
}

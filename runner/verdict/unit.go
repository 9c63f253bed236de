package verdict

import (
	"slices"
	"strings"

	"muster/schemas"
)

// unitStatuses judges units of one stage. It sorts the cases by their nodes
// once, since a stage may have a thousand units.
func unitStatuses(view schemas.StageView, units []schemas.Unit) []schemas.StageStatus {
	casesOn := map[string][]schemas.Case{}
	for _, c := range view.Cases {
		nodes := c.Nodes
		if len(nodes) == 0 && len(view.Units) == 1 {
			nodes = view.Units[0].Nodes
		}
		key := nodeSetKey(nodes)
		casesOn[key] = append(casesOn[key], c)
	}
	statuses := make([]schemas.StageStatus, len(units))
	for i, unit := range units {
		own := view
		own.Cases = casesOn[nodeSetKey(unit.Nodes)]
		own.CaseIndexes = nil
		own.Units = []schemas.Unit{unit}
		if len(view.Units) > 1 {
			own.StageResult = resultConcerning(view.StageResult, unit.Nodes)
			own.Progress = unitProgress(view, unit, own.Cases)
		}
		statuses[i] = stageStatusOf(stageReasons(own))
	}
	return statuses
}

func nodeSetKey(nodes []string) string {
	return strings.Join(slices.Sorted(slices.Values(nodes)), "\x00")
}

// unitReasons judges what a unit records beside its cases.
func unitReasons(unit schemas.Unit) []Reason {
	var reasons []Reason
	if unit.Error != "" || unit.Failure != nil {
		reason := errorReason(unit.Error, unit.Failure)
		reason.Nodes = unit.Nodes
		// A crash or a dead node is a finding about the unit, since the other units go on.
		if unit.Failure != nil {
			reason.Status = schemas.RunFailed
		}
		reasons = append(reasons, reason)
	}
	for _, check := range unit.Checks {
		if check.Status == schemas.Failed {
			reasons = append(reasons, Reason{
				Kind: ReasonUnitCheck, Status: schemas.RunFailed, Check: &check, Nodes: unit.Nodes, Text: Problems([]schemas.Check{check}),
			})
		}
	}
	return reasons
}

// unitProgress says how far one of several units has come, since it may be done while others are not.
// For a unit that does not record that, its cases tell.
func unitProgress(view schemas.StageView, unit schemas.Unit, cases []schemas.Case) schemas.Progress {
	begun := func(c schemas.Case) bool { return c.Progress != schemas.ProgressPending }
	switch {
	case unit.Progress != "":
		return unit.Progress
	case len(view.Cases) == 0 || view.Progress == schemas.ProgressPending || view.Progress == schemas.ProgressInapplicable:
		return view.Progress
	case slices.ContainsFunc(cases, begun):
		return schemas.ProgressComplete
	default:
		return schemas.ProgressPending
	}
}

// resultConcerning leaves out of a stage's result what is about other nodes.
// The stage's error shows in the units whose cases it has kept from finishing.
func resultConcerning(result schemas.StageResult, nodes []string) schemas.StageResult {
	concerns := func(named []string) bool {
		return slices.ContainsFunc(named, func(node string) bool { return slices.Contains(nodes, node) })
	}
	own := schemas.StageResult{Comparison: result.Comparison}
	for _, check := range result.Preflight {
		// A check that fails without naming a node stops the whole stage, unless the fit nodes pass it among themselves.
		if check.Status != schemas.Failed || concerns(check.Nodes) {
			own.Preflight = append(own.Preflight, check)
		}
	}
	if result.Diagnosis != nil && concerns(suspectNodes(result.Diagnosis)) {
		own.Diagnosis = result.Diagnosis
	}
	return own
}

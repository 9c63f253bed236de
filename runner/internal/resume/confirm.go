package resume

import (
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/record"
	"muster/schemas"
)

// Now is what a stage has found when its turn has come.
type Now struct {
	// Attempt is the number of this run.
	Attempt int
	// Units are those that the stage would test in a fresh run.
	Units []record.UnitState
	// Identities has the nodes that have passed the stage's preflight.
	Identities map[string]schemas.Identity
	// Continues says that the kind of stage can go on with a unit that was cut short.
	Continues bool
}

// Confirm gives a stage its units. An earlier unit carries over if it is still planned, its nodes are
// unchanged, and it has passed or can go on. Every other earlier result moves to the stage's attempts.
func Confirm(state record.StageState, now Now) record.StageState {
	places := map[string]int{}
	for i, unit := range now.Units {
		places[record.UnitKey(unit.Nodes)] = i
	}
	h := newHistory(state, now.Attempt)
	next := record.StageState{Stage: state.Stage, Units: slices.Clone(now.Units)}
	next.Stage.Identities = now.Identities
	next.Stage.Diagnosis = nil
	next.Stage.ActualDuration = 0

	for _, old := range state.Units {
		place, planned := places[record.UnitKey(old.Nodes)]
		reason := whyRedo(state, old, planned, now)
		switch {
		case !hasBegun(old):
			continue
		case reason != "":
			h.replace(state, old, reason)
			continue
		case old.Progress == schemas.ProgressComplete:
			next.Units[place] = old
			next.Stage.Diagnosis = state.Stage.Diagnosis
		default:
			next.Units[place] = h.continueUnit(state, old, now.Units[place])
		}
		next.Stage.ActualDuration = max(next.Stage.ActualDuration, old.Duration)
	}
	next.Stage.Attempts = h.attempts
	return next
}

// whyRedo is empty if a unit's results carry over.
func whyRedo(state record.StageState, old record.UnitState, planned bool, now Now) string {
	switch status := statusOf(state, old); {
	case old.RetestOf != "":
		return "it was a second test of " + old.RetestOf + ", whose own pair is tested again"
	case status != schemas.StagePassed && status != schemas.StageInterrupted && !planned:
		return "it had not passed, and the stage no longer tests just these nodes together"
	case status != schemas.StagePassed && status != schemas.StageInterrupted:
		return "it had not passed"
	case !planned:
		return "the stage now tests other nodes together"
	case status == schemas.StageInterrupted && !now.Continues:
		return "it was cut short"
	}
	for _, node := range old.Nodes {
		identity, known := now.Identities[node]
		if !known {
			return node + " did not pass the preflight"
		}
		if changes := changed(state.Stage.Identities[node], identity); len(changes) > 0 {
			return fmt.Sprintf("%s has changed: %s", node, strings.Join(changes, ", "))
		}
	}
	return ""
}

// continueUnit keeps the cases that have ended, and the cycles of a soak. A case
// that had done only some of its counted cycles starts again.
func (h *history) continueUnit(state record.StageState, old, planned record.UnitState) record.UnitState {
	next := record.UnitState{Unit: old.Unit, Cases: slices.Clone(planned.Cases)}
	dropped := record.UnitState{Unit: old.Unit}
	for _, c := range old.Cases {
		place := slices.IndexFunc(next.Cases, func(other schemas.Case) bool { return other.CaseID == c.CaseID })
		switch {
		case place >= 0 && (c.Progress == schemas.ProgressComplete || c.Metrics.Soak != nil):
			next.Cases[place] = c
		case len(c.Metrics.Rows) > 0:
			dropped.Cases = append(dropped.Cases, c)
		}
	}
	if len(dropped.Cases) > 0 {
		h.replace(state, dropped, "the case was cut short")
	}
	return next
}

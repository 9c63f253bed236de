package check

import (
	"slices"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

// otherRunsOn returns those that the node at a place showed after the case, or else in the preflight.
func (in input) otherRunsOn(place int) []probe.RunName {
	switch {
	case in.after != nil && in.after[place].Health != nil:
		return in.after[place].Health.OtherRuns
	case in.after == nil && in.Nodes[place].Info != nil:
		return in.Nodes[place].Info.OtherRuns
	default:
		return nil
	}
}

func (in input) forbidsOtherRuns() bool {
	return slices.Contains(in.Config.Checks.Require, schemas.HealthCheck(schemas.CheckOtherRuns))
}

// hasOtherRuns keeps the check out of a run that is alone, unless the config asks for it.
func hasOtherRuns(in input) bool {
	for place := range in.Nodes {
		if len(in.otherRunsOn(place)) > 0 {
			return true
		}
	}
	return in.forbidsOtherRuns()
}

func otherRuns(in input, f *Findings) string {
	evidence := "no other muster uses the nodes"
	for place, n := range in.Nodes {
		for _, other := range in.otherRunsOn(place) {
			evidence = "another muster uses some of the nodes, which alone does not fail the run"
			f.failOrNote(in.forbidsOtherRuns(), schemas.Finding{
				Node: n.Name, Subject: other.RunID, Expected: "no other muster", Found: other.String(),
				Message: "another muster is running there: " + other.String(),
			})
		}
	}
	return evidence
}

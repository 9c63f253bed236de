package fleet

import (
	"cmp"
	"testing"

	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/wire"
	"muster/schemas"
)

func TestBlame(t *testing.T) {
	nodes := []*Node{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	fault := func(node int, kind schemas.FailureKind, secondary bool) nodeFault {
		return nodeFault{node: nodes[node], Fault: wire.Fault{Kind: kind, Step: wire.Step{Rank: node}, Secondary: secondary}}
	}
	own, victim := func(n int) nodeFault { return fault(n, schemas.FailureError, false) }, func(n int) nodeFault { return fault(n, schemas.FailureError, true) }
	lost := func(n int) nodeFault { return fault(n, schemas.FailureNodeLost, false) }
	steps := func(waiting ...bool) (all [][]wire.Step) {
		for rank, w := range waiting {
			all = append(all, []wire.Step{{Rank: rank, Position: rankstate.Position{Waiting: w}}})
		}
		return all
	}
	for name, test := range map[string]struct {
		evidence
		culprit string
	}{
		"a death that is heard of late": {evidence{faults: []nodeFault{own(0), victim(1), fault(2, schemas.FailureCrash, false)}}, "c"},
		"an error among its victims":    {evidence{faults: []nodeFault{victim(0), own(1), victim(2)}}, "b"},
		"errors on several nodes":       {evidence{faults: []nodeFault{own(0), own(1)}}, ""},
		"only victims":                  {evidence{faults: []nodeFault{victim(0)}}, ""},
		"every node lost":               {evidence{faults: []nodeFault{lost(0), lost(1), lost(2)}}, ""},
		"one rank holds up the rest":    {evidence{steps: steps(true, false, true)}, "b"},
		"two nodes do":                  {evidence{steps: steps(false, false, true)}, ""},
		"all wait":                      {evidence{steps: steps(true, true, true)}, ""},
	} {
		test.nodes = nodes
		if got := *cmp.Or(test.blame().Node, new("")); got != test.culprit {
			t.Errorf("%s: blamed %q, want %q", name, got, test.culprit)
		}
	}
}

func TestSpans(t *testing.T) {
	if got := spans([]int{0, 1, 2, 4, 6, 7}); got != "0-2,4,6-7" {
		t.Error(got)
	}
}

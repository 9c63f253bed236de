package verdict

import (
	"slices"

	"muster/schemas"
)

// A NodeOutcome is what one stage has shown of one node.
type NodeOutcome struct {
	// Status is passed if the node was in a unit that passed, and every failure of its other units is another node's fault.
	// Otherwise it is failed if the node is at fault, and else the status of the node's unit.
	Status schemas.StageStatus
	// AtFault tells a node that has failed from one that was only in a unit that failed.
	AtFault bool
}

// Nodes gives the outcome of each node of a stage, by name. It relies on the statuses of the view's units.
func Nodes(view schemas.StageView) map[string]NodeOutcome {
	outcomes := map[string]NodeOutcome{}
	passed := map[string]bool{}
	for _, unit := range view.Units {
		for _, name := range unit.Nodes {
			passed[name] = passed[name] || unit.Status == schemas.StagePassed
			if _, seen := outcomes[name]; !seen || passed[name] && unit.Status == schemas.StagePassed {
				outcomes[name] = NodeOutcome{Status: unit.Status}
			}
		}
	}
	blame := func(name string) { outcomes[name] = NodeOutcome{Status: schemas.StageFailed, AtFault: true} }

	stageLevel := evidenceOf(view.Failure, view.Preflight)
	if view.Diagnosis != nil {
		stageLevel.certain = append(stageLevel.certain, faultyNodes(view.Diagnosis)...)
	}
	for _, name := range slices.Concat(stageLevel.certain, stageLevel.likely) {
		blame(name)
	}

	found := map[string]evidence{}
	for _, c := range view.Cases {
		key := nodeSetKey(c.Nodes)
		if len(view.Units) == 1 {
			key = nodeSetKey(view.Units[0].Nodes)
		}
		found[key] = found[key].with(evidenceOf(c.Failure, c.Checks))
	}
	for _, unit := range view.Units {
		if unit.Status != schemas.StageFailed {
			continue
		}
		own := found[nodeSetKey(unit.Nodes)].with(evidenceOf(unit.Failure, unit.Checks))
		suspects := own.likely
		// A small unit that fails without naming a node has failed through its nodes. The whole cluster has not.
		if len(own.certain)+len(own.likely) == 0 && view.Scope != schemas.ScopeCluster || unit.RetestOf != "" && len(own.certain) == 0 {
			suspects = unit.Nodes
		}
		for _, name := range own.certain {
			blame(name)
		}
		for _, name := range suspects {
			// A node that has passed with another partner was only the victim here.
			if !passed[name] {
				blame(name)
			}
		}
	}
	// A unit that has failed with no node at fault, as a pair with a bad link does, clears none of its nodes.
	for _, unit := range view.Units {
		explained := slices.ContainsFunc(unit.Nodes, func(name string) bool { return outcomes[name].AtFault })
		if unit.Status == schemas.StageFailed && !explained {
			for _, name := range unit.Nodes {
				outcomes[name] = NodeOutcome{Status: schemas.StageFailed}
			}
		}
	}
	return outcomes
}

// FailedNodes lists, in the order of the stage's units, the nodes that it has found at fault.
func FailedNodes(view schemas.StageView) []string {
	outcomes := Nodes(view)
	var failed []string
	for _, unit := range view.Units {
		for _, name := range unit.Nodes {
			if outcomes[name].AtFault {
				failed = append(failed, name)
				delete(outcomes, name)
			}
		}
	}
	return failed
}

// evidence names the nodes that something points at.
type evidence struct {
	// certain are those whose fault no other node can have caused. The likely ones may be victims.
	certain, likely []string
}

func (e evidence) with(other evidence) evidence {
	return evidence{certain: slices.Concat(e.certain, other.certain), likely: slices.Concat(e.likely, other.likely)}
}

func evidenceOf(failure *schemas.Failure, checks []schemas.Check) (e evidence) {
	if failure != nil && failure.Node != nil {
		switch failure.Kind {
		case schemas.FailureCrash, schemas.FailureStopped, schemas.FailureNodeLost:
			e.certain = []string{*failure.Node}
		default:
			e.likely = []string{*failure.Node}
		}
	}
	for _, check := range checks {
		if check.Status == schemas.Failed {
			e.likely = append(e.likely, check.Nodes...)
		}
	}
	return e
}

// faultyNodes leaves out the two ends of a suspect link, since each of them is sound with other partners.
func faultyNodes(diagnosis *schemas.Diagnosis) (nodes []string) {
	for _, suspect := range diagnosis.Suspects {
		if len(suspect.Nodes) == 1 {
			nodes = append(nodes, suspect.Nodes[0])
		}
	}
	return nodes
}

package runner

import (
	"slices"

	"muster/config"
	"muster/runner/internal/cluster"
	"muster/schemas"
)

// selectNodes returns the first nodes of the cluster. It returns none if several are needed and no cluster is given.
func selectNodes(setup *config.Setup, count int) []schemas.Node {
	switch {
	case setup.Cluster != nil:
		return setup.Cluster.Nodes[:min(count, len(setup.Cluster.Nodes))]
	case count == 1:
		return []schemas.Node{{Name: "localhost", Host: "localhost"}}
	default:
		return nil
	}
}

// nodesToConnect adds spares if a stage may exclude nodes. It takes no more of
// them than there are nodes to replace, since a cluster file may describe a whole site.
func nodesToConnect(setup *config.Setup, plan *config.Plan) []schemas.Node {
	count := plan.Config.Run.Topology().RequiredNodes
	mayExclude := slices.ContainsFunc(plan.Stages[:len(plan.Stages)-1], func(stage config.Stage) bool {
		return stage.Entry.OnFailure == schemas.OnFailureExclude
	})
	if mayExclude && setup.Cluster != nil {
		count *= 2
	}
	return selectNodes(setup, count)
}

// A nodePool hands each stage its nodes.
type nodePool struct {
	nodes []*cluster.Node
	// planned counts the nodes that the widest stage asks for. The others are spares.
	planned    int
	excluded   map[string]bool
	usedSpares map[string]bool
}

func newNodePool(nodes []*cluster.Node, planned int) *nodePool {
	return &nodePool{nodes: nodes, planned: planned, excluded: map[string]bool{}, usedSpares: map[string]bool{}}
}

// take returns the first nodes, with spares in the place of those that are excluded. If the spares run out, it returns fewer.
func (p *nodePool) take(count int) (nodes []*cluster.Node, spares []string) {
	for i, node := range p.nodes {
		isSpare := i >= count
		if len(nodes) == count || p.excluded[node.Name] || isSpare && !node.Alive() {
			continue
		}
		nodes = append(nodes, node)
		if isSpare {
			spares = append(spares, node.Name)
			p.usedSpares[node.Name] = true
		}
	}
	return nodes, spares
}

func (p *nodePool) exclude(names []string) {
	for _, name := range names {
		p.excluded[name] = true
	}
}

// used returns the planned nodes, and the spares that a stage has taken.
func (p *nodePool) used() []*cluster.Node {
	nodes := slices.Clone(p.nodes[:p.planned])
	for _, spare := range p.nodes[p.planned:] {
		if p.usedSpares[spare.Name] {
			nodes = append(nodes, spare)
		}
	}
	return nodes
}

package search

import (
	"slices"

	"muster/schemas"
)

// quickPairings is enough to test every pair among four nodes, so that two good
// ones meet even if every other node is slow.
const quickPairings = 3

// A schedule is the rounds that do not depend on any result, one to a slot.
type schedule struct {
	nodes []int
	// racks has the nodes of each rack; those without one count as a rack.
	racks             [][]int
	alone, exhaustive bool
}

func (s *Search) schedule() schedule {
	plan := schedule{alone: s.RanksPerNode > 1, exhaustive: s.Settings.Mode == schemas.DiagnoseExhaustive}
	index := map[string]int{}
	for i, node := range s.Nodes {
		if node.Unfit != nil {
			continue
		}
		if _, seen := index[node.Rack]; !seen {
			index[node.Rack], plan.racks = len(plan.racks), append(plan.racks, nil)
		}
		plan.nodes, plan.racks[index[node.Rack]] = append(plan.nodes, i), append(plan.racks[index[node.Rack]], i)
	}
	return plan
}

func (p schedule) slots() int {
	slots := quickPairings
	if p.exhaustive {
		slots = max(slots, roundRobinRounds(len(p.nodes)))
	}
	if p.alone {
		slots++
	}
	return slots
}

func (p schedule) at(slot int) (edges []edge) {
	if p.alone {
		slot--
	}
	switch {
	case slot < 0:
		for _, node := range p.nodes {
			edges = append(edges, edge{node, node})
		}
	case p.exhaustive:
		edges, _ = roundRobin(p.nodes, slot)
	case len(p.racks) == 1 || len(p.nodes) <= 4:
		edges, _ = amongNeighbours(p.nodes, slot)
	default:
		edges = p.byRack(slot)
	}
	return edges
}

// byRack pairs within racks, then across them, then within again. Nodes that
// find no new partner in their own rack go across too.
func (p schedule) byRack(pairing int) (edges []edge) {
	var abroad [][]int
	for _, rack := range p.racks {
		if pairing == 0 || pairing == 2 && len(rack) > 2 {
			var within []edge
			within, rack = amongNeighbours(rack, pairing)
			edges = append(edges, within...)
		}
		abroad = append(abroad, rack)
	}
	return append(edges, acrossRacks(abroad, pairing)...)
}

func roundRobinRounds(members int) int { return members - 1 + members%2 }

// roundRobin gives one round of a tournament in which all members meet once, and who sits it out.
func roundRobin(members []int, round int) (edges []edge, idle []int) {
	if len(members) < 2 {
		return nil, members
	}
	// All but perhaps the last sit in a circle, and are paired across an axis that turns.
	circle := roundRobinRounds(len(members))
	axis := round % circle
	for step := 1; step <= circle/2; step++ {
		edges = append(edges, edgeOf(members[(axis+step)%circle], members[(axis+circle-step)%circle]))
	}
	if circle == len(members) {
		return edges, members[axis : axis+1]
	}
	return append(edges, edgeOf(members[axis], members[circle])), nil
}

// amongNeighbours holds a tournament in each block of four; the last block takes
// what is over. Neighbours tend to share a switch, which keeps the fabric out of it.
func amongNeighbours(nodes []int, round int) (edges []edge, idle []int) {
	const block = 4
	for ; len(nodes) >= 2*block; nodes = nodes[block:] {
		some, _ := roundRobin(nodes[:block], round)
		edges = append(edges, some...)
	}
	last, idle := roundRobin(nodes, round)
	return append(edges, last...), idle
}

// acrossRacks takes one node of each rack at a time, for a round of a tournament
// among the racks, so that a rack meets as many others as it has nodes.
func acrossRacks(racks [][]int, turn int) (edges []edge) {
	var left []int
	for depth := 0; ; depth++ {
		var envoys []int
		for i, rack := range racks {
			if depth < len(rack) {
				envoys = append(envoys, rack[(depth+turn*i)%len(rack)])
			}
		}
		if len(envoys) == 0 {
			break
		}
		some, idle := roundRobin(envoys, depth+turn)
		edges, left = append(edges, some...), append(left, idle...)
	}
	slices.Sort(left)
	for i, half := 0, len(left)/2; i < half; i++ {
		edges = append(edges, edgeOf(left[i], left[len(left)-half+i]))
	}
	return edges
}

package search

import (
	"maps"
	"slices"

	"muster/schemas"
)

// A seating hands out the nodes of one confirming round.
type seating struct {
	*analysis
	edges []edge
	// taken has the nodes that are in a test, and wanted those that a later question needs.
	taken, wanted []bool
	met           map[edge]int
}

// secondLooks plans tests for as many of the open questions as one round has room for.
func (a *analysis) secondLooks() []edge {
	s := &seating{analysis: a, taken: make([]bool, len(a.Nodes)), wanted: make([]bool, len(a.Nodes)), met: map[edge]int{}}
	for _, t := range a.tests {
		s.met[t.edge()]++
	}
	nodes, repeats := a.openNodes(), a.repeats()
	for _, e := range repeats {
		s.wanted[e[0]], s.wanted[e[1]] = true, true
	}
	for _, v := range a.series {
		// With its whole round, since by itself it would have to itself whatever the pairs share.
		if r, fluke := v.fluke(); fluke && s.met[r.edge] < 2 {
			for _, t := range a.roundOf(r.edge).Tests {
				s.seat(t.edge())
			}
		}
	}
	for _, t := range nodes {
		if node := t.part[0]; t.kind != schemas.TestNode && !s.taken[node] {
			if partner, found := s.partner(node, t.series); found {
				s.seat(edgeOf(node, partner))
			}
		}
	}
	for _, e := range repeats {
		s.seat(e)
	}
	return s.edges
}

// roundOf returns the first round with a test, which there must be.
func (s *Search) roundOf(e edge) Round {
	return s.Rounds[slices.IndexFunc(s.Rounds, func(round Round) bool {
		return slices.ContainsFunc(round.Tests, func(t Test) bool { return t.edge() == e })
	})]
}

// repeats lists the tests to run again as they were.
func (a *analysis) repeats() (edges []edge) {
	for _, t := range a.openNodes() {
		if t.kind == schemas.TestNode {
			edges = append(edges, t.part)
		}
	}
	for _, t := range unsettled(a.racks) {
		edges = append(edges, t.slowEdges()...)
	}
	for _, t := range unsettled(a.links) {
		edges = append(edges, t.part)
	}
	// A link that has broken is a suspect either way, but it matters whether it always does.
	for _, e := range slices.SortedFunc(maps.Keys(a.brokenLinks), edge.compare) {
		if a.tried[e] < tries {
			edges = append(edges, e)
		}
	}
	return edges
}

func (s *seating) seat(e edge) {
	if !s.taken[e[0]] && !s.taken[e[1]] && !s.bars(e) {
		s.edges, s.taken[e[0]], s.taken[e[1]] = append(s.edges, e), true, true
	}
}

// partner picks a free node that is good in the series. Best is one that is beyond
// all doubt, new to the node, and in its rack, so that no uplink blurs the answer.
func (s *seating) partner(node int, v *series) (best int, found bool) {
	const ifSuspect, ifOtherRack, perMeeting, ifWanted = 16, 5, 4, 2
	lowest := 0
	for candidate := range s.Nodes {
		e := edgeOf(node, candidate)
		if candidate == node || s.taken[candidate] || !v.trusted[candidate] || s.bars(e) {
			continue
		}
		cost := perMeeting * s.met[e]
		if s.suspectNodes[candidate] {
			cost += ifSuspect
		}
		if s.across(e) {
			cost += ifOtherRack
		}
		if s.wanted[candidate] {
			cost += ifWanted
		}
		if !found || cost < lowest {
			best, lowest, found = candidate, cost, true
		}
		if lowest == 0 {
			break
		}
	}
	return best, found
}

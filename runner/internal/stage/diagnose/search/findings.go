package search

import (
	"maps"
	"slices"

	"muster/schemas"
)

// Findings are what a search with one rank a node shows, without words or units.
// They serve a caller whose "nodes" are other things that are tested in pairs, such as the ports of a rail.
type Findings struct {
	// Broken has each node that fails whatever its partner, with the failed tests that it accounts for.
	Broken map[int][]*Test
	// Failed has the other failed tests.
	Failed []*Test
	// Slow has the parts that were shown to lag, and Undecided those that were not cleared either.
	Slow, Undecided []Lag
	// Usual is the figure of healthy pairs, and AcrossRacks that between racks if it is clearly lower.
	Usual, AcrossRacks float64
	// Noise is the standard deviation of healthy tests as a fraction of Usual. A test under SlowBelow is slow.
	Noise, SlowBelow float64
}

// A Lag is a slow node, the link between two nodes, or if it has none, a rack's uplink.
type Lag struct {
	Nodes []int
	Rack  string
	// Figure is the median of its slow tests, of which there were Tests, and Fleet that of healthy ones.
	Figure, Fleet float64
	Tests         int
}

// Findings concludes a search for which Next has no more rounds.
func (s *Search) Findings() Findings {
	a := s.analyse(s.assessDamage())
	found := Findings{Broken: a.brokenNodes, Failed: a.unexplained}
	for _, e := range slices.SortedFunc(maps.Keys(a.brokenLinks), edge.compare) {
		found.Failed = append(found.Failed, a.brokenLinks[e]...)
	}
	for _, t := range slices.Concat(a.racks, a.nodes, a.links) {
		if t.kind != schemas.TestPair {
			continue
		}
		lag := Lag{Tests: len(t.against)}
		lag.Figure, lag.Fleet = t.figures()
		if t.rack == nil {
			lag.Nodes = t.part.nodes()
		} else {
			lag.Rack = *t.rack
		}
		if t.verdict == guilty {
			found.Slow = append(found.Slow, lag)
		} else {
			found.Undecided = append(found.Undecided, lag)
		}
	}
	for _, v := range a.series {
		if v.kind != schemas.TestPair {
			continue
		}
		found.Usual = v.usual.figure
		found.Noise = max(v.usual.noise, v.wander)
		found.SlowBelow = v.usual.slowBelow
		if v.slowerAcross() {
			found.AcrossRacks = v.across.figure
		}
	}
	return found
}

// Tournament yields the rounds in which every two of so many nodes meet once.
func Tournament(nodes int) func(yield func(pairs [][2]int) bool) {
	members := make([]int, nodes)
	for i := range members {
		members[i] = i
	}
	return func(yield func([][2]int) bool) {
		for round := range roundRobinRounds(nodes) {
			edges, _ := roundRobin(members, round)
			pairs := make([][2]int, len(edges))
			for i, e := range edges {
				pairs[i] = e
			}
			if !yield(pairs) {
				return
			}
		}
	}
}

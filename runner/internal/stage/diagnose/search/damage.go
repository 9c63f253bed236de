package search

import (
	"maps"
	"slices"

	"muster/schemas"
)

// damage is what follows from the tests that crashed, hung or gave wrong data.
// Unlike slowness, none of that is ever put down to noise.
type damage struct {
	// brokenNodes has each with the failed tests that it accounts for, if any.
	brokenNodes map[int][]*Test
	// brokenLinks has the other failed tests of pairs whose nodes both work with others.
	brokenLinks map[edge][]*Test
	// unexplained is the rest.
	unexplained []*Test
	// tried counts the tests of each pair that has failed.
	tried map[edge]int
	// hopeless says that nothing works, so that more rounds would only cost timeouts.
	hopeless bool
}

// tries is how often a pair is tested that keeps failing.
const tries = 2

func (d damage) broken(node int) bool {
	_, broken := d.brokenNodes[node]
	return broken
}

// bars reports whether there is no point in a test.
func (d damage) bars(e edge) bool {
	return d.broken(e[0]) || d.broken(e[1]) || len(d.brokenLinks[e]) >= tries
}

func (s *Search) assessDamage() damage {
	d := damage{brokenNodes: map[int][]*Test{}, brokenLinks: map[edge][]*Test{}, tried: map[edge]int{}}
	for i, node := range s.Nodes {
		if node.Unfit != nil || node.Lost != nil {
			d.brokenNodes[i] = nil
		}
	}
	var alone, pairs []*Test
	// works has the nodes that have got through a test with a partner.
	works, someWorkAlone := make([]bool, len(s.Nodes)), false
	for _, t := range s.tests {
		switch e := t.edge(); {
		case t.Failure != nil && e.alone():
			alone = append(alone, t)
		case t.Failure != nil:
			pairs, d.tried[e] = append(pairs, t), 0
		case e.alone():
			someWorkAlone = true
		default:
			works[e[0]], works[e[1]] = true, true
		}
	}
	for _, t := range s.tests {
		if _, failed := d.tried[t.edge()]; failed {
			d.tried[t.edge()]++
		}
	}

	// What fails on every node is the fault of none: the library, say, or the config.
	if len(alone) > 1 && !someWorkAlone {
		d.unexplained, d.hopeless = alone, true
		return d
	}
	for _, t := range alone {
		d.brokenNodes[t.Nodes[0]] = append(d.brokenNodes[t.Nodes[0]], t)
	}
	somePairWorks := slices.Contains(works, true)
	d.blame(pairs, s.culprits(pairs, somePairWorks), works)
	d.hopeless = !somePairWorks && len(d.unexplained) > 0 && s.count(schemas.RoundPairs) >= quickPairings
	return d
}

// culprits lists the nodes that have died, stopped or held up their partner. An
// error or wrong data shows on one node, but may have come from the other.
func (s *Search) culprits(failed []*Test, somePairWorks bool) []int {
	found := map[int]bool{}
	for _, t := range failed {
		if f := t.Failure; f.Node != nil && f.Kind != schemas.FailureError && f.Kind != schemas.FailureWrongData {
			for _, node := range t.Nodes {
				if s.Nodes[node].Name == *f.Node {
					found[node] = true
				}
			}
		}
	}
	if len(found) > 1 && !somePairWorks {
		return nil // a library that crashes in every pair picks its nodes at random
	}
	return slices.Collect(maps.Keys(found))
}

// blame puts each failed pair down to a node, or else to its link.
func (d *damage) blame(failed []*Test, culprits []int, works []bool) {
	for _, node := range culprits {
		d.brokenNodes[node] = slices.Clip(d.brokenNodes[node])
	}
	charge := func(t *Test) (charged bool) {
		for _, node := range t.Nodes {
			if d.broken(node) {
				d.brokenNodes[node], charged = append(d.brokenNodes[node], t), true
			}
		}
		return charged
	}
	failed = slices.DeleteFunc(failed, charge)
	// One at a time, since a node's partners may have failed only because of it.
	for node, found := commonest(failed, works); found; node, found = commonest(failed, works) {
		d.brokenNodes[node] = nil
		failed = slices.DeleteFunc(failed, charge)
	}

	onePair := !slices.ContainsFunc(failed, func(t *Test) bool { return t.edge() != failed[0].edge() })
	for _, t := range failed {
		if e := t.edge(); works[e[0]] && works[e[1]] || onePair && t.Failure.Kind == schemas.FailureWrongData {
			d.brokenLinks[e] = append(d.brokenLinks[e], t)
		} else {
			d.unexplained = append(d.unexplained, t)
		}
	}
}

// commonest finds the node that has failed with the most partners that work, if with two at least.
func commonest(failed []*Test, works []bool) (node int, found bool) {
	partners, seen := make([]int, len(works)), map[edge]bool{}
	for _, t := range failed {
		e := t.edge()
		for _, end := range e {
			if !seen[e] && works[e.other(end)] {
				partners[end]++
			}
		}
		seen[e] = true
	}
	most := slices.Max(partners)
	return slices.Index(partners, most), most >= 2
}

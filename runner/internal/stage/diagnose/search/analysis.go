package search

import (
	"slices"

	"muster/schemas"
)

// An analysis puts each slow result down to the widest part that explains it: a
// rack's uplink, else a node, else the link itself. It keeps the trials that did not clear their part.
type analysis struct {
	*Search
	damage
	series              []*series
	racks, nodes, links []*trial
	// dismissed has the trials of links that were slow once, but not again.
	dismissed []*trial
	// suspectRacks and suspectNodes are those that are not cleared in some series.
	suspectRacks map[string]bool
	suspectNodes []bool
}

func (s *Search) analyse(d damage) *analysis {
	a := &analysis{Search: s, damage: d, series: s.allSeries(), suspectRacks: map[string]bool{}, suspectNodes: make([]bool, len(s.Nodes))}
	for _, stage := range []func(*series){a.tryRacks, a.tryNodes, a.tryLinks} {
		for _, v := range a.series {
			stage(v)
		}
	}
	return a
}

func (a *analysis) leavesRack(r result, rack string) bool {
	return r.across && (a.Nodes[r.edge[0]].Rack == rack || a.Nodes[r.edge[1]].Rack == rack)
}

func (a *analysis) byUplink(r result) bool {
	return r.across && (a.suspectRacks[a.Nodes[r.edge[0]].Rack] || a.suspectRacks[a.Nodes[r.edge[1]].Rack])
}

// tryRacks treats racks as it would nodes, going by pairs of trusted nodes.
func (a *analysis) tryRacks(v *series) {
	trusted, trials := map[string]bool{}, map[string]*trial{}
	var order []*trial
	for _, r := range v.results {
		if r.across && !r.slow {
			trusted[a.Nodes[r.edge[0]].Rack], trusted[a.Nodes[r.edge[1]].Rack] = true, true
		}
	}
	for _, r := range v.results {
		for _, node := range r.edge {
			if !r.across || !v.trusted[node] || !v.trusted[r.other(node)] || !trusted[a.Nodes[r.other(node)].Rack] {
				continue
			}
			rack := &a.Nodes[node].Rack
			if trials[*rack] == nil {
				trials[*rack] = &trial{series: v, rack: rack}
				order = append(order, trials[*rack])
			}
			trials[*rack].hear(r)
		}
	}
	for _, t := range order {
		// What one node is in all of, that node explains as well.
		edges := t.slowEdges()
		inAll := func(node int) bool { return !slices.ContainsFunc(edges, func(e edge) bool { return !e.has(node) }) }
		if len(edges) == 0 || inAll(edges[0][0]) || inAll(edges[0][1]) {
			continue
		}
		own := func(r result) bool { return a.leavesRack(r, *t.rack) }
		if t.decide(v.background(own), own, len(order)); t.verdict != cleared {
			a.racks, a.suspectRacks[*t.rack] = append(a.racks, t), true
		}
	}
}

func (a *analysis) tryNodes(v *series) {
	trials := make([]trial, len(a.Nodes))
	for _, r := range v.results {
		for _, node := range r.edge {
			if r.good || r.slow && (r.alone() || v.trusted[r.other(node)]) && !a.byUplink(r) {
				trials[node].hear(r)
			}
			if r.alone() {
				break
			}
		}
	}
	b := v.background(a.byUplink)
	_, fluke := v.fluke()
	for node := range trials {
		t := &trials[node]
		t.series, t.part = v, edge{node, node}
		// To be slow with the same partner again and again speaks against the link, not the node.
		partners, paired := len(t.slowEdges()), v.kind != schemas.TestNode
		if a.broken(node) || paired && t.inFavour >= max(1, partners) {
			continue
		}
		t.decide(b, func(r result) bool { return r.has(node) }, len(a.Nodes))
		if t.verdict == guilty && (paired && partners < 2 || fluke) {
			t.verdict = open
		}
		if t.verdict != cleared {
			a.nodes, a.suspectNodes[node] = append(a.nodes, t), true
		}
	}
}

func (a *analysis) tryLinks(v *series) {
	explained := func(r result) bool {
		return a.byUplink(r) || a.suspectNodes[r.edge[0]] || a.suspectNodes[r.edge[1]] || a.bars(r.edge)
	}
	trials := map[edge]*trial{}
	var order []*trial
	for _, r := range v.results {
		if r.slow && !r.alone() && !explained(r) && trials[r.edge] == nil {
			trials[r.edge] = &trial{series: v, part: r.edge}
			order = append(order, trials[r.edge])
		}
	}
	if len(order) == 0 {
		return
	}
	for _, r := range v.results {
		if t := trials[r.edge]; t != nil {
			t.hear(r)
		}
	}
	b := v.background(a.byUplink)
	for _, t := range order {
		if t.decide(b, func(r result) bool { return r.edge == t.part }, b.count); t.verdict == cleared {
			a.dismissed = append(a.dismissed, t)
		} else {
			a.links = append(a.links, t)
		}
	}
}

// convictions gives each node's trials that have found it guilty.
func (a *analysis) convictions() map[int][]*trial {
	byNode := map[int][]*trial{}
	for _, t := range a.nodes {
		if t.verdict == guilty {
			byNode[t.part[0]] = append(byNode[t.part[0]], t)
		}
	}
	return byNode
}

// slowRails picks the convictions on rails, if those are so few that they narrow the fault down.
func (a *analysis) slowRails(convictions []*trial) (rails []*trial, few bool) {
	rails = slices.DeleteFunc(slices.Clone(convictions), func(t *trial) bool { return t.kind != schemas.TestRail })
	return rails, len(rails) <= a.RanksPerNode/2
}

// openNodes lists the open trials of nodes that still matter. Of a node that is
// guilty, it only remains to ask which rails are.
func (a *analysis) openNodes() []*trial {
	convictions := a.convictions()
	return slices.DeleteFunc(slices.Clone(a.nodes), func(t *trial) bool {
		own := convictions[t.part[0]]
		_, few := a.slowRails(own)
		return t.verdict != open || len(own) > 0 && (t.kind != schemas.TestRail || !few)
	})
}

// unsettled lists the open trials of racks or links, but for parts that are guilty in another series.
func unsettled(trials []*trial) []*trial {
	settled := map[subject]bool{}
	for _, t := range trials {
		settled[t.subject()] = settled[t.subject()] || t.verdict == guilty
	}
	return slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return settled[t.subject()] })
}

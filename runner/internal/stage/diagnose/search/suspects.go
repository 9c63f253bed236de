package search

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"muster/runner/internal/stats"
	"muster/schemas"
	"muster/schemas/words"
)

// suspects lists the nodes and rails in the fleet's order, then the links.
func (a *analysis) suspects() []schemas.Suspect {
	suspects, convictions := []schemas.Suspect{}, a.convictions()
	for node := range a.Nodes {
		if a.broken(node) {
			suspects = append(suspects, a.brokenNode(node))
		} else if own := convictions[node]; len(own) > 0 {
			suspects = append(suspects, a.slowNode(node, own)...)
		}
	}
	for _, e := range slices.SortedFunc(maps.Keys(a.brokenLinks), edge.compare) {
		failed := a.brokenLinks[e]
		suspects = append(suspects, schemas.Suspect{
			Kind: schemas.SuspectLink, Nodes: a.names(e.nodes()), Failure: failed[0].Failure, Evidence: []string{
				fmt.Sprintf("failed %d of %s together: %v", len(failed), words.Count(a.tried[e], "test"), failed[0].Failure),
				"neither node has failed with another partner, so the cause may be the link or either node",
			},
		})
	}
	return append(suspects, slices.Concat(a.slowLinks(a.racks), a.slowLinks(a.links), a.oddRailsOfOnePair())...)
}

func (a *analysis) brokenNode(node int) schemas.Suspect {
	const mostShown = 3
	n, failed := a.Nodes[node], a.brokenNodes[node]
	suspect := schemas.Suspect{Kind: schemas.SuspectNode, Nodes: []string{n.Name}, Evidence: slices.Clone(n.Unfit), Failure: n.Lost}
	if n.Lost != nil && n.Unfit == nil {
		suspect.Evidence = append(suspect.Evidence, "is gone: "+n.Lost.Message)
	}
	for _, t := range failed[:min(len(failed), mostShown)] {
		company := "alone"
		if e := t.edge(); !e.alone() {
			company = "with " + a.Nodes[e.other(node)].Name
		}
		suspect.Failure = cmp.Or(suspect.Failure, t.Failure)
		suspect.Evidence = append(suspect.Evidence, fmt.Sprintf("failed %s: %v", company, t.Failure))
	}
	// The rank that finds wrong data need not have caused it.
	if f := suspect.Failure; f != nil && f.Rank != nil && *f.Node == n.Name && f.Kind != schemas.FailureWrongData {
		suspect.Rail = new(*f.Rank % a.RanksPerNode)
	}
	return suspect
}

// slowNode names the node's slow rails if they are few, and otherwise the node.
func (a *analysis) slowNode(node int, convictions []*trial) (suspects []schemas.Suspect) {
	names := []string{a.Nodes[node].Name}
	rails, few := a.slowRails(convictions)
	evidence := a.wholeEvidence(convictions)
	// Its test alone tells the inside of a node from its network, confirmed or not.
	if alone := a.series[0]; alone.kind == schemas.TestNode && convictions[0].series != alone && alone.best[node] > 0 {
		evidence = append(evidence, "alone: "+against(alone.best[node], alone.usual.figure))
	}
	if len(rails) == 0 || !few {
		return []schemas.Suspect{convictions[0].suspect(schemas.SuspectNode, names, append(evidence, railSummary(rails, a.RanksPerNode)...))}
	}
	for _, t := range rails {
		suspect := t.suspect(schemas.SuspectRail, names, append([]string{a.evidence(t)}, evidence...))
		suspect.Rail = &t.rail
		suspects = append(suspects, suspect)
	}
	return suspects
}

// slowLinks makes one suspect of each link or uplink, in however many series it is guilty.
func (a *analysis) slowLinks(trials []*trial) (suspects []schemas.Suspect) {
	bySubject := map[subject][]*trial{}
	for _, t := range trials {
		if t.verdict == guilty {
			bySubject[t.subject()] = append(bySubject[t.subject()], t)
		}
	}
	order := func(x, y subject) int { return cmp.Or(x.compare(y.edge), cmp.Compare(x.rack, y.rack)) }
	for _, part := range slices.SortedFunc(maps.Keys(bySubject), order) {
		convictions := bySubject[part]
		rails, _ := a.slowRails(convictions)
		suspect := convictions[0].suspect(schemas.SuspectLink, a.names(part.nodes()), a.wholeEvidence(convictions))
		if len(rails) == 1 {
			suspect.Rail, suspect.Evidence = &rails[0].rail, append(suspect.Evidence, a.evidence(rails[0]))
		} else {
			suspect.Evidence = append(suspect.Evidence, railSummary(rails, a.RanksPerNode)...)
		}
		if convictions[0].rack == nil {
			suspect.Evidence = append(suspect.Evidence, "both nodes are good with other partners")
		} else {
			suspect.Rack, suspect.Nodes = cmp.Or(part.rack, noRack), a.names(a.inRack(part.rack))
			suspect.Evidence = append(suspect.Evidence, "pairs within the rack are healthy, and so are pairs between the other racks")
		}
		suspects = append(suspects, suspect)
	}
	return suspects
}

// noRack names the nodes that have none, in a fleet where others do.
const noRack = "(none)"

func (s *Search) inRack(rack string) (nodes []int) {
	for i, node := range s.Nodes {
		if node.Rack == rack {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// oddRails lists the rails that lag the others in every pair, and gives what those reach.
func (a *analysis) oddRails() (odd []*series, usual float64) {
	rails := slices.DeleteFunc(slices.Clone(a.series), func(v *series) bool { return v.kind != schemas.TestRail })
	if len(rails) == 0 {
		return nil, 0
	}
	typical := slices.SortedFunc(slices.Values(rails), func(x, y *series) int { return cmp.Compare(x.usual.figure, y.usual.figure) })[len(rails)/2].usual
	return slices.DeleteFunc(rails, func(v *series) bool {
		// A rail that meets a limit is as it was meant to be.
		return v.limit > 0 && v.usual.figure >= v.least || v.usual.figure >= typical.figure*(1-max(typical.margin(a.Settings.SlowBy), sigmas*v.usual.noise))
	}), typical.figure
}

// onePair reports whether all results are of the same nodes, and so have nothing to be compared with.
func (v *series) onePair() bool {
	return !slices.ContainsFunc(v.results, func(r result) bool { return r.edge != v.results[0].edge })
}

// repeatedlyOfOnePair reports whether a rail's figure stands on enough tests of a single pair to accuse it.
func (v *series) repeatedlyOfOnePair() bool { return v.onePair() && len(v.results) >= quickPairings }

// oddRailsOfOnePair serves a fleet of two, whose rails can only be held against each other.
func (a *analysis) oddRailsOfOnePair() (suspects []schemas.Suspect) {
	odd, usual := a.oddRails()
	for _, v := range odd {
		if v.repeatedlyOfOnePair() {
			suspects = append(suspects, schemas.Suspect{
				Kind: schemas.SuspectLink, Nodes: a.names(v.results[0].nodes()), Rail: &v.rail, BusBW: rounded(v.usual.figure), FleetBusBW: rounded(usual), Evidence: []string{
					fmt.Sprintf("%v: %s GB/s, %s the other rails' %s", v, words.Figure(v.usual.figure), gap(v.usual.figure, usual), words.Figure(usual)),
					"it takes a third node to tell which end is at fault",
				},
			})
		}
	}
	return suspects
}

func (t *trial) figures() (own, fleet float64) {
	return t.medianAgainst(result.figure), t.medianAgainst(func(r result) float64 { return t.yardstickOf(r).figure })
}

func (t *trial) suspect(kind schemas.SuspectKind, nodes, evidence []string) schemas.Suspect {
	own, fleet := t.figures()
	return schemas.Suspect{Kind: kind, Nodes: nodes, BusBW: rounded(own), FleetBusBW: rounded(fleet), Evidence: evidence}
}

// wholeEvidence words the convictions other than those on rails.
func (a *analysis) wholeEvidence(convictions []*trial) (evidence []string) {
	for _, t := range convictions {
		if t.kind != schemas.TestRail {
			evidence = append(evidence, a.evidence(t))
		}
	}
	return evidence
}

func (a *analysis) evidence(t *trial) string {
	own, fleet := t.figures()
	text := fmt.Sprintf("%v: %s", t.series, against(own, fleet))
	if own < t.least {
		text += " and under the limit of " + words.Figure(t.limit)
	}
	text += fmt.Sprintf("; slow in %d of %s", len(t.against), words.Count(len(t.against)+t.inFavour, "test"))
	if t.rack != nil || !t.part.alone() || t.kind == schemas.TestNode {
		return text
	}
	var partners []int
	for _, e := range t.slowEdges() {
		partners = append(partners, e.other(t.part[0]))
	}
	return text + ", with the good nodes " + words.Nodes(a.names(partners))
}

func railSummary(rails []*trial, of int) []string {
	if len(rails) == 0 {
		return nil
	}
	var own, fleet []float64
	for _, t := range rails {
		x, y := t.figures()
		own, fleet = append(own, x), append(fleet, y)
	}
	return []string{fmt.Sprintf("on %d of %d rails: %s", len(rails), of, against(stats.Median(own), stats.Median(fleet)))}
}

func against(figure, fleet float64) string {
	return fmt.Sprintf("%s GB/s, %s the fleet's %s", words.Figure(figure), gap(figure, fleet), words.Figure(fleet))
}

// gap gives "15% below" or "2% above".
func gap(figure, usual float64) string {
	if figure > usual {
		return fmt.Sprintf("%.0f%% above", 100*(figure/usual-1))
	}
	return fmt.Sprintf("%.0f%% below", 100*(1-figure/usual))
}

// toExclude picks nodes without which no suspect is used. Of a slow link one end
// is enough, if others have shown both to be good, and that with more such links is taken.
func (a *analysis) toExclude(suspects []schemas.Suspect) map[string]bool {
	thereAreOthers := len(a.Nodes)-len(a.brokenNodes) > 2
	out, links := map[string]bool{}, map[string]int{}
	var slow [][]string
	for _, s := range suspects {
		if s.Kind == schemas.SuspectLink && s.Rack == "" && s.Failure == nil && thereAreOthers {
			slow = append(slow, s.Nodes)
			links[s.Nodes[0]]++
			links[s.Nodes[1]]++
			continue
		}
		for _, node := range s.Nodes {
			out[node] = true
		}
	}
	for _, ends := range slow {
		switch first, second := ends[0], ends[1]; {
		case out[first] || out[second]:
		case links[first] > links[second]:
			out[first] = true
		default:
			out[second] = true
		}
	}
	return out
}

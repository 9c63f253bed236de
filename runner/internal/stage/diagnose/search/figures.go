package search

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"muster/runner/internal/stats"
	"muster/schemas"
)

// rounded keeps five digits, which halves the size of a long search's record.
func rounded(figure float64) float64 {
	if figure == 0 {
		return 0
	}
	scale := math.Pow(10, max(0, 4-math.Floor(math.Log10(figure))))
	return math.Round(figure*scale) / scale
}

func (a *analysis) fleetFigures() (figures []schemas.FleetFigure) {
	for _, v := range a.series {
		add := func(y yardstick, across bool) {
			figure := schemas.FleetFigure{
				Test: v.kind, AcrossRacks: across, BusBW: rounded(y.figure),
				Noise: rounded(max(y.noise, v.wander)), SlowBelow: rounded(y.slowBelow), Limit: v.limit,
			}
			if v.kind == schemas.TestRail {
				figure.Rail = &v.rail
			}
			figures = append(figures, figure)
		}
		if add(v.usual, false); v.across.figure > 0 {
			add(v.across, true)
		}
	}
	return figures
}

func (a *analysis) nodeFigures() []schemas.NodeFigures {
	nodes := make([]schemas.NodeFigures, len(a.Nodes))
	for i, node := range a.Nodes {
		nodes[i].Name = node.Name
	}
	figures := map[edge][]float64{}
	for _, t := range a.tests {
		figure := t.Whole.figure()
		if t.Failure != nil {
			figure = 0
		}
		figures[t.edge()] = append(figures[t.edge()], figure)
	}
	for _, e := range slices.SortedFunc(maps.Keys(figures), edge.compare) {
		figure, node := 0.0, &nodes[e[0]]
		if !slices.Contains(figures[e], 0) {
			figure = rounded(stats.Median(figures[e]))
		}
		if e.alone() {
			node.Alone = figure
		} else {
			node.Peers, node.PeerBusBW = append(node.Peers, e[1]), append(node.PeerBusBW, figure)
		}
	}
	for _, v := range a.series {
		for i, best := range v.best {
			if v.kind == schemas.TestRail && best > 0 {
				nodes[i].Rails = append(nodes[i].Rails, rounded(best))
			}
		}
	}
	return nodes
}

func (s *Search) rackName(node int) string { return cmp.Or(s.Nodes[node].Rack, noRack) }

func (a *analysis) rackFigures() (figures []schemas.RackFigures) {
	racks := a.schedule().racks
	if len(racks) < 2 {
		return nil
	}
	within, across := map[string][]float64{}, map[string][]float64{}
	for _, t := range a.tests {
		switch e, figure := t.edge(), t.Whole.figure(); {
		case e.alone() || figure == 0:
		case a.across(e):
			for _, node := range e {
				across[a.rackName(node)] = append(across[a.rackName(node)], figure)
			}
		default:
			within[a.rackName(e[0])] = append(within[a.rackName(e[0])], figure)
		}
	}
	for _, rack := range racks {
		name := a.rackName(rack[0])
		figures = append(figures, schemas.RackFigures{Name: name, Within: rounded(stats.Median(within[name])), Across: rounded(stats.Median(across[name]))})
	}
	return figures
}

// mostListed bounds run.json: every pair of 1,024 nodes makes half a million tests.
const mostListed = 10_000

func (a *analysis) roundFigures() []schemas.DiagnosisRound {
	slow := map[*Test]bool{}
	for _, v := range a.series {
		for _, r := range v.results {
			if r.slow {
				slow[r.test] = true
			}
		}
	}
	rounds, listed := make([]schemas.DiagnosisRound, len(a.Rounds)), 0
	for i, round := range a.Rounds {
		rounds[i] = schemas.DiagnosisRound{Purpose: round.Purpose, Tests: []schemas.DiagnosisTest{}}
		for j := range round.Tests {
			t := &round.Tests[j]
			if listed >= mostListed && round.Purpose != schemas.RoundConfirm && t.Failure == nil && (!slow[t] || listed >= 2*mostListed) {
				rounds[i].Omitted++
				continue
			}
			test := schemas.DiagnosisTest{Nodes: a.names(t.Nodes), BusBW: rounded(t.Whole.figure()), Slow: slow[t]}
			for _, rail := range t.Rails {
				test.Rails = append(test.Rails, rounded(rail.figure()))
			}
			if t.Failure != nil {
				test.Error = t.Failure.String()
			}
			rounds[i].Tests, listed = append(rounds[i].Tests, test), listed+1
		}
	}
	return rounds
}

package fabric

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"muster/runner/internal/stage"
	"muster/runner/internal/stage/diagnose/search"
	"muster/schemas"
	"muster/schemas/words"
)

// A test is one case on all rails. Each rail has a search of its own, and their rounds run at the same time.
type test struct {
	*survey
	schemas.FabricCase
	measure measurer
	// done is the fraction of the survey that is over before this test.
	done float64

	rails []*railSearch
	// best has each port's best reading, and bestWith the partner that it had then.
	best     []reading
	bestWith []int
	// scheduled has the links of the rounds that depend on no result, and railBest each rail's best figure in those.
	scheduled [][]link
	railBest  [][]float64
	problems  map[link]*problem

	rounds, pairs int
	compared      int64
	notes         []string
}

// A railSearch looks for the bad ports of one rail.
type railSearch struct {
	search.Search
	// members has the index of the port behind each of the search's nodes.
	members []int
	found   search.Findings
	// compared says that the rail's figures were held against a limit, the fleet or other rails.
	compared bool
}

// onePair reports whether the rail has no third port that could tell the two apart.
func (r *railSearch) onePair() bool { return len(r.members) <= 2 }

func (r *railSearch) linkOf(nodes []int) link {
	return linkOf(r.members[nodes[0]], r.members[nodes[1]])
}

// latencySlowBy makes a port slow at three times the usual latency. Paths through more switches differ by less.
const latencySlowBy = 2.0 / 3

func (s *survey) newTest(c schemas.FabricCase, measure measurer, done float64) *test {
	t := &test{
		survey: s, FabricCase: c, measure: measure, done: done,
		best: make([]reading, len(s.ports)), bestWith: make([]int, len(s.ports)), problems: map[link]*problem{},
	}
	for rail := range s.rails {
		r := &railSearch{Search: search.Search{RanksPerNode: 1, Settings: schemas.DiagnoseConfig{SlowBy: s.settings.SlowBy}}}
		for place, node := range s.nodes {
			index := s.index(place, rail)
			if t.covers(index) {
				r.members = append(r.members, index)
				r.Nodes = append(r.Nodes, search.Node{Name: node.Name, Rack: node.Rack})
			}
		}
		if c.Test.Latency() {
			r.Settings.SlowBy = latencySlowBy
		}
		if len(r.members) > 0 {
			limit, _ := t.limitOf(r.members[0], r.members[0])
			r.Settings.Limits.Pair = t.speed(limit)
		}
		t.rails = append(t.rails, r)
	}
	return t
}

func (t *test) covers(index int) bool {
	p := t.ports[index]
	return !p.out && (t.Memory != schemas.GPUMemory || p.hasGPU)
}

// speed turns a figure into one of which more is better, as the search wants, and also turns it back.
func (t *test) speed(figure float64) float64 {
	if t.Test.Latency() && figure > 0 {
		return 1 / figure
	}
	return figure
}

func (t *test) run(ctx context.Context) {
	for t.nextRound(ctx) {
		t.rounds++
	}
	if ctx.Err() != nil {
		return
	}
	for _, r := range t.rails {
		if len(r.Rounds) > 0 {
			r.found = r.Findings()
			t.blameBroken(r)
		}
	}
	if t.Test == schemas.FabricReachable {
		t.reachFurther(ctx)
		return
	}
	t.blameSlowRails(ctx)
	for rail, r := range t.rails {
		t.blameSlow(rail, r)
	}
}

// nextRound reports whether there was one.
func (t *test) nextRound(ctx context.Context) bool {
	rounds := map[*railSearch]search.Round{}
	var links []link
	scheduled := false
	for _, r := range t.rails {
		round, more := t.nextOf(r)
		if !more {
			continue
		}
		rounds[r] = round
		scheduled = scheduled || round.Purpose == schemas.RoundPairs
		for _, pair := range round.Tests {
			links = append(links, r.linkOf(pair.Nodes))
		}
	}
	if len(links) == 0 {
		return false
	}
	outcomes := t.measureLinks(ctx, links, fmt.Sprint("round ", t.rounds+1))
	if ctx.Err() != nil {
		return false
	}
	if scheduled {
		t.scheduled = append(t.scheduled, links)
		t.noteRailBest(outcomes)
	}
	for r, round := range rounds {
		for i := range round.Tests {
			t.fill(&round.Tests[i], outcomes[r.linkOf(round.Tests[i].Nodes)])
		}
		r.Rounds = append(r.Rounds, round)
	}
	return true
}

func (t *test) nextOf(r *railSearch) (search.Round, bool) {
	if len(r.members) < 2 {
		return search.Round{}, false
	}
	for i, index := range r.members {
		if t.ports[index].out && r.Nodes[i].Lost == nil {
			r.Nodes[i].Lost = &schemas.Failure{Kind: schemas.FailureError}
		}
	}
	round, more := r.Next()
	// To test a lone pair again tells neither which end has failed, nor what it should reach.
	if r.onePair() && (round.Purpose == schemas.RoundConfirm || t.problems[link(r.members)] != nil) {
		return search.Round{}, false
	}
	return round, more
}

func (t *test) fill(pair *search.Test, o outcome) {
	switch {
	case o.problem != nil && o.problem.wrongData:
		pair.Failure = &schemas.Failure{Kind: schemas.FailureWrongData}
	case o.problem != nil:
		pair.Failure = &schemas.Failure{Kind: schemas.FailureError}
	default:
		pair.Whole = search.Reading{t.speed(o.halves[0]), t.speed(o.halves[1])}
	}
}

// measureLinks keeps each port's best reading, and blames the ports that cannot but be the cause of a problem.
func (t *test) measureLinks(ctx context.Context, links []link, what string) map[link]outcome {
	t.announce(stage.Progress{Activity: fmt.Sprintf("fabric, %v, %s: %s", t.FabricCase, what, words.Count(len(links), "link")), Done: t.done})
	outcomes := make(map[link]outcome, len(links))
	var open []link
	for _, l := range links {
		if known := t.broken[l]; known != nil {
			outcomes[l] = outcome{problem: known}
			t.problems[l] = known
		} else {
			open = append(open, l)
		}
	}
	measured := t.measure(ctx, t.FabricCase, open)
	if ctx.Err() != nil {
		return nil
	}
	t.pairs += len(open)
	for i, l := range open {
		o := measured[i]
		if t.Test == schemas.FabricReachable {
			o.reading = reading{figure: 1, halves: [2]float64{1, 1}}
		}
		outcomes[l] = o
		t.compared += o.compared
		if o.problem != nil {
			t.noteProblem(l, o.problem)
			continue
		}
		for _, index := range l {
			t.ports[index].carried += o.carried
			if better(t.Test.Latency(), o.figure, t.best[index].figure) {
				t.best[index] = o.reading
				t.bestWith[index] = l.other(index)
			}
		}
	}
	return outcomes
}

func (t *test) noteProblem(l link, p *problem) {
	t.problems[l] = p
	t.inBrokenTest[l[0]] = true
	t.inBrokenTest[l[1]] = true
	if p.culprit != nil && !t.ports[*p.culprit].out {
		t.blameProblem(t.FabricCase, p, fault{ports: []int{*p.culprit}, text: "cannot set up a test: "})
	}
}

// blameBroken puts every failed measurement of a rail down to a port, or else to its link.
func (t *test) blameBroken(r *railSearch) {
	for _, member := range slices.Sorted(maps.Keys(r.found.Broken)) {
		index, failed := r.members[member], r.found.Broken[member]
		if t.ports[index].out || len(failed) == 0 {
			continue
		}
		var partners []string
		for _, pair := range failed {
			partners = append(partners, t.nameOf(r.linkOf(pair.Nodes).other(index)).Node)
		}
		slices.Sort(partners)
		text := fmt.Sprintf("fails %v with %s; ", t.FabricCase, words.Some(slices.Compact(partners), mostNamed))
		t.blameProblem(t.FabricCase, t.problems[r.linkOf(failed[0].Nodes)], fault{ports: []int{index}, text: text})
	}
	for _, pair := range r.found.Failed {
		l := r.linkOf(pair.Nodes)
		t.blameLink(l, r.onePair())
		// A port that has worked with no partner would only cost a timeout in each later test.
		for _, index := range l {
			t.ports[index].out = t.ports[index].out || t.best[index].figure == 0
		}
	}
}

func (t *test) blameLink(l link, eitherEnd bool) {
	if t.broken[l] == nil {
		t.broken[l] = t.problems[l]
		t.blameProblem(t.FabricCase, t.problems[l], fault{ports: l[:], eitherEnd: eitherEnd, text: fmt.Sprintf("fails %v; ", t.FabricCase)})
	}
}

// mostNamed nodes stand in one sentence.
const mostNamed = 8

package search

import (
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/stats"
	"muster/schemas"
	"muster/schemas/words"
)

// Conclude says what the rounds so far show. It is never healthy before the search is over.
func (s *Search) Conclude() *schemas.Diagnosis {
	a := s.analyse(s.assessDamage())
	d := &schemas.Diagnosis{Mode: s.Settings.Mode, Suspects: a.suspects(), MissedLimits: a.missedLimits(), Doubts: a.doubts()}
	d.Notes, d.NotCovered = a.notes(), a.notCovered()
	d.Fleet, d.Nodes, d.Racks, d.Rounds = a.fleetFigures(), a.nodeFigures(), a.rackFigures(), a.roundFigures()
	out := a.toExclude(d.Suspects)
	for _, node := range s.Nodes {
		if out[node.Name] {
			d.Exclude = append(d.Exclude, node.Name)
		}
	}
	switch {
	case len(d.Suspects) > 0:
		d.Outcome = schemas.DiagnosisSuspects
	case len(d.MissedLimits) > 0:
		d.Outcome = schemas.DiagnosisBelowLimit
	case len(d.Doubts) > 0:
		d.Outcome = schemas.DiagnosisInconclusive
	default:
		d.Outcome = schemas.DiagnosisHealthy
	}
	return d
}

// mostNamed parts stand in one sentence.
const mostNamed = 8

// missedLimits has those that no suspect accounts for.
func (a *analysis) missedLimits() (missed []string) {
	for _, v := range a.series {
		misses := func(who string, figure float64) string {
			return fmt.Sprintf("%s %v: %s GB/s, %s the limit of %s", who, v, words.Figure(figure), gap(figure, v.limit), words.Figure(v.limit))
		}
		var short []int
		var best []float64
		for node, figure := range v.best {
			if figure > 0 && figure < v.least && !a.broken(node) && !a.suspectNodes[node] {
				short, best = append(short, node), append(best, figure)
			}
		}
		switch {
		case v.usual.figure < v.least && v.onePair():
			missed = append(missed, misses(strings.Join(a.names(v.results[0].nodes()), " and "), v.usual.figure)+"; there is nothing to compare with")
		case v.usual.figure < v.least:
			missed = append(missed, misses("the nodes are equally slow", v.usual.figure)+"; look for a cause that they share")
		case v.across.figure > 0 && v.across.figure < v.least:
			missed = append(missed, misses("across racks, the nodes are equally slow", v.across.figure)+"; look at the fabric between the racks")
		case len(short) > 0:
			missed = append(missed, misses(words.Nodes(a.names(short)), stats.Median(best))+"; that is too close to the other nodes to name a suspect")
		}
	}
	return missed
}

func (a *analysis) doubts() (doubts []string) {
	if len(a.unexplained) > 0 {
		first := a.unexplained[0]
		doubts = append(doubts, fmt.Sprintf("%s failed, and no node stands out, so look for a common cause; the first failure was on %s: %v",
			words.Count(len(a.unexplained), "test"), strings.Join(a.names(first.Nodes), " and "), first.Failure))
	}
	if _, more := a.next(a.damage, func() *analysis { return a }); more {
		return append(doubts, "the search has not finished")
	}
	if undecided := a.undecided(); len(undecided) > 0 {
		doubts = append(doubts, "possibly slow, but the retests did not settle it: "+words.Some(undecided, mostNamed))
	}
	if !a.hopeless && !slices.ContainsFunc(a.series, func(v *series) bool { return v.kind == schemas.TestPair || len(a.Nodes) == 1 }) {
		doubts = append(doubts, "no pair of nodes was measured")
	}
	// Rails that share a trouble would say the same thing many times.
	for _, doubt := range []func(*series) string{a.incomparable, a.noisy, a.unsteady, a.slowFabric} {
		for _, v := range a.series {
			if text := doubt(v); text != "" {
				doubts = append(doubts, text)
				break
			}
		}
	}
	odd, usual := a.oddRails()
	for _, v := range odd {
		if !v.repeatedlyOfOnePair() {
			doubts = append(doubts, fmt.Sprintf("%v every pair is slow: %s GB/s, %s the other rails' %s; look at that rail's switch, or if it is by design, set diagnose.limits.rail",
				v, words.Figure(v.usual.figure), gap(v.usual.figure, usual), words.Figure(usual)))
		}
	}
	return doubts
}

func (a *analysis) undecided() (parts []string) {
	seen, convictions := map[subject]bool{}, a.convictions()
	for _, t := range slices.Concat(unsettled(a.racks), a.openNodes(), unsettled(a.links)) {
		switch {
		case seen[t.subject()]:
		case t.rack != nil:
			parts = append(parts, "the uplink of rack "+*t.rack)
		case !t.part.alone():
			parts = append(parts, "the link between "+strings.Join(a.names(t.part.nodes()), " and "))
		case convictions[t.part[0]] == nil:
			parts = append(parts, a.Nodes[t.part[0]].Name)
		}
		seen[t.subject()] = true
	}
	return parts
}

// incomparable passes over a lone node's or pair's rails, which are held against each other.
func (a *analysis) incomparable(v *series) string {
	if v.kind == schemas.TestRail || v.limit > 0 || !v.onePair() {
		return ""
	}
	return fmt.Sprintf("%s reached %s GB/s %v, but there is nothing to compare that with; add nodes, or set diagnose.limits.%s",
		strings.Join(a.names(v.results[0].nodes()), " and "), words.Figure(v.usual.figure), v, v.kind)
}

func (a *analysis) noisy(v *series) string {
	noise := max(v.usual.noise, v.across.noise, v.wander)
	if min(1, sigmas*noise) <= 2*a.Settings.SlowBy || v.limit > 0 {
		return ""
	}
	return fmt.Sprintf("tests %v vary by %.0f%%, which may hide a slow part; use a larger size or more iterations, and stop other jobs", v, 100*noise)
}

// unsteady speaks up when too many slow results have not repeated to be noise: around
// one node, or in the whole fleet.
func (a *analysis) unsteady(v *series) string {
	const leastSlow, mostShare = 3, 0.2
	tooMany := func(slow, tests int) bool { return slow >= leastSlow && float64(slow) > mostShare*float64(tests) }
	slow, tests := make([]int, len(a.Nodes)), make([]int, len(a.Nodes))
	allSlow, allTests := 0, 0
	for _, t := range a.dismissed {
		if t.series == v {
			slow[t.part[0]]++
			slow[t.part[1]]++
			allSlow++
		}
	}
	for _, r := range v.results {
		if !r.confirm {
			tests[r.edge[0]]++
			tests[r.edge[1]]++
			allTests++
		}
	}
	for node := range a.Nodes {
		if tooMany(slow[node], tests[node]) {
			return fmt.Sprintf("%s was slow %v with %d of %d partners, but not when that was repeated", a.Nodes[node].Name, v, slow[node], tests[node])
		}
	}
	if tooMany(allSlow, allTests) {
		return fmt.Sprintf("%d of %d tests %v were slow, but not when they were repeated; look for congestion or other jobs", allSlow, allTests, v)
	}
	return ""
}

func (a *analysis) slowFabric(v *series) string {
	// A limit for pairs says what the fabric as a whole was meant to carry.
	if !v.slowerAcross() || v.limit > 0 || a.Settings.Limits.Pair > 0 {
		return ""
	}
	return fmt.Sprintf("across racks the nodes reach %s GB/s %v, %s the %s within one; look at the fabric between them, or if it is by design, set diagnose.limits.pair",
		words.Figure(v.across.figure), v, gap(v.across.figure, v.usual.figure), words.Figure(v.usual.figure))
}

func (a *analysis) notes() (notes []string) {
	convictions := a.convictions()
	if racks := a.schedule().racks; len(racks) > 1 {
		for _, rack := range racks {
			if len(rack) > 1 && !slices.ContainsFunc(rack, func(node int) bool { return convictions[node] == nil }) {
				notes = append(notes, fmt.Sprintf("every node of rack %s is slow, so look at its switch first", a.rackName(rack[0])))
			}
		}
	}
	once := map[edge]bool{}
	for _, t := range a.dismissed {
		once[t.part] = true
	}
	if len(once) > 0 {
		notes = append(notes, words.Count(len(once), "pair")+" had a slow result that did not repeat")
	}
	return notes
}

func (a *analysis) notCovered() (gaps []string) {
	met := map[edge]bool{}
	for _, t := range a.tests {
		if e := t.edge(); !e.alone() && !a.broken(e[0]) && !a.broken(e[1]) {
			met[e] = true
		}
	}
	working := len(a.Nodes) - len(a.brokenNodes)
	if all := working * (working - 1) / 2; len(met) < all {
		text := fmt.Sprintf("a bad link between two good nodes, in the %d of %d pairs that were not tested", all-len(met), all)
		if a.Settings.Mode != schemas.DiagnoseExhaustive {
			text += fmt.Sprintf("; --exhaustive tests them all in %d rounds", roundRobinRounds(working))
		}
		gaps = append(gaps, text)
	}
	if len(a.Nodes) > 1 && a.Settings.Limits.Pair == 0 {
		gaps = append(gaps, "a fault that slows nearly all pairs equally, since no limit is set for pairs")
	}
	if len(a.Nodes) > 2 {
		gaps = append(gaps, "a fault that shows only in a collective over more than two nodes")
	}
	return gaps
}

package fabric

import (
	"context"
	"fmt"
	"slices"

	"muster/runner/internal/stage/diagnose/search"
	"muster/runner/internal/stats"
	"muster/schemas"
	"muster/schemas/words"
)

// limitOf returns what a link must reach, and words where that comes from. The limit is 0 if there is none.
func (t *test) limitOf(index, partner int) (limit float64, origin string) {
	if limit = t.settings.Limits[t.Test]; limit > 0 {
		return limit, "the limit is " + t.withUnit(limit)
	}
	// Both ways at once, many healthy hosts are held back by their PCIe bus or their memory.
	oneWay := t.Test != schemas.FabricReachable && !t.Test.Latency() && !t.Test.BothWays()
	if !oneWay || t.ports[index].software || t.ports[partner].software {
		return 0, ""
	}
	fraction, rate := *t.settings.MinRateShare, min(t.ports[index].RateGbps, t.ports[partner].RateGbps)
	return fraction * rate, fmt.Sprintf("fabric.min_rate_share asks for %.4g%% of the port's %g Gbit/s", 100*fraction, rate)
}

func (t *test) withUnit(figure float64) string { return words.Figure(figure) + " " + t.Test.Unit() }

func (t *test) check() schemas.CheckName {
	if t.Test.Latency() {
		return schemas.CheckFabricLatency
	}
	return schemas.CheckFabricBandwidth
}

// shortfall is the fault of a figure that should have been another, for the given reason.
func (t *test) shortfall(figure, wanted float64, why string) fault {
	return fault{
		FabricCase: t.FabricCase, check: t.check(), found: t.withUnit(figure), expected: t.withUnit(wanted),
		text: fmt.Sprintf("has %s in %v, but %s", t.withUnit(figure), t.FabricCase, why),
	}
}

// blameRail records a fault that all ports of a rail share. Only a lone pair's nodes are at fault for that.
func (t *test) blameRail(rail int, f fault) {
	r := t.rails[rail]
	f.rail = rail
	if !r.onePair() {
		f.text += "; look for a cause that its ports share"
		t.blame(f)
		return
	}
	f.ports = r.members
	f.eitherEnd = true
	if best := t.best[r.members[0]]; !t.Test.Latency() && best.otherWay > 2*best.figure {
		f.text += fmt.Sprintf("; that is with %s posting, and the other way it has %s", t.nameOf(best.poster).Node, t.withUnit(best.otherWay))
	}
	t.blame(f)
}

// blameSlow holds a rail's ports against each other, and against the limit.
func (t *test) blameSlow(rail int, r *railSearch) {
	if r.found.Usual == 0 {
		return
	}
	slow := map[int]bool{}
	if !r.onePair() {
		r.compared = r.compared || r.found.SlowBelow > 0
		t.blameLags(rail, r, slow)
	}

	var measured, short []int
	for _, index := range r.members {
		limit, _ := t.limitOf(index, t.bestWith[index])
		if t.best[index].figure == 0 || limit == 0 {
			continue
		}
		r.compared = true
		measured = append(measured, index)
		if better(t.Test.Latency(), limit, t.best[index].figure) && !slow[index] && !t.ports[index].out {
			short = append(short, index)
		}
	}
	if 2*len(short) > len(measured) {
		limit, origin := t.limitOf(short[0], t.bestWith[short[0]])
		t.blameRail(rail, t.shortfall(t.medianOf(short), limit, origin))
		return
	}
	for _, index := range short {
		limit, origin := t.limitOf(index, t.bestWith[index])
		f := t.shortfall(t.best[index].figure, limit, origin)
		f.ports = []int{index}
		t.blame(f)
	}
	t.judgeAcrossRacks(rail, r)
}

func (t *test) medianOf(indexes []int) float64 {
	var figures []float64
	for _, index := range indexes {
		if figure := t.best[index].figure; figure > 0 {
			figures = append(figures, figure)
		}
	}
	return stats.Median(figures)
}

// blameLags records what the search has found slow, and adds the ports among that to slow.
func (t *test) blameLags(rail int, r *railSearch, slow map[int]bool) {
	// The latency of a link depends on the switches along it, so only a port can be at fault for it.
	counts := func(lag search.Lag) bool { return len(lag.Nodes) == 1 || !t.Test.Latency() }
	undecided := slices.Clone(r.found.Undecided)
	for _, lag := range r.found.Slow {
		if !counts(lag) {
			continue
		}
		if t.keptUpOnce(r, lag) {
			undecided = append(undecided, lag)
			continue
		}
		why := fmt.Sprintf("the rest of the rail has %s (slow in %s)", t.withUnit(t.speed(lag.Fleet)), words.Count(lag.Tests, "test"))
		f := t.shortfall(t.speed(lag.Figure), t.speed(lag.Fleet), why)
		f.rail = rail
		for _, member := range lag.Nodes {
			f.ports = append(f.ports, r.members[member])
		}
		switch len(f.ports) {
		case 0:
			f.text = fmt.Sprintf("out of rack %s %s; look at that rack's uplink", lag.Rack, f.text)
		case 1:
			slow[f.ports[0]] = true
		}
		t.blame(f)
	}
	for _, lag := range undecided {
		part := "the uplink of rack " + lag.Rack
		switch len(lag.Nodes) {
		case 1:
			part = t.describe(r.members[lag.Nodes[0]])
		case 2:
			l := r.linkOf(lag.Nodes)
			part = fmt.Sprintf("the link between %s and %s", t.describe(l[0]), t.describe(l[1]))
		}
		if counts(lag) && lag.Tests > 0 {
			t.doubts = append(t.doubts, fmt.Sprintf("in %v, %s may be slow, but the retests did not settle it", t.FabricCase, part))
		}
	}
	const sigmas = 3
	if sigmas*r.found.Noise > 2*r.Settings.SlowBy {
		t.notes = append(t.notes, fmt.Sprintf("on rail %d the figures vary by %.0f%%, which may hide a slow port", rail, 100*r.found.Noise))
	}
}

// keptUpOnce reports whether a port or link that the search calls slow has ever matched the sound pairs.
// Among a few noisy ports, some lucky figures can make a healthy one look slow.
func (t *test) keptUpOnce(r *railSearch, lag search.Lag) bool {
	if len(lag.Nodes) == 0 {
		return false
	}
	own := r.speeds(func(pair search.Test) bool { return involves(pair, lag) })
	sound := r.speeds(r.isSound)
	usual := stats.Median(sound)
	// The median of a few is itself a matter of luck, so the other rails get a say.
	const enough = 32
	if len(sound) < enough {
		for _, other := range t.rails {
			if other != r && len(other.members) > 0 && t.rateOf(other) == t.rateOf(r) {
				sound = append(sound, other.speeds(other.isSound)...)
			}
		}
		usual = min(usual, stats.Median(sound))
	}
	return slices.Max(own) >= max(r.Settings.Limits.Pair, (1-r.Settings.SlowBy)*usual)
}

func (t *test) rateOf(r *railSearch) float64 { return t.ports[r.members[0]].RateGbps }

func involves(pair search.Test, part search.Lag) bool {
	return len(part.Nodes) == 1 && slices.Contains(pair.Nodes, part.Nodes[0]) || slices.Equal(pair.Nodes, part.Nodes)
}

func (r *railSearch) isSound(pair search.Test) bool {
	return !slices.ContainsFunc(r.found.Slow, func(part search.Lag) bool { return involves(pair, part) })
}

// speeds lists what the search was told of some pairs, where their tests did not break.
func (r *railSearch) speeds(keep func(search.Test) bool) (speeds []float64) {
	for _, round := range r.Rounds {
		for _, pair := range round.Tests {
			if pair.Failure == nil && keep(pair) {
				speeds = append(speeds, max(pair.Whole[0], pair.Whole[1]))
			}
		}
	}
	return speeds
}

// judgeAcrossRacks looks at what a port's best figure hides. Without a limit, a fabric may be oversubscribed by design.
func (t *test) judgeAcrossRacks(rail int, r *railSearch) {
	across, limit := t.speed(r.found.AcrossRacks), t.settings.Limits[t.Test]
	switch {
	case across == 0:
	case better(t.Test.Latency(), limit, across):
		f := t.shortfall(across, limit, "the limit is "+t.withUnit(limit))
		f.text = "across racks " + f.text
		t.blameRail(rail, f)
	default:
		t.notes = append(t.notes, fmt.Sprintf("rail %d has %s across racks, and %s within one", rail, t.withUnit(across), t.withUnit(t.speed(r.found.Usual))))
	}
}

func (t *test) noteRailBest(outcomes map[link]outcome) {
	best := make([]float64, len(t.rails))
	for l, o := range outcomes {
		if rail := t.railOf(l[0]); o.problem == nil {
			best[rail] = max(best[rail], o.figure)
		}
	}
	t.railBest = append(t.railBest, best)
}

// peersOf returns the figure of a rail in each round, and that of the median rail among the others with its rate.
// It leaves out the rounds that lack either.
func (t *test) peersOf(rail int) (own, others []float64) {
	for _, round := range t.railBest {
		var peers []float64
		for other, figure := range round {
			if other != rail && figure > 0 && round[rail] > 0 && t.rateOf(t.rails[other]) == t.rateOf(t.rails[rail]) {
				peers = append(peers, figure)
			}
		}
		if len(peers) > 0 {
			own = append(own, round[rail])
			others = append(others, stats.Median(peers))
		}
	}
	return own, others
}

// lagsOtherRails reports whether a rail had less than half the bandwidth of the others in every round.
// Rails differ by less than that through their place in the host, or by noise.
func (t *test) lagsOtherRails(rail int) bool {
	own, others := t.peersOf(rail)
	for round := range own {
		if 2*own[round] >= others[round] {
			return false
		}
	}
	return len(own) > 0
}

// blameSlowRails holds the rails against each other, where no limit says what they are meant to carry.
func (t *test) blameSlowRails(ctx context.Context) {
	if t.Test.Latency() {
		return
	}
	var lagging []int
	for rail, r := range t.rails {
		if r.Settings.Limits.Pair > 0 {
			continue
		}
		own, _ := t.peersOf(rail)
		r.compared = len(own) > 0
		lagging = append(lagging, rail)
	}
	keepsUp := func(rail int) bool { return !t.lagsOtherRails(rail) }
	lagging = slices.DeleteFunc(lagging, keepsUp)
	// All rails run again, so that the load is as it was.
	for _, links := range t.scheduled {
		if len(lagging) == 0 {
			return
		}
		// The search has seen no failure of these rounds, so each is put down to its link.
		links = slices.DeleteFunc(slices.Clone(links), func(l link) bool { return t.ports[l[0]].out || t.ports[l[1]].out })
		t.rounds++
		outcomes := t.measureLinks(ctx, links, fmt.Sprint("round ", t.rounds))
		if ctx.Err() != nil {
			return
		}
		for _, l := range links {
			if outcomes[l].problem != nil {
				t.blameLink(l, t.rails[t.railOf(l[0])].onePair())
			}
		}
		t.noteRailBest(outcomes)
		lagging = slices.DeleteFunc(lagging, keepsUp)
	}
	for _, rail := range lagging {
		own, others := t.peersOf(rail)
		usual := stats.Median(others)
		why := fmt.Sprintf("the other rails have %s (under half of that in %s)", t.withUnit(usual), words.Count(len(own), "round"))
		t.blameRail(rail, t.shortfall(stats.Median(own), usual, why))
	}
}

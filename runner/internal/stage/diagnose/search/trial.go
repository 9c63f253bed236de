package search

import (
	"math"
	"slices"

	"muster/runner/internal/stats"
)

type verdict int

const (
	cleared verdict = iota
	open
	guilty
)

// A trial weighs the results of one series that speak for and against one part.
type trial struct {
	*series
	// The part is a node, which is at both ends of the edge; a link; or if rack is set, its uplink.
	part edge
	rack *string

	against  []result
	inFavour int
	// lately is how many more confirming tests were slow than not, and confirmed whether any was.
	lately    int
	confirmed bool
	// headroom adds up that of the results: a part that is not slow on average has some.
	headroom float64
	verdict  verdict
}

func (t *trial) hear(r result) {
	t.headroom += r.headroom
	vote := -1
	if r.slow {
		t.against, t.confirmed, vote = append(t.against, r), t.confirmed || r.confirm, 1
	} else {
		t.inFavour++
	}
	if r.confirm {
		t.lately += vote
	}
}

// slowEdges lists the pairs that were slow, each once.
func (t *trial) slowEdges() []edge {
	edges := make([]edge, len(t.against))
	for i, r := range t.against {
		edges[i] = r.edge
	}
	slices.SortFunc(edges, edge.compare)
	return slices.Compact(edges)
}

func (t *trial) medianAgainst(of func(result) float64) float64 {
	values := make([]float64, len(t.against))
	for i, r := range t.against {
		values[i] = of(r)
	}
	return stats.Median(values)
}

func (t *trial) typicalShare() float64 {
	return t.medianAgainst(func(r result) float64 { return r.share })
}

// A background is the scheduled results among trusted nodes. Slow ones there show how often chance alone makes one.
type background struct {
	slow  []result
	count int
}

// decide finds a part guilty only on three slow results, one of them in a confirming
// round, that outnumber the others three to one, and that neither noise nor chance explains.
// own tells the results that the part has had a hand in, and parts counts its like.
func (t *trial) decide(b background, own func(result) bool, parts int) {
	const leastAgainst, odds, falseAlarms = 3, 3, 0.001
	against := len(t.against)
	switch {
	case t.inFavour > 0 && (t.inFavour >= against || t.lately <= -2 || t.headroom > 0):
		t.verdict = cleared
	// Chance gets a try at every part in every confirming round.
	case against >= leastAgainst && against >= odds*t.inFavour && t.confirmed && t.lately >= 0 && t.standsOut() &&
		float64(parts*mostConfirmRounds)*t.chance(b, own) <= falseAlarms:
		t.verdict = guilty
	default:
		t.verdict = open
	}
}

// standsOut reports whether the part lags by more than results wander. From few
// repeats that is easily underrated, and so it takes more.
func (t *trial) standsOut() bool {
	const fewRepeats = 6
	return 1-t.typicalShare() > sigmas*t.wander*(1+fewRepeats/float64(max(1, t.repeats)))
}

// chance bounds the probability that a healthy part has as many results as slow as these.
func (t *trial) chance(b background, own func(result) bool) float64 {
	alike, asSlow := t.typicalShare()*(1+sigmas*max(t.usual.noise, t.wander, leastNoise)), 0
	for _, r := range b.slow {
		if r.share <= alike && !own(r) {
			asSlow++
		}
	}
	if asSlow == 0 {
		return 0
	}
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	against := len(t.against)
	ways := logFactorial(against+t.inFavour) - logFactorial(against) - logFactorial(t.inFavour)
	return math.Exp(ways + float64(against)*math.Log(float64(asSlow)/float64(b.count)))
}

func (v *series) background(explained func(result) bool) (b background) {
	for _, r := range v.results {
		if r.confirm || !v.trusted[r.edge[0]] || !v.trusted[r.edge[1]] || explained(r) {
			continue
		}
		if b.count++; r.slow {
			b.slow = append(b.slow, r)
		}
	}
	return b
}

// A subject is the same for all trials of one part.
type subject struct {
	edge
	rack string
}

func (t *trial) subject() subject {
	if t.rack == nil {
		return subject{edge: t.part}
	}
	return subject{rack: *t.rack}
}

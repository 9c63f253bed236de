package search

import (
	"fmt"
	"math"

	"muster/schemas"
)

// A series is the results of one kind of test, which can be compared with each other.
type series struct {
	kind schemas.TestKind
	rail int
	// limit is 0 if there is none; least is what it demands after the tolerance.
	limit, least float64
	// usual is for pairs within a rack, or else for all. across is zero if no pair shows it.
	usual, across yardstick
	results       []result
	// trusted has the nodes that have had a good result, and best each node's highest figure.
	trusted []bool
	best    []float64
	// wander is the standard deviation of results that ought to be equal, going by so many repeats.
	wander  float64
	repeats int
}

// A result is one figure, judged.
type result struct {
	edge
	test    *Test
	reading Reading
	// share is the figure, and headroom its distance from being slow, over the yardstick's figure.
	share, headroom float64
	// A result may be neither slow nor good: one that is usual across racks, where
	// that is less than within, may hide a slow node.
	slow, good      bool
	across, confirm bool
}

func (r result) figure() float64 { return r.reading.figure() }

// allSeries lists those that have results: nodes alone, pairs, then the rails.
func (s *Search) allSeries() (all []*series) {
	var alone, paired []result
	for purpose, t := range s.tests {
		r := result{edge: t.edge(), test: t, across: s.across(t.edge()), confirm: purpose == schemas.RoundConfirm}
		if r.alone() {
			alone = append(alone, r)
		} else {
			paired = append(paired, r)
		}
	}
	add := func(kind schemas.TestKind, rail int, limit float64, tests []result, reading func(*Test) Reading) {
		v := &series{kind: kind, rail: rail, limit: limit, least: limit * (1 - s.Tolerance), results: make([]result, 0, len(tests))}
		for _, r := range tests {
			if r.reading = reading(r.test); r.figure() > 0 {
				v.results = append(v.results, r)
			}
		}
		if v.judge(len(s.Nodes), s.Settings.SlowBy) {
			all = append(all, v)
		}
	}
	limits, whole := s.Settings.Limits, func(t *Test) Reading { return t.Whole }
	add(schemas.TestNode, 0, limits.Node, alone, whole)
	add(schemas.TestPair, 0, limits.Pair, paired, whole)
	for rail := range s.RanksPerNode {
		add(schemas.TestRail, rail, limits.Rail, paired, func(t *Test) Reading {
			if rail >= len(t.Rails) {
				return Reading{}
			}
			return t.Rails[rail]
		})
	}
	return all
}

// judge reports whether there is anything to judge by. The yardsticks come from
// the scheduled rounds alone: the later ones pick their nodes, and load the fabric less.
func (v *series) judge(nodes int, slowBy float64) bool {
	over := func(keep func(result) bool) yardstick {
		var readings []Reading
		for _, r := range v.results {
			if !r.confirm && keep(r) {
				readings = append(readings, r.reading)
			}
		}
		return newYardstick(readings, slowBy, v.least)
	}
	v.usual = over(func(r result) bool { return !r.across })
	// Only nodes that are good within their racks show what the fabric between them does.
	sound := make([]bool, nodes)
	for _, r := range v.results {
		if !r.across && r.figure() >= v.usual.slowBelow {
			sound[r.edge[0]], sound[r.edge[1]] = true, true
		}
	}
	v.across = over(func(r result) bool { return r.across && sound[r.edge[0]] && sound[r.edge[1]] })
	// No design makes a pair slower for sharing a rack.
	for _, y := range []yardstick{v.across, over(func(r result) bool { return r.across })} {
		if v.usual.figure < y.slowBelow || v.usual.figure == 0 {
			v.usual, v.across = y, y
		}
	}
	if v.usual.figure == 0 {
		return false
	}

	v.trusted, v.best = make([]bool, nodes), make([]float64, nodes)
	for i := range v.results {
		r := &v.results[i]
		y := v.yardstickOf(*r)
		r.share, r.headroom, r.slow = r.figure()/y.figure, (r.figure()-y.slowBelow)/y.figure, r.figure() < y.slowBelow
		r.good = !r.slow && (r.figure() >= v.usual.slowBelow || !v.slowerAcross())
		for _, node := range r.edge {
			v.trusted[node], v.best[node] = v.trusted[node] || r.good, max(v.best[node], r.figure())
		}
	}
	v.measureWander()
	return true
}

// measureWander holds each of a node's results with trusted partners against the one
// before. That shows the noise even where a few lucky results have set the yardstick.
func (v *series) measureWander() {
	var steps []float64
	within, across, lastAlone := make([]float64, len(v.trusted)), make([]float64, len(v.trusted)), 0.0
	step := func(last *float64, r result) {
		if *last > 0 {
			steps = append(steps, math.Abs(r.share-*last))
		}
		*last = r.share
	}
	for _, r := range v.results {
		if r.alone() {
			step(&within[r.edge[0]], r)
			// Few nodes are tested alone twice, so neighbours stand in.
			if !r.confirm {
				step(&lastAlone, r)
			}
			continue
		}
		for _, node := range r.edge {
			switch {
			case !v.trusted[r.other(node)]:
			case r.across:
				step(&across[node], r)
			default:
				step(&within[node], r)
			}
		}
	}
	v.wander, v.repeats = deviationOf(steps), len(steps)
}

func (v *series) yardstickOf(r result) yardstick {
	if r.across && v.across.figure > 0 {
		return v.across
	}
	return v.usual
}

// slowerAcross reports whether pairs across racks are slow as a rule.
func (v *series) slowerAcross() bool {
	return v.across.figure > 0 && v.across.figure < v.usual.slowBelow
}

// fluke returns the one result that makes all others look slow, if there is such.
// Nobody is accused on its word until it has been repeated.
func (v *series) fluke() (only result, found bool) {
	good, slow := 0, 0
	for _, r := range v.results {
		if r.good {
			only, good = r, good+1
		} else if r.slow {
			slow++
		}
	}
	return only, good == 1 && slow > 0
}

// String words the kind of test, to follow a figure.
func (v *series) String() string {
	switch v.kind {
	case schemas.TestNode:
		return "alone"
	case schemas.TestPair:
		return "in pairs"
	default:
		return fmt.Sprint("on rail ", v.rail)
	}
}

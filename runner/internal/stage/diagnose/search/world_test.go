package search

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"muster/schemas"
	"muster/schemas/words"
)

// A world is a made-up fleet. Speeds are shares of a healthy part's.
type world struct {
	Search
	random *rand.Rand
	// noise is each test's standard deviation. Both its loops share it, so that they tell nothing of it.
	noise float64
	// inside is each node's speed alone, and rails that of each of its rails.
	inside []float64
	rails  [][]float64
	// diluted makes a pair as fast as the mean of its rails, where a ring would follow the slowest.
	diluted bool
	// link and breaks, if set, give the speed of a pair's rail, and how a test fails.
	link   func(e edge, rail int) float64
	breaks func(e edge) *schemas.Failure
	// together counts the tests of the current round.
	together int
}

const healthyAlone, healthyRail = 320, 48 // GB/s

func newWorld(nodes, rails int, seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, uint64(nodes))), noise: 0.02, inside: slices.Repeat([]float64{1}, nodes)}
	w.RanksPerNode, w.Tolerance, w.Settings = rails, 0.05, schemas.DiagnoseConfig{Mode: schemas.DiagnoseQuick, SlowBy: 0.08}
	for i := range nodes {
		w.Nodes, w.rails = append(w.Nodes, Node{Name: fmt.Sprint("n", i)}), append(w.rails, slices.Repeat([]float64{1}, rails))
	}
	return w
}

// slow gives all rails of some nodes a speed.
func (w *world) slow(speed float64, nodes ...int) {
	for _, node := range nodes {
		for rail := range w.rails[node] {
			w.rails[node][rail] *= speed
		}
	}
}

func (w *world) racksOf(size int) {
	for i := range w.Nodes {
		w.Nodes[i].Rack = fmt.Sprint("r", i/size)
	}
}

func (w *world) read(figure float64) Reading {
	figure *= max(0.01, 1+w.noise*w.random.NormFloat64())
	return Reading{figure, figure}
}

func (w *world) measure(t *Test) {
	e := t.edge()
	if w.breaks != nil {
		if t.Failure = w.breaks(e); t.Failure != nil {
			return
		}
	}
	if e.alone() {
		t.Whole = w.read(healthyAlone * w.inside[e[0]])
		return
	}
	slowest, sum := 2.0, 0.0
	for rail := range w.RanksPerNode {
		speed := min(w.rails[e[0]][rail], w.rails[e[1]][rail])
		if w.link != nil {
			speed = min(speed, w.link(e, rail))
		}
		if slowest, sum = min(slowest, speed), sum+speed; w.RanksPerNode > 1 {
			t.Rails = append(t.Rails, w.read(healthyRail*speed))
		}
	}
	if !w.diluted {
		sum = slowest * float64(w.RanksPerNode)
	}
	t.Whole = w.read(healthyRail * sum)
}

// diagnose runs the search to its end, and holds every round to what the fleet needs of it.
func (w *world) diagnose(t interface{ Fatalf(string, ...any) }) *schemas.Diagnosis {
	for round, more := w.Next(); more; round, more = w.Next() {
		w.together = len(round.Tests)
		busy := make([]bool, len(w.Nodes))
		for i := range round.Tests {
			for _, node := range round.Tests[i].Nodes {
				if busy[node] || w.Nodes[node].Unfit != nil || w.Nodes[node].Lost != nil {
					t.Fatalf("round %d has node %d twice, or should not have it: %v", len(w.Rounds), node, round.Tests)
				}
				busy[node] = true
			}
			w.measure(&round.Tests[i])
		}
		if w.Rounds = append(w.Rounds, round); len(w.Rounds) > len(w.Nodes)+4+mostConfirmRounds {
			t.Fatalf("the search does not end")
		}
	}
	return w.Conclude()
}

func named(d *schemas.Diagnosis) (suspects []string) {
	for _, s := range d.Suspects {
		suspects = append(suspects, words.Suspect(s))
	}
	return suspects
}

func dump(t testing.TB, d *schemas.Diagnosis) {
	t.Helper()
	t.Errorf("%s after %d rounds: %q\nsuspects %+v\nmissed %q\ndoubts %q\nnotes %q\nfleet %+v", d.Outcome, len(d.Rounds), named(d), d.Suspects, d.MissedLimits, d.Doubts, d.Notes, d.Fleet)
}

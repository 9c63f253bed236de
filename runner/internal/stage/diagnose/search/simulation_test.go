package search

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"muster/schemas"
)

var trials = flag.Int("trials", 0, "trials for each size of fleet, in place of a few")
var slowRun = flag.Bool("slow", false, "simulate four times as many fleets")

// plant makes up to three nodes or rails 15% slow, and names them as a diagnosis should.
func (w *world) plant(faults int) (planted []string) {
	// Every other fleet has its faults side by side, where they meet each other.
	first, span := 0, len(w.Nodes)
	if w.random.IntN(2) == 0 {
		first, span = w.random.IntN(span-4), 4
	}
	for _, offset := range w.random.Perm(span)[:faults] {
		node, rail := first+offset, w.random.IntN(w.RanksPerNode)
		name := fmt.Sprint("node n", node)
		switch w.random.IntN(6) {
		case 0: // its network
			w.slow(0.85, node)
		case 1: // its inside
			w.inside[node] = 0.85
		case 2:
			w.slow(0.85, node)
			w.inside[node] = 0.85
		default:
			w.rails[node][rail], name = 0.85, fmt.Sprintf("rail %d of n%d", rail, node)
		}
		planted = append(planted, name)
	}
	return planted
}

func TestSimulatedFleets(t *testing.T) {
	for nodes, few := range map[int]int{128: 100, 1024: 10} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			t.Parallel()
			if *slowRun {
				few *= 4
			}
			count := max(few, *trials)
			var faulty, allFound, falselyAccused, undecided int
			rounds := map[int]int{}
			for trial := range count {
				w := newWorld(nodes, 8, uint64(trial))
				w.diluted = w.random.IntN(2) == 0
				planted := w.plant(trial % 4)
				d := w.diagnose(t)
				found := named(d)
				rounds[len(d.Rounds)]++
				if len(planted) > 0 {
					faulty++
					if !slices.ContainsFunc(planted, func(name string) bool { return !slices.Contains(found, name) }) {
						allFound++
					}
				} else if d.Outcome != schemas.DiagnosisHealthy {
					undecided++
				}
				if slices.ContainsFunc(found, func(name string) bool { return !slices.Contains(planted, name) }) {
					falselyAccused++
				}
				if len(d.Rounds) > 6 {
					t.Errorf("trial %d took %d rounds to find %q", trial, len(d.Rounds), planted)
				}
			}
			t.Logf("%d trials: all faults found in %d of %d, a healthy part accused in %d, a healthy fleet not passed in %d; trials by rounds: %v",
				count, allFound, faulty, falselyAccused, undecided, rounds)
			if 100*allFound < 99*faulty || 1000*falselyAccused > count || 100*undecided > count-faulty {
				t.Error("that misses the targets")
			}
		})
	}
}

// In a small fleet a few lucky tests can set the yardstick, and make all others look slow.
func TestSimulatedNoisyFleets(t *testing.T) {
	const count = 500
	for _, nodes := range []int{4, 8} {
		accusing := 0
		for trial := range uint64(count) {
			w := newWorld(nodes, 1, trial)
			w.noise = 0.15
			accusing += min(1, len(w.diagnose(t).Suspects))
		}
		if t.Logf("%d healthy nodes with 15%% of noise: a part accused in %d of %d trials", nodes, accusing, count); accusing > count/50 {
			t.Error("that is too many")
		}
	}
}

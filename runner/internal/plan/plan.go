// Package plan works out, without I/O, where ranks go and in what order cases run.
package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"muster/runner/internal/node/workload/bench"
	"muster/schemas"
)

// Topology infers the count of nodes.
func Topology(run schemas.RunConfig) schemas.Topology {
	return schemas.Topology{NumRanks: run.NumRanks, RanksPerNode: run.RanksPerNode, RequiredNodes: run.NumRanks / run.RanksPerNode}
}

// Job is what the ranks do for one cycle of a case.
func Job(c schemas.Resolved, cycle int) bench.Job {
	// Counted cycles follow each other at once; in a soak, other cases come between.
	return bench.NewJob(c, cycle == 0 || c.Duration > 0)
}

// A Turn is one cycle of one case.
type Turn struct{ Case, Cycle int }

// A Schedule hands out the turns of a run. Cases with the same variables follow
// each other, so that they can share processes and a communicator.
type Schedule struct {
	order    []int
	cycles   int
	duration time.Duration
	taken    int
}

// NewSchedule orders the cases by where their variables first appear.
func NewSchedule(cases []schemas.Case, run schemas.RunConfig) *Schedule {
	first, groups := map[string]int{}, map[int][]int{}
	for i, c := range cases {
		// Not Env's own String, which would take two secrets for the same.
		env := fmt.Sprintf("%q", map[schemas.Variable]string(c.Resolved.Env))
		if _, seen := first[env]; !seen {
			first[env] = i
		}
		groups[first[env]] = append(groups[first[env]], i)
	}
	s := &Schedule{cycles: run.Cycles, duration: time.Duration(run.Duration)}
	for _, leader := range slices.Sorted(maps.Keys(groups)) {
		s.order = append(s.order, groups[leader]...)
	}
	return s
}

// Next returns the next turn, if any. A soak gives every case at least one.
func (s *Schedule) Next(elapsed time.Duration) (Turn, bool) {
	n := s.taken
	s.taken++
	switch {
	case s.duration > 0 && (n < len(s.order) || elapsed < s.duration):
		return Turn{s.order[n%len(s.order)], n / len(s.order)}, true
	case n < len(s.order)*s.cycles:
		return Turn{s.order[n/s.cycles], n % s.cycles}, true
	default:
		return Turn{}, false
	}
}

// AbandonCase passes over the counted cycles that are left of the current case.
func (s *Schedule) AbandonCase() {
	if s.cycles > 0 {
		s.taken = (s.taken + s.cycles - 1) / s.cycles * s.cycles
	}
}

// Done is the share of the run that is over, given that of the current turn.
func (s *Schedule) Done(elapsed time.Duration, ofTurn float64) float64 {
	if s.duration > 0 {
		return min(1, float64(elapsed)/float64(s.duration))
	}
	return min(1, (float64(s.taken-1)+ofTurn)/float64(len(s.order)*s.cycles))
}

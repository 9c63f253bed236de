// Package schedule says in what order the cycles of a unit's cases run. It does no I/O.
package schedule

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"muster/schemas"
)

// A Step is one cycle of one case.
type Step struct {
	Case, Cycle int
	// WarmUp says that the cycle begins with the case's warm-up calls.
	WarmUp bool
	// FreshRanks says that the cycle must not use the processes of the one before.
	FreshRanks bool
	// Label, if any, tells the cycle apart from those of a like case in the progress display.
	Label string
}

// A Schedule hands out steps.
type Schedule interface {
	// Next returns the next step, if there is one. elapsed is the time that the unit has run.
	Next(elapsed time.Duration) (Step, bool)
	// Drop passes over the steps that are left of a case.
	Drop(index int)
	// Done is the fraction of the schedule that is over, given that of the current step.
	Done(elapsed time.Duration, ofStep float64) float64
}

// byVariables orders the cases so that those with the same variables follow
// each other, and can share processes and a communicator.
func byVariables(cases []schemas.Case) (order []int) {
	first := map[string]int{}
	groups := map[int][]int{}
	for i, c := range cases {
		// Env's own String would take two secrets for the same.
		env := fmt.Sprintf("%q", map[schemas.Variable]string(c.Resolved.Env))
		if _, seen := first[env]; !seen {
			first[env] = i
		}
		groups[first[env]] = append(groups[first[env]], i)
	}
	for _, leader := range slices.Sorted(maps.Keys(groups)) {
		order = append(order, groups[leader]...)
	}
	return order
}

// counted runs each case's cycles one after the other.
type counted struct {
	order  []int
	cycles int
	// taken counts the steps that were handed out or passed over.
	taken   int
	dropped map[int]bool
}

// Counted gives each case a number of cycles.
func Counted(cases []schemas.Case, cycles int) Schedule {
	return &counted{order: byVariables(cases), cycles: cycles, dropped: map[int]bool{}}
}

func (s *counted) Next(time.Duration) (Step, bool) {
	for s.taken < len(s.order)*s.cycles {
		step := Step{Case: s.order[s.taken/s.cycles], Cycle: s.taken % s.cycles}
		s.taken++
		// The later cycles follow at once, so they are warm already.
		step.WarmUp = step.Cycle == 0
		if !s.dropped[step.Case] {
			return step, true
		}
	}
	return Step{}, false
}

func (s *counted) Drop(index int) { s.dropped[index] = true }

func (s *counted) Done(_ time.Duration, ofStep float64) float64 {
	return min(1, (float64(s.taken-1)+ofStep)/float64(len(s.order)*s.cycles))
}

// soak goes through the cases again and again.
type soak struct {
	// queue has the cases, the next one first.
	queue    []int
	cycles   []int
	duration time.Duration
}

// Soak goes through the cases until the duration is over, and gives each at least one cycle.
// cycles counts, for each case, those that earlier attempts have done.
func Soak(cases []schemas.Case, duration time.Duration, cycles []int) Schedule {
	s := &soak{queue: byVariables(cases), cycles: slices.Clone(cycles), duration: duration}
	// A resumed soak goes on with the cases that its last round did not reach.
	slices.SortStableFunc(s.queue, func(a, b int) int { return cycles[a] - cycles[b] })
	return s
}

func (s *soak) Next(elapsed time.Duration) (Step, bool) {
	if len(s.queue) == 0 || elapsed >= s.duration && s.cycles[s.queue[0]] > 0 {
		return Step{}, false
	}
	index := s.queue[0]
	s.queue = append(s.queue[1:], index)
	s.cycles[index]++
	return Step{Case: index, Cycle: s.cycles[index] - 1, WarmUp: true}, true
}

func (s *soak) Drop(index int) {
	s.queue = slices.DeleteFunc(s.queue, func(queued int) bool { return queued == index })
}

func (s *soak) Done(elapsed time.Duration, _ float64) float64 {
	return min(1, float64(elapsed)/float64(s.duration))
}

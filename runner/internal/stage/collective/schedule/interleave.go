package schedule

import (
	"fmt"
	"slices"
	"time"

	"muster/schemas"
)

type interleaved struct {
	cases []schemas.Case
	steps []Step
	taken int
}

// Interleaved is for two sides that have half the cases each. Every repeat gives each side
// all its cases once. The order is ABBA, so that a steady drift favours neither side.
func Interleaved(cases []schemas.Case, repeats int) Schedule {
	half := len(cases) / 2
	order := byVariables(cases[:half])
	s := &interleaved{cases: cases}
	for repeat := range repeats {
		for _, side := range []int{repeat % 2, 1 - repeat%2} {
			for _, index := range order {
				s.steps = append(s.steps, Step{Case: side*half + index, Cycle: repeat, WarmUp: true})
			}
		}
	}
	return s
}

func (s *interleaved) Next(time.Duration) (Step, bool) {
	if s.taken == len(s.steps) {
		return Step{}, false
	}
	step := s.steps[s.taken]
	side := s.cases[step.Case].Side
	step.Label = fmt.Sprintf("%s, repeat %d", side, step.Cycle+1)
	if s.taken > 0 {
		// Each repeat of a side has its own processes, so that it also samples what a start leaves to chance.
		before := s.steps[s.taken-1]
		step.FreshRanks = s.cases[before.Case].Side != side || before.Cycle != step.Cycle
	}
	s.taken++
	return step, true
}

func (s *interleaved) Drop(index int) {
	left := slices.DeleteFunc(s.steps[s.taken:], func(step Step) bool { return step.Case == index })
	s.steps = s.steps[:s.taken+len(left)]
}

func (s *interleaved) Done(_ time.Duration, ofStep float64) float64 {
	return (float64(s.taken-1) + ofStep) / float64(len(s.steps))
}

package plan

import (
	"slices"
	"time"

	"muster/schemas"
)

// An Interleaving hands out the turns of two sides, which have half the cases
// each. The order is ABBA, so that a steady drift favours neither.
type Interleaving struct {
	turns []Turn
	taken int
}

// NewInterleaving gives each side all its cases once in every repeat.
func NewInterleaving(cases []schemas.Case, repeats int) *Interleaving {
	half := len(cases) / 2
	order := NewSchedule(cases[:half], schemas.RunConfig{}).order
	s := &Interleaving{}
	for repeat := range repeats {
		for _, side := range []int{repeat % 2, 1 - repeat%2} {
			for _, c := range order {
				s.turns = append(s.turns, Turn{side*half + c, repeat})
			}
		}
	}
	return s
}

// Next returns the next turn, if any.
func (s *Interleaving) Next(time.Duration) (Turn, bool) {
	if s.taken == len(s.turns) {
		return Turn{}, false
	}
	s.taken++
	return s.turns[s.taken-1], true
}

// AbandonCase passes over the repeats that are left of the current case, on its side.
func (s *Interleaving) AbandonCase() {
	abandoned := s.turns[s.taken-1].Case
	left := slices.DeleteFunc(s.turns[s.taken:], func(t Turn) bool { return t.Case == abandoned })
	s.turns = s.turns[:s.taken+len(left)]
}

// Done is the share of the run that is over, given that of the current turn.
func (s *Interleaving) Done(_ time.Duration, ofTurn float64) float64 {
	return (float64(s.taken-1) + ofTurn) / float64(len(s.turns))
}

// Package search decides which nodes to test next, and in the end which parts to
// blame. Both are pure functions of the measurements so far, so that any fleet can
// be simulated.
//
// It rests on one fact: a pair is as fast as its slower member. So a good test
// clears both nodes, and a slow one counts against a node only if its partner is
// known to be good.
package search

import (
	"slices"

	"muster/schemas"
)

// A Search is a fleet, and all that has been measured on it.
type Search struct {
	Nodes        []Node
	RanksPerNode int
	// Settings have their defaults filled in.
	Settings schemas.DiagnoseConfig
	// Tolerance is the share by which a limit may be missed.
	Tolerance float64
	Rounds    []Round
}

// A Node is one of the fleet.
type Node struct {
	Name, Rack string
	// Unfit says why it is not tested at all, and Lost how it has gone away since.
	Unfit []string
	Lost  *schemas.Failure
}

// A Round is tests that share no node.
type Round struct {
	Purpose schemas.RoundPurpose
	Tests   []Test
	// slots counts those of the schedule that are over with this round.
	slots int
}

// A Test is one node alone, or two together. Next leaves all but Nodes to be filled in.
type Test struct {
	// Nodes are ascending indexes.
	Nodes []int
	// Whole is among all their ranks. A pair of nodes with several ranks also has Rails.
	Whole Reading
	Rails []Reading
	// Failure is set if the test broke before it had all its readings, or after.
	Failure *schemas.Failure
}

// A Reading is the bus bandwidths of a measurement's two timed loops; zero if there were none.
type Reading [2]float64

// figure takes the faster loop, since a disturbance can only slow one down.
func (r Reading) figure() float64 { return max(r[0], r[1]) }

// An edge is the nodes of a test, ascending. A node alone is at both ends.
type edge [2]int

func edgeOf(a, b int) edge { return edge{min(a, b), max(a, b)} }

func (t Test) edge() edge { return edge{t.Nodes[0], t.Nodes[len(t.Nodes)-1]} }

func (e edge) alone() bool { return e[0] == e[1] }

func (e edge) has(node int) bool { return e[0] == node || e[1] == node }

func (e edge) other(node int) int { return e[0] + e[1] - node }

func (e edge) nodes() []int { return slices.Compact(e[:]) }

func (e edge) compare(other edge) int { return slices.Compare(e[:], other[:]) }

// mostConfirmRounds ends a search whose answers keep changing.
const mostConfirmRounds = 8

// Next gives the round to measure and append to Rounds, unless the search is over.
func (s *Search) Next() (Round, bool) {
	damage := s.assessDamage()
	return s.next(damage, func() *analysis { return s.analyse(damage) })
}

// next asks for the analysis, which is the costly part, only once the schedule is over.
func (s *Search) next(damage damage, analysed func() *analysis) (Round, bool) {
	if damage.hopeless || s.count(schemas.RoundConfirm) == mostConfirmRounds {
		return Round{}, false
	}
	schedule := s.schedule()
	for slot := s.slotsOver(); slot < schedule.slots(); slot++ {
		if edges := slices.DeleteFunc(schedule.at(slot), damage.bars); len(edges) > 0 {
			purpose := schemas.RoundPairs
			if edges[0].alone() {
				purpose = schemas.RoundAlone
			}
			return newRound(purpose, edges, slot+1), true
		}
	}
	edges := analysed().secondLooks()
	return newRound(schemas.RoundConfirm, edges, schedule.slots()), len(edges) > 0
}

// Progress gives the fraction of the search that is over once a fraction of its next round is.
func (s *Search) Progress(next Round, done float64) float64 {
	over := float64(s.slotsOver())
	return (over + done*(float64(next.slots)-over)) / float64(s.schedule().slots()+1)
}

func newRound(purpose schemas.RoundPurpose, edges []edge, slots int) Round {
	round := Round{Purpose: purpose, slots: slots, Tests: make([]Test, len(edges))}
	for i, e := range edges {
		round.Tests[i].Nodes = e.nodes()
	}
	return round
}

func (s *Search) slotsOver() int {
	if len(s.Rounds) == 0 {
		return 0
	}
	return s.Rounds[len(s.Rounds)-1].slots
}

func (s *Search) count(purpose schemas.RoundPurpose) (rounds int) {
	for _, round := range s.Rounds {
		if round.Purpose == purpose {
			rounds++
		}
	}
	return rounds
}

// tests yields every test with its round's purpose, in order.
func (s *Search) tests(yield func(schemas.RoundPurpose, *Test) bool) {
	for _, round := range s.Rounds {
		for i := range round.Tests {
			if !yield(round.Purpose, &round.Tests[i]) {
				return
			}
		}
	}
}

func (s *Search) across(e edge) bool { return s.Nodes[e[0]].Rack != s.Nodes[e[1]].Rack }

func (s *Search) names(nodes []int) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = s.Nodes[node].Name
	}
	return names
}

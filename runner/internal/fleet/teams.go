package fleet

import (
	"fmt"
	"runtime/debug"
	"slices"
)

// A team is some of a fleet's nodes, for as long as they work apart from the others.
type team struct {
	*Fleet
	done chan struct{}
	// bug is what its work has panicked with, once done.
	bug string
}

// Apart has teams work at the same time, each on a goroutine and as a fleet of its
// own, so that a failure in one kills and delays no other. Teams are given by the
// places of their nodes, and share none. Apart returns when all are done.
func (f *Fleet) Apart(teams [][]int, work func(index int, team *Fleet)) {
	teamOf, finished := map[*Node]*team{}, make(chan *team, len(teams))
	for index, places := range teams {
		t := &team{done: make(chan struct{}), Fleet: &Fleet{
			Revoked: f.Revoked, ranksPerNode: f.ranksPerNode, timeouts: f.timeouts, phase: f.phase, events: make(chan event, 4*len(places)), whole: f,
		}}
		for _, place := range places {
			t.Nodes, teamOf[f.Nodes[place]] = append(t.Nodes, f.Nodes[place]), t
		}
		go func() {
			defer func() {
				if cause := recover(); cause != nil {
					t.bug = fmt.Sprintf("%v\n%s", cause, debug.Stack())
				}
				close(t.done)
				finished <- t
			}()
			work(index, t.Fleet)
		}()
	}

	var bug string
	for working := len(teams); working > 0; {
		select {
		case e := <-f.events:
			if t := teamOf[e.node]; t == nil || !t.take(e) {
				f.note(e, nil)
			}
		case t := <-finished:
			working, bug = working-1, max(bug, t.bug)
			for _, n := range t.Nodes {
				delete(teamOf, n)
			}
			for len(t.events) > 0 {
				f.note(<-t.events, nil)
			}
		}
	}
	// A node outside any team has no work to spoil. If it is gone, LossOf tells.
	f.faults = nil
	if bug != "" {
		panic(bug) // on the goroutine that still writes run.json
	}
}

// take hands an event to the team, unless that is done.
func (t *team) take(e event) bool {
	select {
	case t.events <- e:
		return true
	case <-t.done:
		return false
	}
}

// Place is a node's position in Nodes, from which its ranks follow.
func (f *Fleet) Place(n *Node) int {
	if f.whole == nil {
		return n.Index
	}
	return slices.Index(f.Nodes, n)
}

// behind reports whether events have come that have not been looked at.
func (f *Fleet) behind() bool { return len(f.events) > 0 || f.whole != nil && f.whole.behind() }

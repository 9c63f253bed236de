package fabric

import (
	"context"
	"fmt"
	"slices"

	"muster/runner/internal/stage/diagnose/search"
	"muster/schemas"
)

// reachFurther tests more links than the search did, which pairs neighbours and so would not notice a fabric in pieces.
func (t *test) reachFurther(ctx context.Context) {
	// Each round with a broken link costs a timeout.
	const mostFailedRounds = 16
	rounds := t.alongRails
	if t.settings.Reach == schemas.ReachMesh {
		rounds = t.mesh
	}
	var failed []link
	tried := make([]int, len(t.ports))
	number, failedRounds := 0, 0
	for links := range rounds {
		links = slices.DeleteFunc(links, func(l link) bool { return t.ports[l[0]].out || t.ports[l[1]].out || t.broken[l] != nil })
		if len(links) == 0 {
			continue
		}
		number++
		outcomes := t.measureLinks(ctx, links, fmt.Sprint("further round ", number))
		if ctx.Err() != nil {
			return
		}
		before := len(failed)
		for _, l := range links {
			tried[l[0]]++
			tried[l[1]]++
			if outcomes[l].problem != nil {
				failed = append(failed, l)
			}
		}
		if len(failed) > before {
			failedRounds++
		}
		if failedRounds == mostFailedRounds {
			t.notes = append(t.notes, fmt.Sprintf("the mesh was given up after %d rounds with a broken link", failedRounds))
			break
		}
	}
	t.blameUnreachable(failed, tried)
}

// alongRails joins the neighbours that the search has kept apart, and then each port with one that is far away.
func (t *test) alongRails(yield func([]link) bool) {
	const allHaveMet = 4
	var near, far []link
	for _, r := range t.rails {
		working := slices.DeleteFunc(slices.Clone(r.members), func(index int) bool { return t.ports[index].out })
		if len(r.members) <= allHaveMet {
			continue
		}
		for i := 1; i+1 < len(working); i += 2 {
			near = append(near, linkOf(working[i], working[i+1]))
		}
		half := len(working) / 2
		for i := range half {
			far = append(far, linkOf(working[i], working[len(working)-half+i]))
		}
	}
	if yield(near) {
		yield(far)
	}
}

// mesh has every two nodes meet, and turns the rails of one against those of the other.
func (t *test) mesh(yield func([]link) bool) {
	rails := len(t.rails)
	for pairs := range search.Tournament(len(t.nodes)) {
		for shift := range rails {
			var links []link
			for _, pair := range pairs {
				for rail := range rails {
					links = append(links, linkOf(t.index(pair[0], rail), t.index(pair[1], (rail+shift)%rails)))
				}
			}
			if !yield(links) {
				return
			}
		}
	}
}

// blameUnreachable names a port that has failed with several partners which hardly fail with any other. The rest are links.
func (t *test) blameUnreachable(failed []link, tried []int) {
	partners := map[int][]int{}
	for _, l := range failed {
		partners[l[0]] = append(partners[l[0]], l[1])
		partners[l[1]] = append(partners[l[1]], l[0])
	}
	standsOut := func(index int) bool {
		const least = 3
		own := len(partners[index])
		return own >= least && !slices.ContainsFunc(partners[index], func(partner int) bool { return 2*len(partners[partner]) > own })
	}
	for _, l := range failed {
		for _, index := range l {
			if !t.ports[index].out && standsOut(index) {
				text := fmt.Sprintf("fails with %d of %d ports, first with %s; ", len(partners[index]), tried[index], t.describe(l.other(index)))
				t.blameProblem(t.FabricCase, t.problems[l], fault{ports: []int{index}, text: text})
			}
		}
		if !t.ports[l[0]].out && !t.ports[l[1]].out {
			t.blameLink(l, false)
		}
	}
}

package units

import (
	"slices"

	"muster/schemas"
)

// pairs keeps each earlier pair whose nodes are both still there. A pair that failed must be
// tested again as the same pair, since the fault may lie in the link between its nodes.
func pairs(pairing schemas.Pairing, nodes []schemas.Node, earlier []schemas.Unit) []schemas.Unit {
	byName := map[string]schemas.Node{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	var units []schemas.Unit
	paired := map[string]bool{}
	for _, unit := range earlier {
		if unit.RetestOf != "" || len(unit.Nodes) != 2 {
			continue
		}
		first, hasFirst := byName[unit.Nodes[0]]
		second, hasSecond := byName[unit.Nodes[1]]
		if hasFirst && hasSecond {
			units = append(units, unitOf(first, second))
			paired[first.Name] = true
			paired[second.Name] = true
		}
	}

	rest := slices.DeleteFunc(slices.Clone(nodes), func(node schemas.Node) bool { return paired[node.Name] })
	switch pairing {
	case schemas.PairsAcrossRacks:
		return append(units, acrossRacks(byRack(rest))...)
	case schemas.PairsWithinRacks:
		for _, rack := range byRack(rest) {
			units = append(units, neighbours(rack)...)
		}
		return units
	default:
		return append(units, neighbours(rest)...)
	}
}

func neighbours(nodes []schemas.Node) (units []schemas.Unit) {
	for i := 0; i+1 < len(nodes); i += 2 {
		units = append(units, unitOf(nodes[i], nodes[i+1]))
	}
	return units
}

// acrossRacks always draws on the two racks that have most nodes left, which leaves the fewest unpaired.
func acrossRacks(racks [][]schemas.Node) (units []schemas.Unit) {
	for {
		slices.SortStableFunc(racks, func(a, b []schemas.Node) int { return len(b) - len(a) })
		if len(racks) < 2 || len(racks[1]) == 0 {
			return units
		}
		units = append(units, unitOf(racks[0][0], racks[1][0]))
		racks[0] = racks[0][1:]
		racks[1] = racks[1][1:]
	}
}

// A history is what a stage's pairs so far say of one node.
type history struct {
	partners []string
	passed   bool
	retested bool
}

// FollowUps returns the next pairs of a stage whose units so far have all ended, or none
// if it is done. They share no node. A node that no pair has covered gets a partner, and a
// node whose pairs have all failed is tried once more with a partner that has passed.
//
// usable reports whether a node can still run a test.
func FollowUps(entry schemas.StageConfig, nodes []schemas.Node, done []schemas.Unit, usable func(name string) bool) []schemas.Unit {
	if entry.Scope != schemas.ScopePair {
		return nil
	}
	histories := historiesOf(nodes, done)
	var next []schemas.Unit
	busy := map[string]bool{}
	for _, node := range nodes {
		own := histories[node.Name]
		covered := len(own.partners) > 0
		if busy[node.Name] || own.passed || own.retested || covered && !usable(node.Name) {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(nodes), func(other schemas.Node) bool {
			return other.Name == node.Name || slices.Contains(own.partners, other.Name) || !usable(other.Name)
		})
		sound := slices.DeleteFunc(slices.Clone(candidates), func(other schemas.Node) bool { return !histories[other.Name].passed })
		if covered || len(sound) > 0 {
			candidates = sound
		}
		if !covered && (len(candidates) == 0 || !usable(node.Name)) {
			// This unit fails at once, and so puts on record that the node was not tested.
			next = append(next, unitOf(node))
			busy[node.Name] = true
			continue
		}
		candidates = preferred(entry.Pairs, node, candidates)
		free := slices.IndexFunc(candidates, func(other schemas.Node) bool { return !busy[other.Name] })
		if free < 0 {
			continue
		}
		unit := unitOf(node, candidates[free])
		if covered {
			unit.RetestOf = node.Name
		}
		next = append(next, unit)
		busy[node.Name] = true
		busy[candidates[free].Name] = true
	}
	return next
}

func historiesOf(nodes []schemas.Node, done []schemas.Unit) map[string]*history {
	histories := map[string]*history{}
	for _, node := range nodes {
		histories[node.Name] = &history{}
	}
	for _, unit := range done {
		for _, name := range unit.Nodes {
			own := histories[name]
			own.partners = append(own.partners, unit.Nodes...)
			own.passed = own.passed || unit.Status == schemas.StagePassed
			own.retested = own.retested || unit.RetestOf == name
		}
	}
	return histories
}

// preferred keeps the candidates that the pairing asks for, unless there is none.
func preferred(pairing schemas.Pairing, node schemas.Node, candidates []schemas.Node) []schemas.Node {
	fitting := slices.DeleteFunc(slices.Clone(candidates), func(other schemas.Node) bool {
		sameRack := other.Rack == node.Rack
		return pairing == schemas.PairsWithinRacks && !sameRack || pairing == schemas.PairsAcrossRacks && sameRack
	})
	if len(fitting) == 0 {
		return candidates
	}
	return fitting
}

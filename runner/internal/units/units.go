// Package units divides a stage's nodes into the units that it tests together. It does no I/O.
package units

import (
	"slices"

	"muster/schemas"
)

// Plan returns the units that can be planned before any result is known. For scope
// pair, it keeps the earlier pairs of a resumed run, and leaves odd nodes to [FollowUps].
func Plan(entry schemas.StageConfig, nodes []schemas.Node, earlier []schemas.Unit) []schemas.Unit {
	var units []schemas.Unit
	switch entry.Scope {
	case schemas.ScopeNode:
		for _, node := range nodes {
			units = append(units, unitOf(node))
		}
	case schemas.ScopeRack:
		for _, rack := range byRack(nodes) {
			unit := unitOf(rack...)
			unit.Rack = rack[0].Rack
			units = append(units, unit)
		}
	case schemas.ScopePair:
		units = pairs(entry.Pairs, nodes, earlier)
	default:
		units = []schemas.Unit{unitOf(nodes...)}
	}
	return units
}

func unitOf(nodes ...schemas.Node) schemas.Unit {
	unit := schemas.Unit{Nodes: []string{}, Status: schemas.StageSkipped, Progress: schemas.ProgressPending}
	for _, node := range nodes {
		unit.Nodes = append(unit.Nodes, node.Name)
	}
	return unit
}

// byRack groups the nodes, with the racks in the order of their first nodes.
func byRack(nodes []schemas.Node) [][]schemas.Node {
	var racks [][]schemas.Node
	places := map[string]int{}
	for _, node := range nodes {
		place, seen := places[node.Rack]
		if !seen {
			place = len(racks)
			places[node.Rack] = place
			racks = append(racks, nil)
		}
		racks[place] = append(racks[place], node)
	}
	return racks
}

// Disjoint picks, in order, the units that share no node with one picked before. It returns their indexes.
func Disjoint(units []schemas.Unit) (picked []int) {
	taken := map[string]bool{}
	for i, unit := range units {
		if slices.ContainsFunc(unit.Nodes, func(name string) bool { return taken[name] }) {
			continue
		}
		picked = append(picked, i)
		for _, name := range unit.Nodes {
			taken[name] = true
		}
	}
	return picked
}

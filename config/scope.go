package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"muster/schemas"
	"muster/schemas/words"
)

// fillAllNodes gives `num_ranks: all` its number.
func fillAllNodes(d *document, setup *Setup, sources Sources) {
	run := &setup.Config.Run
	if run.RanksPerNode == 0 && !d.has(ranksPerNodePath) && d.sound(ranksPerNodePath) {
		run.RanksPerNode = 1 // the stage starts no ranks, and counts nodes by them
	}
	setup.allNodes = d.saysAllNodes || !d.has(numRanksPath) && d.sound(numRanksPath)
	switch {
	case !setup.allNodes:
	case !d.sound(ranksPerNodePath):
		d.broken[numRanksPath] = true
	case setup.Cluster != nil:
		run.NumRanks = len(setup.Cluster.Nodes) * run.RanksPerNode
	case sources.Local && sources.ClusterFile == "" && sources.Hosts == "":
		run.NumRanks = run.RanksPerNode
	default:
		// The nodes are not known, so the rules are checked for the smallest cluster.
		run.NumRanks = 2 * run.RanksPerNode
	}
}

// unitRanks lists the distinct numbers of ranks that a stage's units have.
func unitRanks(d *document, setup *Setup, entry schemas.StageConfig) []int {
	run := setup.Config.Run
	if entry.Scope == schemas.ScopeCluster || !d.sound(numRanksPath, ranksPerNodePath) {
		return []int{run.NumRanks}
	}
	const path = "rccl.scope"
	racks, err := racksOf(setup, entry)
	if err != nil {
		d.failf(path, "%v", err)
	}
	sizes := []int{1}
	switch {
	case entry.Scope == schemas.ScopePair && nodesOf(setup) < 2:
		d.failf(path, "pair needs at least 2 nodes, but the stage has 1; give --cluster or --hosts, or raise num_ranks")
	case entry.Pairs == schemas.PairsAcrossRacks && len(racks) == 1:
		d.failf("rccl.pairs", "all nodes are in one rack, so no pair can cross racks; remove this")
	case entry.Scope == schemas.ScopePair:
		sizes = []int{2}
	case entry.Scope == schemas.ScopeRack && len(racks) > 0:
		sizes = slices.Compact(slices.Sorted(maps.Values(racks)))
	case entry.Scope == schemas.ScopeRack:
		sizes = []int{nodesOf(setup)}
	}
	if kinds[entry.Kind].timesCollectives && sizes[0]*run.RanksPerNode == 1 && d.sound(path) {
		d.failf(path, "%s gives a unit of one rank, which sends nothing and so shows nothing; raise ranks_per_node, or use scope pair", entry.Scope)
	}
	for i := range sizes {
		sizes[i] *= run.RanksPerNode
	}
	return sizes
}

// racksOf counts the nodes of each rack, if the stage goes by racks and the nodes are known.
func racksOf(setup *Setup, entry schemas.StageConfig) (map[string]int, error) {
	if setup.Cluster == nil || entry.Scope != schemas.ScopeRack && entry.Pairs == "" {
		return nil, nil
	}
	racks := map[string]int{}
	for _, node := range setup.Cluster.Nodes[:min(nodesOf(setup), len(setup.Cluster.Nodes))] {
		if node.Rack == "" {
			return nil, fmt.Errorf("the stage goes by racks, but %s has none; give each node a `rack` in a cluster file", node.Name)
		}
		racks[node.Rack]++
	}
	return racks, nil
}

// Fits says why the stage cannot test a unit of so many nodes. Load has checked
// the planned units, so this is for those that are left when nodes were excluded.
func (s Stage) Fits(nodes int) error {
	run := s.Config.Run
	if s.Entry.Scope == schemas.ScopePair && nodes < 2 {
		return errors.New("no other node is left to make a pair")
	}
	if !kinds[s.Entry.Kind].timesCollectives || s.Entry.Scope == schemas.ScopeCluster && nodes == s.NodeCount() {
		return nil
	}
	groups := run.Split.Groups(nodes*run.RanksPerNode, run.RanksPerNode)
	left := words.Count(nodes, "node")
	for _, group := range groups {
		switch {
		case len(group) != len(groups[0]):
			return fmt.Errorf("on %s, split %s gives groups of different sizes", left, run.Split)
		case len(group) == 1:
			return fmt.Errorf("on %s, a collective would have one rank, which sends nothing", left)
		}
	}
	for _, c := range s.Cases {
		if root := c.Resolved.Root; root != nil && *root >= len(groups[0]) {
			return fmt.Errorf("on %s, there is no rank %d to be the root", left, *root)
		}
	}
	return nil
}

package importer

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
)

// A device is a rank's entry in a test's list of GPUs.
type device struct {
	rank, group int
	host        string
	gpu         schemas.GPU
}

// A node is what a test says of one of its nodes.
type node struct {
	name, host string
	gpus       []schemas.GPU
}

const mostRanks = 1 << 20

// setDevices works out the topology. A process has perProcess ranks, of which -J lists only the first.
func (t *test) setDevices(devices []device, perProcess int) {
	if len(devices) == 0 {
		return
	}
	perProcess = max(1, min(perProcess, mostRanks))
	slices.SortStableFunc(devices, func(a, b device) int { return cmp.Compare(a.rank, b.rank) })
	devices = slices.CompactFunc(devices, func(a, b device) bool { return a.rank == b.rank })
	ranks := (min(max(0, devices[len(devices)-1].rank), mostRanks)/perProcess + 1) * perProcess

	index := map[string]int{}
	hostsOfGroup, listedInGroup := map[string]bool{}, 0
	for _, d := range devices {
		if _, seen := index[d.host]; !seen {
			index[d.host] = len(t.nodes)
			t.nodes = append(t.nodes, node{name: d.host})
		}
		if node := &t.nodes[index[d.host]]; t.backend != schemas.Host {
			node.gpus = append(node.gpus, d.gpu)
		}
		if d.group == devices[0].group {
			hostsOfGroup[d.host], listedInGroup = true, listedInGroup+1
		}
	}
	t.topology = topologyOf(ranks, len(t.nodes))
	t.group = topologyOf(ranks*listedInGroup/len(devices), len(hostsOfGroup))
	if listedInGroup < len(devices) {
		t.resolved.Split = splitOf(devices, t.topology, t.group.NumRanks)
		t.notef("the ranks ran in groups of %d side by side, and only the first group's rows are there", t.group.NumRanks)
	}
}

func topologyOf(ranks, nodes int) schemas.Topology {
	if ranks == 0 || nodes == 0 {
		return schemas.Topology{NumRanks: ranks}
	}
	return schemas.Topology{NumRanks: ranks, RanksPerNode: (ranks + nodes - 1) / nodes, RequiredNodes: nodes}
}

// splitOf finds a rule that gives the first group, or returns "".
func splitOf(devices []device, all schemas.Topology, groupSize int) schemas.Split {
	if len(devices) != all.NumRanks {
		return ""
	}
	var first []int
	for _, d := range devices {
		if d.group == devices[0].group {
			first = append(first, d.rank)
		}
	}
	for _, rule := range []schemas.Split{
		schemas.SplitRail, schemas.SplitNode,
		schemas.Split(fmt.Sprint("mod ", all.NumRanks/groupSize)), schemas.Split(fmt.Sprint("div ", groupSize)),
	} {
		if slices.Equal(rule.Groups(all.NumRanks, all.RanksPerNode)[0], first) {
			return rule
		}
	}
	return ""
}

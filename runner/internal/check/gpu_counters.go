package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/schemas"
)

func gpuCounters(in input, f *Findings) string {
	in.inspected(f, func(n Node, health *probe.Health) {
		if health.GPUs.Problem != "" {
			f.Unknownf(n.Name, "%s", health.GPUs.Problem)
			return
		}
		for _, change := range health.GPUs.Changed {
			judgeGPUChange(f, n, change)
		}
		if len(health.GPUs.Watched) == 0 {
			f.Unknownf(n.Name, "its GPUs show no error counters")
			return
		}
		for _, rank := range n.Ranks {
			if rank.GPU != nil && !slices.ContainsFunc(health.GPUs.Watched, func(id string) bool { return sameGPU(id, rank.GPU.BusID) }) {
				f.Unknownf(n.Name, "GPU %s shows no error counters", rank.GPU.BusID)
			}
		}
	})
	return "no uncorrectable error, and no link lost"
}

// sameGPU ignores the function number, in which the partitions of an AMD GPU differ.
func sameGPU(first, second string) bool {
	first, _, _ = strings.Cut(first, ".")
	second, _, _ = strings.Cut(second, ".")
	return strings.EqualFold(first, second)
}

// usesGPU takes every GPU to be in use if the node's ranks are not known.
func (n Node) usesGPU(busID string) bool {
	return len(n.Ranks) == 0 || slices.ContainsFunc(n.Ranks, func(rank lifecycle.RankInfo) bool {
		return rank.GPU == nil || sameGPU(rank.GPU.BusID, busID)
	})
}

func judgeGPUChange(f *Findings, n Node, change probe.GPUChange) {
	gpu := schemas.Part{Kind: schemas.PartGPU, Place: change.BusID, Serial: change.Serial}
	used := n.usesGPU(change.BusID)
	if change.Lost != "" {
		f.failOrNote(used, partFinding(n.Name, gpu, "an answer", change.Lost))
		return
	}
	uncorrectable := []schemas.GPUCounter{schemas.ECCUncorrected, schemas.RepairsFailed, schemas.PCIeFatal, schemas.LinkUncorrected}
	for _, name := range slices.Sorted(maps.Keys(change.Before)) {
		before := change.Before[name]
		now, present := change.Counters[name]
		serious := slices.Contains(uncorrectable, name)
		switch {
		case present && now == before, name == schemas.PCIeRecoveries, name == schemas.ECCLifetime:
		case name == schemas.LinksUp && present && now < before:
			found := fmt.Sprintf("%d of its %d links to other GPUs went down", before-now, before)
			f.failOrNote(used, partFinding(n.Name, gpu, fmt.Sprint(before, " links"), found))
		case name == schemas.LinksUp:
		case present && now > before:
			f.failOrNote(serious && used, partFinding(n.Name, gpu, "no growth", fmt.Sprintf("%s grew by %d", name, now-before)))
		case serious && used:
			f.Unknownf(n.Name, "%s of %s was reset, or can no longer be read", name, gpu.Name())
		}
	}
}

// partFinding is a finding about a GPU or NIC, whose sentence has the serial number.
func partFinding(node string, part schemas.Part, expected, found string) schemas.Finding {
	return schemas.Finding{Node: node, Subject: part.Title(), Expected: expected, Found: found, Message: part.Title() + ": " + found}
}

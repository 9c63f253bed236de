package config

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"muster/schemas"
)

func init() {
	kinds[schemas.KindFabric] = stageKind{withoutRanks: true, keys: []string{"fabric"}, check: checkFabric, resolve: resolveFabric}
}

func checkFabric(d *document, stagePath string, entry *schemas.StageConfig) {
	path := stagePath + ".fabric"
	fabric := &entry.Fabric
	given := func(key string) bool { return d.has(child(path, key)) && d.sound(child(path, key)) }
	refuseRepeats(d, path+".tests", fabric.Tests)
	refuseRepeats(d, path+".memory", fabric.Memory)
	// A NIC may put a message of less into the completion queue, from where the CPU cannot copy it to a GPU.
	const leastSize, mostSize = 128, 64 << 20
	if given("size") && (fabric.Size < leastSize || fabric.Size > mostSize || fabric.Size%8 != 0) {
		d.failf(path+".size", "is %v, but must be a multiple of 8 from 128 B to 64 MiB", fabric.Size)
	}
	for key, value := range map[string]schemas.Duration{"duration": fabric.Duration, "timeout": fabric.Timeout} {
		if given(key) && time.Duration(value) > time.Hour {
			d.failf(child(path, key), "is %v, but may be at most 1h", value)
		}
	}
	if given("slow_by") && fabric.SlowBy == 0 {
		d.failf(path+".slow_by", "is 0, so half of all nodes would count as slow; use a share such as 5%%")
	}

	asked := fabric.Tests
	fabric.Tests = slices.DeleteFunc(schemas.FabricTests(), func(test schemas.FabricTest) bool {
		return asked != nil && test != schemas.FabricReachable && !slices.Contains(asked, test)
	})
	if d.sound(path + ".tests") {
		checkFabricLimits(d, path, *fabric)
	}
	if fabric.Memory == nil {
		fabric.Memory = []schemas.Memory{schemas.HostMemory}
	}
	fabric.Reach = cmp.Or(fabric.Reach, schemas.ReachRails)
	fabric.Size = cmp.Or(fabric.Size, 64<<10)
	fabric.QueuePairs = cmp.Or(fabric.QueuePairs, 4)
	fabric.Duration = cmp.Or(fabric.Duration, schemas.Duration(time.Second))
	fabric.Timeout = cmp.Or(fabric.Timeout, schemas.Duration(10*time.Second))
	fabric.SlowBy = cmp.Or(fabric.SlowBy, 0.08)
	if fabric.MinRateShare == nil {
		fabric.MinRateShare = new(0.8)
		// Smaller messages do not fill a link.
		if fabric.Size < 64<<10 {
			fabric.MinRateShare = new(0.0)
		}
	}
}

// checkFabricLimits refuses settings that would never take effect.
func checkFabricLimits(d *document, path string, fabric schemas.FabricConfig) {
	for test, limit := range fabric.Limits {
		at := child(path+".limits", string(test))
		switch {
		case !d.sound(at):
		case test == schemas.FabricReachable:
			d.failf(at, "reach has no figure, so it takes no limit; remove this")
		case !slices.Contains(fabric.Tests, test):
			d.failf(at, "%s is not among the tests, so this would never be evaluated; list it, or remove this", test)
		case !(limit > 0) || math.IsInf(limit, 0):
			d.failf(at, "is %v, but a limit must be more than 0; correct it or remove it", limit)
		}
	}
	measuresBandwidth := func(test schemas.FabricTest) bool { return test != schemas.FabricReachable && !test.Latency() }
	if slices.Contains(fabric.Memory, schemas.GPUMemory) && !slices.ContainsFunc(fabric.Tests, measuresBandwidth) {
		d.failf(path+".memory", "only the bandwidth tests use GPU memory, and none is listed; add write to `tests`, or remove gpu")
	}
}

// resolveFabric leaves one rank on each node, since that serves all ports.
func resolveFabric(s *Stage, _ Flags) error {
	run := &s.Config.Run
	if run.Backend == schemas.Host && slices.Contains(s.Entry.Fabric.Memory, schemas.GPUMemory) {
		return errors.New("fabric.memory lists gpu, but the backend is host; use auto, rccl or nccl")
	}
	run.NumRanks = s.NodeCount()
	run.RanksPerNode = 1
	return nil
}

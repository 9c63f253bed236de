package simulate

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload/audit"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/node/workload/burn"
	"muster/runner/internal/node/workload/fabric"
	"muster/runner/internal/node/workload/shell"
	"muster/runner/internal/rdma"
	"muster/runner/internal/stage/transport/suite"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// rows is the table of what a simulated worker can do.
func rows() []row {
	return []row{
		newRow(lifecycle.Hello, "", 0, hello),
		newRow(lifecycle.Configure, "", 0, configure),
		newRow(lifecycle.Inspect, "", 0, inspect),
		newRow(lifecycle.Spawn, schemas.PhaseInit, lifecycle.NeedsNothing, spawn),
		newRow(lifecycle.Join, schemas.PhaseInit, lifecycle.NeedsLibrary, join),
		newRow(lifecycle.Finish, schemas.PhaseTeardown, 0, finish),
		newRow(audit.Work, "", 0, runAudit),
		newRow(shell.Work, "", 0, runCommand),
		newRow(bench.Work, schemas.PhaseTimed, lifecycle.NeedsLibrary, runBench),
		newRow(burn.Work, schemas.PhaseTimed, lifecycle.NeedsGPU, runBurn),
		newRow(fabric.Open, schemas.PhaseInit, lifecycle.NeedsNothing, openPorts),
		newRow(fabric.Prepare, schemas.PhaseInit, lifecycle.NeedsNothing, preparePorts),
		newRow(fabric.Connect, schemas.PhaseInit, lifecycle.NeedsNothing, connectPorts),
		newRow(fabric.Move, schemas.PhaseTimed, lifecycle.NeedsNothing, moveData),
		newRow(suite.Work, schemas.PhaseTimed, lifecycle.NeedsLibrary, runTransport),
		newRow(suite.ReadLogs, "", lifecycle.NeedsLibrary, readLogs),
	}
}

const gpusPerNode = 8

func hello(task[wire.None, wire.None]) []wire.None { return []wire.None{{}} }

func configure(t task[lifecycle.NodeSetup, wire.None]) []lifecycle.NodeInfo {
	t.env = t.request.NodeEnv
	if number, err := strconv.Atoi(t.env["NODE"]); err == nil {
		t.number = number
	}
	if rail, err := strconv.Atoi(t.env["SLOW_RAIL"]); err == nil {
		t.SlowRail = &rail
	}
	if t.noise == nil {
		t.noise = rand.New(rand.NewPCG(uint64(t.number), 0))
	}

	info := lifecycle.NodeInfo{Vars: schemas.Env{}}
	info.Firewall.Known = true
	info.Machine = schemas.Machine{
		Hostname: fmt.Sprint("simulated-", t.number), Arch: "x86_64", Kernel: cmp.Or(t.Kernel, "6.8.0-100-generic"),
		BootID: fmt.Sprintf("%036d", t.number), CPUs: 192, MemoryBytes: 2 << 40,
	}
	info.Parts = t.parts()
	info.GIDs = probe.GIDTables{}
	for i := range gpusPerNode {
		address := netip.MustParseAddr(fmt.Sprintf("::ffff:10.%d.%d.%d", i, t.number/256, t.number%256))
		info.GIDs[fmt.Sprintf("mlx5_%d:1", i)] = []rdma.GID{{Index: 3, Address: address, Version: 2}}
		info.NICs = append(info.NICs, schemas.NIC{
			Device: fmt.Sprint("mlx5_", i), Port: 1, State: "ACTIVE", RateGbps: 400, LinkLayer: "Ethernet", Firmware: "28.43.1014",
		})
	}
	for i := range 20 {
		info.Vars[schemas.Variable(fmt.Sprint("NCCL_SETTING_", i))] = "1"
	}
	t.describePorts(&info)
	return []lifecycle.NodeInfo{info}
}

func inspect(t task[wire.None, wire.None]) []probe.Health {
	if t.ranks.Needs == lifecycle.NeedsLibrary {
		t.reply.Library = libraryFacts()
	}
	return []probe.Health{{CountersRead: 80, Ports: t.portEvents(), GPUs: t.gpuHealth()}}
}

func libraryFacts() []byte { return encode(backend.LibraryFacts{Networks: []string{"IB"}}) }

func spawn(t task[lifecycle.RankSetup, wire.None]) []lifecycle.RankInfo {
	if line := cmp.Or(t.Chatty, t.env["CHATTY"]); line != "" {
		t.reply.Log = []string{line}
	}
	ranks := make([]lifecycle.RankInfo, t.ranks.Count)
	for i := range ranks {
		r := &ranks[i]
		r.Limits = probe.Limits{LockedBytes: probe.Unlimited, OpenFiles: 1 << 20}
		if t.ranks.Needs >= lifecycle.NeedsGPU {
			r.Backend, r.GPUCount = schemas.RCCL, gpusPerNode-t.Burn.MissingGPUs
			r.Software.Driver = "amdgpu 6.16.6, HIP 7.1.25424"
			if t.Burn.MissingGPUs == 0 || i < r.GPUCount {
				r.GPU = t.describeGPU(i)
			}
		}
		if t.ranks.Needs == lifecycle.NeedsLibrary {
			r.Software.Library = &schemas.Library{
				Path: "/opt/rocm-7.1.0/lib/librccl.so.1.0.70100", Version: cmp.Or(t.Library, t.env["LIBRARY"], "2.27.7"),
				Bytes: 400 << 20, BuildID: strings.Repeat("ab", 20),
			}
		}
		if t.ranks.Needs == lifecycle.NeedsLibrary && t.ranks.Rank+i == 0 {
			r.Contact = make([]byte, 128)
		}
	}
	return ranks
}

func (w *worker) describeGPU(index int) *schemas.GPU {
	gpu := &schemas.GPU{
		Model: "AMD Instinct MI300X", Arch: "gfx942:sramecc+:xnack-", BusID: fmt.Sprintf("0000:%d5:00.0", index),
		UUID: fmt.Sprintf("%032x", w.number<<8+index), MemoryBytes: 192 << 30, FreeBytes: 191 << 30, CPUs: "0-47,96-143",
	}
	if index == 0 {
		gpu.UUID = w.GPUSerial + gpu.UUID
	}
	return gpu
}

func join(t task[backend.Rendezvous, wire.None]) []wire.None { return make([]wire.None, t.ranks.Count) }

func finish(t task[wire.None, wire.None]) []wire.None {
	t.steps = nil
	return make([]wire.None, t.ranks.Count)
}

func runBench(t task[bench.Job, bench.Sample]) []bench.Outcome {
	slow := t.fault == Slow || t.env["SLOW"] != "" || t.ranks.Env["SLOW"] != ""
	var samples []bench.Sample
	for _, size := range t.request.Case.RequestedSizes() {
		for i := range 2 * t.ranks.Count {
			local := i / 2
			sample := bench.Sample{Rank: t.ranks.Rank + local, Size: size, InPlace: i%2 == 1, Compared: int64(size)}
			sample.Microseconds = (30 + float64(size)/2e5) * (1 + t.noise.Float64()/50)
			if t.ranks.Split != "" && t.SlowRail != nil && *t.SlowRail == local {
				sample.Microseconds *= 2
			}
			if slow {
				sample.Microseconds *= 2
			}
			if t.fault == WrongData && local == t.ranks.Count-1 {
				sample.Wrong = 1
			}
			samples = append(samples, sample)
		}
		// A real worker's reports are spread over the job too.
		if len(samples) >= 64 {
			t.send(samples)
			samples = nil
		}
	}
	if len(samples) > 0 {
		t.send(samples)
	}
	t.reply.Library = libraryFacts()
	outcomes := make([]bench.Outcome, t.ranks.Count)
	for i := range outcomes {
		outcomes[i].DataCheck = backend.CheckSite{Device: true}
	}
	t.leaked += t.LeakPerCycle
	if t.request.ReadMemory {
		t.addMemoryUsage(outcomes)
	}
	return outcomes
}

func (w *worker) addMemoryUsage(outcomes []bench.Outcome) {
	const rankBytes, freeBytes = 500 << 20, 1 << 40
	for i := range outcomes {
		outcomes[i].Memory = &probe.MemoryUsage{HostBytes: rankBytes, HostFree: freeBytes - w.leaked}
	}
	outcomes[len(outcomes)-1].Memory.HostBytes += w.leaked
}

func runCommand(t task[shell.Request, string]) []shell.Result {
	return []shell.Result{{CommandResult: schemas.CommandResult{ExitCode: new(t.CommandExitCode)}}}
}

func runTransport(t task[suite.Request, wire.None]) []suite.Result {
	t.reply.Library = libraryFacts()
	if t.fault == WrongData && t.request.Action == suite.Transfer {
		t.reply.Fault = &wire.Fault{Kind: schemas.FailureWrongData, Step: t.steps[len(t.steps)-1], Message: "a simulated wrong byte"}
		return nil
	}
	results := make([]suite.Result, t.ranks.Count)
	for i := range results {
		result := &results[i]
		switch {
		case t.request.Part == schemas.PartPlugin:
			result.Skip = "a simulated node has no plugin"
		case t.request.Action == suite.Open:
			result.Contacts = make([][]byte, t.request.Threads)
		case t.request.Action == suite.Connect:
			result.Peer = (t.ranks.Rank + i + t.ranks.Count) % t.ranks.Ranks
		case t.request.Action == suite.Transfer:
			for _, size := range t.request.Traffic.Sizes {
				messages := int64(t.request.Threads * t.request.Traffic.Passes)
				result.Add(suite.Counts{Messages: messages, Bytes: messages * int64(size)})
			}
		}
	}
	return results
}

func readLogs(t task[[]int, wire.None]) [][]suite.LogReading {
	readings := make([]suite.LogReading, t.ranks.Count)
	for i := range readings {
		if t.ranks.LogConnections {
			readings[i].Connection.Path = "NET"
			readings[i].Connection.Device = fmt.Sprint("mlx5_", i)
			readings[i].Connection.Wiring = schemas.Wiring{QueuePairs: 2, FusedNICs: 1}
		}
	}
	return [][]suite.LogReading{readings}
}

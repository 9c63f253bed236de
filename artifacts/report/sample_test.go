package report

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
)

// The runs in this file are made up, as no test bed has 1,024 nodes. The real verdict judges them.

const gib = schemas.Size(1 << 30)

// sampleRun has no case yet.
func sampleRun(nodes int) *schemas.Run {
	started := time.Date(2026, 4, 3, 10, 15, 0, 0, time.UTC)
	run := &schemas.Run{
		SchemaVersion: schemas.RunSchemaVersion, Command: "run", RunID: "2026-04-03T10-15-00Z", Tool: schemas.Tool{Version: "1.2.3"},
		Checksum: "sha256:" + fmt.Sprintf("%064x", 0xabc), StartedAt: started, FinishedAt: started.Add(431 * time.Second), Backend: schemas.RCCL,
		Summary:  schemas.Summary{OverallStatus: schemas.RunPassed},
		Topology: schemas.Topology{NumRanks: 8 * nodes, RanksPerNode: 8, RequiredNodes: nodes},
		Cluster:  schemas.ClusterRecord{Launcher: "ssh"},
		Environment: schemas.Environment{EnvScript: "/opt/site/nic.sh", EnvScriptSHA256: fmt.Sprintf("%064x", 7),
			CapturedVars: schemas.Env{"NCCL_IB_TC": "41"}},
		Preflight: []schemas.Check{
			{Name: schemas.CheckReachable, Status: schemas.Passed, Reason: "every node answers"},
			{Name: schemas.CheckFirewall, Status: schemas.NotChecked, Reason: "its rules cannot be read without root"},
		},
		Cleanup: &schemas.Check{Name: schemas.CheckCleanup, Status: schemas.Passed, Reason: "no process is left"},
	}
	run.Config.Run = schemas.RunConfig{NumRanks: 8 * nodes, RanksPerNode: 8, Collectives: []schemas.CollectiveName{"all_reduce"},
		StartSize: 1024, EndSize: 16 * gib}
	limits := schemas.Limits{BusBW: map[schemas.Size]float64{gib: 300, 8 * gib: 330, 16 * gib: 350}, LatencyUS: map[schemas.Size]float64{1024: 60}}
	run.Config.Validation = schemas.ValidationConfig{Profile: schemas.ProfileThresholds, Tolerance: 0.05,
		Thresholds: schemas.Thresholds{"all_reduce": limits, "all_gather": limits}}
	for i := range nodes {
		name := fmt.Sprintf("gpu%04d", i+1)
		run.Cluster.SelectedNodes = append(run.Cluster.SelectedNodes, name)
		run.Cluster.Nodes = append(run.Cluster.Nodes, schemas.Inventory{
			Name: name, Host: name, Rack: fmt.Sprint("r", i/32+1),
			Machine:  schemas.Machine{Hostname: name, Arch: "x86_64", Kernel: "6.8.0", BootID: name, CPUs: 192, MemoryBytes: 2048 * gib},
			Software: schemas.Software{Driver: "6.10.5", Library: &schemas.Library{Path: "/opt/rocm/lib/librccl.so.1", Version: "2.21.5"}},
			GPUs:     slices.Repeat([]schemas.GPU{{Model: "Sample GPU", MemoryBytes: 192 * gib}}, 8),
			NICs: slices.Repeat([]schemas.NIC{{Device: "nic0", Port: 1, State: "ACTIVE", RateGbps: 400, LinkLayer: "Ethernet",
				Firmware: "1.2"}}, 8),
		})
	}
	return run
}

// addCase measures a collective whose bus bandwidth tends to peak.
func addCase(run *schemas.Run, collective schemas.Collective, peak float64, env schemas.Env) *schemas.Case {
	c := schemas.Case{CaseID: fmt.Sprintf("c%d_%s", len(run.Cases), collective),
		Name: joined(" | ", string(collective)+" (float)", env.String()), Status: schemas.CasePassed}
	c.Resolved = schemas.Resolved{
		Collective: schemas.CollectiveName(collective), DataType: "float", Op: schemas.Op(when(collective.Reduces(), "sum")),
		StartSize: 1024, EndSize: 16 * gib, StepFactor: 2, Iterations: 20, Cycles: 1, Env: env,
	}
	ranks, noise := run.Topology.NumRanks, rand.New(rand.NewPCG(1, uint64(len(run.Cases))))
	for _, requested := range c.Resolved.RequestedSizes() {
		for inPlace := range 2 {
			size, _ := collective.Extent(requested, "float", ranks)
			us := (15000/peak + float64(size)*collective.BusFactor(ranks)/peak/1e3) * (1 + noise.Float64()/100)
			algBW := float64(size) / us / 1e3
			c.Metrics.Rows = append(c.Metrics.Rows, schemas.Row{
				Name: collective.RowName(), Type: "float", RedOp: string(c.Resolved.Op), Ranks: ranks, RequestedSize: requested, Size: size,
				InPlace: inPlace,
				Time:    us, TimeMin: 0.98 * us, TimeMax: 1.02 * us, SlowestRank: noise.IntN(ranks), AlgBW: algBW,
				BusBW: algBW * collective.BusFactor(ranks), Wrong: new(int64),
			})
		}
	}
	c.Checks = verdict.Standard{Case: c.Resolved, Topology: run.Topology, Validation: run.Config.Validation}.Judge(c.Metrics.Rows)
	if c.Error = verdict.Problems(c.Checks); c.Error != "" {
		c.Status, run.Summary.OverallStatus = schemas.CaseFailed, schemas.RunFailed
	}
	run.Cases = append(run.Cases, c)
	return &run.Cases[len(run.Cases)-1]
}

func passedRun() *schemas.Run {
	run := sampleRun(16)
	addCase(run, schemas.AllReduce, 372, nil)
	addCase(run, schemas.AllGather, 345, nil)
	return run
}

func skipLast(run *schemas.Run, why string) {
	c := &run.Cases[len(run.Cases)-1]
	c.Status, c.Error, c.Checks, c.Metrics = schemas.CaseSkipped, why, nil, schemas.Metrics{}
}

// failedRun is a matrix with a missed gate, a crash, an odd node and a soak.
func failedRun() *schemas.Run {
	run := sampleRun(16)
	run.Config.Matrix.Kind = schemas.Cartesian
	addCase(run, schemas.AllReduce, 372, schemas.Env{"NCCL_ALGO": "Ring"})
	soak := &schemas.Soak{Cycles: 2400, FailedCycles: 1,
		Failures: []schemas.SoakFailure{{Cycle: 1500, ElapsedSeconds: 22500, Error: "bus_bw: too slow"}}}
	soak.Sizes = []schemas.SoakSize{{RequestedSize: 16 * gib, TimeUS: schemas.Spread{Min: 93000, Median: 94000, Max: 120000},
		BusBW: schemas.Spread{Min: 280, Max: 366}}}
	for i := range 240 {
		soak.Series = append(soak.Series, schemas.SoakPoint{Cycle: 10 * i, ElapsedSeconds: 150 * float64(i), TimeUS: 94000,
			BusBW: 360 + float64(i*i%7)})
	}
	soak.Series[150].BusBW = 280
	addCase(run, schemas.AllReduce, 291, schemas.Env{"NCCL_ALGO": "Tree"}).Metrics.Soak = soak

	crashed := addCase(run, schemas.AllReduce, 360, schemas.Env{"NCCL_ALGO": "Ring", "NCCL_PROTO": "LL128"})
	crashed.Failure = &schemas.Failure{
		Kind: schemas.FailureCrash, Node: new("gpu0003"), Rank: new(17), Phase: schemas.PhaseTimed, RequestedSize: gib,
		Message:   "the process crashed",
		LastSteps: []schemas.LastStep{{Ranks: "0-16,18-127", Step: "waiting for other ranks"}},
		LogTails:  map[string][]string{"gpu0003": {"[rank 17] SIGSEGV"}},
	}
	crashed.Status, crashed.Error, crashed.Metrics.Rows, crashed.Checks = schemas.CaseFailed, crashed.Failure.String(), crashed.Metrics.Rows[:40], nil
	run.Cluster.Nodes[2].Driver, run.Cluster.Nodes[2].NICs[5].State = "6.8.1", "DOWN"
	run.Environment.Differences = []schemas.EnvDifference{{Node: "gpu0007", Unset: []schemas.Variable{"NCCL_IB_TC"}}}
	return run
}

// largeRun has 1,024 nodes and 1,000 cases, of which only the last fails.
func largeRun() *schemas.Run {
	run := sampleRun(1024)
	run.Config.Matrix.Kind = schemas.Cartesian
	for i := range 1000 {
		peak := 345 + float64(i%37)
		if i == 999 {
			peak = 200
		}
		addCase(run, schemas.AllReduce, peak, schemas.Env{"NCCL_MIN_NCHANNELS": fmt.Sprint(i + 1)})
		// Most of a browser's time would go into the figures of cases that no test looks at. Those keep two sizes.
		if rows := &run.Cases[i].Metrics.Rows; i >= maxShown && i != 776 && i != 999 {
			*rows = slices.Concat(first(*rows, 2), last(*rows, 2))
		}
	}
	run.Cluster.Nodes[1000].Kernel = "5.15.0"
	run.Diagnosis = diagnosisOf(run)
	return run
}

// diagnosisOf has tested every pair, and found the link between the third node and the last slow.
func diagnosisOf(run *schemas.Run) *schemas.Diagnosis {
	names := run.Cluster.SelectedNodes
	d := &schemas.Diagnosis{
		Outcome: schemas.DiagnosisSuspects, Mode: schemas.DiagnoseExhaustive, Size: 16 * gib, Rounds: make([]schemas.DiagnosisRound, len(names)),
		Suspects: []schemas.Suspect{{Kind: schemas.SuspectLink, Nodes: []string{names[2], names[len(names)-1]}, BusBW: 91,
			FleetBusBW: 364, Evidence: []string{"slow in 3 of 3 tests"}}},
		Fleet: []schemas.FleetFigure{{Test: schemas.TestNode, BusBW: 310},
			{Test: schemas.TestPair, BusBW: 364, Noise: 0.01, SlowBelow: 335}, {Test: schemas.TestRail, Rail: new(0), BusBW: 47},
			{Test: schemas.TestRail, Rail: new(1), BusBW: 47}},
		NotCovered: []string{"faults that need more than two nodes"}, Exclude: names[2:3],
	}
	for i, name := range names {
		n := schemas.NodeFigures{Name: name, Alone: 308 + float64(i%5), Rails: []float64{47, 46.5}}
		for peer := i + 1; peer < len(names); peer++ {
			n.Peers, n.PeerBusBW = append(n.Peers, peer), append(n.PeerBusBW, 360+float64((i+peer)%9))
		}
		d.Nodes = append(d.Nodes, n)
	}
	d.Nodes[2].PeerBusBW[len(names)-4] = 91
	return d
}

func diagnosedRun() *schemas.Run {
	run := sampleRun(8)
	run.Command, run.Summary.OverallStatus, run.Diagnosis = "diagnose", schemas.RunFailed, diagnosisOf(run)
	return run
}

func comparedRun() *schemas.Run {
	run := sampleRun(2)
	run.Command, run.Summary.OverallStatus, run.Config.Validation = "ab", schemas.RunFailed, schemas.ValidationConfig{Profile: schemas.ProfileSmoke}
	addCase(run, schemas.AllReduce, 370, nil).Side = schemas.Baseline
	addCase(run, schemas.AllReduce, 340, nil).Side = schemas.Candidate
	run.Cases[1].CaseID = run.Cases[0].CaseID
	side := func(commit, algorithm string) schemas.ComparedSide {
		return schemas.ComparedSide{
			Runs: []string{run.RunID}, Topology: run.Topology, Commit: commit, Vars: schemas.Env{"NCCL_ALGO": algorithm, "NCCL_SAME": "1"},
			Libraries: []schemas.Library{{Path: "/builds/" + commit + "/librccl.so.1", Version: "2.21.5"}},
		}
	}
	key := func(size schemas.Size, verdict schemas.KeyVerdict, change float64) schemas.ComparedKey {
		return schemas.ComparedKey{
			RequestedSize: size, Verdict: verdict, Change: &change, Low: new(change - 0.01), High: new(change + 0.01), P: new(0.0002),
			Baseline: schemas.Samples{Count: 9, MedianUS: 1000}, Candidate: schemas.Samples{Count: 9, MedianUS: 1000 * (1 + change)},
		}
	}
	run.Comparison = &schemas.Comparison{
		Status: schemas.RunFailed, Sensitivity: schemas.DefaultSensitivity(), Baseline: side("a1b2c3", "Ring"), Candidate: side("d4e5f6", "Tree"),
		Reasons: []string{"the candidate lacks 1 key"}, Warnings: []string{"the drivers differ"},
		Groups: []schemas.ComparedGroup{{Name: "all_reduce float sum", Regressions: 1, Improvements: 1, Inconclusive: 1, Keys: []schemas.ComparedKey{
			key(1024, schemas.Improvement, -0.15), key(1<<20, schemas.Unchanged, 0.002), key(gib, schemas.Regression, 0.088),
			{RequestedSize: 16 * gib, Verdict: schemas.Inconclusive, Reason: "only the baseline has it",
				Baseline: schemas.Samples{Count: 9, MedianUS: 90000}},
		}}},
	}
	return run
}

func transportRun() *schemas.Run {
	run := sampleRun(2)
	run.Command = "transport"
	run.Cases = []schemas.Case{{
		CaseID: "plugin.host.large.t4", Name: "plugin: large, 4 threads", Status: schemas.CasePassed,
		Checks: []schemas.Check{{Name: schemas.CheckDelivery, Status: schemas.Passed, Reason: "every message was right"}},
		Transport: &schemas.TransportCase{
			Messages: 4321, Bytes: 3 * gib, Seconds: 1.5, Wiring: schemas.Wiring{QueuePairs: 4, FusedNICs: 2}, Devices: []string{"nic0+nic1"},
			Shares: []schemas.QueuePairShare{{QueuePair: 1, Device: "nic1", Share: 0.31, Min: 0.2, Max: 0.4, LatencyUS: 12}},
			Plugin: &schemas.Plugin{Name: "sample", Version: 10,
				Devices: []schemas.PluginDevice{{Name: "nic0", SpeedMbps: 400000, MaxRecvs: 8, HostMemory: true}}},
		},
	}}
	return run
}

// A fataler is a test, or a trial of a property.
type fataler interface {
	Helper()
	Fatal(...any)
}

func render(t fataler, run *schemas.Run, format schemas.ReportFormat) string {
	var out bytes.Buffer
	must(t, Write(&out, run, format))
	return out.String()
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package main

import (
	"fmt"
	"strings"
	"testing"

	"muster/schemas"
)

func TestTheDataCheckFailsClosed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		backend      schemas.Backend
		script, says string
	}{
		"kernels that never run":          {schemas.RCCL, "STANDIN_LOST_KERNELS=1", "the GPU accepted its kernel, but ran 0 of"},
		"a stream that says done at once": {schemas.RCCL, "STANDIN_HASTY_STREAM=1 STANDIN_DELAY_MS=200", "before the check's result had come back"},
		"results that never come back":    {schemas.RCCL, "STANDIN_LOST_COPIES=1", "before the check's result had come back"},
		"outputs that never come back":    {schemas.NCCL, "STANDIN_LOST_COPIES=1", "wrong data out of place"},
	} {
		t.Run(name, func(t *testing.T) {
			s := spec{ranks: 1, standIn: test.backend, script: "export " + test.script, run: "end_size: 1K, warmups: 0, iterations: 1"}
			parallelBed(t).run(s).exits(1).statuses(failed).says(test.says)
		})
	}
}

func TestTimedCallsThatDoNothingMeetNoGate(t *testing.T) {
	t.Parallel()
	gate := "profile: strict, thresholds: {all_reduce: {bus_bw: {4K: 1e-9}}}"
	for name, script := range map[string]string{
		"wrong data in place":     "STANDIN_IDLE_IN_PLACE=1",
		"wrong data out of place": "STANDIN_FAULT=drop@timed@0 STANDIN_BARRIER=1 STANDIN_CALL=7",
	} {
		t.Run(name, func(t *testing.T) {
			s := spec{standIn: schemas.RCCL, script: "export " + script, run: "start_size: 4K, iterations: 20", validation: gate}
			parallelBed(t).run(s).exits(1).says(name)
		})
	}
}

func TestARowWhoseDataCannotBeCheckedMeetsNoGateAlone(t *testing.T) {
	b := parallelBed(t)
	for placement, want := range map[string]string{"auto": "[0]", "in_place": "[0 1]"} {
		o := b.run(spec{
			run:        "collectives: [sendrecv]",
			validation: "profile: thresholds, thresholds: {sendrecv: {bus_bw: {4K: 1e-9}}}, placement: " + placement,
		}).exits(0)
		var gated []int
		for _, check := range o.Cases[0].Checks {
			if check.Name == schemas.CheckBusBW {
				gated = append(gated, *check.InPlace)
			}
		}
		o.expect(fmt.Sprint(gated) == want, "%s gates the placements %v", placement, gated)
	}
}

func TestTheCallsThatWereComparedAreCounted(t *testing.T) {
	b := parallelBed(t)
	s := spec{standIn: schemas.RCCL, run: "start_size: 4K, iterations: 20, cycles: 2"}
	o := b.run(s).exits(0)
	want := schemas.CallCounts{Calls: 80, CallsCompared: 2 * (1 + 20), CallsSampled: 2 * 19}
	o.expect(o.Cases[0].Metrics.TotalCalls() == want, "got %s", asJSON(o.Cases[0].Metrics))
	b.muster("report", o.runDir, "--format", "markdown", "-o", "-").exits(0).says("42 of 80 calls were compared in full, and 38 more in part")

	s.run = "start_size: 4K, iterations: 20, duration: 1s, check_every_call: true"
	o = b.run(s).exits(0)
	calls := 40 * int64(o.Cases[0].Metrics.Soak.Cycles)
	o.expect(o.Cases[0].Metrics.TotalCalls() == schemas.CallCounts{Calls: calls, CallsCompared: calls}, "got %s", asJSON(o.Cases[0].Metrics))
}

func TestGroupsOfOneRankAreRefused(t *testing.T) {
	b := parallelBed(t)
	refused := func(s spec, flags ...string) {
		t.Helper()
		b.muster(append([]string{"run", b.config(s), "--hosts", "127.0.0.1,127.0.0.2"}, flags...)...).exits(2).says("one rank, which sends nothing")
	}
	shrink := []string{"--exclude", "127.0.0.2", "--shrink"}
	refused(spec{ranks: 2, perNode: 1, run: "split: node"})
	refused(spec{ranks: 4, perNode: 2, run: "split: rail"}, shrink...)
	refused(spec{ranks: 2, perNode: 1}, shrink...)
	b.muster("validate", b.config(spec{ranks: 4, perNode: 2, run: "split: node"})).exits(0)
}

func TestTheNetworkIsKnownThoughNothingIsLoggedWhileTiming(t *testing.T) {
	t.Parallel()
	// The stand-in for NCCL is too old to read its variables again.
	for _, backend := range []schemas.Backend{schemas.RCCL, schemas.NCCL} {
		for script, logs := range map[string]bool{
			"NCCL_DEBUG=VERSION": false, "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=ENV": false, "NCCL_DEBUG=INFO": true,
		} {
			t.Run(fmt.Sprint(backend, " ", script), func(t *testing.T) {
				s := spec{ranks: 1, standIn: backend, script: "export STANDIN_NETWORK=IB " + script, checks: "transport: rdma"}
				o := parallelBed(t).run(s).exits(0)
				logged := strings.Contains(o.everythingWritten(), "logging after the warm-up")
				o.expect(logged == logs, "the library logged during the timed calls: %v", logged)
			})
		}
	}
}

func TestWhatTheLibraryTellsReachesTheVerdict(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("", "env: {STANDIN_NO_GDR: 1, STANDIN_CHATTY: 'init.cc:1 NCCL WARN Missing iommu=pt'}")
	s := spec{perNode: 1, standIn: schemas.RCCL, script: fmt.Sprintf("export STANDIN_NETWORK=IB NCCL_NET_PLUGIN=%q", netPlugin(t))}
	o := b.run(s).exits(0).says("n2: GPUDirect RDMA is off for mlx5_0", "n2: the library warns: Missing iommu=pt")
	o.expect(strings.Contains(o.everythingWritten(), "GPU Direct RDMA Disabled"), "the library's line was dropped")

	s.script += " STANDIN_IGNORES_PLUGIN=1"
	b.run(s).exits(1).says("which the library did not load")
	s.script = "export LD_PRELOAD=libm.so.6:/nowhere/libpreload.so"
	o = b.run(s).exits(3).says("LD_PRELOAD names /nowhere/libpreload.so")
	o.expect(!strings.Contains(o.Error, "libm.so"), "a preload that was loaded is blamed: %s", o.Error)
}

func TestTheBarrierWorksWhereverTheCaseDoes(t *testing.T) {
	t.Parallel()
	for algorithm, run := range map[string]string{
		"NVLS": "collectives: [all_reduce]",
		"PAT":  "collectives: [all_gather, reduce_scatter, sendrecv], datatype: fp8_e4m3, split: node",
	} {
		t.Run(algorithm, func(t *testing.T) {
			s := spec{ranks: 4, perNode: 2, standIn: schemas.RCCL, script: "export NCCL_ALGO=" + algorithm, run: run}
			parallelBed(t).overSSH(2).run(s).exits(0)
		})
	}
}

func TestBuffersComeFromTheLibrarysAllocator(t *testing.T) {
	o := parallelBed(t).run(spec{ranks: 1, standIn: schemas.RCCL, script: "export STANDIN_CHATTY=1"}).exits(0)
	o.expect(strings.Contains(o.everythingWritten(), fmt.Sprint("ncclMemAlloc of ", 6<<20)), "the arena came from elsewhere")
}

func TestConnectingInAFirstCallIsNoStall(t *testing.T) {
	t.Parallel()
	for init, code := range map[string]int{"60s": 0, "4s": 1} {
		t.Run(init, func(t *testing.T) {
			s := spec{standIn: schemas.RCCL, script: "export STANDIN_CONNECT_MS=6000", run: "timeouts: {progress: 3s, init: " + init + "}"}
			if o := parallelBed(t).run(s).exits(code); code != 0 {
				o.says("4s (timeouts.init, since a first call connects the ranks)")
			}
		})
	}
}

func TestADriversErrorLeadsTheMessage(t *testing.T) {
	o := parallelBed(t).run(spec{standIn: schemas.NCCL, run: "backend: auto", script: "export STANDIN_INIT=802"})
	o.exits(3).says("the GPU driver does not start: stand-in error (CUDA error 802); start the fabric manager")
	o.expect(!strings.Contains(o.Error, "LD_LIBRARY_PATH"), "the advice is %s", o.Error)
}

//go:build gpu

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// These tests need an NVIDIA GPU with 40 GB and the real NCCL. See docs/development/testing.md.

// gpuBed has a node over SSH for each rank. With a host id of its own, NCCL
// takes each for another machine, and lets them share the GPU.
func gpuBed(t testing.TB, ranks int) *bed {
	hangLimit = 10 * time.Minute
	var keys []string
	for i := range ranks {
		keys = append(keys, fmt.Sprintf("env: {NCCL_HOSTID: node%d, NCCL_SOCKET_IFNAME: lo, LD_LIBRARY_PATH: %q}", i, os.Getenv("LD_LIBRARY_PATH")))
	}
	return newBed(t).overSSH(0).nodes(keys...)
}

func TestGPUOneRankUpTo16GiB(t *testing.T) {
	o := gpuBed(t, 1).run(spec{ranks: 1, run: allCollectives + ", backend: auto, end_size: 16G, warmups: 10, iterations: 20"})
	o.allCorrect(10)
	o.expect(o.Backend == schemas.NCCL && o.Cases[0].Observed.DataCheck == "device", "got %s", asJSON(o.Cases[0].Observed))
	t.Logf("%s\n%s\n%s", asJSON(o.Cluster.Nodes), asJSON(o.Cases[0].Metrics.Rows[48]), o.stdout)
}

func TestGPUEveryCombination(t *testing.T) {
	for ranks := 1; ranks <= 3; ranks++ {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			s := everyCombination(ranks, "backend: nccl, start_size: 999, end_size: 1M, step_factor: 301, warmups: 0")
			s.perNode, s.checks = 1, "transport: socket"
			cases := combinations
			if ranks == 1 {
				// On one rank NCCL 2.28 gets floating averages wrong; see docs/reference/measurement.md.
				s.matrix, cases = s.matrix+", exclude: [{op: avg}]", cases-3*12
			}
			o := gpuBed(t, ranks).run(s)
			o.allCorrect(cases)
			o.expect(o.Cases[0].Observed.DataCheck == "device", "got %s", asJSON(o.Cases[0].Observed))
		})
	}
}

func TestGPUGraphsRegistrationAndSplits(t *testing.T) {
	for _, test := range []struct {
		ranks int
		run   string
	}{
		{1, "graph_launches: 3"}, {2, "graph_launches: 2"}, {1, "register: symmetric"}, {2, "register: symmetric"}, {2, "register: local"},
		{2, "per_iteration: true"}, {4, "split: MOD 2"}, {4, "split: DIV 2, root: 1, graph_launches: 1, register: local"},
	} {
		t.Run(fmt.Sprint(test.ranks, " ", test.run), func(t *testing.T) {
			o := gpuBed(t, test.ranks).run(spec{ranks: test.ranks, perNode: 1, run: allCollectives + ", backend: nccl, end_size: 4M, step_factor: 4096, " + test.run})
			o.allCorrect(10)
			t.Log(asJSON(o.Cases[0].Metrics.Rows[1]))
		})
	}
}

// faultyNCCL returns a line of an env script that puts testdata/flip.c in front of the real library.
func (b *bed) faultyNCCL() string {
	testbed.Command(b, "cc", "-shared", "-fPIC", "testdata/flip.c", "-o", b.path("flip.so"), "-Wl,--no-as-needed", "-l:libnccl.so.2")
	return fmt.Sprintf("export MUSTER_NCCL_LIBRARY=%q\n", b.path("flip.so"))
}

func TestGPUOneBadCallOfManyNeedsEveryCallCompared(t *testing.T) {
	b := gpuBed(t, 1)
	s := spec{
		ranks: 1, run: "backend: nccl, start_size: 256K, end_size: 256K, warmups: 0, iterations: 100000",
		script: b.faultyNCCL() + "export FLIP_CALL=61234",
	}
	o := b.run(s).exits(0)
	o.expect(o.Cases[0].Metrics.Rows[0].CallsCompared < 100, "got %s", asJSON(o.Cases[0].Metrics))
	s.run += ", check_every_call: true"
	o = b.run(s).exits(1).says("1 wrong elements on this rank, the first at byte offset 12344")
	want := schemas.CallCounts{Calls: 200000, CallsCompared: 200000}
	o.expect(o.Cases[0].Metrics.TotalCalls() == want && o.Cases[0].Observed.DataCheck == "device", "got %s", asJSON(o.Cases[0]))
}

func TestGPUALibraryThatIdlesInPlace(t *testing.T) {
	b := gpuBed(t, 2)
	s := spec{perNode: 1, run: "backend: nccl, start_size: 4M, end_size: 4M, iterations: 20", script: b.faultyNCCL() + "export IDLE_IN_PLACE=1"}
	b.run(s).exits(1).says("wrong data in place")
}

func TestGPUACheckKernelThatDoesNotRun(t *testing.T) {
	b := gpuBed(t, 1)
	testbed.Command(t, "cc", "-O2", "-shared", "-fPIC", "testdata/lostkernel.c", "-o", b.path("lost.so"))
	// The self-test makes two launches, and each measurement two that fill and one that compares.
	for first, code := range map[int]int{5: 1, 1000: 0} {
		o := b.run(spec{ranks: 1, run: "backend: nccl", script: fmt.Sprintf("export LD_PRELOAD=%q LOST_KERNEL=%d", b.path("lost.so"), first)})
		if o.exits(code); code != 0 {
			t.Log(o.says("the data check was not made").Cases[0].Error)
		}
	}
}

func TestGPUTheBarrierUnderARestrictedAlgorithm(t *testing.T) {
	s := spec{perNode: 1, run: "backend: nccl, collectives: [all_gather, reduce_scatter, sendrecv, all_reduce]", script: "export NCCL_ALGO=PAT"}
	// PAT has no all_reduce.
	gpuBed(t, 2).run(s).exits(1).statuses(passed, passed, passed, failed)
}

func TestGPUTheStartupLogEnds(t *testing.T) {
	// The user's own level keeps the INFO lines in the node's log, where they can be seen.
	s := spec{perNode: 1, run: "backend: nccl", checks: "transport: socket", script: "export NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=ENV"}
	o := gpuBed(t, 2).run(s).exits(0)
	log := o.everythingWritten()
	o.expect(strings.Contains(log, "Init COMPLETE") && !strings.Contains(log, "Destroy COMPLETE"), "the log is %s", log)
}

func TestGPUFlippedBit(t *testing.T) {
	b := gpuBed(t, 2)
	// One rehearsal, then the only timed call.
	o := b.run(spec{
		perNode: 1, run: "backend: nccl, start_size: 1M, end_size: 1M, warmups: 0, iterations: 1",
		script: b.faultyNCCL() + "[ $NCCL_HOSTID = node0 ] || export FLIP_CALL=2",
	}).exits(1).says("1 wrong elements on this rank, the first at byte offset 12344")
	o.blames(o.Cases[0].Failure, "n2", 1, schemas.PhaseCheck)
	o.expect(o.Cases[0].Observed.DataCheck == "device", "got %s", asJSON(o.Cases[0].Observed))
}

func TestGPUKilledAndStoppedRanks(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			b := gpuBed(t, 2)
			p := b.start(spec{perNode: 1, run: "backend: nccl, collectives: [broadcast, all_reduce, gather], end_size: 1K, iterations: 400, timeouts: {heartbeat: 3s}"})
			saved := func(holds func(schemas.Summary) bool) {
				testbed.Eventually(t, "run.json", func() bool {
					run, _ := p.archived()
					return run != nil && holds(run.Summary)
				})
			}
			saved(func(s schemas.Summary) bool { return s.CasesPassed == 1 })
			for pid, line := range testbed.Processes(b.tag) {
				if line == "muster rank 1" {
					testbed.Must(t, syscall.Kill(pid, signal))
				}
			}
			sent := time.Now()
			saved(func(s schemas.Summary) bool { return s.CasesFailed == 1 })
			t.Logf("in run.json %v after the signal", time.Since(sent))
			o := p.finish().exits(1).statuses(passed, failed, passed)
			o.blames(o.Cases[1].Failure, "n2", 1, schemas.PhaseWarmup, schemas.PhaseTimed, schemas.PhaseCheck)
			t.Log(o.Cases[1].Error)
		})
	}
}

func TestGPUKeyAgainstAnOlderLibrary(t *testing.T) {
	o := gpuBed(t, 2).run(spec{perNode: 1, run: "backend: nccl, tls: {generate: true}"})
	if !strings.Contains(o.Error, "ncclSetEncryption") && o.Cluster.Nodes[0].Library.Version >= "2.32" {
		t.Skip("this NCCL can encrypt")
	}
	t.Log(o.exits(3).says("has no ncclSetEncryption").Error)
}

func TestGPUTransportOverSockets(t *testing.T) {
	s := spec{perNode: 1, run: "backend: nccl", script: "export NCCL_NET=Socket", checks: "transport: socket"}
	o := gpuBed(t, 2).transport(s, "").skipsOnly(schemas.TestSplitThreshold)
	o.check(schemas.CheckNetwork, schemas.Passed)
	o.expect(o.Cases[0].Checks[0].Notes == nil, "the communicators did not overlap")
	t.Log(o.stdout)
	gpuBed(t, 3).transport(spec{ranks: 3, perNode: 1, run: s.run, script: s.script + " NCCL_LAUNCH_ORDER_IMPLICIT=0"}, "threads: [4], rounds: 50").
		skipsOnly(schemas.TestSplitThreshold).says("ended before the next began")
}

// unfused keeps NCCL from fusing the plugin's devices. They have no PCI path, and it would lose the fused one.
const unfused = "NCCL_NET_MERGE_LEVEL=LOC"

// The library takes the newest version that a plugin exports, so each is built alone.
func TestGPULibraryLoadsTheNetPlugin(t *testing.T) {
	for version := 8; version <= 12; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			b := gpuBed(t, 2)
			sources, _ := filepath.Glob("testdata/netplugin/*.c")
			exports := b.write("exports", fmt.Sprintf("{ global: ncclNetPlugin_v%d; local: *; };", version))
			testbed.Command(t, "cc", append(sources, "-O2", "-shared", "-fPIC", "-Wl,--version-script="+exports, "-o", b.path("toy.so"))...)
			o := b.run(spec{
				perNode: 1, run: "backend: nccl, collectives: [all_reduce, alltoall], end_size: 16M, step_factor: 128", checks: "transport: Toy",
				script: fmt.Sprintf("export NCCL_NET_PLUGIN=%q %s", b.path("toy.so"), unfused),
			})
			if library := o.Cluster.Nodes[0].Library.Version; version == 12 && library < "2.30" {
				t.Skipf("NCCL %s does not know this version", library)
			}
			o.allCorrect(2)
		})
	}
}

func TestGPUBoundarySizesReachTheNetworkWhole(t *testing.T) {
	script := fmt.Sprintf("export NCCL_NET_PLUGIN=%q NCCL_IB_QPS_PER_CONNECTION=4 NETPLUGIN_TRACE=1 NCCL_DEBUG=INFO %s", netPlugin(t), unfused)
	s := spec{perNode: 1, run: "backend: nccl", script: script, checks: "transport: Toy"}
	o := gpuBed(t, 2).transport(s, "tests: [stripe_boundary, split_threshold], threads: [2]").skipsOnly()
	log := o.everythingWritten()
	for _, c := range o.Cases {
		o.expect(c.Transport.Wiring.QueuePairs == 4, "got %s", asJSON(c.Transport))
		for _, size := range c.Resolved.Sizes {
			o.expect(strings.Contains(log, fmt.Sprintf("sending %d bytes", size)), "the network was never given %d bytes", size)
		}
	}
	t.Log(o.stdout, asJSON(o.Cases[1].Transport))

	s.script += " NETPLUGIN_BUG=split-threshold"
	gpuBed(t, 2).transport(s, "tests: [split_threshold], threads: [2]").exits(1).says("wrong data in message 1")
}

func TestGPUPluginWithGPUMemory(t *testing.T) {
	s := spec{perNode: 1, run: "backend: nccl", script: "export NETPLUGIN_GPU=1"}
	t.Log(gpuBed(t, 2).drive(s, "threads: [4]", "memory: [gpu]").skipsOnly().stdout)
	s.script += " NETPLUGIN_BUG=reused-request"
	gpuBed(t, 2).drive(s, "tests: [flush_alternating]", "memory: [gpu]").exits(1).says("after its receive and its flush were reported complete")
}

// MUSTER_TEST_NET_PLUGIN names somebody else's plugin, and MUSTER_TEST_NET_SCRIPT holds the shell lines that it needs.
// The ranks' LD_LIBRARY_PATH is this process's.
func TestGPUAnotherPlugin(t *testing.T) {
	path := os.Getenv("MUSTER_TEST_NET_PLUGIN")
	if path == "" {
		t.Skip("MUSTER_TEST_NET_PLUGIN is not set")
	}
	s := spec{perNode: 1, run: "backend: nccl, timeouts: {progress: 20s}", script: os.Getenv("MUSTER_TEST_NET_SCRIPT")}
	t.Log(gpuBed(t, 2).transport(s, fmt.Sprintf("parts: [plugin], plugin: {path: %q}", path)).exits(0).stdout)
	for version := 8; version <= 11; version++ {
		gpuBed(t, 2).transport(s, fmt.Sprintf("parts: [plugin], threads: [4], rounds: 50, plugin: {path: %q, version: %d}", path, version)).exits(0)
	}
}

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

var buildNetPlugin = sync.OnceValues(func() ([]byte, error) {
	sources, _ := filepath.Glob("testdata/netplugin/*.c")
	return exec.Command("cc", append(sources, "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-lpthread", "-ldl", "-o", buildDir+"/libnccl-net-toy.so")...).CombinedOutput()
})

// netPlugin returns the file of the plugin in testdata/netplugin.
func netPlugin(t testing.TB) string {
	testbed.Program(t, "cc")
	if output, err := buildNetPlugin(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return buildDir + "/libnccl-net-toy.so"
}

// drive tests that plugin alone, with further keys for the sections transport and plugin.
func (b *bed) drive(s spec, transport, plugin string) *outcome {
	b.Helper()
	return b.transport(s, fmt.Sprintf("<<: {parts: [plugin], threads: [2], rounds: 20}, plugin: {path: %q, %s}, %s", netPlugin(b), plugin, transport))
}

func TestPluginPassesEveryTest(t *testing.T) {
	t.Parallel()
	t.Run("host memory on two nodes", func(t *testing.T) {
		s := spec{ranks: 4, perNode: 2, script: "export NCCL_IB_QPS_PER_CONNECTION=2 NETPLUGIN_POSTED_WRITES=1"}
		o := parallelBed(t).overSSH(2).drive(s, "", "").skipsOnly()
		const ofTheLedger = 4
		o.expect(len(o.Cases) == len(schemas.PartPlugin.Tests())-ofTheLedger && slices.Equal(o.Config.Transport.Plugin.Ranks, []int{0, 2}), "got %s", asJSON(o.Config.Transport))
		fused, flushes := o.caseOf("plugin.host.fused_large.t2").Transport, o.caseOf("plugin.host.flush_alternating").Transport
		o.expect(fused.Wiring.QueuePairs == 4 && fused.Plugin.Version == 12 && fused.Plugin.Devices[0].Index == 2, "got %s", asJSON(fused))
		o.expect(flushes.Messages == 2*1000 && flushes.FlushRequests == 2*1000, "got %s", asJSON(flushes))
		o.expect(slices.Equal(o.caseOf("plugin.host.split_threshold.t2").Resolved.Sizes, []schemas.Size{131071, 131072, 131073}), "the sizes miss the threshold")
	})
	t.Run("16 threads", func(t *testing.T) {
		parallelBed(t).drive(spec{}, "threads: [4, 16], tests: [many_rounds, fused_unaligned]", "ranks: [1, 0], device: 1, fuse: [1, 0]").skipsOnly()
	})
	for _, s := range []spec{
		{standIn: schemas.RCCL, script: "export NETPLUGIN_GPU=plain"},
		{standIn: schemas.RCCL, script: "export NETPLUGIN_GPU=dmabuf"},
		{standIn: schemas.NCCL, script: "export NETPLUGIN_GPU=dmabuf"},
	} {
		t.Run(fmt.Sprint(s.standIn, " ", s.script), func(t *testing.T) {
			o := parallelBed(t).drive(s, "tests: [tags, fused_registration, flush_zero_sizes]", "memory: [gpu]").skipsOnly()
			o.expect(o.Cases[0].Transport.FlushRequests > 0, "GPU memory was not flushed")
		})
	}
}

func TestPluginInEveryVersion(t *testing.T) {
	t.Parallel()
	for version := 8; version <= 12; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			o := parallelBed(t).drive(spec{script: "export NCCL_DEBUG=INFO"}, "tests: [properties, connect, tags, reported_sizes, fused_unaligned]", fmt.Sprint("version: ", version))
			want := schemas.PluginDevice{Index: 1, Name: "toy1", SpeedMbps: 10000, MaxComms: 4096, MaxRecvs: 4, HostMemory: true}
			if version == 8 {
				o.skipsOnly(schemas.TestFusedUnaligned).says("has no makeVDevice in version 8")
			} else {
				o.skipsOnly()
				want.MaxBytes, want.Members = 1<<30, []int{1}
			}
			plugin := o.Cases[0].Transport.Plugin
			o.expect(plugin.Version == version && asJSON(plugin.Devices[1]) == asJSON(want), "got %s", asJSON(plugin))
			o.expect(regexp.MustCompile(`2 devices, loopback, \d+ bytes a comm, 99.5% real`).MatchString(o.everythingWritten()), "the plugin's log is garbled")
		})
	}
}

func TestPluginThatFillsItsTableInInit(t *testing.T) {
	b := parallelBed(t)
	for _, version := range []string{"version: 9", "version: 11"} {
		o := b.drive(spec{script: "export NETPLUGIN_LATE=1"}, "tests: [properties, fused_unaligned]", version).skipsOnly()
		o.expect(o.Cases[0].Transport.Plugin.Name == "Toy", "got %s", asJSON(o.Cases[0].Transport.Plugin))
	}
	b.drive(spec{script: "export NETPLUGIN_BUG=null-function"}, "tests: [connect]", "").exits(1).
		ends("plugin.connect", failed, "the plugin's table has a null pointer for the function `devices`")
}

func TestPluginOfNVIDIANeedsOnlyEightRequests(t *testing.T) {
	s := spec{script: "export NETPLUGIN_BUG=few-requests NETPLUGIN_NAME=IBext_v11", run: "timeouts: {progress: 5s}"}
	o := parallelBed(t).drive(s, "tests: [outstanding_requests]", "").skipsOnly()
	o.expect(o.Cases[0].Transport.Plugin.MaxRequests == 8, "got %s", asJSON(o.Cases[0].Transport.Plugin))
}

func TestPluginBugsFailTheirCases(t *testing.T) {
	t.Parallel()
	const crash, stall, wrong, failure = schemas.FailureCrash, schemas.FailureStall, schemas.FailureWrongData, schemas.FailureError
	// The innocent test comes later where it can, to show that the suite goes on.
	for _, test := range []struct {
		bug             string
		fails, innocent schemas.TransportTest
		kind            schemas.FailureKind
		says            string
	}{
		{"uninitialised-empty-flush", schemas.TestFlushNoBuffers, schemas.TestFlushReuse, crash, "the process crashed (SIG"},
		{"uninitialised-empty-flush", schemas.TestFlushZeroSizes, schemas.TestFlushReuse, crash, "the process crashed (SIG"},
		{"uninitialised-empty-flush", schemas.TestFlushAlternating, schemas.TestManyRounds, crash, "the process crashed (SIG"},
		{"reused-request", schemas.TestFlushReuse, schemas.TestConnect, wrong, "after its receive and its flush were reported complete: wrong data"},
		{"reused-request", schemas.TestFlushAlternating, schemas.TestConnect, wrong, "they were never written"},
		{"crossed-connections", schemas.TestManyRounds, schemas.TestFlushReuse, wrong, "it was sent on another connection"},
		{"wrong-size", schemas.TestReportedSizes, schemas.TestZeroSize, wrong, "reports 2 bytes for a receive of 1 bytes"},
		{"blocking-accept", schemas.TestConnect, schemas.TestZeroSize, stall, "the plugin's accept blocks"},
		{"dropped-stripe", schemas.TestFusedMixed, schemas.TestStripeBoundary, wrong, "524288 of its 1 MiB, the first at byte offset 524288; they were never written"},

		{"blocking-connect", schemas.TestConnect, schemas.TestZeroSize, stall, "the plugin's connect blocks"},
		{"long-handle", schemas.TestConnect, schemas.TestProperties, failure, "writes beyond the handle's 128 bytes"},
		{"long-properties", schemas.TestProperties, schemas.TestConnect, "", "writes beyond the 128 bytes of version 12"},
		{"no-receives", schemas.TestProperties, schemas.TestConnect, "", "device 1: maxRecvs is 0"},
		{"bad-format", schemas.TestProperties, schemas.TestConnect, "", `logs "NET/Toy : no path at %s, %s or %s" with a bad pointer`},
		{"overtaking", schemas.TestOrdering, schemas.TestZeroSize, wrong, "stale or out of place"},
		{"ignored-tags", schemas.TestTags, schemas.TestGroupedReceives, wrong, "stale or out of place"},
		{"wrong-send-size", schemas.TestReportedSizes, schemas.TestZeroSize, wrong, "reports 0 bytes for a send of 1 bytes"},
		{"few-requests", schemas.TestOutstandingRequests, schemas.TestManyRounds, stall, "with 8 receives outstanding, of the 32"},
		{"lost-completion", schemas.TestZeroSize, schemas.TestManyRounds, stall, "a receive of 0 B did not complete"},
		{"overrun", schemas.TestZeroSize, schemas.TestManyRounds, wrong, "wrote beyond its buffer"},
		{"leaked-registrations", schemas.TestRegistration, schemas.TestStripeBoundary, failure, "regMr returned 2 (a system error) and warned: NET/Toy : all 16 keys are taken"},
		{"stripe-boundary", schemas.TestStripeBoundary, schemas.TestSplitThreshold, wrong, "1 of its 129 B"},
		{"split-threshold", schemas.TestSplitThreshold, schemas.TestStripeBoundary, wrong, "1 of its 65535 B"},
		{"unaligned", schemas.TestFusedUnaligned, schemas.TestFusedMixed, wrong, "wrong data in message 0"},
		{"refused-empty-flush", schemas.TestFlushZeroSizes, schemas.TestFlushReuse, failure, "in a flush with nothing to do: the plugin's iflush returned 4"},
		{"leaked-flushes", schemas.TestFlushNoBuffers, schemas.TestTags, failure, "the plugin's iflush returned 3"},
		{"finalize", schemas.TestTags, schemas.TestConnect, failure, "phase teardown: thread 0: the plugin's finalize returned 4"},
	} {
		t.Run(fmt.Sprint(test.bug, " ", test.fails), func(t *testing.T) {
			s := spec{script: "export NETPLUGIN_BUG=" + test.bug}
			if test.bug == "reused-request" {
				s.script += " NETPLUGIN_POSTED_WRITES=1"
			}
			if test.kind == stall {
				s.run = "timeouts: {progress: 5s}"
			}
			o := parallelBed(t).drive(s, fmt.Sprintf("tests: [%s, %s]", test.fails, test.innocent), "").exits(1)
			for _, c := range o.Cases {
				if c.Transport.Test == test.innocent {
					o.ends(c.CaseID, passed)
					continue
				}
				o.says(c.CaseID+" failed:").ends(c.CaseID, failed, test.says)
				o.expect(c.Failure == nil && test.kind == "" || c.Failure != nil && c.Failure.Kind == test.kind, "got %s", asJSON(c.Failure))
			}
			o.expect(!strings.Contains(o.everythingWritten(), "under a live request"), "memory was deregistered after a failure")
		})
	}
}

func TestPluginSkipsWhatItLacks(t *testing.T) {
	b, s := parallelBed(t), spec{script: "export NETPLUGIN_MINIMAL=1"}
	o := b.drive(s, "tests: [ordering, tags, fused_large, flush_no_buffers, flush_reuse]", "memory: [host, gpu]").exits(0)
	o.ends("plugin.host.ordering", passed)
	o.ends("plugin.host.tags", skipped, "maxRecvs is 1")
	o.ends("plugin.host.fused_large.t2", skipped, "has one device")
	o.ends("plugin.host.flush_no_buffers", skipped, "does not flush host memory")
	o.ends("plugin.host.flush_reuse", skipped, "does not flush host memory")
	o.ends("plugin.gpu.ordering", skipped, "the host backend has no GPU memory")

	s.standIn = schemas.RCCL
	b.drive(s, "tests: [properties, connect, ordering]", "memory: [gpu]").exits(3).statuses(passed, passed, skipped).
		says("INCONCLUSIVE", "the part `plugin` tested nothing", "the plugin takes no GPU memory")
}

func TestPluginThatIsNotAsConfigured(t *testing.T) {
	b := parallelBed(t)
	for plugin, want := range map[string]string{
		"path: /no/such.so": "cannot load the plugin: /no/such.so",
		"path: libm.so.6":   "libm.so.6 exports no ncclNetPlugin_v8 to _v12",
	} {
		o := b.transport(spec{}, "tests: [connect, tags], plugin: {"+plugin+"}").exits(1)
		o.blames(o.ends("plugin.connect", failed, want).Failure, "localhost", 0, schemas.PhaseInit)
		o.ends("plugin.host.tags", skipped, "the plugin cannot be loaded; see plugin.connect")
	}
	o := b.drive(spec{}, "tests: [connect, fused_mixed]", "device: 2, fuse: [0, 2]").exits(1)
	o.ends("plugin.connect", failed, "plugin.device is 2, but the plugin has 2 devices")
	o.ends("plugin.host.fused_mixed.t2", failed, "plugin.fuse lists device 2, but the plugin has 2 devices")
}

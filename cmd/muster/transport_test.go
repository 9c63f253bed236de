package main

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// transport runs the suite with the inside of its section of the config.
func (b *bed) transport(s spec, section string) *outcome {
	b.Helper()
	s.more = "transport: {" + section + "}"
	return b.prepareRun("transport", b.config(s)).start().finish()
}

func (o *outcome) caseOf(id string) schemas.Case {
	o.Helper()
	i := slices.IndexFunc(o.Cases, func(c schemas.Case) bool { return c.CaseID == id })
	o.expect(i >= 0, "there is no case %s", id)
	return o.Cases[i]
}

// ends wants a case to have a status, and each text in its error.
func (o *outcome) ends(id string, status schemas.CaseStatus, texts ...string) schemas.Case {
	o.Helper()
	c := o.caseOf(id)
	o.expect(c.Status == status, "%s is %s, want %s", id, c.Status, status)
	for _, text := range texts {
		o.expect(strings.Contains(c.Error, text), "%s has the error %q, want %q in it", id, c.Error, text)
	}
	return c
}

// skipsOnly wants the cases of these tests skipped, and all others passed with messages to show for it.
func (o *outcome) skipsOnly(tests ...schemas.TransportTest) *outcome {
	o.Helper()
	for _, c := range o.exits(0).Cases {
		if slices.Contains(tests, c.Transport.Test) {
			o.ends(c.CaseID, skipped)
		} else {
			o.expect(o.ends(c.CaseID, passed).Transport.Messages > 0 || c.Transport.Test == schemas.TestProperties, "%s moved nothing", c.CaseID)
		}
	}
	return o
}

func TestTransportNeedsNoSectionOfItsOwn(t *testing.T) {
	b := parallelBed(t)
	o := b.prepareRun("transport", b.config(spec{script: "exit 1"})).start().finish().exits(3)
	want := schemas.TransportConfig{Parts: []schemas.TransportPart{schemas.PartLibrary}, Threads: []int{2, 4, 16}, Rounds: 1000}
	o.expect(asJSON(o.Config.Transport) == asJSON(want) && len(o.Cases) == 7*3, "got %s and %d cases", asJSON(o.Config.Transport), len(o.Cases))
	o.ends("library.size_ladder.t16", skipped, "could not start")

	o = b.run(spec{}).exits(0)
	o.expect(!strings.Contains(testbed.Read(t, o.runDir+"/run.json"), `"threads"`), "another command records the suite's defaults")
	b.muster("transport", b.config(spec{ranks: 1})).exits(2).says("use at least 2 ranks")
}

func TestTransportOnTheHostBackend(t *testing.T) {
	o := parallelBed(t).overSSH(3).transport(spec{ranks: 3, perNode: 1}, "threads: [2], rounds: 20").
		skipsOnly(schemas.TestRegistration, schemas.TestSplitThreshold).says("says nothing about GPUs or RDMA", "(1) the host backend registers no memory")
	seen := o.caseOf("library.many_rounds.t2").Transport
	o.expect(seen.Messages == 3*2*20 && seen.Bytes == 3*2*20*32<<10, "got %s", asJSON(seen))
}

func TestTransportThroughTheLibrary(t *testing.T) {
	t.Parallel()
	t.Run("every test", func(t *testing.T) {
		o := parallelBed(t).transport(spec{standIn: schemas.RCCL}, "threads: [2], rounds: 20").skipsOnly(schemas.TestSplitThreshold).
			says("each communicator's exchange ended before the next began")
		o.ends("library.split_threshold.t2", skipped, "the count of queue pairs cannot be seen")
		o.check(schemas.CheckNetwork, schemas.Passed)
		o.expect(o.Cases[0].Transport.Variables["NCCL_SHM_DISABLE"] == "1", "one node's ranks may bypass the network")
		// Of each rank's 2 threads, a pair for each of 12 rounds and one that lasts.
		registrations := strings.Count(o.everythingWritten(), "stand-in: registered")
		o.expect(registrations == 2*2*2*(12+1), "%d buffers were registered", registrations)
	})
	// The stand-in has one stream, and deadlocks unless all ranks launch in one order.
	t.Run("overlapping", func(t *testing.T) {
		s := spec{ranks: 4, perNode: 2, standIn: schemas.NCCL, script: "export STANDIN_VERSION=22803", run: "timeouts: {progress: 30s}"}
		o := parallelBed(t).overSSH(2).transport(s, "tests: [many_rounds, registration], rounds: 10").skipsOnly(schemas.TestRegistration)
		o.ends("library.registration.t16", skipped, "has no ncclCommRegister")
		c := o.caseOf("library.many_rounds.t16")
		o.expect(c.Transport.Messages == 4*16*10 && c.Checks[0].Notes == nil && c.Transport.Variables["NCCL_SHM_DISABLE"] == "", "got %s", asJSON(c))
	})
}

func TestTransportFindsMisdeliveryInTheLibrary(t *testing.T) {
	t.Parallel()
	for replay, want := range map[string]string{
		"crossed": "it was sent on another connection, by thread 0 as its message 1",
		"stale":   "it is stale or out of place, from message 1 of this connection",
	} {
		t.Run(replay, func(t *testing.T) {
			o := parallelBed(t).overSSH(0).nodes("", "env: {STANDIN_REPLAY: "+replay+"}").
				transport(spec{perNode: 1, standIn: schemas.RCCL}, "tests: [many_rounds], threads: [2], rounds: 3").exits(1)
			c := o.ends("library.many_rounds.t2", failed, want)
			o.blames(c.Failure, "n2", 1, schemas.PhaseCheck)
			o.expect(c.Failure.Kind == schemas.FailureWrongData, "got %s", c.Failure.Kind)
		})
	}
}

func TestTransportGoesOnAfterTheLibraryFails(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"crash@warmup@1", "gpu-hang@warmup@1", "error@init@1"} {
		t.Run(fault, func(t *testing.T) {
			s := spec{standIn: schemas.RCCL, script: "export STANDIN_FAULT=" + fault, run: "timeouts: {progress: 5s, init: 5s}"}
			parallelBed(t).transport(s, "tests: [zero_size], threads: [2, 3]").exits(1).statuses(failed, passed)
		})
	}
}

func TestTransportIsInterrupted(t *testing.T) {
	b := parallelBed(t)
	p := b.prepareRun("transport", b.config(spec{more: "transport: {tests: [zero_size, many_rounds, stripe_boundary], threads: [2], rounds: 100000000}"})).start()
	testbed.Eventually(t, "the first case", func() bool {
		run, _ := p.archived()
		return run != nil && run.Summary.CasesPassed == 1
	})
	testbed.Must(t, p.cmd.Process.Signal(syscall.SIGINT))
	p.finish().exits(130).statuses(passed, skipped, skipped).ends("library.many_rounds.t2", skipped, "interrupted")
}

// castLog is what IB-CAST logs of a fused device with so many queue pairs.
func castLog(queuePairs int) string {
	return fmt.Sprintf("NET/IB : Made virtual device [2] name=nic0+nic1 speed=800000 ndevs=2;NCCL_IB_SPLIT_DATA_ON_QPS set by environment to 1.;"+
		"(IB-CAST) RCCL_IB_QP_SCHED_ENABLE set to enabled;(IB-CAST) RCCL_IB_QP_SCHED_SPLIT_DATA_MIN set to 50000 bytes;"+
		"NET/IB: IbCastConnect Max Nqps=%d, localNqps=4, remoteNqps=4", queuePairs)
}

func TestTransportTakesTheWiringFromTheLog(t *testing.T) {
	t.Parallel()
	t.Run("agreed", func(t *testing.T) {
		b := parallelBed(t)
		script := fmt.Sprintf(`export NCCL_IB_QPS_PER_CONNECTION=2 STANDIN_SCHEDULER_LOG=%[1]s STANDIN_CONNECTION_LOG='%[2]s;(IB-CAST) NCCL_IB_QP_SCHED_LOG_PATH: opened %[1]s'`, b.path("cast_log"), castLog(4))
		o := b.transport(spec{standIn: schemas.RCCL, script: script}, "tests: [split_threshold], threads: [2], expect: {queue_pairs: 4, fused_nics: 2}").skipsOnly()
		o.check(schemas.CheckWiring, schemas.Passed)
		c := o.Cases[0]
		o.expect(slices.Equal(c.Resolved.Sizes, []schemas.Size{199999, 200000, 200001}) && c.Transport.Wiring == schemas.Wiring{QueuePairs: 4, FusedNICs: 2} &&
			slices.Equal(c.Transport.Devices, []string{"nic0+nic1"}), "got %s", asJSON(c))
		// The first ranks, started before the threshold was known, had smaller chunks.
		o.expect(c.Transport.Variables["NCCL_P2P_NET_CHUNKSIZE"] == "1048576", "got %s", asJSON(c.Transport.Variables))
		want := schemas.QueuePairShare{Rank: 1, QueuePair: 1, Device: "nic1", Share: 0.75, Min: 0.75, Max: 0.75, LatencyUS: 1.5}
		o.expect(len(c.Transport.Shares) == 4 && c.Transport.Shares[3] == want, "got %s", asJSON(c.Transport.Shares))
	})
	t.Run("not agreed", func(t *testing.T) {
		node := func(queuePairs int) string {
			return fmt.Sprintf("env: {STANDIN_CONNECTION_LOG: %q}", castLog(queuePairs))
		}
		b, s := parallelBed(t).overSSH(0).nodes(node(4), node(2)), spec{perNode: 1, standIn: schemas.RCCL}
		b.transport(s, "tests: [split_threshold], threads: [2]").exits(3).says("the part `library` tested nothing").
			ends("library.split_threshold.t2", skipped, "rank 0 on n1 logs 4, and rank 1 on n2 logs 2")
		b.transport(s, "tests: [zero_size], threads: [2], expect: {queue_pairs: 4}").exits(1).check(schemas.CheckWiring, schemas.Failed, "n2")
	})
	t.Run("not the network", func(t *testing.T) {
		s := spec{standIn: schemas.RCCL, matrix: `kind: variants, cases: [{name: net}, {name: p2p, env: {STANDIN_VIA: P2P/IPC}}]`}
		o := parallelBed(t).transport(s, "tests: [zero_size], threads: [2]").exits(3).statuses(passed, skipped)
		o.ends("library.zero_size.t2.env2", skipped, "reaches its peer by P2P, not through the network")
	})
}

func TestTransportRefusesBadSettings(t *testing.T) {
	b := parallelBed(t)
	for section, want := range map[string]string{
		"threads: [2, 0]":                            "config.yaml:7: rccl.transport.threads[1]: is 0, but must be from 1 to 64",
		"threads: [2, 2]":                            "2 is listed twice",
		"tests: [zero_sise]":                         "did you mean `zero_size`?",
		"tests: [tags]":                              "tags is a test of the part `plugin`, which does not run",
		"parts: [plugin]":                            "none is named",
		"plugin: {version: 9}":                       "rccl.transport.plugin.path: is required",
		"plugin: {path: a, version: 7}":              "must be at least 8",
		"plugin: {path: a, ranks: [0]}":              "list the two ranks that take part",
		"plugin: {path: a, ranks: [0, 2]}":           "is 2, but must be from 0 to 1",
		"plugin: {path: a, fuse: [1, 1]}":            "1 is listed twice",
		"plugin: {path: a}, expect: {fused_nics: 2}": "applies to the part `library`",
	} {
		b.muster("transport", b.config(spec{more: "transport: {" + section + "}"})).exits(2).says(want)
	}
}

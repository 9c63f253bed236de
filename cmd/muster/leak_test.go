package main

import (
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// leaking is a soak whose cycles take at least 250 ms. The memory is then read after each, and every reading sees the same growth.
func leaking(leak, duration string) spec {
	return spec{standIn: schemas.RCCL, run: "end_size: 1K, duration: " + duration, script: "export STANDIN_DELAY_MS=25 STANDIN_LEAK=" + leak}
}

// The check needs a dozen cycles, which take 3 s. longEnough leaves room for a machine that is four times slower.
const longEnough = "12s"

func (o *outcome) leakOfRankOne(memory schemas.Memory) schemas.MemoryLeak {
	o.Helper()
	figures := o.Cases[0].Metrics.Soak.Memory
	o.expect(figures != nil && len(figures.Leaks) == 1, "got %s, want one leak", asJSON(figures))
	leak := figures.Leaks[0]
	o.expect(leak.Node == "localhost" && leak.Rank == 1 && leak.Memory == memory && leak.RunsOutInSeconds > 0, "got %s", asJSON(leak))
	return leak
}

func TestALeakThatTheSoakOutlastsIsANote(t *testing.T) {
	b := parallelBed(t)
	// The leak must dwarf the growth of the rank's own heap, which could look like levelling off.
	s := leaking("host@1@500000", longEnough)
	s.out = "reports: [markdown]"
	o := b.run(s).exits(0).says("warning: localhost: rank 1 leaks host memory at", "after the soak has ended")
	o.leakOfRankOne(schemas.HostMemory)
	o.expect(len(o.check(schemas.CheckMemoryLeak, schemas.Passed).Notes) == 1, "want one note")
	o.expect(strings.Contains(testbed.Read(t, o.runDir+"/report.md"), "rank 1 leaks host memory"), "the report lacks the note")
}

func TestALeakEndsASoakBeforeTheGPUIsFull(t *testing.T) {
	o := parallelBed(t).run(leaking("gpu@1@5000000", "1h")).exits(1).statuses(failed).says("rank 1 leaks GPU memory", "muster ended the soak")
	o.check(schemas.CheckMemoryLeak, schemas.Failed, "localhost")
	o.blames(o.Failure, "localhost", 1, schemas.PhaseTimed)
	o.expect(o.leakOfRankOne(schemas.GPUMemory).FreeBytes > 100<<20, "the GPU was nearly full")
}

// The limit is only a file in the run's own mount namespace, so the kernel does not enforce it.
func TestALeakIsHeldToTheLimitOfItsCgroup(t *testing.T) {
	testbed.NeedRoot(t)
	b := parallelBed(t)
	b.wrapper = []string{testbed.Program(t, "unshare"), "--mount", "sh", "-ec", `mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
		echo 20000000 | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes; exec "$@"`, "sh"}
	o := b.run(leaking("host@1@500000", "1h")).exits(1).says("the 20.0 MB that are free")
	o.leakOfRankOne(schemas.HostMemory)
}

func TestASoakWithoutALeakSaysWhatItSaw(t *testing.T) {
	t.Parallel()
	t.Run("the same ranks", func(t *testing.T) {
		o := parallelBed(t).run(leaking("none", longEnough)).exits(0)
		figures := o.Cases[0].Metrics.Soak.Memory
		o.expect(o.check(schemas.CheckMemoryLeak, schemas.Passed).Notes == nil && figures.PeakHostBytes > 0, "got %s", asJSON(figures))
	})
	t.Run("ranks that restart", func(t *testing.T) {
		s := leaking("gpu@1@50000000", "3s")
		s.matrix = "kind: cartesian, dimensions: {env.NCCL_BUFFSIZE: [1048576, 2097152]}"
		o := parallelBed(t).run(s).exits(0)
		o.expect(o.check(schemas.CheckMemoryLeak, schemas.NotChecked).Inapplicable, "the check applies")
	})
}

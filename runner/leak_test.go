package runner

import (
	"testing"

	"muster/runner/internal/simulate"
	"muster/schemas"
)

// leakingSoak runs a soak of one-second cycles, in each of which rank 3 loses that many bytes.
func leakingSoak(t *testing.T, duration string, bytes schemas.Size) (*schemas.Run, schemas.Case) {
	t.Helper()
	run := attempt{
		setup: loadPlan(t, "n1, n2", "4", "{name: soak, run: {duration: "+duration+"}}"),
		nodes: map[string]simulate.Node{"n2": {LeakPerCycle: bytes}},
	}.run(t)
	return run, run.Cases[0]
}

func TestADozenCyclesShowALeak(t *testing.T) {
	run, soak := leakingSoak(t, "12s", 10e6)
	equal(t, "the verdict", run.Summary.OverallStatus, schemas.RunPassed)
	equal(t, "cycles", soak.Metrics.Soak.Cycles, 12)
	if soak.Metrics.Soak.Memory == nil || len(soak.Metrics.Soak.Memory.Leaks) != 1 {
		t.Fatalf("got %+v, want one leak", soak.Metrics.Soak.Memory)
	}
	leak := soak.Metrics.Soak.Memory.Leaks[0]
	equal(t, "the node", leak.Node, "n2")
	equal(t, "the rank", leak.Rank, 3)
	equal(t, "bytes a second", leak.BytesPerSecond, 10e6)
}

func TestALeakThatWouldUseUpTheMemoryInTenCyclesEndsTheSoakBefore(t *testing.T) {
	run, soak := leakingSoak(t, "1h", 1<<40/10)
	equal(t, "the verdict", run.Summary.OverallStatus, schemas.RunFailed)
	contains(t, "the error", soak.Error, "rank 3 leaks host memory")
	equal(t, "cycles", soak.Metrics.Soak.Cycles, 7)
}

//go:build gpu

package main

import (
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func TestGPUAStagedPlanIsKilledAndResumed(t *testing.T) {
	b := gpuBed(t, 3)
	s := spec{perNode: 1, run: "backend: nccl, num_ranks: all, collectives: [all_reduce, alltoall], start_size: 1M, end_size: 1M", more: stages(
		`{name: tool, kind: command, command: 'test $MUSTER_NODE != n2 -o -e `+b.path("repaired")+`'}`,
		"{name: pairs, scope: pair}", "{name: soak, run: {duration: 8s}}")}
	p := b.start(s)
	testbed.Eventually(t, "some cycles of the soak", func() bool {
		run, _ := p.archived()
		return run != nil && run.Cases[len(run.Cases)-1].Metrics.Soak != nil
	})
	testbed.Must(t, p.cmd.Process.Kill())
	killed := p.finish()

	b.write("repaired", "")
	o := b.run(s, "--resume", killed.runDir).exits(0).unitsAre(1, "n1+n2 passed, n3+n1 passed")
	o.expect(o.Backend == schemas.NCCL && o.Cases[0].Observed.DataCheck == "device", "got %s", asJSON(o.Cases[0].Observed))
	o.expect(o.Stages[0].Units[0].Attempt == 1 && o.Stages[0].Units[1].Attempt == 2, "got %s", asJSON(o.Stages[0].Units))
	o.expect(o.Stages[1].Units[0].Attempt == 1 && o.Stages[1].Units[1].Attempt == 1, "the pairs ran again: %s", asJSON(o.Stages[1].Attempts))
	soak := o.Stages[2]
	o.expect(soak.Units[0].Pieces == 2 && soak.ActualDuration >= soak.RequiredDuration, "got %s", asJSON(soak.Units))
	t.Log(o.stdout)
}

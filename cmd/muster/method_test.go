package main

import (
	"fmt"
	"strings"
	"testing"

	"muster/schemas"
)

func TestSplitsGiveARowForEachGroup(t *testing.T) {
	t.Parallel()
	for _, backend := range []schemas.Backend{"", schemas.RCCL} {
		for split, shape := range map[string][3]int{"rail": {3, 3, 1}, "node": {2, 1, 2}} {
			t.Run(fmt.Sprint(backend, split), func(t *testing.T) {
				o := parallelBed(t).overSSH(3).run(spec{
					ranks: 6, perNode: 2, standIn: backend, run: allCollectives + ", root: 1, start_size: 1000, end_size: 40000, step_bytes: 39000, split: " + split,
					validation: "profile: thresholds, thresholds: {gather: {bus_bw: {40000: 1e-9}}}",
				})
				o.allCorrect(10)
				row := o.Cases[1].Metrics.Rows[1]
				o.expect(*row.Group == 1 && [3]int{row.Ranks, row.Nodes, row.RanksPerNode} == shape && int(row.Size) == 1000/row.Ranks/16*16*row.Ranks, "got %s", asJSON(row))
				o.says("c5_gather, ")
			})
		}
	}
}

func TestASplitInTheEnvironmentIsNotSilentlyIgnored(t *testing.T) {
	parallelBed(t).run(spec{script: "export NCCL_TESTS_SPLIT='MOD 2'"}).exits(3).says("use rccl.run.split")
}

func TestGraphsAreTimedPerCallAndChecked(t *testing.T) {
	b := parallelBed(t)
	s := spec{standIn: schemas.RCCL, run: allCollectives + ", graph_launches: 3"}
	b.run(s).allCorrect(10)

	s.script = "export STANDIN_IDLE_GRAPHS=1"
	o := b.run(s).exits(1).says("wrong data")
	o.expect(*o.Cases[0].Metrics.Rows[0].Wrong > 0 && *o.Cases[0].Metrics.Rows[1].Wrong > 0, "got %s", asJSON(o.Cases[0].Metrics))

	// Each call takes at least 10 ms, so fewer calls than are counted would show.
	o = b.run(spec{ranks: 1, standIn: schemas.RCCL, script: "export STANDIN_DELAY_MS=10", run: "end_size: 1K, graph_launches: 3"}).exits(0)
	o.expect(o.Cases[0].Metrics.Rows[0].Time >= 10_000, "got %s", asJSON(o.Cases[0].Metrics))
}

func TestRegisteredBuffers(t *testing.T) {
	b := parallelBed(t)
	o := b.run(spec{standIn: schemas.RCCL, run: allCollectives + ", register: local"})
	o.allCorrect(10)
	o.expect(strings.Count(o.everythingWritten(), "stand-in: registered") == 2, "want each rank to register once")
	b.run(spec{standIn: schemas.RCCL, run: "register: symmetric"}).exits(3).says("no symbol ncclCommWindowRegister")
}

func TestPerIterationTimes(t *testing.T) {
	t.Parallel()
	for backend, least := range map[schemas.Backend]float64{"": 0, schemas.RCCL: 5000} {
		t.Run(string(backend), func(t *testing.T) {
			o := parallelBed(t).run(spec{standIn: backend, script: "export STANDIN_DELAY_MS=5", run: "iterations: 5, per_iteration: true"}, "--output", "verbose")
			o.exits(0).says("P99 us")
			for _, row := range o.Cases[0].Metrics.Rows {
				o.expect(row.IterP50 > least && row.IterP50 <= row.IterP99 && row.IterP99 == row.IterMax && row.IterMax <= 5.001*row.TimeMax, "got %s", asJSON(row))
			}
		})
	}
}

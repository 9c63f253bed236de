package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func flowList[T ~string](values []T) string {
	return strings.ReplaceAll(fmt.Sprint(values), " ", ", ")
}

var allCollectives = "collectives: " + flowList(schemas.Collectives())

// everyCombination is the suite that each backend must pass: every collective,
// type and operation, at sizes that are no multiple of anything, with the last rank as root.
func everyCombination(ranks int, sizes string) spec {
	return spec{
		ranks:  ranks,
		run:    fmt.Sprintf("%s, root: %d, %s", allCollectives, ranks-1, sizes),
		matrix: fmt.Sprintf("kind: cartesian, dimensions: {datatype: %s, op: %s}", flowList(schemas.DataTypes()), flowList(schemas.Ops())),
	}
}

// Three collectives take each of five operations, and seven take none.
const combinations = (3*5 + 7) * 12

// allCorrect wants every row that can be checked to have been, with no wrong element.
func (o *outcome) allCorrect(cases int) {
	o.Helper()
	o.exits(0).expect(o.Summary.CasesPassed == cases && len(o.Cases) == cases, "want %d passed cases", cases)
	for _, c := range o.Cases {
		groups := o.Topology.NumRanks / c.Metrics.Rows[0].Ranks
		o.expect(len(c.Metrics.Rows) == 2*len(c.Resolved.RequestedSizes())*c.Resolved.Cycles*groups, "%s has %d rows", c.CaseID, len(c.Metrics.Rows))
		for _, row := range c.Metrics.Rows {
			unchecked := row.InPlace == 1 && slices.Contains([]string{"SendRecv", "AllToAll", "AllToAllV"}, row.Name)
			o.expect(unchecked && row.Wrong == nil || !unchecked && row.Wrong != nil && *row.Wrong == 0, "%s has the row %s", c.CaseID, asJSON(row))
		}
	}
}

func TestEveryCombinationOnEveryBackend(t *testing.T) { testEveryCombination(t, false) }

func TestSlowEveryCombinationOnMoreRanks(t *testing.T) {
	slowTest(t)
	testEveryCombination(t, true)
}

func testEveryCombination(t *testing.T, slow bool) {
	t.Parallel()
	for _, test := range []struct {
		name              string
		standIn           schemas.Backend
		script, checkedOn string
		encoding          schemas.FP8Encoding
		ranks, slowRanks  []int
	}{
		{"host", "", "", "host", schemas.OCP, []int{3}, []int{1, 2, 5}},
		{"rccl", schemas.RCCL, "", "device", schemas.FNUZ, []int{2}, []int{1, 3}},
		{"rccl on gfx950", schemas.RCCL, "export STANDIN_ARCH=gfx950", "device", schemas.OCP, nil, []int{2}},
		{"nccl without the kernel", schemas.NCCL, "", "host, because", schemas.OCP, nil, []int{3}},
	} {
		if slow {
			test.ranks = test.slowRanks
		}
		for _, ranks := range test.ranks {
			t.Run(fmt.Sprint(test.name, "/", ranks), func(t *testing.T) {
				s := everyCombination(ranks, "start_size: 37, end_size: 9K, step_factor: 15")
				s.standIn, s.script = test.standIn, test.script
				o := parallelBed(t).run(s)
				o.allCorrect(combinations)
				for _, c := range o.Cases {
					o.expect(strings.HasPrefix(c.Observed.DataCheck, test.checkedOn), "%s was checked on %s", c.CaseID, c.Observed.DataCheck)
					if ranks > 1 && c.Resolved.Op != "" && strings.HasPrefix(string(c.Resolved.DataType), "fp8") {
						o.expect(c.Observed.FP8Encoding == test.encoding, "%s has the encoding %q", c.CaseID, c.Observed.FP8Encoding)
					}
				}
			})
		}
	}
}

func TestMessagesLongerThanTilesAndSegments(t *testing.T) {
	t.Parallel()
	for _, backend := range []schemas.Backend{"", schemas.RCCL, schemas.NCCL} {
		t.Run(string(backend), func(t *testing.T) {
			parallelBed(t).run(spec{
				ranks: 3, standIn: backend,
				run: allCollectives + ", root: 1, datatype: int64, op: avg, start_size: 1500008, end_size: 5M, step_factor: 3",
			}).allCorrect(10)
		})
	}
}

func TestNodesOverSSHWithMatrixAndStrictThresholds(t *testing.T) {
	t.Parallel()
	for _, layout := range [][2]int{{4, 2}, {3, 1}, {5, 1}} {
		t.Run(fmt.Sprint(layout[0], "x", layout[1]), func(t *testing.T) {
			nodes, ranks := layout[0], layout[0]*layout[1]
			// On a busy machine only a tolerance this wide keeps the dip checks from being a matter of luck.
			o := parallelBed(t).overSSH(nodes).run(spec{
				ranks: ranks, perNode: layout[1], run: allCollectives + ", start_size: 1K, end_size: 1M, step_factor: 32",
				matrix:     "kind: cartesian, dimensions: {datatype: [float, int8], env.FLAVOUR: [a, b]}, exclude: [{collective: reduce, env.FLAVOUR: b}]",
				validation: "profile: strict, tolerance: 0.999, thresholds: {all_gather_perf: {bus_bw: {1k: 1e-6, 1M: 1e-4}, latency_us: {1024: 1e7}}}",
				out:        "export_raw: true",
			})
			o.allCorrect(38)
			o.expect(len(o.Cluster.Nodes) == nodes && o.Cluster.AllowSharedNodes && o.Cleanup.Status == schemas.Passed, "cluster: %s", asJSON(o.Cluster))

			gather := o.Cases[4]
			all := schemas.Validation{Parse: passed, Schema: passed, ThresholdsBusBW: passed, BWDip: passed, LatDip: passed}
			o.expect(gather.CaseID == "x_datatype=float__env.FLAVOUR=a__all_gather" && gather.Validation == all, "got %s", asJSON(gather))
			o.expect(gather.Metrics.Rows[0].Size == schemas.Size(1024/ranks/16*16*ranks), "1 KiB became %d", gather.Metrics.Rows[0].Size)

			var raw []schemas.RankRow
			testbed.Must(t, json.Unmarshal([]byte(testbed.Read(t, filepath.Join(o.runDir, "raw", gather.CaseID+".json"))), &raw))
			o.expect(len(raw) == 6*ranks && raw[ranks-1].Node == fmt.Sprint("n", nodes), "raw: %s", asJSON(raw))
			var total float64
			for _, rank := range raw[:ranks] {
				total += rank.Time
			}
			mean := gather.Metrics.Rows[0].Time / (total / float64(ranks))
			o.expect(mean > 0.999999 && mean < 1.000001, "the row's time is not the mean over ranks")
		})
	}
}

func TestWrongDataFailsUnderEveryProfile(t *testing.T) {
	t.Parallel()
	gated := "thresholds: {all_reduce: {bus_bw: {1K: 1e-9}}}"
	for name, test := range map[string]struct {
		backend           schemas.Backend
		fault, validation string
		inPlace           int
		wrong, offset     int64
	}{
		"a bit of a timed call, profile none": {schemas.RCCL, "corrupt@timed", "profile: none", 0, 1, 40},
		"checked on the host, profile smoke":  {schemas.NCCL, "corrupt@timed", "profile: smoke", 0, 1, 40},
		"a bit in place, profile thresholds":  {schemas.RCCL, "corrupt@in-place", "profile: thresholds, " + gated, 1, 1, 40},
		"a timed call that writes nothing":    {schemas.RCCL, "drop@timed", "profile: strict, " + gated, 0, 512, 0},
	} {
		t.Run(name, func(t *testing.T) {
			o := parallelBed(t).overSSH(2).run(spec{
				ranks: 4, perNode: 2, standIn: test.backend, script: "export STANDIN_FAULT=" + test.fault + "@3",
				run: "collectives: [all_reduce, broadcast], cycles: 2", validation: test.validation,
			})
			o.exits(1).statuses(failed, passed).says("node n2, rank 3, phase check, size 2 KiB, cycle 0: wrong data", fmt.Sprint("byte offset ", test.offset))
			o.blames(o.Cases[0].Failure, "n2", 3, schemas.PhaseCheck)
			o.expect(*o.Cases[0].Failure.Offset == test.offset && len(o.Cases[0].Metrics.Rows) == 12, "got %s", asJSON(o.Cases[0]))
			o.expect(*o.Cases[0].Metrics.Rows[2+test.inPlace].Wrong == test.wrong, "got %s", asJSON(o.Cases[0].Metrics.Rows))
		})
	}
}

func TestAKernelThatCannotBeTrustedIsNotUsed(t *testing.T) {
	t.Parallel()
	for script, reason := range map[string]string{"export STANDIN_BLIND_KERNEL=1": "self-test", "export STANDIN_ARCH=gfx9999": "hiprtc failed"} {
		t.Run(reason, func(t *testing.T) {
			o := parallelBed(t).run(spec{standIn: schemas.RCCL, script: script + " STANDIN_FAULT=corrupt@timed@1"}).exits(1).says("wrong data")
			o.expect(strings.Contains(o.Cases[0].Observed.DataCheck, reason), "checked on %s", o.Cases[0].Observed.DataCheck)
		})
	}
}

func TestCasesShareProcessesOnlyWithTheSameVariables(t *testing.T) {
	o := parallelBed(t).run(spec{
		ranks: 1, standIn: schemas.RCCL, script: "export STANDIN_CHATTY=script", run: "collectives: [all_reduce, gather]",
		matrix: "kind: cartesian, dimensions: {env.STANDIN_CHATTY: [first, second]}",
	}).exits(0)
	starts := regexp.MustCompile(`process (\d+), plaintext, says (\w+)`).FindAllStringSubmatch(o.everythingWritten(), -1)
	o.expect(len(starts) == 2 && starts[0][1] != starts[1][1] && starts[0][2] == "first" && starts[1][2] == "second", "the ranks said %q", starts)
}

func TestAMissedThresholdFailsItsCaseAlone(t *testing.T) {
	o := parallelBed(t).run(spec{
		run: "collectives: [all_reduce, broadcast]", validation: "profile: thresholds, thresholds: {all_reduce: {bus_bw: {4K: 9000}}}",
	})
	o.exits(1).statuses(failed, passed).says(">= 9000.00 GB/s", "below the limit", o.runDir+"/run.json")
	o.expect(len(o.Cases[0].Metrics.Rows) == 6 && o.Cases[0].Validation.ThresholdsBusBW == failed, "got %s", asJSON(o.Cases[0]))
}

func TestASizeThatDoesNotFitIsRefusedByName(t *testing.T) {
	b := parallelBed(t)
	b.run(spec{run: "start_size: 1T, end_size: 1T"}).exits(3).says("size 1 TiB does not fit").statuses(skipped)
	tooLarge := spec{standIn: schemas.RCCL, run: "end_size: 512M"}
	b.run(tooLarge).exits(3).says("size 512 MiB does not fit", "2 GPUs have at most 1 GiB free")
	tooLarge.checks = "ignore: [memory]"
	b.run(tooLarge).exits(1).says("size 512 MiB does not fit").statuses(failed)
}

func TestAutoBackend(t *testing.T) {
	b := parallelBed(t)
	for _, backend := range []schemas.Backend{schemas.RCCL, schemas.NCCL} {
		o := b.run(spec{standIn: backend, run: "backend: auto", script: "export MUSTER_RCCL_LIBRARY=$LD_LIBRARY_PATH/librccl.so.1"}).exits(0)
		node := o.Cluster.Nodes[0]
		o.expect(o.Backend == backend && node.Library.Version == "2.21.5" && len(node.GPUs) == 2, "got %s on %s", o.Backend, asJSON(node))
	}
	o := b.run(spec{run: "backend: rccl", script: fmt.Sprintf("export RCCL_HOME=%q", standIn(t, schemas.RCCL))})
	o.exits(0).expect(o.Cluster.Nodes[0].Library.Path == standIn(t, schemas.RCCL)+"/librccl.so.1", "got %s", asJSON(o.Cluster))
	b.run(spec{standIn: schemas.RCCL, script: "export STANDIN_GPUS=0"}).exits(3).says("librccl.so.1, but no GPU")
}

func TestAutoBackendNeverFallsBackToTheHost(t *testing.T) {
	o := parallelBed(t).run(spec{run: "backend: auto", script: "export LD_LIBRARY_PATH=/nowhere/lib"})
	if o.Backend == schemas.RCCL || o.Backend == schemas.NCCL {
		t.Skip("this machine has a GPU library")
	}
	o.exits(3).statuses(skipped).says("librccl.so.1", "libnccl.so.2", "/nowhere/lib", "/opt/rocm", "backend: host")
}

package runner

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"muster/config"
	"muster/runner/internal/node/workload/burn"
	"muster/runner/internal/simulate"
	"muster/runner/internal/wire"
	"muster/runner/verdict"
	"muster/schemas"
)

// burnPlan loads a config that gives no ranks_per_node, and has one stage with these further keys.
func burnPlan(t *testing.T, hosts, keys string) *config.Setup {
	t.Helper()
	text := "rccl: {artifacts: {output_dir: runs}, stages: [{name: burn, kind: burn, " + keys + "}]}"
	setup, err := config.Load(config.Sources{ConfigFile: "config.yaml", ConfigText: text, Hosts: hosts})
	noError(t, err)
	return setup
}

func onN2(faults simulate.BurnFaults) map[string]simulate.Node {
	return map[string]simulate.Node{"n2": {Burn: faults}}
}

func speedOf(figure schemas.BurnFigure, factor float64) simulate.BurnFaults {
	return simulate.BurnFaults{Speeds: map[schemas.BurnFigure]float64{figure: factor}}
}

// faultyGPU is how a finding names [simulate.FaultyGPU] of n2.
const faultyGPU = "GPU 5 (0000:55:00.0, serial 692300000015)"

func failedChecks(unit schemas.Unit) (checks []schemas.Check) {
	return slices.DeleteFunc(slices.Clone(unit.Checks), func(c schemas.Check) bool { return c.Status != schemas.Failed })
}

func reasonsOf(run *schemas.Run) string {
	var texts []string
	for _, reason := range verdict.Conclude(run).Reasons {
		texts = append(texts, strings.Join(reason.Nodes, ",")+": "+reason.Text)
	}
	return strings.Join(texts, "\n")
}

func TestAHealthyFleetPassesItsBurnOnEveryGPU(t *testing.T) {
	nodes := onN2(simulate.BurnFaults{BLASVersion: ".1", HotShare: 0.05, SlowInterval: 2})
	run := attempt{setup: burnPlan(t, "n[1-13]", "duration: 1m, burn: {limits: {bf16_tflops: 560}, min_power_share: 0.9}"), nodes: nodes}.run(t)
	equal(t, "the reasons", reasonsOf(run), "")
	for i, unit := range run.Stages[0].Units {
		equal(t, "the GPUs", len(unit.Burn.GPUs), 8)
		equal(t, "the inventory's GPUs", len(run.Cluster.Nodes[i].GPUs), 8)
		equal(t, "the burn-in", unit.Burn.BurnedIn, schemas.Duration(time.Minute))
		equal(t, "the figures", len(unit.Burn.GPUs[7].Figures), len(schemas.BurnFigures()))
		equal(t, "the intervals after the warm-up", unit.Burn.GPUs[7].Intervals, 9)
	}
}

func TestEachFaultOfABurnNamesItsNodeAndGPU(t *testing.T) {
	type test struct {
		faults            simulate.BurnFaults
		keys, check, says string
	}
	tests := []test{
		{simulate.BurnFaults{SlowInterval: 9}, "", "fleet_speed", "after 45s"},
		{simulate.BurnFaults{AlwaysWrong: true}, "", "fleet_hash", "as on 23 other GPUs"},
		{simulate.BurnFaults{WrongInterval: 1}, "", "burn_in", "by 5s into the burn-in"},
		{simulate.BurnFaults{WrongTest: schemas.BurnMemoryPatterns}, "", "memory_patterns", "wrong bit"},
		{simulate.BurnFaults{WrongTest: schemas.BurnPeerCopy}, "", "peer_copy", "wrong bit"},
		{simulate.BurnFaults{HotShare: 0.5}, "", "throttling", "throttled (thermal) for 50% of the time"},
		{simulate.BurnFaults{HotShare: 0.05}, "max_temperature_c: 85", "limits", "expected at most 85"},
		{speedOf(schemas.FigureFP64, 0.83), "limits: {fp64_tflops: 76}, tolerance: 0.1", "limits", "expected at least 76 less 10%"},
		{speedOf(schemas.FigureHostToDevice, 0.7), "", "fleet_speed", "of the same link's median"},
		{speedOf(schemas.FigurePeerCopy, 0), "", "fleet_speed", "no direct copy"},
	}
	for _, figure := range schemas.BurnFigures() {
		tests = append(tests, test{speedOf(figure, 1.0/3), "", "fleet_speed", string(figure)})
	}
	for _, test := range tests {
		run := attempt{setup: burnPlan(t, "n[1-3]", "duration: 1m, burn: {"+test.keys+"}"), nodes: onN2(test.faults)}.run(t)
		view := stageOf(t, run, "burn")
		equal(t, test.says, unitsOf(view), "n1 passed, n2 failed, n3 passed")
		failed := failedChecks(view.Units[1])
		if len(failed) != 1 || len(failed[0].Findings) != 1 {
			t.Errorf("%s: want one finding, got %+v", test.says, failed)
			continue
		}
		equal(t, "the check", string(failed[0].Name), test.check)
		equal(t, "the GPU", failed[0].Findings[0].Subject, faultyGPU)
		contains(t, "the reason", failed[0].Reason, test.says)
	}
}

func TestASlowGPUFailsOnANodeAlone(t *testing.T) {
	for _, figure := range schemas.BurnFigures() {
		run := attempt{setup: burnPlan(t, "n2", "duration: 12s"), nodes: onN2(speedOf(figure, 1.0/3))}.run(t)
		equal(t, string(figure), run.Summary.OverallStatus, schemas.RunFailed)
	}
}

func TestABurnDoesNotPassWhatItHasNotShown(t *testing.T) {
	for _, test := range []struct {
		faults             simulate.BurnFaults
		keys, status, says string
	}{
		{simulate.BurnFaults{NoBLAS: true}, "", "inconclusive", "n2: gemm was not checked: no rocBLAS"},
		{simulate.BurnFaults{NoSensors: true}, "burn: {max_temperature_c: 90}", "inconclusive", "the temperature has a limit"},
		{simulate.BurnFaults{NoSensors: true}, "", "passed", ""},
		{simulate.BurnFaults{Uncompared: true}, "burn: {tests: [burn_in]}", "error", "has not shown that it compared every product"},
		{simulate.BurnFaults{MissingGPUs: 1}, "", "failed", "shows 7 GPUs, but other nodes show 8"},
		{simulate.BurnFaults{MissingGPUs: 1}, "run: {ranks_per_node: 8}", "failed", "shows 7 GPUs, but ranks_per_node is 8"},
		{simulate.BurnFaults{MissingGPUs: 8}, "", "failed", "shows 0 GPUs"},
		{simulate.BurnFaults{MissingGPUs: 2, HiddenGPUs: 2}, "burn: {allow_hidden_gpus: true}", "passed", ""},
	} {
		run := attempt{setup: burnPlan(t, "n[1-3]", "duration: 12s, "+test.keys), nodes: onN2(test.faults)}.run(t)
		equal(t, test.says, unitsOf(stageOf(t, run, "burn")), "n1 passed, n2 "+test.status+", n3 passed")
		contains(t, "the reasons", reasonsOf(run), test.says)
	}
	for _, test := range []struct {
		faults     simulate.BurnFaults
		keys, says string
	}{
		{simulate.BurnFaults{MissingGPUs: 2, HiddenGPUs: 2}, "duration: 12s", "not tested, since the runtime hides them"},
		{simulate.BurnFaults{Uncompared: true}, "burn: {tests: [memory_bandwidth]}", "has compared nothing"},
		{simulate.BurnFaults{MissingGPUs: 7}, "burn: {tests: [peer_copy]}", "none of the tests applies"},
		{simulate.BurnFaults{MissingGPUs: 7}, "burn: {tests: [gemm, peer_copy], limits: {peer_copy_bw: 40}}", "peer_copy_bw has a limit"},
	} {
		run := attempt{setup: burnPlan(t, "n2", test.keys), nodes: onN2(test.faults)}.run(t)
		equal(t, test.says, run.Summary.OverallStatus, schemas.RunInconclusive)
		contains(t, "the reasons", reasonsOf(run), test.says)
	}
	run := attempt{setup: burnPlan(t, "n2", ""), nodes: onN2(simulate.BurnFaults{MissingGPUs: 8})}.run(t)
	equal(t, "without any GPU", run.Summary.OverallStatus, schemas.RunError)
}

func TestABurnTakesEveryGPUWhateverRanksPerNodeSays(t *testing.T) {
	setup := loadPlan(t, "n1, n2", "all", "{name: before}", "{name: burn, kind: burn, duration: 12s}", "{name: after}")
	run := attempt{setup: setup}.run(t)
	equal(t, "the stages", stagesOf(run), "before passed, burn passed, after passed")
	equal(t, "the GPUs", len(stageOf(t, run, "burn").Units[1].Burn.GPUs), 8)
}

func isBurnIn(call simulate.Call) bool {
	job, err := burn.Work.Request(call.Command)
	return call.Verb == wire.Run && err == nil && job.Test == schemas.BurnIn
}

func TestARankThatEndsInABurnInNamesItsGPU(t *testing.T) {
	for _, fault := range []simulate.Fault{simulate.Crash, simulate.Hang, simulate.Error} {
		onCall := func(call simulate.Call) simulate.Fault {
			if call.Node == "n2" && isBurnIn(call) {
				return fault
			}
			return simulate.NoFault
		}
		view := stageOf(t, attempt{setup: burnPlan(t, "n[1-2]", "duration: 12s"), onCall: onCall}.run(t), "burn")
		equal(t, string(fault), unitsOf(view), "n1 passed, n2 failed")
		contains(t, "the error", view.Units[1].Error, "GPU 7 (0000:75:00.0, serial 692300000017)")
	}
}

func TestABurnInGoesOnAfterItWasCutShort(t *testing.T) {
	setup := burnPlan(t, "n[1-2]", "duration: 20m")
	for _, first := range []attempt{{setup: setup, interruptAt: 14 * time.Minute}, {setup: setup, killAt: 14 * time.Minute}} {
		cut := first.run(t)
		equal(t, "the burn-in so far", cut.Stages[0].Units[0].Burn.BurnedIn, schemas.Duration(12*time.Minute))
		shortTests := 0
		onCall := func(call simulate.Call) simulate.Fault {
			if call.Node == "n1" && call.Verb == wire.Run && !isBurnIn(call) {
				shortTests++
			}
			return simulate.NoFault
		}
		run := attempt{setup: setup, resume: cut, onCall: onCall}.run(t)
		equal(t, "the reasons", reasonsOf(run), "")
		unit := run.Stages[0].Units[0]
		equal(t, "the calls beside the burn-in", shortTests, 1)
		equal(t, "the pieces", unit.Pieces, 2)
		equal(t, "the burn-in", unit.Burn.BurnedIn, schemas.Duration(20*time.Minute))
		equal(t, "the spans", len(unit.Burn.Series.TFLOPS.Low.Values()), 40)
		if took := time.Duration(unit.Duration); took > 24*time.Minute {
			t.Errorf("both pieces took %v", took)
		}
	}
}

func TestAResumedBurnKeepsItsFaultsAndStartsOverOnOtherSoftware(t *testing.T) {
	setup := burnPlan(t, "n[1-2]", "duration: 20m")
	resumed := func(before, after simulate.BurnFaults) schemas.StageView {
		cut := attempt{setup: setup, nodes: onN2(before), interruptAt: 4 * time.Minute}.run(t)
		return stageOf(t, attempt{setup: setup, nodes: onN2(after), resume: cut}.run(t), "burn")
	}
	healthy := simulate.BurnFaults{}

	// The fifteenth interval lies in the segment that the interruption cuts short.
	equal(t, "after a slow interval", unitsOf(resumed(simulate.BurnFaults{SlowInterval: 15}, healthy)), "n1 passed, n2 failed")
	view := resumed(simulate.BurnFaults{WrongInterval: 15}, healthy)
	equal(t, "the pieces after a wrong product", view.Units[1].Pieces, 0)
	equal(t, "the earlier failure", len(view.Attempts), 1)

	view = resumed(healthy, simulate.BurnFaults{AlwaysWrong: true})
	contains(t, "another hash", failedChecks(view.Units[1])[0].Reason, "but had")
	view = resumed(healthy, simulate.BurnFaults{BLASVersion: ".1"})
	equal(t, "with another library", unitsOf(view), "n1 passed, n2 passed")
	if took := time.Duration(view.Units[1].Duration); took < 23*time.Minute {
		t.Errorf("the burn-in did not start over: both pieces took %v", took)
	}
}

func TestABurnOf1024NodesAddsLessThan12MB(t *testing.T) {
	bytes := func(hosts string) int {
		run := attempt{setup: burnPlan(t, hosts, "duration: 2h, burn: {limits: {bf16_tflops: 500}}")}.run(t)
		equal(t, "the reasons", reasonsOf(run), "")
		// run.json is indented so, and has the stages at this depth.
		text, err := json.MarshalIndent(run.Stages, " ", " ")
		noError(t, err)
		return len(text)
	}
	total := 1024 * (bytes("gpu-node-[0001-0002]") - bytes("gpu-node-0001"))
	t.Log(total, "bytes")
	if total > 12e6 {
		t.Errorf("that is %d bytes too many", total-12e6)
	}
}

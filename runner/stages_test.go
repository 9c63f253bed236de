package runner

import (
	"errors"
	"testing"
	"time"

	"muster/config"
	"muster/runner/internal/simulate"
	"muster/runner/internal/wire"
	"muster/runner/verdict"
	"muster/schemas"
)

func faulty(verb wire.Verb, fault simulate.Fault) simulate.Node {
	return simulate.Node{Faults: map[wire.Verb]simulate.Fault{verb: fault}}
}

var (
	slow     = faulty(wire.Run, simulate.Slow)
	crashing = faulty(wire.Run, simulate.Crash)
	dead     = simulate.Node{LaunchError: errors.New("no route to host")}
)

const twoRacks = "{host: 'n[1-3]', rack: a}, {host: 'n[4-7]', rack: b}"

func TestStagesOfEveryScopeAndKindPass(t *testing.T) {
	setup := loadPlan(t, twoRacks, "all",
		"{name: alone, scope: node}", "{name: pairs, scope: pair}", "{name: within, scope: pair, pairs: within_racks}",
		"{name: across, scope: pair, pairs: across_racks}", "{name: racks, scope: rack}", "{name: whole}",
		"{name: wires, kind: transport, transport: {tests: [zero_size], threads: [2]}}", "{name: search, kind: diagnose, validation: {profile: smoke}}",
		"{name: soak, run: {duration: 10h}}")
	run := attempt{setup: setup, onCall: func(simulate.Call) simulate.Fault { return simulate.NoFault }, flags: config.Flags{
		Only: []string{"alone", "pairs", "within", "across", "racks", "whole", "wires", "search"},
	}}.run(t)

	equal(t, "the stages", stagesOf(run),
		"alone passed, pairs passed, within passed, across passed, racks passed, whole passed, wires passed, search passed, soak skipped")
	equal(t, "a run with a skipped stage", run.Summary.OverallStatus, schemas.RunInconclusive)
	equal(t, "pairs", unitsOf(stageOf(t, run, "pairs")), "n1+n2 passed, n3+n4 passed, n5+n6 passed, n7+n1 passed")
	equal(t, "within", unitsOf(stageOf(t, run, "within")), "n1+n2 passed, n4+n5 passed, n6+n7 passed, n3+n1 passed")
	equal(t, "across", unitsOf(stageOf(t, run, "across")), "n4+n1 passed, n5+n2 passed, n6+n3 passed, n7+n1 passed")
	equal(t, "racks", unitsOf(stageOf(t, run, "racks")), "n1+n2+n3 passed, n4+n5+n6+n7 passed")
	for _, c := range stageOf(t, run, "racks").Cases {
		equal(t, "the ranks of "+c.CaseID, c.Metrics.Rows[0].Ranks, 2*len(c.Nodes))
	}
	contains(t, "the skipped case", stageOf(t, run, "soak").Cases[0].Error, "--stage")
}

func TestAFaultFailsItsOwnUnitOnly(t *testing.T) {
	for name, broken := range map[string]simulate.Node{
		"slow": slow, "crash": crashing, "dead": dead, "wrong data": faulty(wire.Run, simulate.WrongData),
		"hang": faulty(wire.Run, simulate.Hang), "init hang": faulty(wire.Join, simulate.Hang),
		"cut link": faulty(wire.Run, simulate.Silence), "worker dies": faulty(wire.Run, simulate.Die),
		"env script": faulty(wire.Configure, simulate.Error), "other library": {Library: "2.20.5"},
	} {
		t.Run(name, func(t *testing.T) {
			setup := loadPlan(t, "'n[1-5]'", "all", "{name: alone, scope: node}", "{name: pairs, scope: pair}")
			run := attempt{setup: setup, nodes: map[string]simulate.Node{"n3": broken}}.run(t)
			equal(t, "the run", run.Summary.OverallStatus, schemas.RunFailed)
			equal(t, "the nodes", unitsOf(stageOf(t, run, "alone")), "n1 passed, n2 passed, n3 failed, n4 passed, n5 passed")
			for _, view := range run.StageViews() {
				equal(t, "the nodes at fault in "+view.Name, verdict.FailedNodes(view), []string{"n3"})
				equal(t, "the partner in "+view.Name, verdict.Nodes(view)["n4"].Status, schemas.StagePassed)
			}
		})
	}
}

func TestEveryFailingPairIsTriedAgainWithSoundPartners(t *testing.T) {
	setup := loadPlan(t, "'n[1-8]'", "all", "{name: pairs, scope: pair}")
	view := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": slow, "n7": slow}}.run(t).StageViews()[0]
	equal(t, "the units", unitsOf(view),
		"n1+n2 failed, n3+n4 passed, n5+n6 passed, n7+n8 failed, n1+n3 passed, n2+n4 failed, n7+n5 failed, n8+n6 passed")
	equal(t, "the nodes at fault", verdict.FailedNodes(view), []string{"n2", "n7"})
}

// firstRunOf is slow in the first cycle that each of some nodes runs, as if the link between them were.
func firstRunOf(names ...string) func(simulate.Call) simulate.Fault {
	return func(call simulate.Call) simulate.Fault {
		for _, name := range names {
			if call.Node == name && call.Verb == wire.Run && call.Number == 1 {
				return simulate.Slow
			}
		}
		return simulate.NoFault
	}
}

func TestABadLinkFailsTheStageAndNeitherNode(t *testing.T) {
	setup := loadPlan(t, "'n[1-4]'", "all", "{name: pairs, scope: pair}")
	run := attempt{setup: setup, onCall: firstRunOf("n1", "n2")}.run(t)
	equal(t, "the run", run.Summary.OverallStatus, schemas.RunFailed)
	equal(t, "the nodes at fault", verdict.FailedNodes(run.StageViews()[0]), nil)

	again := attempt{setup: setup, resume: run, onCall: firstRunOf("n1", "n2")}.run(t)
	equal(t, "the same pair is tested again", again.Summary.OverallStatus, schemas.RunFailed)
}

func TestOnFailure(t *testing.T) {
	nodes := map[string]simulate.Node{"n2": crashing}
	plan := func(hosts, ranks, onFailure string) *config.Setup {
		return loadPlan(t, hosts, ranks, "{name: alone, scope: node, on_failure: "+onFailure+"}", "{name: whole}")
	}
	run := attempt{setup: plan("'n[1-3]'", "all", "stop"), nodes: nodes}.run(t)
	equal(t, "stop", stagesOf(run), "alone failed, whole skipped")
	contains(t, "the reason", run.Stages[1].SkipReason, "stage alone did not pass")

	run = attempt{setup: plan("'n[1-3]'", "all", "continue"), nodes: nodes}.run(t)
	equal(t, "continue", stagesOf(run), "alone failed, whole failed")

	run = attempt{setup: plan("'n[1-3]'", "all", "exclude"), nodes: nodes}.run(t)
	equal(t, "exclude", unitsOf(stageOf(t, run, "whole")), "n1+n3 passed")
	equal(t, "the excluded", run.Stages[0].Excluded, []string{"n2"})
	equal(t, "a run that lost a node", run.Summary.OverallStatus, schemas.RunFailed)

	nodes["n4"] = dead
	run = attempt{setup: plan("'n[1-7]'", "6", "exclude"), nodes: nodes}.run(t)
	equal(t, "a living spare", unitsOf(stageOf(t, run, "whole")), "n1+n3+n5 passed")
	equal(t, "the spares", run.Stages[1].Spares, []string{"n5"})
	equal(t, "the unused nodes", run.Cluster.UnusedNodes, []string{"n4", "n6", "n7"})
}

func TestADeadSpareFailsNoRun(t *testing.T) {
	setup := loadPlan(t, "'n[1-3]'", "4", "{name: alone, scope: node, on_failure: exclude}", "{name: whole}")
	run := attempt{setup: setup, nodes: map[string]simulate.Node{"n3": dead}}.run(t)
	equal(t, "the run", run.Summary.OverallStatus, schemas.RunPassed)
}

func TestAStageThatIsLeftTooFewNodesCannotPass(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: alone, scope: node, on_failure: exclude}",
		"{name: pairs, scope: pair}", "{name: rails, run: {split: rail}}", "{name: again, scope: node, on_failure: exclude}", "{name: none}")
	crashLate := func(call simulate.Call) simulate.Fault {
		if call.Verb == wire.Run && (call.Node == "n2" || call.Number == 2) {
			return simulate.Crash
		}
		return simulate.NoFault
	}
	run := attempt{setup: setup, onCall: crashLate}.run(t)
	equal(t, "the stages", stagesOf(run), "alone failed, pairs error, rails error, again failed, none error")
	contains(t, "pairs", run.Stages[1].Units[0].Error, "no other node is left")
	contains(t, "rails", run.Stages[2].Error, "one rank")
	contains(t, "none", run.Stages[4].Error, "no node is left")
}

func TestAnInitHangCostsItsTimeoutOnce(t *testing.T) {
	for run, want := range map[string]time.Duration{
		"run: {collectives: [all_reduce, broadcast, gather]}":                                            2 * time.Minute,
		"run: {collectives: [all_reduce, broadcast], duration: 1h}":                                      2 * time.Minute,
		"matrix: {kind: cartesian, dimensions: {env.X: [1, 2, 3, 4, 5]}}, run: {timeouts: {init: 100s}}": 200 * time.Second,
	} {
		setup := loadPlan(t, "'n[1-2]'", "all", "{name: whole, "+run+"}")
		result := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": faulty(wire.Join, simulate.Hang)}}.run(t)
		equal(t, run, result.FinishedAt.Sub(result.StartedAt).Round(10*time.Second), want)
		equal(t, "the status", result.Summary.OverallStatus, schemas.RunFailed)
		contains(t, "the last case", result.Cases[len(result.Cases)-1].Error, "would hang in init")
	}
}

func TestACrashLeavesTheNextCaseToRun(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: whole, run: {collectives: [all_reduce, broadcast], cycles: 3}}")
	crashOnce := func(call simulate.Call) simulate.Fault {
		if call.Node == "n2" && call.Verb == wire.Run && call.Number == 2 {
			return simulate.Crash
		}
		return simulate.NoFault
	}
	run := attempt{setup: setup, onCall: crashOnce}.run(t)
	equal(t, "the first case", run.Cases[0].Failure.String(), "node n2, rank 3, phase timed, cycle 1: the process crashed (SIGSEGV: segmentation violation)")
	equal(t, "the second case", run.Cases[1].Status, schemas.CasePassed)
	equal(t, "its rows", len(run.Cases[1].Metrics.Rows), 6)
}

func TestAnInterruptKeepsWhatHasEnded(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: alone, scope: node}", "{name: soak, run: {duration: 1h}}", "{name: last}")
	run := attempt{setup: setup, interruptAt: time.Minute}.run(t)
	equal(t, "the run", run.Summary.OverallStatus, schemas.RunInterrupted)
	equal(t, "the stages", stagesOf(run), "alone passed, soak interrupted, last skipped")
	equal(t, "the soak's time", time.Duration(run.Stages[1].ActualDuration), 59*time.Second)
	equal(t, "the reason", run.Cases[3].Error, "the run was interrupted")
}

func TestAPreflightChecksTheNodesForEveryStage(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: small, scope: node}", "{name: huge, run: {sizes: [1M, 512G]}}")
	run := attempt{setup: setup, preflightOnly: true}.run(t)
	equal(t, "the stages", stagesOf(run), "small passed, huge error")
	equal(t, "the passed cases", run.Summary.CasesPassed, 0)
}

func TestTheTransportSuiteNeedsOnlyItsOwnMemory(t *testing.T) {
	const text = "rccl: {run: {num_ranks: 2, ranks_per_node: 1, collectives: [all_reduce], sizes: [512G]}, " +
		"validation: {profile: smoke}, artifacts: {output_dir: runs}, transport: {tests: [zero_size]}}"
	setup, err := config.Load(config.Sources{ConfigText: text, Hosts: "n[1-2]"})
	noError(t, err)
	equal(t, "the suite", attempt{setup: setup, task: TaskTransport}.run(t).Summary.OverallStatus, schemas.RunPassed)
	equal(t, "the collective", attempt{setup: setup}.run(t).Summary.OverallStatus, schemas.RunError)
}

func TestTheLeastDurationCountsTheRoundOfAnOddNode(t *testing.T) {
	setup := loadPlan(t, "'n[1-3]'", "all", "{name: pairs, scope: pair, run: {duration: 1h}}", "{name: soak, run: {duration: 10h}}", "{name: quick}")
	equal(t, "the least duration", time.Duration(Preview(setup).LeastDuration), 12*time.Hour)
}

func TestASoakThatIsRecordedAsTooShortIsNoPass(t *testing.T) {
	run := attempt{setup: loadPlan(t, "'n[1-2]'", "all", "{name: soak, scope: node, run: {duration: 10s}}")}.run(t)
	equal(t, "the whole soak", verdict.Conclude(run).Status, schemas.RunPassed)
	run.Stages[0].Units[1].Duration = schemas.Duration(9 * time.Second)
	equal(t, "a shorter one", verdict.Conclude(run).Status, schemas.RunInconclusive)
}

func TestNodesAloneNeedNoFabric(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all",
		"{name: alone, scope: node, checks: {rdma_rate_gbps: 800}}", "{name: whole, checks: {rdma_rate_gbps: 800}}")
	equal(t, "the stages", stagesOf(attempt{setup: setup}.run(t)), "alone passed, whole error")
}

func TestASoakGivesUpACaseThatBreaksEveryTime(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: soak, run: {duration: 10h}}")
	run := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": faulty(wire.Run, simulate.Hang)}}.run(t)
	equal(t, "the run", run.Summary.OverallStatus, schemas.RunFailed)
	equal(t, "the cycles", run.Cases[0].Metrics.Soak.Cycles, 3)

	everyOther := func(call simulate.Call) simulate.Fault {
		if call.Verb == wire.Run && call.Number%2 == 0 {
			return simulate.Crash
		}
		return simulate.NoFault
	}
	run = attempt{setup: loadPlan(t, "'n[1-2]'", "all", "{name: soak, run: {duration: 20s}}"), onCall: everyOther}.run(t)
	equal(t, "the time of a soak that breaks now and then", time.Duration(run.Stages[0].ActualDuration), 20*time.Second)
}

package verdict

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"muster/schemas"
)

func passedCheck(name schemas.CheckName) schemas.Check {
	return schemas.Check{Name: name, Status: schemas.Passed}
}

func caseOn(stage string, progress schemas.Progress, check schemas.CheckStatus, nodes ...string) schemas.Case {
	c := schemas.Case{Stage: stage, Nodes: nodes, Progress: progress, Checks: []schemas.Check{{Name: schemas.CheckData, Status: check}}}
	c.Status = CaseStatus(c)
	return c
}

func endedStage(name string, kind schemas.StageKind, units ...string) schemas.Stage {
	stage := schemas.Stage{Name: name, Kind: kind, Progress: schemas.ProgressComplete, Status: schemas.StageRunning}
	for _, nodes := range units {
		stage.Units = append(stage.Units, schemas.Unit{Nodes: strings.Fields(nodes), Status: schemas.StageRunning})
	}
	return stage
}

// stagedRun has tested each of two nodes alone, and then the transport between them.
func stagedRun() *schemas.Run {
	transfer := caseOn("net", schemas.ProgressComplete, schemas.Passed)
	skipped := caseOn("net", schemas.ProgressInapplicable, schemas.NotChecked)
	transfer.Transport = &schemas.TransportCase{Part: schemas.PartLibrary}
	skipped.Transport = &schemas.TransportCase{Part: schemas.PartLibrary}
	return &schemas.Run{
		Stages: []schemas.Stage{endedStage("alone", schemas.KindCollective, "n1", "n2"), endedStage("net", schemas.KindTransport, "n1 n2")},
		Cases: []schemas.Case{
			caseOn("alone", schemas.ProgressComplete, schemas.Passed, "n1"), caseOn("alone", schemas.ProgressComplete, schemas.Passed, "n2"),
			transfer, skipped,
		},
		Cleanup: new(passedCheck(schemas.CheckCleanup)),
	}
}

// statuses lists the run's status, and then each stage's with those of its units.
func statuses(status schemas.RunStatus, stages []StageOutcome) string {
	var text strings.Builder
	text.WriteString(string(status))
	for _, stage := range stages {
		text.WriteString("; " + string(stage.Status) + ":")
		for _, unit := range stage.Units {
			text.WriteString(" " + string(unit.Status))
		}
	}
	return text.String()
}

func TestFinishAndConcludeAgreeOnEveryPartOfARun(t *testing.T) {
	const net = "; passed: passed"
	for _, c := range []struct {
		name        string
		change      func(*schemas.Run)
		interrupted bool
		want        string
		reason      ReasonKind
	}{
		{name: "sound", change: func(*schemas.Run) {}, want: "passed; passed: passed passed" + net},
		{
			name: "one node has wrong data", want: "failed; failed: passed failed" + net, reason: ReasonCaseFailed,
			change: func(r *schemas.Run) { r.Cases[1] = caseOn("alone", schemas.ProgressComplete, schemas.Failed, "n2") },
		},
		{
			name: "a passed case has a failed check", want: "failed; failed: failed passed" + net, reason: ReasonCaseFailed,
			change: func(r *schemas.Run) { r.Cases[0].Checks[0].Status = schemas.Failed },
		},
		{
			name: "a case has shown nothing", want: "error; error: passed error" + net, reason: ReasonUnfinished,
			change: func(r *schemas.Run) { r.Cases[1] = caseOn("alone", schemas.ProgressComplete, schemas.NotChecked, "n2") },
		},
		{
			name: "a unit has no case", want: "error; error: passed skipped" + net, reason: ReasonUnfinished,
			change: func(r *schemas.Run) { r.Cases = slices.Delete(r.Cases, 1, 2) },
		},
		{
			name: "a unit's node is dead", want: "failed; failed: passed failed" + net, reason: ReasonError,
			change: func(r *schemas.Run) { r.Stages[0].Units[1].Failure = &schemas.Failure{Kind: schemas.FailureNodeLost} },
		},
		{
			name: "a unit's error", want: "error; error: error passed" + net, reason: ReasonError,
			change: func(r *schemas.Run) { r.Stages[0].Units[0].Error = "it could not start" },
		},
		{
			name: "a unit's check", want: "failed; passed: passed passed; failed: failed", reason: ReasonUnitCheck,
			change: func(r *schemas.Run) { r.Stages[1].Units[0].Checks = []schemas.Check{{Status: schemas.Failed}} },
		},
		{
			name: "a unit has work left", want: "error; error: passed error" + net, reason: ReasonUnfinished,
			change: func(r *schemas.Run) { r.Stages[0].Units[1].Progress = schemas.ProgressPartial },
		},
		{
			name: "the preflight faults one node", want: "failed; failed: failed passed" + net, reason: ReasonPreflight,
			change: func(r *schemas.Run) {
				r.Stages[0].Preflight = []schemas.Check{{Name: schemas.CheckGPUs, Status: schemas.Failed, Nodes: []string{"n1"}}}
			},
		},
		{
			name: "a suspect", want: "failed; failed: passed failed" + net, reason: ReasonDiagnosis,
			change: func(r *schemas.Run) {
				r.Stages[0].Diagnosis = &schemas.Diagnosis{Suspects: []schemas.Suspect{{Nodes: []string{"n2"}}}}
			},
		},
		{
			name: "a stage was not begun", want: "inconclusive; passed: passed passed; skipped: skipped", reason: ReasonStageSkipped,
			change: func(r *schemas.Run) {
				r.Stages[1].Progress = schemas.ProgressPending
				r.Cases[2] = caseOn("net", schemas.ProgressPending, schemas.NotChecked)
			},
		},
		{
			name: "a stage was left half done", want: "error; passed: passed passed; error: error", reason: ReasonUnfinished,
			change: func(r *schemas.Run) { r.Stages[1].Progress = schemas.ProgressPartial },
		},
		{
			name: "an interrupt", interrupted: true, want: "interrupted; interrupted: passed interrupted" + net, reason: ReasonInterrupted,
			change: func(r *schemas.Run) {
				r.Stages[0].Progress = schemas.ProgressPartial
				r.Cases[1] = caseOn("alone", schemas.ProgressPartial, schemas.Passed, "n2")
			},
		},
		{
			name: "only skips", want: "inconclusive; passed: passed passed; inconclusive: inconclusive", reason: ReasonNothingShown,
			change: func(r *schemas.Run) { r.Cases = slices.Delete(r.Cases, 2, 3) },
		},
		{
			name: "a transport test was not run", want: "error; passed: passed passed; error: error", reason: ReasonUnfinished,
			change: func(r *schemas.Run) { r.Cases[3].Progress = schemas.ProgressPending },
		},
		{
			name: "an unknown kind", want: "error; error: error error" + net, reason: ReasonUnknownStage,
			change: func(r *schemas.Run) { r.Stages[0].Kind = "later" },
		},
		{
			name: "a case of no stage", want: "error; passed: passed passed" + net, reason: ReasonUnknownStage,
			change: func(r *schemas.Run) { r.Cases[3].Stage = "other" },
		},
		{
			name: "the run's own error", want: "error; passed: passed passed" + net, reason: ReasonError,
			change: func(r *schemas.Run) { r.Error = "the disk is full" },
		},
		{
			name: "a process is left", want: "failed; passed: passed passed" + net, reason: ReasonCleanup,
			change: func(r *schemas.Run) { r.Cleanup.Status = schemas.NotChecked },
		},
	} {
		run := stagedRun()
		c.change(run)
		shared := run.Stages
		Finish(run, c.interrupted)
		Finish(run, c.interrupted)
		var recorded []StageOutcome
		for _, stage := range run.Stages {
			recorded = append(recorded, StageOutcome{Status: stage.Status, Units: stage.Units})
		}
		if got := statuses(run.Summary.OverallStatus, recorded); got != c.want {
			t.Errorf("%s: Finish wrote %q, want %q", c.name, got, c.want)
		}
		outcome := Conclude(run)
		if got := statuses(outcome.Status, outcome.Stages); got != c.want {
			t.Errorf("%s: Conclude gives %q, want %q", c.name, got, c.want)
		}
		if c.reason == "" && len(outcome.Reasons) > 0 || c.reason != "" && !outcome.Has(c.reason) {
			t.Errorf("%s: the reasons are %+v, want %q", c.name, outcome.Reasons, c.reason)
		}
		if shared[0].Status != schemas.StageRunning || shared[0].Units[0].Status != schemas.StageRunning {
			t.Errorf("%s: Finish wrote into the stages of a snapshot", c.name)
		}
	}
}

func TestAStageAndItsUnitsAreJudgedWhileTheRunGoesOn(t *testing.T) {
	run := stagedRun()
	run.Cases[1] = caseOn("alone", schemas.ProgressComplete, schemas.Failed, "n2")
	view := run.StageViews()[0]
	got := []schemas.StageStatus{StageStatus(view), UnitStatus(view, view.Units[0]), UnitStatus(view, view.Units[1])}
	if want := []schemas.StageStatus{schemas.StageFailed, schemas.StagePassed, schemas.StageFailed}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoKindPassesWithoutResults(t *testing.T) {
	for _, name := range schemas.StageKind("").Choices() {
		kind := schemas.StageKind(name)
		if _, known := kinds[kind]; !known {
			t.Errorf("%s has no row in the table of kinds", kind)
		}
		if status := StageStatus(schemas.StageView{Stage: endedStage("empty", kind)}); status != schemas.StageInconclusive {
			t.Errorf("an empty stage of kind %s is %s", kind, status)
		}
	}
}

func TestTheVerdictIsNeverBetterThanTheRecord(t *testing.T) {
	for name, change := range map[string]func(*schemas.Run){
		"the run":           func(r *schemas.Run) { r.Summary.OverallStatus = schemas.RunFailed },
		"an unknown status": func(r *schemas.Run) { r.Summary.OverallStatus = "fine" },
		"a stage":           func(r *schemas.Run) { r.Stages[1].Status = schemas.StageError },
		"a unit":            func(r *schemas.Run) { r.Stages[0].Units[1].Status = schemas.StageFailed },
		"a case":            func(r *schemas.Run) { r.Cases[0].Status = schemas.CaseFailed },
		"an edit":           func(r *schemas.Run) { r.Edited = true },
	} {
		run := stagedRun()
		Finish(run, false)
		change(run)
		if outcome := Conclude(run); outcome.Status == schemas.RunPassed || len(outcome.Reasons) == 0 {
			t.Errorf("%s: got %+v", name, outcome)
		}
		if status := Rejudge(run, schemas.ValidationConfig{}).Summary.OverallStatus; status == schemas.RunPassed {
			t.Errorf("%s: judging it again makes it pass", name)
		}
	}
}

func TestWorstKeepsSubjectsApartAndNamesEveryFaultyNode(t *testing.T) {
	faulty := func(node, port string) schemas.Check {
		return schemas.Check{
			Name: schemas.CheckRDMACounters, Status: schemas.Failed, Reason: node + ": errors on " + port,
			Nodes: []string{node}, Findings: []schemas.Finding{{Node: node, Subject: port, Found: "errors on " + port}},
		}
	}
	onGPU := func(gpu string, status schemas.CheckStatus) schemas.Check {
		return schemas.Check{Name: schemas.CheckData, Subject: gpu, Status: status}
	}
	inapplicable := schemas.Check{Name: schemas.CheckGPUs, Status: schemas.NotChecked, Inapplicable: true}
	first := []schemas.Check{faulty("n2", "p0"), onGPU("GPU 0", schemas.Passed), inapplicable}
	merged := Worst(first, []schemas.Check{faulty("n1", "p0"), onGPU("GPU 1", schemas.Failed), passedCheck(schemas.CheckGPUs)})
	merged = Worst(merged, []schemas.Check{faulty("n2", "p0"), faulty("n2", "p1"), inapplicable})

	counters := schemas.Check{
		Name: schemas.CheckRDMACounters, Status: schemas.Failed, Nodes: []string{"n1", "n2"},
		Reason:   "n2: errors on p0\nn1: errors on p0\nn2: errors on p1",
		Findings: slices.Concat(faulty("n2", "p0").Findings, faulty("n1", "p0").Findings, faulty("n2", "p1").Findings),
	}
	want := []schemas.Check{counters, onGPU("GPU 0", schemas.Passed), passedCheck(schemas.CheckGPUs), onGPU("GPU 1", schemas.Failed)}
	if !reflect.DeepEqual(merged, want) {
		t.Errorf("got %+v", merged)
	}
	if !reflect.DeepEqual(first[0], faulty("n2", "p0")) {
		t.Errorf("the earlier checks were changed: %+v", first[0])
	}
}

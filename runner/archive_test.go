package runner

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"muster/artifacts"
	"muster/config"
	"muster/runner/internal/simulate"
	"muster/runner/internal/wire"
	"muster/runner/regression"
	"muster/runner/verdict"
	"muster/schemas"
)

// These tests give the readers of archived runs what the real runner records of stages and resumes.

// onDay moves a run, but not what it has carried over, from the start of simulated time to a day of its own.
func onDay(t *testing.T, day int, run *schemas.Run) *schemas.Run {
	t.Helper()
	text, err := json.Marshal(run)
	noError(t, err)
	date := fmt.Sprintf("2026-04-%02dT", day)
	var moved schemas.Run
	noError(t, json.Unmarshal([]byte(strings.ReplaceAll(string(text), "2000-01-01T", date)), &moved))
	moved.RunID = date + "00-00-00Z"
	moved.Integrity = run.Integrity
	return &moved
}

func threeStages(t *testing.T, onFailure string) *config.Setup {
	return loadPlan(t, "'n[1-3]'", "all", "{name: alone, scope: node, on_failure: "+onFailure+", run: {cycles: 8}}",
		"{name: pairs, scope: pair, run: {cycles: 8}}", "{name: whole, run: {cycles: 8}}")
}

// nodeStages has the kinds of stage that no threshold applies to, and then one that a threshold does.
func nodeStages(t *testing.T) *config.Setup {
	return loadPlan(t, "'n[1-2]'", "all",
		"{name: audit, kind: audit, on_failure: continue, expect: {gpu_count: 8}}",
		"{name: burn, kind: burn, on_failure: continue, burn: {tests: [gemm]}}",
		"{name: links, kind: fabric, on_failure: continue, fabric: {tests: [write]}}",
		"{name: tool, kind: command, on_failure: continue, command: tool}",
		"{name: whole, run: {cycles: 8}}")
}

func latencyLimit(stage string, us float64) schemas.ValidationConfig {
	entry := schemas.CaseLimits{Stage: stage, DataType: schemas.Float, LatencyUS: map[schemas.Size]float64{1 << 20: us}}
	return schemas.ValidationConfig{
		Profile: schemas.ProfileThresholds, Placement: schemas.PlacementAuto,
		Thresholds: schemas.Thresholds{"all_reduce": {Cases: []schemas.CaseLimits{entry}}},
	}
}

var writeSamples = flag.Bool("samples.write", false, "rewrite the staged runs in cmd/muster/testdata/staged")

// TestSampleRuns makes the runs that TestEveryReaderGivesTheSameVerdictAndNoneAFalsePass of cmd/muster reads.
func TestSampleRuns(t *testing.T) {
	excluding := threeStages(t, "exclude")
	oneSlow := map[string]simulate.Node{"n3": slow}
	excluded := onDay(t, 2, attempt{setup: excluding, nodes: oneSlow}.run(t))
	killed := onDay(t, 2, attempt{setup: excluding, killAt: 12500 * time.Millisecond}.run(t))
	withNode := func(day int, node simulate.Node) *schemas.Run {
		return onDay(t, day, attempt{setup: nodeStages(t), nodes: map[string]simulate.Node{"n2": node}}.run(t))
	}
	for name, sample := range map[string]struct {
		run    *schemas.Run
		stages string
	}{
		"sound":     {onDay(t, 1, attempt{setup: excluding}.run(t)), "alone passed, pairs passed, whole passed"},
		"slow":      {onDay(t, 2, attempt{setup: threeStages(t, "continue"), nodes: oneSlow}.run(t)), "alone failed, pairs failed, whole passed"},
		"excluded":  {excluded, "alone failed, pairs passed, whole passed"},
		"lost":      {onDay(t, 2, attempt{setup: excluding, nodes: map[string]simulate.Node{"n3": dead}}.run(t)), "alone failed, pairs passed, whole passed"},
		"killed":    {killed, "alone passed, pairs running, whole skipped"},
		"repaired":  {onDay(t, 3, attempt{setup: excluding, resume: excluded, note: "new cable"}.run(t)), "alone passed, pairs passed, whole passed"},
		"continued": {onDay(t, 3, attempt{setup: excluding, resume: killed}.run(t)), "alone passed, pairs passed, whole passed"},

		"sound-nodes": {withNode(1, simulate.Node{}), "audit passed, burn passed, links passed, tool passed, whole passed"},
		"bad-audit": {
			withNode(2, simulate.Node{Hardware: func(a *schemas.Audit) { a.GPUs = a.GPUs[1:] }}),
			"audit failed, burn passed, links passed, tool passed, whole passed",
		},
		"bad-burn": {
			withNode(2, simulate.Node{Burn: simulate.BurnFaults{WrongTest: schemas.BurnGEMM}}),
			"audit passed, burn failed, links passed, tool passed, whole passed",
		},
		"bad-fabric":  {withNode(2, withPort(3, simulate.PortCorrupts)), "audit passed, burn passed, links failed, tool passed, whole passed"},
		"bad-command": {withNode(2, simulate.Node{CommandExitCode: 1}), "audit passed, burn passed, links passed, tool failed, whole passed"},
	} {
		equal(t, "the stages of "+name, stagesOf(sample.run), sample.stages)
		if *writeSamples {
			saved := reopen(t, sample.run)
			text, err := json.Marshal(saved.Run)
			noError(t, err)
			noError(t, os.WriteFile(filepath.Join("../cmd/muster/testdata/staged", name+".json"), append(text, '\n'), 0o644))
		}
	}
}

// reopen gives a run a checksum that fits it, and reads it as every command would.
func reopen(t *testing.T, run *schemas.Run) artifacts.Archive {
	t.Helper()
	file := filepath.Join(t.TempDir(), "run.json")
	noError(t, artifacts.Reopen(file).Save(run))
	archive, err := artifacts.Open(file)
	noError(t, err)
	return archive
}

func TestJudgingGoesByStageAndKeepsTheHistory(t *testing.T) {
	setup := threeStages(t, "continue")
	first := attempt{setup: setup, nodes: map[string]simulate.Node{"n3": slow}}.run(t)
	only := func(run *schemas.Run, validation schemas.ValidationConfig) string {
		judged, kept := verdict.RejudgeStages(run, func(schemas.StageView) schemas.ValidationConfig { return validation })
		return fmt.Sprint(verdict.Conclude(judged).Status, ": ", stagesOf(judged), " ", kept)
	}
	equal(t, "lax for one stage", only(first, latencyLimit("alone", 1e6)), "failed: alone passed, pairs failed, whole passed [pairs whole]")
	equal(t, "lax for all", only(first, latencyLimit("", 1e6)), "passed: alone passed, pairs passed, whole passed []")

	resumed := attempt{setup: setup, resume: first}.run(t)
	equal(t, "strict for one stage", only(resumed, latencyLimit("pairs", 1)), "failed: alone passed, pairs failed, whole passed [alone whole]")
	judged := verdict.Rejudge(resumed, latencyLimit("pairs", 1))
	equal(t, "the history", judged.Stages[1].Attempts, resumed.Stages[1].Attempts)
	equal(t, "the attempts", judged.Attempts, resumed.Attempts)
	equal(t, "the recorded limit", stageOf(t, judged, "pairs").Config.Validation.Thresholds["all_reduce"].Cases[0].LatencyUS[1<<20], 1)
	equal(t, "the original's limit", stageOf(t, resumed, "pairs").Config.Validation.Thresholds["all_reduce"].LatencyUS[1<<20], 50)

	// A later release may fail a stage for a reason that this one cannot see.
	first.Stages[2].Status = schemas.StageFailed
	for _, kind := range []schemas.StageKind{schemas.KindCollective, "unheard_of"} {
		first.Stages[2].Kind = kind
		equal(t, string(kind), only(first, latencyLimit("", 1e6)), "failed: alone passed, pairs passed, whole failed []")
	}
}

func TestALaxLimitDoesNotPassARunThatWentOnWithASpare(t *testing.T) {
	setup := loadPlan(t, "'n[1-3]'", "4", "{name: alone, scope: node, on_failure: exclude}", "{name: whole}")
	run := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": slow}}.run(t)
	judged := verdict.Rejudge(verdict.Rejudge(run, latencyLimit("", 1e6)), latencyLimit("", 1e6))
	outcome := verdict.Conclude(judged)
	equal(t, "the verdict", outcome.Status, schemas.RunInconclusive)
	contains(t, "the reason", fmt.Sprint(outcome.Reasons), "the later stages ran without n2")
}

func TestDerivedLimitsGoByStageUnitSizeAndCaseAndServeAConfig(t *testing.T) {
	stages := func(validation string) []string {
		return []string{
			"{name: racks, scope: rack, run: {split: rail}, validation: " + validation + "}",
			"{name: whole, matrix: {kind: cartesian, dimensions: {datatype: [float, half]}}, validation: " + validation + "}",
			"{name: tuned, matrix: {kind: variants, cases: [{name: a}, {name: b, env: {X: 1}}]}, validation: " + validation + "}",
		}
	}
	golden := attempt{setup: loadPlan(t, twoRacks, "all", stages("{profile: smoke}")...)}.run(t)
	thresholds, err := verdict.Derivation{Margin: 0.1}.Derive([]*schemas.Run{golden})
	noError(t, err)
	var entries []string
	for _, entry := range thresholds["all_reduce"].Cases {
		entries = append(entries, fmt.Sprintf("%s %d %s %v", entry.Stage, entry.Ranks, entry.DataType, entry.Env))
	}
	equal(t, "the entries", entries, []string{"racks 6  ", "racks 8  ", "whole 0 float ", "whole 0 half ", "tuned 0  X=", "tuned 0  X=1"})

	file := filepath.Join(t.TempDir(), "limits.yaml")
	load := func() *config.Setup {
		noError(t, os.WriteFile(file, []byte(config.MarshalThresholds(thresholds)), 0o600))
		return loadPlan(t, twoRacks, "all", stages("{profile: thresholds, thresholds_file: "+file+"}")...)
	}
	run := attempt{setup: load()}.run(t)
	equal(t, "the verdict", run.Summary.OverallStatus, schemas.RunPassed)
	loaded, err := config.LoadStageThresholds(file, golden.StageViews())
	noError(t, err)
	judged := verdict.Rejudge(golden, schemas.ValidationConfig{Profile: schemas.ProfileThresholds, Thresholds: loaded})
	for i, c := range run.Cases {
		want := thresholds["all_reduce"].Cases[i].BusBW[1<<20]
		equal(t, "the limit of "+c.CaseID+" in the run and when judged", []float64{limitOf(c), limitOf(judged.Cases[i])}, []float64{want, want})
	}

	thresholds["all_reduce"].Cases[3].BusBW[1<<20] = 1e6
	resumed := attempt{setup: load(), resume: run}.run(t)
	equal(t, "with another limit for one stage", stagesOf(resumed), "racks passed, whole failed, tuned passed")
	equal(t, "the results of another stage that were replaced", historyOf(stageOf(t, resumed, "racks")), nil)
}

func limitOf(c schemas.Case) float64 {
	for _, check := range c.Checks {
		if check.Name == schemas.CheckBusBW && check.Limit != nil {
			return *check.Limit
		}
	}
	return 0
}

func TestAUnitOfAnUnplannedSizeDoesNotPassWithoutALimit(t *testing.T) {
	setup := loadPlan(t, "'n[1-3]'", "all", "{name: alone, scope: node, on_failure: exclude}",
		"{name: whole, validation: {profile: thresholds, thresholds: {all_reduce: {cases: [{ranks: 6, bus_bw: {1M: 1}}]}}}}")
	run := attempt{setup: setup, nodes: map[string]simulate.Node{"n3": slow}}.run(t)
	equal(t, "the stages", stagesOf(run), "alone failed, whole inconclusive")
	judged := verdict.Rejudge(run, stageOf(t, run, "whole").Config.Validation)
	equal(t, "when judged", judged.Stages[1].Status, schemas.StageInconclusive)
}

func TestUnlikeRunsGiveNoCommonLimits(t *testing.T) {
	of := func(nodes string, stages ...string) *schemas.Run {
		return attempt{setup: loadPlan(t, nodes, "all", stages...)}.run(t)
	}
	const nodes = "'n[1-2]'"
	first := of(nodes, "{name: a}")
	otherVariable := of(nodes, "{name: a}")
	otherVariable.Environment.CapturedVars["NCCL_ALGO"] = "Tree"
	for want, other := range map[string]*schemas.Run{
		"split node":       of(nodes, "{name: a, run: {split: node}}"),
		"scope pair":       of(nodes, "{name: a, scope: pair}"),
		"one topology":     of("'n[1-3]'", "{name: a}"),
		"iterations 5":     of(nodes, "{name: a, run: {iterations: 5}}"),
		"average max":      of(nodes, "{name: a, run: {average: max}}"),
		"with stages":      of(nodes),
		`NCCL_ALGO="Tree"`: otherVariable,
	} {
		_, err := verdict.Derivation{}.Derive([]*schemas.Run{first, other})
		contains(t, "the refusal", fmt.Sprint(err), want)
	}
	_, err := verdict.Derivation{}.Derive([]*schemas.Run{of(nodes, "{name: a, scope: node}"), of("'n[1-3]'", "{name: a, scope: node}")})
	noError(t, err)
}

func TestAResumedRunIsComparedAsOneRun(t *testing.T) {
	setup := threeStages(t, "exclude")
	base := onDay(t, 1, attempt{setup: setup}.run(t))
	failed := onDay(t, 2, attempt{setup: setup, nodes: map[string]simulate.Node{"n1": slow}}.run(t))
	repaired := onDay(t, 3, attempt{setup: setup, resume: failed}.run(t))
	fork := onDay(t, 4, attempt{setup: setup, resume: failed}.run(t))
	again := onDay(t, 5, attempt{setup: setup, resume: repaired}.run(t))
	compare := func(before *schemas.Run, after ...*schemas.Run) string {
		comparison := regression.Compare([]*schemas.Run{before}, after, schemas.DefaultSensitivity())
		var text strings.Builder
		text.WriteString(string(comparison.Status))
		for _, group := range comparison.Groups {
			fmt.Fprint(&text, " ", group.Keys[0].Candidate.Count)
		}
		return text.String()
	}
	equal(t, "with other pairs", compare(base, repaired), "passed 8 8 8")
	equal(t, "with the run that it resumes", compare(base, failed, repaired), "passed 8 8 8")
	equal(t, "with another resume of that run", compare(base, repaired, fork), "passed 8 8 16")
	equal(t, "against the run that it has all its results from", compare(repaired, again), "inconclusive")

	repaired.StartedAt = base.StartedAt
	equal(t, "the newer, although its clock was behind", artifacts.CompareAge(repaired, failed) > 0, true)
}

func TestNoSaveOfTheRunnerContradictsItself(t *testing.T) {
	// There is no soak, since a simulated fault takes no time, and so would never let one end.
	setup := loadPlan(t, "'n[1-4]'", "all", "{name: alone, scope: node, on_failure: exclude}", "{name: pairs, scope: pair}", "{name: whole, run: {cycles: 3}}")
	clusters := []map[string]simulate.Node{{}, {"n2": slow}, {"n1": crashing, "n4": dead}, {"n3": faulty(wire.Run, simulate.WrongData)}}
	random := rand.New(rand.NewPCG(1, 0))
	for range 8 {
		var last *schemas.Run
		for range 4 {
			next := attempt{setup: setup, resume: last, nodes: clusters[random.IntN(len(clusters))]}
			moment := time.Duration(random.Int64N(int64(8 * time.Second)))
			if random.IntN(3) == 0 {
				next.interruptAt = moment
			} else {
				next.killAt = moment
			}
			last = next.run(t)
			equal(t, "the problems", reopen(t, last).Problems, nil)
			equal(t, "those of a judged copy", reopen(t, verdict.Rejudge(reopen(t, last).Run, latencyLimit("pairs", 1))).Problems, nil)
		}
	}
}

func TestAnEditOfStagesOrHistoryShowsDespiteANewChecksum(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: alone, scope: node}", "{name: whole}")
	oneSlow := map[string]simulate.Node{"n2": slow}
	var genuine *schemas.Run
	for range 3 {
		genuine = attempt{setup: setup, resume: genuine, nodes: oneSlow}.run(t)
	}
	for want, edit := range map[string]func(*schemas.Run){
		"attempt 1 is missing":             func(run *schemas.Run) { run.Attempts = run.Attempts[1:] },
		"an attempt that is not on record": func(run *schemas.Run) { run.Attempts = nil },
		"replaced by attempt 9":            func(run *schemas.Run) { run.Stages[0].Attempts[0].ReplacedBy = 9 },
		"n2 is said to have passed":        func(run *schemas.Run) { run.Stages[0].Units[1].Status = schemas.StagePassed },
		"it is said to have passed":        func(run *schemas.Run) { run.Stages[0].Status = schemas.StagePassed },
		"none of the stage's units":        func(run *schemas.Run) { run.Stages[0].Units = run.Stages[0].Units[:1] },
		"missing from the results":         func(run *schemas.Run) { run.Stages = run.Stages[:1] },
		"two stages are named":             func(run *schemas.Run) { run.Stages[1].Name = "alone" },
		"which the run does not have":      func(run *schemas.Run) { run.Cases[0].Stage = "other" },
	} {
		run := onDay(t, 1, genuine)
		edit(run)
		contains(t, "the problems", strings.Join(reopen(t, run).Problems, "\n"), want)
	}
}

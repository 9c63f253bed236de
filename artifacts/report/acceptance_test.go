package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
)

// checkedRun has a stage without cases, as an audit or a burn-in is. The second node is too hot, and the third was repaired.
func checkedRun(nodes int) *schemas.Run {
	run := stagedRun(passedRun(), passedRun())
	run.Cluster = sampleRun(nodes).Cluster
	run.Config.Acceptance = schemas.AcceptanceConfig{Title: "Hall 2", Customer: "The buyer", Site: "North", Contract: "C-17", Engineer: "The seller"}
	heat := func(degrees float64) schemas.Check {
		check := schemas.Check{
			Name: "temperature", Subject: "GPU 3", Status: schemas.Passed,
			Limit: new(90.0), Measured: &degrees, Margin: new(1 - degrees/90), Unit: "C",
		}
		if degrees > 90 {
			check.Status, check.Reason = schemas.Failed, fmt.Sprint("it reached ", degrees)
		}
		return check
	}
	stage := schemas.Stage{
		Name: "heat", Kind: schemas.KindCommand, Scope: schemas.ScopeNode, Progress: schemas.ProgressComplete,
		RequiredDuration: schemas.Duration(2 * time.Hour), ActualDuration: schemas.Duration(2 * time.Hour),
	}
	for _, name := range run.Cluster.SelectedNodes {
		stage.Units = append(stage.Units, schemas.Unit{
			Nodes: []string{name}, Progress: schemas.ProgressComplete, Attempt: 1, Duration: stage.RequiredDuration,
			FinishedAt: run.FinishedAt, Checks: []schemas.Check{{Name: schemas.CheckCommand, Status: schemas.Passed}, heat(72)},
			UnitResults: schemas.UnitResults{Command: &schemas.CommandResult{ExitCode: new(0)}},
		})
	}
	stage.Units[1].Checks[1] = heat(99)
	stage.Units[1].Duration = schemas.Duration(5 * time.Minute)
	old := stage.Units[2]
	old.Status, old.Checks = schemas.StageFailed, []schemas.Check{heat(108)}
	stage.Attempts = []schemas.StageAttempt{{Unit: old, ReplacedBy: 2, Reason: "it had not passed"}}
	stage.Units[2].Attempt = 2
	run.Attempts = []schemas.Attempt{{Number: 1, Status: schemas.RunFailed, StartedAt: run.StartedAt}}
	run.Note = "new fan"
	run.Stages = append(run.Stages, stage)
	verdict.Finish(run, false)
	return run
}

func TestAKindWithoutCasesShowsInEveryTable(t *testing.T) {
	run := checkedRun(16)
	wantTexts(t, render(t, run, schemas.Markdown),
		"| gpu0002 | ✗ failed | ✓ passed | ✓ passed | ✗ failed (missed the temperature limit) |",
		"↻ passed in attempt 2 (failed in attempt 1) |", "| 2h | 2h (only 5m on gpu0002) | -10.0% |",
		"| ✗ missed | heat | temperature | ≤ 90.00 C | 99.00 C | -10.0% | gpu0002, GPU 3 | 15 of 16 |", "it reached 108")
	wantTexts(t, summary(t, run, false), "heat: gpu0002: temperature GPU 3: it reached 99", "1 node at fault: gpu0002")
	hot := filter(readCSV(t, run), func(line map[string]string) bool { return line["check_status"] == "failed" })
	if len(hot) != 1 || hot[0]["nodes"] != "gpu0002" || hot[0]["measured"] != "99" {
		t.Errorf("the CSV's failed checks are %v", hot)
	}
}

func TestNobodyIsAskedToSignAnAlteredRun(t *testing.T) {
	run := checkedRun(16)
	wantTexts(t, render(t, run, schemas.HTML), `id="sign-off"`)
	run.Integrity = schemas.IntegrityAltered
	if text := render(t, run, schemas.Markdown); strings.Contains(text, "Signatures") || strings.Contains(text, "passed every stage") {
		t.Errorf("got:\n%.3000s", text)
	}
}

func TestTheFirstPageStandsAlone(t *testing.T) {
	b := newTab(t)
	run := checkedRun(1024)
	// A long plan with several attempts must fit too.
	run.Backend = schemas.Host
	run.Attempts = slices.Repeat(run.Attempts, 4)
	for i := range 7 {
		stage := run.Stages[2]
		stage.Name = fmt.Sprint("heat-", i)
		stage.Units = stage.Units[:4]
		run.Stages = append(run.Stages, stage)
	}
	b.open(run)
	pages := b.print()
	wantTexts(t, pages[0], "Hall 2", "The buyer", "C-17", "Failed", "1 node at fault: gpu0002", "new fan", "Date and signature", "sha256:")
	wantTexts(t, pages[1], "Nodes by stage", "gpu0002")
	if len(pages) > 25 {
		t.Errorf("it prints %d pages", len(pages))
	}
}

func TestACrashShowsNeitherRegistersNorTheWaitingRanks(t *testing.T) {
	run := failedRun()
	tails := run.Cases[2].Failure.LogTails
	tails["gpu0003"] = append(tails["gpu0003"], slices.Repeat([]string{"[rank 17] rax    0xca"}, 20)...)
	for _, text := range []string{render(t, run, schemas.HTML), summary(t, run, false)} {
		wantTexts(t, text, "[rank 17] SIGSEGV")
		if strings.Contains(text, "0xca") || strings.Contains(text, "waiting for other ranks") || strings.Count(text, "the process crashed") != 1 {
			t.Errorf("got:\n%.9000s", text)
		}
	}
}

func TestTheTopHasTheNoteThatMayExplainAFailure(t *testing.T) {
	run := passedRun()
	run.Preflight[0].Notes = []string{"gpu0011 has another GID index"}
	run.Cases[0].Failure = &schemas.Failure{Kind: schemas.FailureStall, Phase: schemas.PhaseInit}
	top, _, _ := strings.Cut(render(t, run, schemas.HTML), "</header>")
	wantTexts(t, top, "gpu0011 has another GID index")
}

func TestLatencyAxesHaveUnitsOfTime(t *testing.T) {
	wantTexts(t, render(t, passedRun(), schemas.HTML), ">100 µs</text>", ">10 ms</text>")
}

func TestADiagnosisStartsWithItsSuspects(t *testing.T) {
	text := summary(t, diagnosedRun(), false)
	if !strings.HasPrefix(text, "Suspect link") || strings.Contains(text, " 0.00 ") {
		t.Errorf("got:\n%s", text)
	}
}

func TestAnAuditTellsEachFailureOnce(t *testing.T) {
	run := checkedRun(4)
	run.Cases = nil
	run.Stages = run.Stages[2:]
	run.Stages[0].Kind = schemas.KindAudit
	for _, verbose := range []bool{false, true} {
		if text := summary(t, run, verbose); strings.Count(text, "it reached 99") != 1 {
			t.Errorf("got:\n%s", text)
		}
	}
}

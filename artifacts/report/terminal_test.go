package report

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/runner/verdict"
	"muster/schemas"
)

func summary(t fataler, run *schemas.Run, verbose bool) string {
	var out strings.Builder
	must(t, WriteSummary(&out, run, SummaryOptions{Verbose: verbose, Path: "run.json"}))
	return out.String()
}

func TestTheTerminalTellsAnIgnoredFailureFromACheckNotMade(t *testing.T) {
	run := passedRun()
	run.Preflight = append(run.Preflight,
		schemas.Check{
			Name: schemas.CheckGPUs, Status: schemas.NotChecked, Ignored: true, Nodes: []string{"gpu0002"},
			Findings: []schemas.Finding{{Node: "gpu0002", Found: "two ranks have one GPU"}},
		},
		schemas.Check{Name: schemas.CheckRDMAPorts, Status: schemas.NotChecked, Inapplicable: true},
		schemas.Check{Name: schemas.CheckVariables, Status: schemas.Passed, Notes: []string{"gpu0003 has another NCCL_IB_TC"}})
	want := []string{
		"Ignored, but would have failed: gpus on gpu0002: two ranks have one GPU\n",
		"Note on variables: gpu0003 has another NCCL_IB_TC\n",
		"Not checked: firewall\n",
	}
	var judged, caveats strings.Builder
	must(t, WriteJudged(&judged, run, run))
	must(t, WriteCaveats(&caveats, run, nil, "run.json"))
	for _, text := range []string{summary(t, run, false), judged.String(), caveats.String()} {
		wantTexts(t, text, want...)
	}
}

func TestAJudgedRunShowsItsSuspectsAndItsShrinking(t *testing.T) {
	run := passedRun()
	run.Diagnosis = diagnosisOf(run)
	run.Exclusion = &schemas.Exclusion{Nodes: []string{"bad"}, ShrunkFrom: &schemas.Topology{NumRanks: 136, RequiredNodes: 17}}
	var out strings.Builder
	must(t, WriteJudged(&out, run, run))
	wantTexts(t, out.String(), "Suspect link between gpu0003 and gpu0016", "The run shrank from 136 ranks", "FAILED: ")
}

// stagedRun joins runs of one stage each.
func stagedRun(parts ...*schemas.Run) *schemas.Run {
	run := sampleRun(16)
	run.Preflight = nil
	for i, part := range parts {
		view := part.StageViews()[0]
		view.Name = string(view.Kind) + strings.Repeat("'", i)
		view.Progress = schemas.ProgressComplete
		run.Stages = append(run.Stages, view.Stage)
		for _, c := range view.Cases {
			c.Stage = view.Name
			run.Cases = append(run.Cases, c)
		}
	}
	verdict.Finish(run, false)
	return run
}

func preflightRun() *schemas.Run {
	run := sampleRun(2)
	run.Command = "preflight"
	return run
}

// laterRun has a kind of stage that this release does not know, with a gate that has no size or placement.
func laterRun() *schemas.Run {
	run := sampleRun(2)
	hot := schemas.Check{Name: "temperature", Status: schemas.Failed, Reason: "GPU 3 reached 105 C"}
	run.Stages = []schemas.Stage{{
		Name: "later", Kind: "of a later release", Status: schemas.StageFailed, Progress: schemas.ProgressComplete,
		Units: []schemas.Unit{{Nodes: []string{"gpu0001"}, Status: schemas.StageFailed, Checks: []schemas.Check{hot}}},
	}}
	run.Cases = []schemas.Case{{
		CaseID: "link", Name: "link", Status: schemas.CaseFailed,
		Checks: []schemas.Check{{Name: schemas.CheckBusBW, Status: schemas.Failed, Limit: new(400.0), Measured: new(123.0), Unit: "GB/s"}},
	}}
	run.Summary.OverallStatus = schemas.RunFailed
	return run
}

func TestAnUnknownKindShowsItsStatusAndChecks(t *testing.T) {
	for _, run := range []*schemas.Run{laterRun(), stagedRun(passedRun(), laterRun())} {
		for _, text := range []string{summary(t, run, run.Stages[0].Name != "later"), render(t, run, schemas.HTML),
			render(t, run, schemas.Markdown), render(t, run, schemas.JUnit)} {
			wantTexts(t, text, "of a later release", "failed", "GPU 3 reached 105 C", "123.00 GB/s")
		}
	}
}

func TestEachStageHasItsOwnPart(t *testing.T) {
	run := stagedRun(passedRun(), transportRun(), diagnosedRun(), comparedRun())
	wantTexts(t, render(t, run, schemas.Markdown), "2 of 4 stages passed", "## Limits", "## collective: Cases", "| 4321 | 3 GiB |",
		"| link between gpu0003 and gpu0008 | 91.00 |", "| Commit | a1b2c3 | d4e5f6 |", "muster run config.yaml")
	wantTexts(t, summary(t, run, true), "== collective ==", "c1_all_gather", "QUEUE PAIRS", "Suspect link", "REGRESSIONS",
		"FAILED: 2 of 4 stages passed")
	if lines := readCSV(t, run); lines[0]["stage"] != "collective" || lines[len(lines)-1]["stage"] != "ab'''" {
		t.Errorf("the CSV's lines are of the stages %q to %q", lines[0]["stage"], lines[len(lines)-1]["stage"])
	}
}

func TestAnyMixOfStagesHasOneVerdictInEveryFormat(t *testing.T) {
	kinds := []func() *schemas.Run{passedRun, failedRun, transportRun, diagnosedRun, comparedRun, preflightRun, laterRun}
	ids, links := regexp.MustCompile(` id="([^"]*)"`), regexp.MustCompile(` href="#([^"]*)"`)
	matches := func(pattern *regexp.Regexp, text string) []string {
		return each(pattern.FindAllStringSubmatch(text, -1), func(match []string) string { return match[1] })
	}
	rapid.Check(t, func(t *rapid.T) {
		picks := rapid.SliceOfN(rapid.IntRange(0, len(kinds)-1), 2, 3).Draw(t, "kinds")
		run := stagedRun(each(picks, func(i int) *schemas.Run { return kinds[i]() })...)
		// A stage may have lost its results, or its cases their stage.
		switch stage := &run.Stages[0]; rapid.IntRange(0, 3).Draw(t, "damage") {
		case 1:
			stage.StageResult = schemas.StageResult{}
		case 2:
			stage.Name = "renamed"
		case 3:
			stage.Kind = rapid.SampledFrom(run.Stages).Draw(t, "other").Kind
		}
		word := string(newView(run).outcome())
		green := verdict.Conclude(run).Status == schemas.RunPassed && word != string(preflightOnly)
		html, junit := render(t, run, schemas.HTML), readJUnit(t, run)
		agree := []bool{
			(word == "passed") == green,
			(junit.Failures+junit.Errors == 0) == green,
			strings.Contains(html, `id="verdict" class="good"`) == green,
			readCSV(t, run)[0]["run_verdict"] == word,
			strings.Contains(render(t, run, schemas.Markdown), strings.ToUpper(word)+".**"),
			strings.Contains(summary(t, run, true), "\n"+strings.ToUpper(word)+": "),
		}
		if i := slices.Index(agree, false); i >= 0 {
			t.Fatalf("format %d does not say %q", i, word)
		}
		targets := matches(ids, html)
		if len(distinct(targets)) < len(targets) {
			t.Fatalf("an id is used twice among %q", targets)
		}
		for _, link := range matches(links, html) {
			if !slices.Contains(targets, link) {
				t.Fatalf("the link %q leads nowhere", link)
			}
		}
	})
}

func TestAMatrixNamesItsVariantsWithoutTheCasesNames(t *testing.T) {
	run := sampleRun(2)
	run.Config.Matrix = schemas.Matrix{Kind: schemas.Variants, Cases: []schemas.Variant{
		{Name: "tree", Env: schemas.Env{"NCCL_ALGO": "Tree"}}, {Name: "first"}, {Name: "again"},
	}}
	for _, variant := range run.Config.Matrix.Cases {
		addCase(run, schemas.AllReduce, 370, variant.Env).Name = "a name of any form"
	}
	wantTexts(t, render(t, run, schemas.HTML), ">tree: float, NCCL_ALGO=Tree<", ">first: float<", ">again: float<")
}

func TestTheTransportTableHasOneFootnoteForAllCounterNotes(t *testing.T) {
	run := transportRun()
	sample := run.Cases[0]
	run.Cases = nil
	for _, growth := range []string{"12", "7", "40"} {
		c := sample
		c.CaseID += growth
		notes := []string{"gpu0001: packet_seq_err of port mlx5_0:1 grew by " + growth}
		c.Checks = append(slices.Clone(c.Checks), schemas.Check{Name: schemas.CheckRDMACounters, Status: schemas.Passed, Notes: notes})
		run.Cases = append(run.Cases, c)
	}
	text := summary(t, run, false)
	wantTexts(t, text, "(1) gpu0001: packet_seq_err of port mlx5_0:1 grew by 12 (and 2 more notes on counters, which the report lists)")
	if strings.Count(text, "passed (1)") != 3 || strings.Contains(text, "(2)") {
		t.Errorf("the cases do not share a footnote:\n%s", text)
	}
}

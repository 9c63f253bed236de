package runner

import (
	"encoding/csv"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"muster/artifacts/report"
	"muster/config"
	"muster/runner/internal/simulate"
	"muster/runner/internal/wire"
	"muster/runner/verdict"
	"muster/schemas"
)

// These tests read the reports of runs that the real runner has made on simulated nodes.

func reportOf(t *testing.T, run *schemas.Run, format schemas.ReportFormat) string {
	t.Helper()
	var out strings.Builder
	noError(t, report.Write(&out, run, format))
	return out.String()
}

// plainReport is the Markdown without the marks of code and bold.
func plainReport(t *testing.T, run *schemas.Run) string {
	t.Helper()
	return strings.NewReplacer("`", "", "**", "").Replace(reportOf(t, run, schemas.Markdown))
}

func summaryOf(t *testing.T, run *schemas.Run) string {
	t.Helper()
	var out strings.Builder
	options := report.SummaryOptions{Path: "my runs/1/run.json", Arguments: []string{"config.yaml", "--hosts", "n[1-9]"}, Resumable: true}
	noError(t, report.WriteSummary(&out, run, options))
	return out.String()
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%.9000s", part, text)
		}
	}
}

func firstPage(t *testing.T, run *schemas.Run) string {
	t.Helper()
	page, _, _ := strings.Cut(plainReport(t, run), "\n## Nodes by stage")
	return page
}

func acceptancePlan(t *testing.T, nodes string) *config.Setup {
	setup := loadPlan(t, nodes, "all",
		"{name: alone, scope: node, on_failure: exclude}", "{name: pairs, scope: pair}", "{name: soak, run: {duration: 10s}}")
	setup.Config.Acceptance = schemas.AcceptanceConfig{Title: "Hall 2", Customer: "The buyer", Site: "North", Contract: "C-17",
		Engineer: "The seller"}
	return setup
}

func TestAFailedAcceptanceNamesExactlyTheNodesAtFault(t *testing.T) {
	run := attempt{setup: acceptancePlan(t, "'n[1-9]'"), nodes: map[string]simulate.Node{"n2": slow, "n5": dead, "n7": crashing}}.run(t)
	run.Checksum = "sha256:abc"
	says(t, firstPage(t, run), "# Hall 2", "Customer: The buyer", "Site: North", "Contract: C-17", "FAILED.",
		"3 nodes at fault: n[2,5,7]", "6 nodes passed every stage: n[1,3-4,6,8-9]",
		"n2: missed the latency limit by", "n5: could not be reached, in stage alone", "n7: crashed",
		"| ✓ passed | soak | collective, 6 nodes together | 6 of 6 | 10s | 10s |", "verdict FAILED", "sha256:abc", "| Engineer | The seller |")
	says(t, plainReport(t, run), "| n7 | ✗ failed | ✗ failed (crashed) | left out | left out |", "| n1 | ✓ passed | ✓ passed | ✓ passed | ✓ passed |",
		"| n2 (no figure for n[5,7]) | 6 of 9 |", "| the stages after alone | n[2,5,7] |")

	summary := summaryOf(t, run)
	says(t, summary, "3 nodes at fault: n[2,5,7]\n", "muster run config.yaml --hosts 'n[1-9]' --resume 'my runs/1' --note")
	for _, text := range []string{summary, reportOf(t, run, schemas.HTML)} {
		equal(t, "the times that the missed limit is told", strings.Count(text, "above the limit of 50"), 1)
	}
	var failed []string
	for _, match := range regexp.MustCompile(`name="(\w+)" classname="muster.nodes"[^>]*>\s*<failure`).FindAllStringSubmatch(reportOf(t,
		run, schemas.JUnit), -1) {
		failed = append(failed, match[1])
	}
	equal(t, "JUnit's failed nodes", failed, []string{"n2", "n5", "n7"})
}

func TestAPassAtTheThirdTryNeverReadsAsAPassAtTheFirst(t *testing.T) {
	setup := acceptancePlan(t, "'n[1-4]'")
	run := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": slow, "n4": dead}}.run(t)
	run = attempt{setup: setup, resume: run, note: "new power supply", nodes: map[string]simulate.Node{"n2": slow}}.run(t)
	run = attempt{setup: setup, resume: run, note: "new cable", interruptAt: 7 * time.Second}.run(t)
	run = attempt{setup: setup, resume: run}.run(t)

	says(t, firstPage(t, run), "PASSED.", "This is attempt 4.", "earlier attempts failed in alone, and found n[2,4] at fault",
		"| ↻ passed in attempt 3 (failed in attempts 1, 2) | alone |", "| 10s | 10s (in 2 pieces) |",
		"| ✗ failed | 2 | 2000-01-01 00:00 | new power supply | n2 missed the latency limit |", "| new cable |")
	says(t, plainReport(t, run),
		"| n2 | ↻ passed (after a failure) | ↻ passed in attempt 3 (failed in attempts 1, 2) |",
		"| n4 | ↻ passed (after a failure) | ↻ passed in attempt 2 (failed in attempt 1) |", "| n3 | ✓ passed | ✓ passed |",
		"| 00:00:01 (2000-01-01 UTC) | alone | n2 | ✗ missed the latency limit by", "| alone | n4 | ↻ passed after an earlier failure |",
		"passed, and was replaced in attempt 2 (Tested again because the stage now tests other nodes together.)")
	says(t, summaryOf(t, run), "passed in attempt 3", "found n[2,4] at fault", "PASSED: 3 of 3 stages passed, in attempt 4")
	says(t, reportOf(t, run, schemas.JUnit), "alone: passed in attempt 3 (failed in attempts 1, 2)", "new cable", `name="Customer" value="The buyer"`)
	says(t, reportOf(t, run, schemas.CSV), ",alone,n2,passed,3,2,", ",alone,n3,passed,1,0,")
}

func TestARunThatNeverJoinedItsNodesIsNoFullPass(t *testing.T) {
	for stage, want := range map[string]string{
		"scope: node": "each node alone", "scope: pair": "pairs of nodes", "scope: rack": "each rack alone",
		"run: {split: node}": "each node alone", "run: {split: rail}": "each rail alone", "run: {split: DIV 2}": "groups by the split div 2",
		"scope: cluster": "",
	} {
		run := attempt{setup: loadPlan(t, twoRacks, "all", "{name: only, "+stage+"}")}.run(t)
		for _, format := range schemas.HTML.Choices() {
			text := strings.ToLower(reportOf(t, run, schemas.ReportFormat(format)))
			equal(t, stage+" in "+format, strings.Contains(text, "not a test of the whole cluster"), want != "")
		}
		if want != "" {
			says(t, firstPage(t, run), "# Partial test report", "It tested "+want+", not the whole cluster together")
			says(t, summaryOf(t, run), "on 7 nodes, "+want+")\n")
		}
	}
}

func TestNodesAndStagesThatWereNotTestedAreListed(t *testing.T) {
	setup := loadPlan(t, "'n[1-6]'", "6", "{name: alone, scope: node, on_failure: exclude}", "{name: whole}", "{name: last}")
	run := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": crashing}, flags: config.Flags{Only: []string{"alone", "whole"}}}.run(t)
	says(t, firstPage(t, run), "Nodes not tested. This run did not use 2 of the cluster's 6 nodes: n[5-6]", "Skipped last: --stage")
	says(t, plainReport(t, run), "| n4 | ○ partly tested | not tested | ✓ passed |", "| stage alone | n4 |", "| stage last | n[1-3] |")
	says(t, summaryOf(t, run), "Not used: 2 of the cluster's 6 nodes (n[5-6])", "2 nodes neither passed nor at fault: n[1,3]")
}

func TestABadLinkClearsNeitherOfItsNodes(t *testing.T) {
	run := attempt{setup: loadPlan(t, "'n[1-4]'", "all", "{name: pairs, scope: pair}"), onCall: firstRunOf("n1", "n2")}.run(t)
	says(t, plainReport(t, run), "n1 + n2: missed the latency limit", "2 nodes passed: n[3-4]", "not cleared (n1 + n2 failed)", "| n1 + n2 (no single node is at fault) |")
	equal(t, "the good nodes for a script", verdict.Summarize(run).Nodes.Good, []string{"n3", "n4"})
}

func TestEveryFailingGroupOfASplitIsNamedByItsNodes(t *testing.T) {
	setup := loadPlan(t, "'n[1-6]'", "all, split: node")
	run := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": slow, "n5": slow}}.run(t)
	says(t, summaryOf(t, run), "n2: 7", "n5: 7", "2 nodes at fault: n[2,5]")
	says(t, plainReport(t, run), " µs (n2) | -", " µs (n5) | -", "| n5 | ✗ failed |")
	marked := regexp.MustCompile(`<th>(\w+)</th><td class="h\d failed"`).FindAllStringSubmatch(reportOf(t, run, schemas.HTML), -1)
	equal(t, "the groups that the heat map marks", len(marked), 2)
	says(t, reportOf(t, run, schemas.CSV), ",collective,n5,failed,")

	crashed := plainReport(t, attempt{setup: setup, nodes: map[string]simulate.Node{"n5": crashing}}.run(t))
	equal(t, "a blamed group or a good margin", regexp.MustCompile(`\(n1\)|group 0|Worst margin`).FindString(crashed), "")
}

func TestASoakTellsItsTimeItsPeakAndItsWorstCycle(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all, duration: 50s")
	worsening := func(call simulate.Call) simulate.Fault {
		if call.Verb == wire.Run && (call.Number == 9 || call.Number == 4 && call.Node == "n1") {
			return simulate.Slow
		}
		return simulate.NoFault
	}
	run := attempt{setup: setup, onCall: worsening, interruptAt: 24500 * time.Millisecond}.run(t)
	soak := run.Cases[0].Metrics.Soak
	contains(t, "the case's error", run.Cases[0].Error, "in cycle 8 ")
	equal(t, "the series' slowest point", soak.Series[8].TimeUS, soak.Sizes[1].TimeUS.Max)
	peak := max(soak.Sizes[0].BusBW.Max, soak.Sizes[1].BusBW.Max)
	says(t, plainReport(t, run), "The soak ran for 24.5s of the required 50s.", "| 3 | 00:00:04 (2000-01-01 UTC) | 4s |",
		fmt.Sprintf("Peak bus bandwidth: %.2f GB/s", peak))
	// The table of cases has the figure that the gate judged.
	says(t, summaryOf(t, run), fmt.Sprintf("in place   %.2f ", soak.Sizes[1].TimeUS.Max), "To go on: muster run")
}

func TestADeadNodeLeavesThePreflightOfTheOthers(t *testing.T) {
	nodes := map[string]simulate.Node{"n3": dead}
	run := attempt{setup: loadPlan(t, "'n[1-4]'", "all"), nodes: nodes, preflightOnly: true}.run(t)
	summary := summaryOf(t, run)
	says(t, summary, "passed  on 3 of 4 nodes", "--exclude n3 --shrink")
	both := summary + report.ErrorMessage(run, &report.SummaryOptions{})
	equal(t, "the times that the failure is told", strings.Count(both, "no route to host"), 1)
	contains(t, "the error without a summary", report.ErrorMessage(run, nil), "no route to host")

	diagnosed := attempt{setup: loadPlan(t, "'n[1-4]'", "6"), nodes: nodes, task: TaskDiagnose}.run(t)
	summary = summaryOf(t, diagnosed)
	says(t, summary, "--exclude n3\n") // The cluster has a spare.
	equal(t, "a list of what was not checked", strings.Contains(summary, "Not checked"), false)
	says(t, reportOf(t, diagnosed, schemas.HTML), `<th>n3</th><td class="h5 failed"`)
}

func TestManyFailuresAreFoldedAndNoneIsHidden(t *testing.T) {
	nodes := map[string]simulate.Node{}
	for i := 1; i <= 30; i++ {
		nodes[fmt.Sprint("n", i)] = slow
		nodes[fmt.Sprint("n", 40+i)] = crashing
	}
	nodes["n80"] = dead
	run := attempt{setup: acceptancePlan(t, "'n[1-90]'"), nodes: nodes}.run(t)
	summary := summaryOf(t, run)
	says(t, summary, "61 nodes at fault: n[1-30,41-70,80]", "alone: n[41-70]: ", "alone: n80 ")
	if lines := strings.Count(summary, "\n"); lines > 24 {
		t.Errorf("the summary has %d lines:\n%s", lines, summary)
	}
	says(t, plainReport(t, run), "| n[1-30] (30 nodes) | ✗ failed |", "| alone | n[41-70] (30 units) |", "| alone | n80 |")
	lines, err := csv.NewReader(strings.NewReader(reportOf(t, run, schemas.CSV))).ReadAll()
	noError(t, err)
	if len(lines) < len(run.Cases) {
		t.Errorf("the CSV has %d lines for %d cases", len(lines), len(run.Cases))
	}
}

func TestTheReportedConfigOfAPlanLoads(t *testing.T) {
	setup := loadPlan(t, "'n[1-4]'", "all, duration: 2s",
		"{name: alone, scope: node, run: {cycles: 1}}", "{name: soak}", "{name: tool, kind: command, command: 'true'}",
		"{name: search, kind: diagnose, validation: {profile: smoke}}", "{name: wires, kind: transport, transport: {tests: [zero_size]}}",
		"{name: inventory, kind: audit}")
	run := attempt{setup: setup, interruptAt: time.Millisecond}.run(t)
	text := regexp.MustCompile(`(?s)config.yaml</figcaption><pre><code>(.*?)</code>`).FindStringSubmatch(reportOf(t, run, schemas.HTML))[1]
	again, err := config.Load(config.Sources{ConfigText: html.UnescapeString(text), Hosts: "n[1-4]"})
	noError(t, err)
	for i, stage := range (attempt{setup: again, interruptAt: time.Millisecond}).run(t).Stages {
		equal(t, "the settings of "+stage.Name, stage.Settings, run.Stages[i].Settings)
	}
}

// An audit has no ranks, and a burn has one for each GPU, whatever the topology on record says.
func TestAuditsAndBurnsClaimNoRanks(t *testing.T) {
	for stages, want := range map[string]string{
		"{name: a, kind: audit}": "PASSED: 3 of 3 nodes passed the audit\n",
		"{name: a, kind: audit}, {name: b, kind: burn, duration: 1s}": "PASSED: 2 of 2 stages passed, on 3 nodes\n",
	} {
		text := "rccl: {artifacts: {output_dir: runs}, stages: [" + stages + "]}"
		setup, err := config.Load(config.Sources{ConfigFile: "config.yaml", ConfigText: text, Hosts: "n[1-3]"})
		noError(t, err)
		run := attempt{setup: setup}.run(t)
		says(t, summaryOf(t, run), want)
		if page := firstPage(t, run); strings.Contains(page, "3 ranks") {
			t.Errorf("the report claims one rank for each node:\n%s", page)
		}
	}
}

package runner

import (
	"strings"
	"testing"

	"muster/config"
	"muster/runner/internal/simulate"
	"muster/schemas"
)

// These tests resume a failed run after a change of the config or of the nodes, and without a repair.

func TestAPassUnderLooserLimitsSaysSo(t *testing.T) {
	nodes := map[string]simulate.Node{"n2": slow}
	strict := loadPlan(t, "'n[1-2]'", "all", "{name: whole}")
	loose := loadPlan(t, "'n[1-2]'", "all", "{name: whole, validation: "+strings.Replace(gated, "50", "500", 1)+"}")
	failed := attempt{setup: strict, nodes: nodes}.run(t)
	eased := attempt{setup: loose, resume: failed, nodes: nodes}.run(t)
	says(t, firstPage(t, eased), "PASSED.", "Limits were changed")
	says(t, summaryOf(t, eased), "Limits were changed")

	repaired := plainReport(t, attempt{setup: strict, resume: failed}.run(t))
	says(t, repaired, "↻ passed in attempt 2 (the stage failed in attempt 1)")
	equal(t, "a notice after a real repair", strings.Contains(repaired, "Limits were changed"), false)
}

func TestAPassUnderOtherSettingsSaysSoForEveryKindOfStage(t *testing.T) {
	for name, test := range map[string]struct {
		fault          simulate.Node
		before, easier string
	}{
		"audit": {simulate.Node{Kernel: "5.4.0"}, "kind: audit, expect: {kernel: {min: '6'}}", "kind: audit, expect: {kernel: {min: '5'}}"},
		"burn": {
			simulate.Node{Burn: simulate.BurnFaults{WrongTest: schemas.BurnGEMM}},
			"kind: burn, burn: {tests: [gemm, memory_bandwidth]}", "kind: burn, burn: {tests: [memory_bandwidth]}",
		},
		"fabric": {withPort(3, simulate.PortLate), "kind: fabric, fabric: {tests: [write, send_latency]}", "kind: fabric, fabric: {tests: [write]}"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := func(keys string) *config.Setup { return loadPlan(t, "'n[1-4]'", "all", "{name: one, "+keys+"}") }
			nodes := map[string]simulate.Node{"n2": test.fault}
			failed := attempt{setup: plan(test.before), nodes: nodes}.run(t)
			equal(t, "the first attempt", stagesOf(failed), "one failed")

			eased := attempt{setup: plan(test.easier), resume: failed, nodes: nodes}.run(t)
			says(t, firstPage(t, eased), "PASSED.", "Settings were changed")
			says(t, summaryOf(t, eased), "Settings were changed")

			// The attempt that moved the failure into the history still had the first settings.
			cutShort := attempt{setup: plan(test.before), resume: failed, nodes: nodes, killAt: workTime / 2}.run(t)
			says(t, firstPage(t, attempt{setup: plan(test.easier), resume: cutShort, nodes: nodes}.run(t)), "PASSED.", "Settings were changed")

			repaired := attempt{setup: plan(test.before), resume: failed}.run(t)
			equal(t, "a notice after a real repair", strings.Contains(plainReport(t, repaired), "were changed"), false)
			unfailed := attempt{setup: plan(test.easier), resume: attempt{setup: plan(test.before)}.run(t)}.run(t)
			equal(t, "a notice without a failure", strings.Contains(plainReport(t, unfailed), "were changed"), false)
		})
	}
}

func TestAPassWithoutTheNodeThatFailedSaysSo(t *testing.T) {
	plan := func(nodes string) *config.Setup {
		return loadPlan(t, nodes, "all", "{name: alone, scope: node, on_failure: exclude}", "{name: whole}")
	}
	for _, fault := range []simulate.Node{slow, dead} {
		failed := attempt{setup: plan("'n[1-4]'"), nodes: map[string]simulate.Node{"n2": fault}}.run(t)
		for _, nodes := range []string{"n1, n3, n4", "n1, n5, n3, n4"} {
			run := attempt{setup: plan(nodes), resume: failed}.run(t)
			says(t, firstPage(t, run), "PASSED.", "Nodes were removed. An earlier attempt tested n2, which")
			says(t, summaryOf(t, run), "Nodes were removed")
		}
		repaired := attempt{setup: plan("'n[1-4]'"), resume: failed}.run(t)
		equal(t, "a notice after a repair", strings.Contains(plainReport(t, repaired), "were removed"), false)
	}
}

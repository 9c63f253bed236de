package runner

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"muster/artifacts/report"
	"muster/runner/internal/node/workload/fabric"
	"muster/runner/internal/simulate"
	"muster/runner/verdict"
	"muster/schemas"
)

func withPort(rail int, fault simulate.PortFault) simulate.Node {
	return simulate.Node{Ports: map[int]simulate.PortFault{rail: fault}}
}

func fabricOn(t *testing.T, hosts, keys string, nodes map[string]simulate.Node) attempt {
	setup := loadPlan(t, hosts, "all", "{name: links, kind: fabric, on_failure: exclude, fabric: {"+keys+"}}", "{name: whole}")
	return attempt{setup: setup, nodes: nodes}
}

// faultyPorts words the ports of each distinct fault, as in "n3/mlx5_2:1".
func faultyPorts(view schemas.StageView) string {
	var texts []string
	for _, fault := range view.Units[0].Fabric.Faults {
		var ports []string
		for _, port := range fault.Ports {
			ports = append(ports, port.Node+"/"+port.Port)
		}
		if text := strings.Join(ports, "+"); len(texts) == 0 || texts[len(texts)-1] != text {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, ", ")
}

func TestAHealthyFabricPasses(t *testing.T) {
	for _, hosts := range []string{"'n[1-2]'", "'n[1-3]'", twoRacks} {
		run := fabricOn(t, hosts, "memory: [host, gpu], reach: mesh", nil).run(t)
		equal(t, hosts, stagesOf(run), "links passed, whole passed")
		unit := stageOf(t, run, "links").Units[0]
		equal(t, "the tests", len(unit.Fabric.Tests), 1+2*6+3)
		nodes := len(unit.Nodes)
		if pairs := nodes * (nodes - 1) / 2 * 64; unit.Fabric.Tests[0].Pairs < pairs {
			t.Errorf("a mesh of %d pairs took only %d connections", pairs, unit.Fabric.Tests[0].Pairs)
		}
		for _, test := range unit.Fabric.Tests {
			want := map[bool]float64{false: 385, true: 770}[test.Test.BothWays()]
			if got := test.Values[0]; test.Test != schemas.FabricReachable && !test.Test.Latency() && (got < 0.95*want || got > 1.05*want) {
				t.Errorf("%v has %v, want about %v", test, got, want)
			}
		}
	}
}

func TestABadPortIsNamedAndOnlyItsNodeExcluded(t *testing.T) {
	for fault, check := range map[simulate.PortFault]schemas.CheckName{
		simulate.PortDown: schemas.CheckFabricReach, simulate.PortDead: schemas.CheckFabricReach, simulate.PortCorrupts: schemas.CheckFabricData,
		simulate.PortSlow: schemas.CheckFabricBandwidth, simulate.PortLate: schemas.CheckFabricLatency,
		simulate.PortWithoutGPUMemory: schemas.CheckFabricGPUMemory,
	} {
		for _, hosts := range []string{"'n[1-3]'", "'n[1-9]'"} {
			t.Run(fmt.Sprint(fault, " ", hosts), func(t *testing.T) {
				const keys = "tests: [write, send_both, read_latency], memory: [host, gpu], min_rate_share: 0"
				run := fabricOn(t, hosts, keys, map[string]simulate.Node{"n3": withPort(2, fault)}).run(t)
				view := stageOf(t, run, "links")
				equal(t, "the stages", stagesOf(run), "links failed, whole passed")
				equal(t, "the ports", faultyPorts(view), "n3/mlx5_2:1")
				equal(t, "the check", view.Units[0].Fabric.Faults[0].Check, check)
				equal(t, "excluded", run.Stages[0].Excluded, []string{"n3"})
			})
		}
	}
}

func TestTwoNodesCannotTellTheEnd(t *testing.T) {
	for _, fault := range []simulate.PortFault{simulate.PortDead, simulate.PortSlow, simulate.PortCorrupts} {
		view := stageOf(t, fabricOn(t, "'n[1-2]'", "tests: [write]", map[string]simulate.Node{"n2": withPort(5, fault)}).run(t), "links")
		equal(t, "the ports", faultyPorts(view), "n1/mlx5_5:1+n2/mlx5_5:1")
		equal(t, "at fault", verdict.FailedNodes(view), []string{"n1", "n2"})
	}
}

func TestWhatAllPortsShareFailsNoNode(t *testing.T) {
	for _, keys := range []string{"tests: [write], limits: {write: 399}", "tests: [send_latency], limits: {send_latency: 2}", "tests: [read], min_rate_share: 0.999"} {
		run := fabricOn(t, "'n[1-6]'", keys, nil).run(t)
		equal(t, keys, stagesOf(run), "links failed, whole passed")
		equal(t, "excluded", run.Stages[0].Excluded, nil)
	}
	dead := map[string]simulate.Node{}
	for i := range 6 {
		dead[fmt.Sprint("n", i+1)] = withPort(1, simulate.PortDead)
	}
	run := fabricOn(t, "'n[1-6]'", "tests: [write]", dead).run(t)
	equal(t, "a dead rail", stagesOf(run), "links failed, whole passed")
	equal(t, "excluded", run.Stages[0].Excluded, nil)
}

func TestAFabricThatWasNotMeasuredDoesNotPass(t *testing.T) {
	without := simulate.Node{NoVerbs: true}
	for name, a := range map[string]attempt{
		"no verbs":                fabricOn(t, "'n[1-2]'", "tests: [write]", map[string]simulate.Node{"n1": without, "n2": without}),
		"no verbs on one node":    fabricOn(t, "'n[1-4]'", "tests: [write]", map[string]simulate.Node{"n2": without}),
		"one node":                fabricOn(t, "n1", "tests: [write]", nil),
		"nothing to compare with": fabricOn(t, "'n[1-2]'", "tests: [send_latency]", nil),
	} {
		status := a.run(t).Stages[0].Status
		if status != schemas.StageError && status != schemas.StageInconclusive {
			t.Errorf("%s: the stage is %s, want no verdict", name, status)
		}
	}
	interrupted := fabricOn(t, "'n[1-4]'", "tests: [write, read]", nil)
	interrupted.interruptAt = 30 * time.Second
	run := interrupted.run(t)
	equal(t, "interrupted", run.Summary.OverallStatus, schemas.RunInterrupted)
	equal(t, "the faults", faultyPorts(stageOf(t, run, "links")), "")
}

func TestANodeThatBreaksInTheFabricStageIsAloneAtFault(t *testing.T) {
	for _, fault := range []simulate.Fault{simulate.Crash, simulate.Hang, simulate.Die} {
		a := fabricOn(t, "'n[1-5]'", "tests: [write]", nil)
		a.onCall = func(call simulate.Call) simulate.Fault {
			if call.Node == "n2" && call.Kind == fabric.Move.Kind && call.Number == 6 {
				return fault
			}
			return simulate.NoFault
		}
		run := a.run(t)
		equal(t, string(fault), stagesOf(run), "links failed, whole passed")
		equal(t, "excluded", run.Stages[0].Excluded, []string{"n2"})
	}
	run := fabricOn(t, "'n[1-5]'", "tests: [write]", map[string]simulate.Node{"n4": dead}).run(t)
	equal(t, "an unreachable node", run.Stages[0].Excluded, []string{"n4"})
}

func TestADiagnosisTellsASlowNICFromASlowGPU(t *testing.T) {
	for says, ports := range map[string]map[int]simulate.PortFault{"is slow without the GPU": {1: simulate.PortSlow}, "look at the GPU": nil} {
		nodes := map[string]simulate.Node{"n3": {SlowRail: new(1), ShowsPCI: true, Ports: ports}}
		run := attempt{setup: loadPlan(t, "'n[1-6]'", "all", "{name: search, kind: diagnose, validation: {profile: smoke}}"), nodes: nodes}.run(t)
		suspects := stageOf(t, run, "search").Diagnosis.Suspects
		equal(t, "the suspects", len(suspects), 1)
		equal(t, "its GPU", suspects[0].GPU.BusID, "0000:15:00.0")
		contains(t, "the evidence", strings.Join(suspects[0].Evidence, "\n"), says)
	}
}

func TestTheRecordOfAFabricStaysSmall(t *testing.T) {
	const nodes, allowedForEach = 32, 6_000_000 / 1024
	run := fabricOn(t, fmt.Sprintf("'n[1-%d]'", nodes), "memory: [host, gpu]", nil).run(t)
	size := func() int {
		text, err := json.MarshalIndent(run, "", "  ")
		noError(t, err)
		return len(text)
	}
	with := size()
	run.Stages[0].Units[0].Fabric = nil
	each := (with - size()) / nodes
	t.Logf("%d bytes a node", each)
	if each > allowedForEach {
		t.Errorf("the result takes %d bytes a node, and may take %d", each, allowedForEach)
	}
}

func TestEveryReportNamesTheBadPorts(t *testing.T) {
	nodes := map[string]simulate.Node{"n3": withPort(2, simulate.PortSlow), "n5": withPort(7, simulate.PortDown)}
	run := attempt{setup: loadPlan(t, "'n[1-8]'", "all", "{name: links, kind: fabric, fabric: {tests: [write, send_latency]}}"), nodes: nodes}.run(t)
	texts := map[string]string{}
	for _, format := range schemas.ReportFormat("").Choices() {
		var text strings.Builder
		noError(t, report.Write(&text, run, schemas.ReportFormat(format)))
		texts[format] = text.String()
	}
	var terminal strings.Builder
	noError(t, report.WriteSummary(&terminal, run, report.SummaryOptions{}))
	texts["terminal"] = terminal.String()
	for format, text := range texts {
		// Markdown sets the names of ports as code.
		text = strings.ReplaceAll(text, "`", "")
		contains(t, format, text, "port mlx5_2:1 on rail 2 has")
		contains(t, format, text, "port mlx5_7:1 is DOWN")
	}
	contains(t, "the map", texts["html"], "write by node and rail")
}

func TestEachNodeOfAFabricGetsItsOwnCause(t *testing.T) {
	nodes := map[string]simulate.Node{"n3": withPort(2, simulate.PortCorrupts), "n7": withPort(5, simulate.PortSlow)}
	run := fabricOn(t, "'n[1-9]'", "tests: [write]", nodes).run(t)
	says(t, firstPage(t, run), "n3: failed the fabric data check, in stage links.", "n7: missed the fabric bandwidth limit by")
	says(t, plainReport(t, run),
		"| n7 | ✗ failed | ✗ failed (missed the fabric bandwidth limit)", "n3 failed the fabric data check; n7 missed the fabric bandwidth limit by")
}

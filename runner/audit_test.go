package runner

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"muster/runner/internal/simulate"
	"muster/runner/regression"
	"muster/schemas"
)

func withHardware(change func(*schemas.Audit)) map[string]simulate.Node {
	return map[string]simulate.Node{"n2": {Hardware: change}}
}

// unitEvidence has the reasons of a unit's failed checks, and all its notes.
func unitEvidence(unit schemas.Unit) string {
	var texts []string
	for _, check := range unit.Checks {
		if check.Status == schemas.Failed {
			texts = append(texts, check.Reason)
		}
		texts = append(texts, check.Notes...)
	}
	return strings.Join(texts, "\n")
}

func TestAnAuditHoldsEachNodeToTheOthers(t *testing.T) {
	for name, test := range map[string]struct {
		change       func(*schemas.Audit)
		expect       string
		status, says string
	}{
		"healthy":       {change: func(*schemas.Audit) {}, status: "passed"},
		"GPU off bus":   {change: func(a *schemas.Audit) { a.GPUs = a.GPUs[1:] }, status: "failed", says: "gpu_count is 7, but 8 on 2 of 3 nodes"},
		"no GPU at all": {change: func(a *schemas.Audit) { a.GPUs = nil }, status: "failed", says: "gpu_count is 0"},
		"port down":     {change: func(a *schemas.Audit) { a.NICs[3].Unused = true }, status: "failed", says: "nic_count is 7"},
		"less memory":   {change: func(a *schemas.Audit) { a.Host.MemoryBytes -= 64 << 30 }, status: "failed", says: "memory is 1.91 TiB, but 1.97 TiB"},
		"more memory":   {change: func(a *schemas.Audit) { a.Host.MemoryBytes *= 2 }, status: "passed", says: "memory is 3.94 TiB"},
		"partition":     {change: func(a *schemas.Audit) { a.GPUs[1].Partition = "CPX/NPS1" }, status: "failed", says: "(serial 690000000101) is CPX"},
		"link down":     {change: func(a *schemas.Audit) { a.GPUs[1].Counters[schemas.LinksUp] = 6 }, status: "failed", says: "6 links up, but 7"},
		"firmware":      {change: func(a *schemas.Audit) { a.GPUs[1].Firmware["mec"] = "150" }, status: "passed", says: "is mec=150, but mec=177"},
		"boot line":     {change: func(a *schemas.Audit) { a.Host.KernelCmdline = "pci=realloc=off,bfsort" }, status: "passed", says: "but iommu=pt"},
		"allowed":       {change: func(a *schemas.Audit) { a.GPUs = a.GPUs[4:] }, expect: "gpu_count: [4, 8], gpu_numa_node: [0, 1]", status: "passed"},
		"expected": {
			change: func(a *schemas.Audit) { a.Host.KernelCmdline = "ro" }, expect: "kernel_cmdline: [iommu=pt]",
			status: "failed", says: "kernel_cmdline does not meet iommu=pt",
		},
		"one GPU unread": {change: func(a *schemas.Audit) { a.GPUs[7].VBIOS = "" }, expect: "gpu_vbios: 113-*", status: "inconclusive"},
		"hidden GPU":     {change: func(a *schemas.Audit) { a.GPUs[7].Unread = "hidden" }, expect: "gpu_count: {min: 7}", status: "inconclusive"},
		"no NVML": {change: func(a *schemas.Audit) {
			for i := range a.GPUs {
				a.GPUs[i].Unread = "no library"
			}
		}, status: "error"},
		"other kind of node": {change: func(a *schemas.Audit) {
			a.GPUs = a.GPUs[:1]
			a.GPUs[0].Model = "MI210"
		}, status: "passed", says: "is MI210"},
	} {
		t.Run(name, func(t *testing.T) {
			setup := loadPlan(t, "n1, n2, n3", "all", "{name: audit, kind: audit, expect: {"+test.expect+"}}")
			run := attempt{setup: setup, task: TaskRun, nodes: withHardware(test.change)}.run(t)
			view := stageOf(t, run, "audit")
			equal(t, "the units", unitsOf(view), "n1 passed, n2 "+test.status+", n3 passed")
			equal(t, "the run passes", run.Summary.OverallStatus == schemas.RunPassed, test.status == "passed")
			contains(t, "the evidence", unitEvidence(view.Units[1]), test.says)
			equal(t, "the evidence on a healthy node", unitEvidence(view.Units[0]), "")
		})
	}
}

func TestLinksThatAreAllDownLeaveAGap(t *testing.T) {
	setup := loadPlan(t, "n2", "all", "{name: audit, kind: audit}")
	run := attempt{setup: setup, task: TaskRun, nodes: withHardware(func(a *schemas.Audit) {
		for _, gpu := range a.GPUs {
			gpu.Counters[schemas.LinksUp] = 0
		}
	})}.run(t)
	gap := func(check schemas.Check) bool {
		return check.Name == schemas.CheckGPULinks && check.Status == schemas.NotChecked && !check.Inapplicable
	}
	equal(t, "gpu_links is a gap", slices.ContainsFunc(run.Stages[0].Units[0].Checks, gap), true)
}

func TestOfTwoNodesTheOneWithLessFails(t *testing.T) {
	setup := loadPlan(t, "n2, n1", "all", "{name: audit, kind: audit, on_failure: exclude}", "{name: later, scope: node}")
	run := attempt{setup: setup, task: TaskRun, nodes: withHardware(func(a *schemas.Audit) { a.GPUs = a.GPUs[1:] })}.run(t)
	equal(t, "the audit", unitsOf(stageOf(t, run, "audit")), "n2 failed, n1 passed")
	equal(t, "the later stage", unitsOf(stageOf(t, run, "later")), "n1 passed")
}

func TestAChangedPartIsTestedAgainInEveryStageAndListed(t *testing.T) {
	setup := loadPlan(t, "n1, n2", "all", "{name: audit, kind: audit}", "{name: each, scope: node}", "{name: last}")
	first := attempt{setup: setup, task: TaskRun}
	first.flags.Only = []string{"audit", "each"}
	before := first.run(t)
	for want, change := range map[string]func(*schemas.Audit){
		"GPU 0000:25:00.0 swapped":   func(a *schemas.Audit) { a.GPUs[2].Serial = "new" },
		"GPU 0000:25:00.0 gpu_vbios": func(a *schemas.Audit) { a.GPUs[2].VBIOS = "113-M3000100-103" },
		"NIC mlx5_1 swapped":         func(a *schemas.Audit) { a.NICs[1].GUID = "new" },
		"host bios":                  func(a *schemas.Audit) { a.Host.BIOS = "3.3" },
		"NIC mlx5_0 moved, NIC mlx5_1 moved": func(a *schemas.Audit) {
			a.NICs[0].GUID, a.NICs[1].GUID = a.NICs[1].GUID, a.NICs[0].GUID
		},
	} {
		after := attempt{setup: setup, task: TaskRun, resume: before, nodes: withHardware(change)}.run(t)
		for _, name := range []string{"audit", "each"} {
			view := stageOf(t, after, name)
			equal(t, want+": the attempts of "+name, []int{view.Units[0].Attempt, view.Units[1].Attempt}, []int{1, 2})
		}
		isMajority := func(check schemas.Check) bool { return check.Name == schemas.CheckMajority }
		checks := stageOf(t, after, "audit").Units[0].Checks
		equal(t, "the place of the only check of the majority", slices.IndexFunc(checks, isMajority), len(checks)-1)

		var changes []string
		for _, change := range regression.CompareAudits([]*schemas.Run{before}, []*schemas.Run{after}).Changes {
			changes = append(changes, change.Part+" "+change.What)
		}
		equal(t, "the changes", strings.Join(changes, ", "), want)
	}
}

func TestAnAuditWithoutRootShowsNoSwap(t *testing.T) {
	setup := loadPlan(t, "n2", "all", "{name: audit, kind: audit}")
	asRoot := attempt{setup: setup, task: TaskRun}.run(t)
	asUser := attempt{setup: setup, task: TaskRun, nodes: withHardware(func(a *schemas.Audit) {
		a.Host.Serial = ""
		a.NICs[0].Serial = ""
		a.NICs[0].ACS = nil
		a.GPUs[0].TemperatureC++
	})}.run(t)
	equal(t, "the comparison", *regression.CompareAudits([]*schemas.Run{asRoot}, []*schemas.Run{asUser}), schemas.AuditComparison{Nodes: 1})
}

func TestAThousandAuditedNodesAddLittleToTheRecord(t *testing.T) {
	const nodes, limit = 16, 12e6
	setup := loadPlan(t, fmt.Sprintf("'n[1-%d]'", nodes), "all", "{name: audit, kind: audit, expect: {gpu_count: 8}}")
	run := attempt{setup: setup, task: TaskRun}.run(t)
	text, err := json.MarshalIndent(schemas.Run{Stages: run.Stages}, "", " ")
	noError(t, err)
	if bytes := len(text) * 1024 / nodes; bytes > limit {
		t.Errorf("1,024 nodes would add %d bytes", bytes)
	} else {
		t.Logf("1,024 nodes add %d bytes", bytes)
	}
}

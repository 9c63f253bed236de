package main

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// audit runs `muster audit`, with a stage that has these keys, or with no config at all.
func (b *bed) audit(keys string) *outcome {
	b.Helper()
	// The flag takes the place of the config among the arguments.
	config := "--note=no config"
	if keys != "" {
		stage := strings.ReplaceAll("name: audit\nkind: audit\n"+strings.TrimSpace(keys), "\n", "\n      ")
		config = b.write("audit.yaml", "rccl:\n  artifacts: {output_dir: runs, reports: [csv, html]}\n  stages:\n    - "+stage+"\n")
	}
	return b.prepareRun("audit", config).start().finish()
}

func (o *outcome) unitCheck(unit int, name schemas.CheckName, status schemas.CheckStatus) schemas.Check {
	o.Helper()
	checks := o.Stages[0].Units[unit].Checks
	i := slices.IndexFunc(checks, func(check schemas.Check) bool { return check.Name == name })
	o.expect(i >= 0 && checks[i].Status == status, "want %s %s, got %s", name, status, asJSON(checks))
	return checks[i]
}

var buildNVML sync.Once

// withNVML gives the node two stand-in GPUs. Files in the bed's directory change the second; see nvml.c.
func (b *bed) withNVML() *bed {
	testbed.NeedNoGPU(b)
	library := filepath.Join(buildDir, "nvml.so")
	compiler := testbed.Program(b, "cc")
	buildNVML.Do(func() {
		testbed.Command(b, compiler, "-Wall", "-Werror", "-shared", "-fPIC", "testdata/nvml/nvml.c", "-o", library)
	})
	b.env = append(b.env, "MUSTER_NVML_LIBRARY="+library, "NVML_STATE="+b.dir)
	return b
}

func TestAnAuditHoldsThisMachineToItsOwnDescription(t *testing.T) {
	b := parallelBed(t).withNVML()
	first := b.audit("").exits(0).says("1 of 1 node passed the audit", "a wrong value passes")
	host := first.Stages[0].Units[0].Audit.Host
	first.expect(host.Kernel == first.Cluster.Nodes[0].Kernel && host.CUDA == "12.8", "got %s", asJSON(host))

	block := b.muster("expect", first.runDir).exits(0).says("gpu_count: 2", "gpu_vbios: 96.00.99.00.0D", "kernel: ").stdout
	second := b.audit(block).exits(0)
	second.unitCheck(0, schemas.CheckExpect, schemas.Passed)
	register := testbed.Read(t, second.runDir+"/register.csv")
	second.expect(strings.Contains(register, ",GPU,ffff:01:00.0,Stand-in <b>,,1652,,96.00.99.00.0D,"), "got %s", register)
	second.expect(b.muster("register", second.runDir).exits(0).stdout == register, "the command prints another register")
	page := testbed.Read(t, second.runDir+"/report.html")
	second.expect(strings.Contains(page, "1652") && !strings.Contains(page, "Stand-in <b>"), "the report lacks the serial, or has markup")

	b.audit("expect: {gpu_count: 8, kernel: {below: 2}, gpu_links: 18}").exits(1).
		says("gpu_count is 2, but should be 8", "should be below 2", "gpu_links of GPU")
	b.audit("expect: {gpu_count: 2, gpu_power_limit_w: 700}").exits(3).says("gpu_power_limit_w", "cannot be read")
}

func TestAnAuditFindsAFaultyGPUUnasked(t *testing.T) {
	t.Parallel()
	for file, test := range map[string]struct{ content, says string }{
		"uncorrected": {"2", "GPU ffff:01:00.0 (serial 1652): 2 uncorrectable ECC errors"},
		"lost":        {"1", "GPU is lost (NVML error 15)"},
		"throttle":    {"64", "thermal"},
		"crash":       {"1", "the process that reads the hardware has ended early"},
	} {
		t.Run(file, func(t *testing.T) {
			b := parallelBed(t).withNVML()
			b.write(file, test.content)
			o := b.audit("").exits(1).says(test.says)
			b.muster("expect", o.runDir).exits(2)
		})
	}
}

func TestAHungDriverEndsTheAuditAndLeavesNoProcess(t *testing.T) {
	b := parallelBed(t).withNVML()
	b.write("hang", "1")
	b.audit("run: {timeouts: {init: 3s}}").exits(1).says("the audit did not end", "timeouts.init")
}

func TestASwappedGPUShowsInCompareAndIsRedoneByResume(t *testing.T) {
	b := parallelBed(t).withNVML()
	config := b.write("plan.yaml", "rccl: {artifacts: {output_dir: runs}, stages: [{name: a, kind: audit}, {name: c, kind: command, command: 'true'}]}")
	first := b.prepareRun("run", config, "--stage", "a").start().finish().exits(3)
	same := b.prepareRun("run", config, "--resume", first.runDir, "--stage", "c").start().finish()
	same.expect(len(same.Stages[0].Attempts) == 0, "an unchanged node was audited again")

	b.write("serial", "999")
	swapped := b.prepareRun("run", config, "--resume", same.runDir).start().finish().exits(0)
	for _, stage := range swapped.Stages {
		swapped.expect(len(stage.Attempts) == 1 && strings.Contains(stage.Attempts[0].Reason, "its GPUs"), "got %s", asJSON(stage.Attempts))
	}
	b.muster("compare", first.runDir, swapped.runDir).exits(0).says("swapped", "1652", "999", "on 1 of the 1 node")
	b.muster("compare", first.runDir, same.runDir, "--format", "markdown").exits(0).says("on 0 of the 1 node")
}

func TestOnlyUncorrectableErrorsDuringACaseFailIt(t *testing.T) {
	t.Parallel()
	for file, status := range map[string]schemas.CheckStatus{"corrected": schemas.Passed, "uncorrected": schemas.Failed, "lost": schemas.Failed} {
		t.Run(file, func(t *testing.T) {
			b := parallelBed(t).withNVML()
			b.write("uncorrected", "5") // What was there before the run is the audit's matter.
			p := b.start(spec{ranks: 2, perNode: 2, standIn: schemas.NCCL, script: "export STANDIN_FAULT=pause@warmup@1"})
			b.awaitFault()
			b.write(file, "6")
			b.resume()
			o := p.finish()
			check := o.check(schemas.CheckGPUCounters, status)
			o.expect(strings.Contains(asJSON(check), "GPU ffff:01:00.0 (serial 1652)"), "got %s", asJSON(check))
			o.expect((o.code == 0) == (status == schemas.Passed), "the exit code is %d", o.code)
		})
	}
}

func TestSlowAHungDriverDoesNotHoldUpACase(t *testing.T) {
	slowTest(t)
	b := newBed(t).withNVML()
	p := b.start(spec{ranks: 2, perNode: 2, standIn: schemas.NCCL, script: "export STANDIN_FAULT=pause@warmup@1"})
	b.awaitFault()
	b.write("hang", "1")
	b.resume()
	o := p.finish()
	check := o.check(schemas.CheckGPUCounters, schemas.NotChecked)
	o.expect(strings.Contains(check.Reason, "did not answer within 5s"), "got %s", check.Reason)
}

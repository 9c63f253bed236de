package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func TestThePreflightListsEveryProblemTogether(t *testing.T) {
	b := parallelBed(t).overSSH(0)
	plugin := b.write("librccl-net-site.so", "")
	// The script makes the differences, so they are not declared.
	script := fmt.Sprintf(`export NCCL_NET_PLUGIN=%q
case $ODD in
  gpus) export STANDIN_GPUS=1 ;;
  same) export STANDIN_SAME_GPU=1 STANDIN_MEMORY=5000000 ;;
  software) export STANDIN_VERSION=22707 STANDIN_ARCH=gfx90a NCCL_PROTO=LL NCCL_NET_PLUGIN=none ;;
  files) ulimit -n 200; export NCCL_SOCKET_IFNAME=eth7 STANDIN_MODEL=Other ;;
  script) return 1 ;;
esac`, plugin)
	b.nodes("", "env: {ODD: gpus}", "env: {ODD: same}", "env: {ODD: software}", "env: {ODD: files}", "env: {ODD: script}", "host: 127.0.0.9", "env: {NCCL_ALGO: Tree}")
	b.write("cluster.yaml", strings.ReplaceAll(testbed.Read(t, b.path("cluster.yaml")), "allow_shared_nodes: true", ""))
	o := b.prepareRun("preflight", b.config(spec{ranks: 16, perNode: 2, standIn: schemas.RCCL, script: script})).start().finish()

	o.exits(3).statuses(skipped).says("is the same machine as n1", "shows 1 GPU,", "rccl 2.27.7, but rccl 2.21.5 on 5 of 6 nodes", "connection refused")
	o.check(schemas.CheckReachable, schemas.Failed, "n7")
	o.check(schemas.CheckEnvScript, schemas.Failed, "n6")
	o.check(schemas.CheckGPUs, schemas.Failed, "n2", "n3")
	o.check(schemas.CheckMemory, schemas.Failed, "n3")
	o.check(schemas.CheckOpenFiles, schemas.Failed, "n5")
	for _, name := range []schemas.CheckName{schemas.CheckLibrary, schemas.CheckNetPlugin, schemas.CheckGPUModel, schemas.CheckVariables} {
		o.check(name, schemas.Failed, "n4")
	}
	o.says(`n5: NCCL_SOCKET_IFNAME is "eth7"`, "n5: the GPU is Other")
	o.check(schemas.CheckDriver, schemas.NotChecked)
}

func TestThePreflightAloneRunsNoCase(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	o := b.prepareRun("preflight", b.config(spec{perNode: 1, standIn: schemas.RCCL, script: "ulimit -S -n 100"})).start().finish()
	o.exits(0).statuses(skipped).check(schemas.CheckOpenFiles, schemas.Passed)
	o.check(schemas.CheckDistinctNodes, schemas.NotChecked)
}

func TestACasesOwnVariablesSpoilOnlyThatCase(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("", "env: {STANDIN_VERSION: 22707}")
	o := b.run(spec{perNode: 1, standIn: schemas.RCCL, matrix: `kind: variants, cases: [
		{name: same, env: {STANDIN_VERSION: 22105}}, {name: differing, env: {A: b}}, {name: nothing, env: {LD_LIBRARY_PATH: /nowhere}}]`})
	o.exits(1).statuses(passed, failed, failed).blames(o.Cases[1].Failure, "n2", -1, schemas.PhaseInit)

	o = b.nodes("").run(spec{standIn: schemas.RCCL, matrix: "kind: variants, cases: [{name: broken, env: {STANDIN_GPUS: 0}}, {name: good}]"})
	o.exits(1).statuses(failed, passed)
}

func TestARequiredTransport(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("env: {STANDIN_NETWORK: IB}", "")
	s := spec{perNode: 1, standIn: schemas.RCCL, checks: "transport: rdma"}
	o := b.run(s).exits(1).says("the library chose Socket, not rdma")
	o.check(schemas.CheckTransport, schemas.Failed, "n2")
	o.expect(fmt.Sprint(o.Cases[0].Observed.Transports) == "[IB Socket]" && !strings.Contains(o.everythingWritten(), "NCCL INFO"), "got %s", asJSON(o.Cases[0]))

	s.script = "export STANDIN_NETWORK=IB-CAST"
	b.run(s).exits(0).check(schemas.CheckTransport, schemas.Passed)
	s.script += " NCCL_DEBUG_FILE=/dev/null"
	b.run(s).exits(1).says("could not be made")
}

func TestKernelErrorsAreBlamedOnTheirOwnCase(t *testing.T) {
	b := parallelBed(t)
	const xid = "NVRM: Xid (PCI:0000:18:00): 79, pid=1, GPU has fallen off the bus."
	log := b.write("kmsg", "3,1,1,-;"+xid+" (before the run)\n")
	counter := b.write("class/infiniband/mlx5_0/ports/1/counters/link_downed", "7\n")
	b.mounted("mount --bind kmsg /dev/kmsg; mount --bind class /sys/class")
	during := func(checks string, happen func()) *outcome {
		p := b.start(spec{
			standIn: schemas.RCCL, checks: checks,
			matrix: "kind: variants, cases: [{name: a}, {name: b, env: {STANDIN_FAULT: pause@timed@0}}, {name: c, env: {C: c}}]",
		})
		b.awaitFault()
		happen()
		b.resume()
		return p.finish()
	}
	logXid := func() {
		file, err := os.OpenFile(log, os.O_APPEND|os.O_WRONLY, 0)
		testbed.Must(t, err)
		defer file.Close()
		_, err = file.WriteString("3,2,2,-;" + xid + "\n")
		testbed.Must(t, err)
	}

	during("ignore: []", logXid).exits(1).statuses(passed, failed, passed).says("kernel_log: localhost: " + xid)
	o := during("ignore: [], ignore_kernel_log: ['Xid .*: 79,']", logXid).exits(0)
	o.expect(strings.Contains(asJSON(o.Cases[1].Checks), "ignored by the config: "+xid), "got %s", asJSON(o.Cases[1].Checks))
	during("ignore: []", func() { testbed.Write(t, counter, "9\n") }).exits(1).statuses(passed, failed, passed).says("link_downed of port mlx5_0:1 grew by 2")
}

func TestACheckThatCannotBeMadeFailsOnlyIfRequired(t *testing.T) {
	b := parallelBed(t)
	b.run(spec{}).exits(0).check(schemas.CheckGPUs, schemas.NotChecked)
	o := b.run(spec{checks: "require: [gpus]"}).exits(3)
	o.expect(o.check(schemas.CheckGPUs, schemas.Failed).Required, "run.json does not say that it was required")
}

func TestAPluginOrPreloadThatNoNodeHasFailsThePreflight(t *testing.T) {
	b := parallelBed(t)
	script := "export NCCL_NET_PLUGIN=librccl-absent.so LD_PRELOAD=" + b.path("absent.so")
	o := b.prepareRun("preflight", b.config(spec{standIn: schemas.RCCL, script: script})).start().finish()
	check := o.exits(3).says("names librccl-absent.so, which was not found").check(schemas.CheckNetPlugin, schemas.Failed, "localhost")
	o.expect(len(check.Findings) == 2, "want a finding for each file, got %s", asJSON(check))
}

func TestTheTrafficClassAndListedVariablesMustAgree(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("", "", "env: {ODD: 1}")
	s := spec{
		ranks: 3, perNode: 1, standIn: schemas.RCCL, checks: "must_agree: [OMP_NUM_THREADS]",
		script: `export NCCL_IB_TC=96 OMP_NUM_THREADS=20; if [ "$ODD" ]; then NCCL_IB_TC=0 OMP_NUM_THREADS=14; fi`,
	}
	o := b.prepareRun("preflight", b.config(s)).start().finish()
	var got []string
	for _, finding := range o.exits(3).check(schemas.CheckVariables, schemas.Failed, "n3").Findings {
		got = append(got, strings.Join([]string{finding.Node, finding.Subject, finding.Expected, finding.Found}, " "))
	}
	o.expect(fmt.Sprint(got) == `[n3 NCCL_IB_TC 96 0 n3 OMP_NUM_THREADS "20" "14"]`, "got %q", got)

	s.checks = "must_agree: [NCCL_SECRET]"
	b.muster("validate", b.config(s)).exits(2).says("NCCL_SECRET looks like a secret")
}

func TestACaseThatNamesAMissingPluginFailsAloneWhereverItStands(t *testing.T) {
	const broken = "env: {NCCL_NET_PLUGIN: absent}"
	b := parallelBed(t)
	o := b.run(spec{standIn: schemas.RCCL, matrix: "kind: variants, cases: [{name: a, " + broken + "}, {name: b}, {name: c, " + broken + "}]"})
	o.exits(1).statuses(failed, passed, failed)
	for _, i := range []int{0, 2} {
		o.expect(strings.Contains(o.Cases[i].Error, "names absent, which was not found"), "case %d has the error %q", i, o.Cases[i].Error)
	}
}

func TestTheLibrarysChoicesAndWarningsReachTheTerminal(t *testing.T) {
	testbed.NeedNoRDMADevice(t)
	b := parallelBed(t).overSSH(0).nodes("", "", "env: {ODD: 1}")
	script := `export STANDIN_NETWORK=IB
if [ "$ODD" ]; then export STANDIN_NETWORK=Socket STANDIN_CHATTY=$'x\nn3:1:1 [0] init.cc:1 NCCL WARN Missing "iommu=pt"'; fi`
	o := b.run(spec{ranks: 3, perNode: 1, standIn: schemas.RCCL, script: script})
	o.exits(0).says("n3: the network is Socket, but IB on 2 of 3 nodes", `n3: the library warns: Missing "iommu=pt"`)
}

func TestAPluginThatIsFoundButNeverLoadedFailsTheCase(t *testing.T) {
	b := parallelBed(t)
	script := "export NCCL_NET_PLUGIN=" + b.write("librccl-net-site.so", "no shared library")
	b.run(spec{standIn: schemas.RCCL, script: script}).exits(1).says("which the library did not load")
}

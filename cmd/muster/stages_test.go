package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/runner/verdict"
	"muster/schemas"
)

func stages(entries ...string) string { return "stages: [" + strings.Join(entries, ", ") + "]" }

// unitsAre wants a stage's units to be as in "n1+n2 passed, n3+n4 failed".
func (o *outcome) unitsAre(stage int, want string) *outcome {
	o.Helper()
	var got []string
	for _, unit := range o.Stages[stage].Units {
		got = append(got, strings.Join(unit.Nodes, "+")+" "+string(unit.Status))
	}
	o.expect(strings.Join(got, ", ") == want, "the units of %s are %q, want %s", o.Stages[stage].Name, got, want)
	return o
}

// atFault lists the nodes that any stage has found at fault.
func (o *outcome) atFault() (nodes []string) {
	for _, view := range o.StageViews() {
		nodes = append(nodes, verdict.FailedNodes(view)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

func TestACommandRunsOnEachNodeAfterTheEnvScript(t *testing.T) {
	b := parallelBed(t).overSSH(5)
	// n2 prints no greeting, since one that goes through cat could arrive after the line on its standard error.
	tool := b.write("tool.sh", `[ $MUSTER_NODE = n2 ] || echo "$GREETING from $MUSTER_NODE in $MUSTER_STAGE, $API_TOKEN, $1"
[ -e "$(dirname "$0")/repaired" ] && exit 0
case $MUSTER_NODE in
  n1) sleep 600 >/dev/null & ;;
  n2) echo "fan 3 has failed" >&2; exit 7 ;;
  n3) trap 'exit 0' TERM; sleep 600 ;;
  n4) kill -SEGV 0 ;;
esac
`)
	s := spec{
		ranks: 5, perNode: 1, script: "export GREETING=hello API_TOKEN=hunter2hunter2 user=kept",
		more: stages(`{name: tool, kind: command, command: 'bash ` + tool + ` ${user} | cat', timeout: 3s}`),
	}
	o := b.run(s).exits(1).unitsAre(0, "n1 passed, n2 failed, n3 failed, n4 failed, n5 passed").
		says("code 7; its last line is: fan 3 has failed", "did not end within 3s", "ended by SIGSEGV")
	units := o.Stages[0].Units
	o.expect(*units[1].Command.ExitCode == 7, "got %s", asJSON(units[1].Command))
	o.expect(len(units[0].Checks[0].Notes) == 1, "the background job is not noted: %s", asJSON(units[0].Checks))
	log := testbed.Read(t, o.runDir+"/"+units[4].Command.Log)
	o.expect(log == "hello from n5 in tool, [redacted], kept\n", "the log is %q", log)

	b.write("repaired", "")
	again := b.run(s, "--resume", o.runDir).exits(0)
	o.expect(testbed.Read(t, again.runDir+"/attempts/1/"+units[4].Command.Log) == log, "the log of a result that carried over was not copied")
	_, err := os.Stat(again.runDir + "/" + units[4].Command.Log)
	o.expect(os.IsNotExist(err), "the command ran again on a node that had passed")
}

func TestPlanAndValidateCoverEveryStage(t *testing.T) {
	b := parallelBed(t)
	config := b.config(spec{run: "num_ranks: all", more: stages(
		"{name: tool, kind: command, command: 'true'}", "{name: pairs, scope: pair, run: {duration: 1h}}", "{name: soak, run: {duration: 10h}}")})
	b.muster("plan", config, "--hosts", "n[1-3]").exits(0).says("at least 12h0m0s", "n[1-3]", "Stage soak")
	b.muster("validate", config).exits(0).says("3 stages", "every node of the cluster")
	b.muster("run", config, "--hosts", "n[1-3]", "--stage", "sok").exits(2).says("did you mean `soak`?")

	config = b.config(spec{more: stages("{name: tool, kind: command}", "{name: search, kind: diagnose, run: {num_ranks: 1, ranks_per_node: 1}}")})
	b.muster("validate", config).exits(2).says("rccl.stages[0].command: is required")
	config = b.config(spec{more: stages("{name: fine}", "{name: search, kind: diagnose, run: {num_ranks: 1, ranks_per_node: 1}}")})
	b.muster("validate", config).exits(2).says("stage search: a single rank exchanges no data")
}

func TestAnAlteredRunIsNotResumed(t *testing.T) {
	b := parallelBed(t)
	s := spec{more: stages("{name: tool, kind: command, command: 'false'}", "{name: whole}")}
	o := b.run(s).exits(1)
	text := testbed.Read(t, o.runDir+"/run.json")
	testbed.Write(t, o.runDir+"/run.json", strings.ReplaceAll(text, `"`+string(schemas.StageFailed)+`"`, `"passed"`))
	b.muster("run", b.config(s), "--resume", o.runDir).exits(2).says("cannot resume", "cannot be trusted")
}

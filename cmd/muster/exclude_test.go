package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
	"muster/schemas/words"
)

func TestExcludeUsesSparesOrShrinks(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("", "port: 1", "", "")
	s := spec{ranks: 6, perNode: 2, validation: "profile: thresholds, thresholds: {all_reduce: {bus_bw: {4K: 1e-9}}}"}
	o := b.run(s, "--exclude", "n2", "--shrink").exits(0).says("Excluded: n2. Spares in use: n4.\n")
	o.expect(slices.Equal(o.Cluster.SelectedNodes, []string{"n1", "n3", "n4"}) && asJSON(o.Exclusion) == `{"nodes":["n2"],"spares":["n4"]}`, "got %s", asJSON(o.Run))

	s.validation = strings.Replace(s.validation, "1e-9", "5000", 1)
	o = b.run(s, "--exclude", "n[2-3]", "--shrink").exits(1).says("The run shrank from 6 ranks on 3 nodes to 4 ranks on 2 nodes")
	o.check(schemas.CheckBusBW, schemas.Failed)
	o.expect(o.Exclusion.ShrunkFrom.NumRanks == 6 && o.Topology.NumRanks == 4 && o.Cases[0].Metrics.Rows[0].Ranks == 4, "got %s", asJSON(o.Run))
	b.muster("verify", o.runDir).exits(0)
}

func TestExcludeRefusesMistakes(t *testing.T) {
	b := parallelBed(t)
	config := b.config(spec{ranks: 6, perNode: 2, run: "root: 5"})
	for flags, message := range map[string]string{
		"--exclude gpu3,gpu05":          "--exclude: there is no node \"gpu05\"; did you mean",
		"--exclude gpu[1-":              "unmatched bracket",
		"--exclude=":                    "names no host",
		"--exclude gpu1 --exclude=gpu2": "leaves 2 nodes, but 6 ranks at 2 per node need 3; add spares",
		"--exclude gpu[1-4] --shrink":   "leaves no node",
		"--exclude gpu[1-2] --shrink":   "there is no rank 5",
		"--shrink":                      "--shrink has nothing to do",
	} {
		b.muster(slices.Concat([]string{"validate", config, "--hosts", "gpu[1-4]"}, strings.Fields(flags))...).exits(2).says(message)
	}
	b.muster("validate", config, "--exclude", "gpu1").exits(2).says("needs the nodes of")
	b.muster("validate", config, "--hosts", "gpu[1-2]", "--exclude", "gpu1", "--shrink").exits(2).says("need 3 nodes, but --hosts has 2")
}

// The list that a diagnosis prints goes through a shell, and means the same nodes.
func TestThePrintedExclusionCanBePasted(t *testing.T) {
	b := parallelBed(t)
	b.clusterFile("user: u", `{host: a, name: "it's $(touch pwned), [1]"}`, "{host: 'gpu[08-11]'}", "{host: b, name: -v}", "{host: c, name: spare}", "{host: d, name: c}")
	flags := words.ExcludeFlags([]string{"it's $(touch pwned), [1]", "gpu08", "gpu09", "gpu11", "-v", "c"})
	shell := exec.Command("sh", slices.Concat([]string{"-c", `"$@" ` + flags, "sh", binary, "plan", b.config(spec{perNode: 1})}, b.cluster)...)
	shell.Dir = b.dir
	output, err := shell.CombinedOutput()
	if !strings.Contains(string(output), " gpu10, spare\n") {
		t.Errorf("%s gave:\n%s", flags, output)
	}
	testbed.Must(t, err)
}

func TestDiagnoseSettingsThatCouldNotTakeEffectAreRefused(t *testing.T) {
	b := parallelBed(t)
	for _, test := range []struct {
		perNode         int
		settings, error string
	}{
		{1, "on_failed_gate: true", "config.yaml:7: rccl.diagnose.on_failed_gate: no threshold has a `bus_bw`"},
		{1, "limits: {rail: 40}", "only pairs are tested"},
		{2, "limits: {pair: 40}", "one node makes no pair"},
		{1, "limits: {pair: 0}", "must be more than 0"},
		{1, "slow_by: 0", "half of all nodes"},
		{1, "slow_by: 8", "must be less than 1"},
	} {
		b.muster("validate", b.config(spec{perNode: test.perNode, more: "diagnose: {" + test.settings + "}"})).exits(2).says(test.error)
	}
}

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func TestTheVersionFlagPrintsWhatTheCommandDoes(t *testing.T) {
	b := parallelBed(t)
	b.muster("--version").exits(0).says(b.muster("version").stdout)
	b.muster().exits(0).says("Exit codes:")
	b.muster("valdate").exits(2).says("validate")
}

func TestAPDFIsExplainedAndNeverWrittenAsText(t *testing.T) {
	b := goldenBed(t)
	for _, line := range []string{"report soak.json -o all.pdf", "report soak.json --format PDF", "compare soak.json soak.json -o all.pdf"} {
		b.muster(strings.Fields(line)...).exits(2).says("print it to PDF")
	}
	if _, err := os.Stat(b.path("all.pdf")); err == nil {
		t.Error("all.pdf was written")
	}
}

func TestThePlanOfALargeMatrixHasShortLines(t *testing.T) {
	b := parallelBed(t)
	config := b.config(spec{
		ranks: 24, perNode: 2, run: "end_size: 16G, collectives: [all_reduce, gather]",
		matrix:     "kind: cartesian, dimensions: {env.NCCL_IB_QPS_PER_CONNECTION: [1, 2], env.NCCL_PROTO: [Simple], env.SITE_TOKEN: [hush1, hush2]}",
		validation: "profile: thresholds, thresholds: {gather: {bus_bw: {8G: 50}}}",
	})
	o := b.muster("plan", config, "--hosts", "n[1-12].hall2").exits(0)
	o.says("n[1-12].hall2", "1 KiB to 16 GiB by a factor of 2 (25 sizes)", "All cases set  NCCL_PROTO=Simple")
	for _, pattern := range []string{`(?m)^8 +gather \(float\) +2 `, `(?m)^5-8 +bus_bw +8 GiB +in place +>= 50.00`} {
		o.expect(regexp.MustCompile(pattern).MatchString(o.stdout), "no line matches %s", pattern)
	}
	o.expect(!regexp.MustCompile(`.{101}|hush`).MatchString(o.stdout), "a line is too long, or shows a secret")
}

var wrongPlural = regexp.MustCompile(`(^|[^0-9.])1 (more )?(GPU|rank|node|case|size|cycle|link|check|stage)s\b`)

// readsWell holds what a command has printed to the rules for every message.
func (o *outcome) readsWell() *outcome {
	o.Helper()
	seen := map[string]bool{}
	for line := range strings.Lines(o.stdout + o.stderr) {
		const shortestSentence = 6
		o.expect(!seen[line] || len(strings.Fields(line)) < shortestSentence, "this is printed twice: %s", line)
		o.expect(!wrongPlural.MatchString(line), "this has a wrong plural: %s", line)
		o.expect(!regexp.MustCompile(`n\d+, n\d+, n\d+|n9: n9`).MatchString(line), "this spells out or repeats nodes: %s", line)
		seen[line] = true
	}
	return o
}

func TestAFaultOfManyNodesIsSaidOnce(t *testing.T) {
	b := parallelBed(t).overSSH(4)
	tooLarge := spec{ranks: 8, perNode: 2, standIn: schemas.RCCL, run: "start_size: 1T, end_size: 1T"}
	o := b.run(tooLarge).exits(3).says("n[1-4]: ").readsWell()
	o.expect(strings.Count(o.stdout+o.stderr, "does not fit") == 1, "the shortage is not said exactly once")

	b.write("cluster.yaml", strings.ReplaceAll(testbed.Read(t, b.path("cluster.yaml")), "allow_shared_nodes: true", ""))
	config := b.config(spec{ranks: 4, perNode: 1})
	b.prepareRun("preflight", config).start().finish().exits(3).says("n[2-4]: each is the same machine as n1").readsWell()

	// The test's own server listens only on the first few loopback addresses.
	b.clusterFile(fmt.Sprintf("port: %d, key_file: %q, known_hosts: %q", b.sshd.Port, b.sshd.KeyFile, b.sshd.KnownHosts), "127.0.0.9")
	o = b.run(spec{ranks: 1, perNode: 1}).exits(3).says("connection refused").readsWell()
	o.expect(!strings.Contains(o.stderr, "127.0.0.9: 127.0.0.9"), "the node is named twice")
}

func TestOneOfAThingIsNotPlural(t *testing.T) {
	b := parallelBed(t)
	config := b.config(spec{ranks: 1, perNode: 1, run: "end_size: 1K"})
	for _, command := range []string{"validate", "plan", "preflight", "run"} {
		b.muster(command, config).exits(0).readsWell()
	}
	b.muster("validate", b.config(spec{ranks: 1, perNode: 2})).exits(2).readsWell()
	b.muster("validate", b.config(spec{ranks: 1, perNode: 1, run: "start_size: 1, end_size: 1"})).exits(2).readsWell()
}

func TestTheFirstConfigWritesAReport(t *testing.T) {
	b := parallelBed(t)
	for _, kind := range []string{"host", "cx7"} {
		b.muster("init", kind, kind).exits(0)
		if !strings.Contains(testbed.Read(t, b.path(kind+"/config.yaml")), "\n    reports: [html]") {
			t.Errorf("init %s does not turn the report on", kind)
		}
	}
}

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func TestARunLeavesTheReportsThatItsConfigAsksFor(t *testing.T) {
	b := parallelBed(t)
	o := b.run(spec{out: "reports: [html, junit, markdown, csv]", validation: "profile: thresholds, thresholds: {all_reduce: {bus_bw: {4K: 9000}}}"}).exits(1)
	for format, name := range map[string]string{"html": "report.html", "junit": "junit.xml", "markdown": "report.md", "csv": "report.csv"} {
		written := testbed.Read(t, filepath.Join(o.runDir, name))
		o.expect(strings.Contains(written, "9000") && strings.Contains(strings.ToLower(written), "host backend"), "%s lacks the limit or the backend:\n%s", name, written)
		o.expect(format == "csv" || strings.Contains(written, o.Checksum), "%s lacks the checksum", name)

		// run.json alone gives the same, with the format named or taken from the file's name.
		again := b.muster("report", o.runDir, "--format", format).exits(0)
		again.expect(again.stdout == written, "want what %s has", name)
		b.muster("report", o.runDir+"/run.json", "-o", name).exits(0)
		again.expect(testbed.Read(t, b.path(name)) == written, "-o %s differs", name)
	}
	files, _ := filepath.Glob(b.run(spec{}).exits(0).runDir + "/*")
	o.expect(len(files) == 1, "without being asked, a run leaves %v", files)
}

func TestAReportThatCannotBeWrittenCostsNothingElse(t *testing.T) {
	b := parallelBed(t)
	o := b.run(spec{out: "reports: [html, junit]", script: `for run in "$HOME"/runs-*/*/; do mkdir "$run/report.html"; done`}, "--output", "silent")
	o.exits(0).says("there is no html report", "report.html: is a directory")
	o.expect(strings.Contains(testbed.Read(t, o.runDir+"/junit.xml"), `failures="0"`), "the other report is missing")
	b.muster("verify", o.runDir).exits(0)
}

func TestReportNeverOverwritesARun(t *testing.T) {
	b := parallelBed(t)
	record := testbed.Read(t, "../../artifacts/testdata/v1-soak.json")
	run := b.write("run.json", record)
	testbed.Must(t, os.Symlink(run, b.path("link.html")))
	testbed.Must(t, os.Link(run, b.path("hard.html")))
	testbed.Must(t, os.Mkdir(b.path("other"), 0o777))
	for name, content := range map[string]string{"./run.json": record, "link.html": record, "hard.html": record, "cut.json": record[:100], "other/run.json": "{"} {
		b.write(name, content)
		o := b.muster("report", run, "--format", "html", "-o", name).exits(2).says(name, "never overwritten")
		o.expect(testbed.Read(t, b.path(name)) == content, "%s has changed", name)
	}

	old := b.write("old.md", "an older report")
	for want, args := range map[string][]string{
		"give --format":          {run},
		"use one of html, junit": {run, "--format", "docx"},
		"missing.json":           {"missing.json", "-o", old},
		"cut.json":               {"cut.json", "-o", old},
	} {
		o := b.muster(append([]string{"report"}, args...)...).exits(2).says(want)
		o.expect(o.stdout == "" && testbed.Read(t, old) == "an older report", "something was written")
	}
	b.muster("report", run, "-o", old).exits(0).expect(strings.HasPrefix(testbed.Read(t, old), "# Partial test report"), "an older report is not replaced")
	b.muster("report", run, "--format", "csv", "-o", "/dev/stdout").exits(0).says("run_id,run_verdict")
}

func TestReportsOfWhatIsNoPass(t *testing.T) {
	b := parallelBed(t)
	preflight := b.prepareRun("preflight", b.config(spec{})).start().finish().exits(0)
	edited := b.write("edited.json", strings.Replace(testbed.Read(t, preflight.runDir+"/run.json"), `"preflight",`, `"run",`, 1))
	for want, run := range map[string]string{"PREFLIGHT ONLY": preflight.runDir, "ALTERED": edited, "NO VERDICT": b.run(spec{script: "exit 7"}).exits(3).runDir} {
		b.muster("report", run, "--format", "markdown").exits(0).says(want + ".**")
		junit := b.muster("report", run, "--format", "junit").exits(0)
		junit.expect(strings.Contains(junit.stdout, "<error ") || strings.Contains(junit.stdout, "<failure "), "%s is green", want)
	}
}

func TestTheReportedConfigReproducesTheRun(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	b.nodes("env: {NCCL_OF_NODE: a}", "env_script: "+b.write("own.sh", "export NCCL_OF_SCRIPT=b"))
	b.write("cluster.yaml", testbed.Read(t, b.path("cluster.yaml"))+"  env: {NCCL_OF_CLUSTER: c}\n")
	b.write("limits.yaml", "all_reduce: {bus_bw: {4K: 1e-9}, latency_us: {1000: 1e9}}")
	config := b.write("first.yaml", `rccl:
  run: {backend: host, num_ranks: 2, ranks_per_node: 1, collectives: [all_reduce_perf], sizes: [1000, 4K], iterations: 2}
  matrix: {kind: variants, cases: [{name: "no: #1", env: {NCCL_A: "010", NCCL_B: "it's \e{x", NCCL_C: "null", sizes: "1024"}}]}
  validation: {profile: thresholds, thresholds_file: limits.yaml}
  checks: {ignore: [firewall, kernel_log, rdma_counters]}
  artifacts: {output_dir: runs}`)
	first := b.prepareRun("run", config).start().finish().exits(0)
	report := b.muster("report", first.runDir, "--format", "markdown").exits(0).says("muster run config.yaml --cluster cluster.yaml")
	for _, file := range regexp.MustCompile("(?s)\n(\\w+\\.yaml):\n\n```\n(.*?)```").FindAllStringSubmatch(report.stdout, -1) {
		b.write("again-"+file[1], file[2])
	}

	// The way to log in is not recorded.
	_, login, _ := strings.Cut(testbed.Read(t, b.path("cluster.yaml")), "\n")
	login, _, _ = strings.Cut(login, "\n")
	b.cluster = []string{"--cluster", b.write("again-cluster.yaml", testbed.Read(t, b.path("again-cluster.yaml"))+login)}
	second := b.prepareRun("run", b.path("again-config.yaml")).start().finish().exits(0)
	essence := func(o *outcome) string {
		config := o.Config
		config.Artifacts, config.Validation.ThresholdsFile = schemas.ArtifactsConfig{}, ""
		return asJSON(config) + asJSON(o.Cases[0].Resolved) + asJSON(o.Cluster.SelectedNodes) + asJSON(o.Cluster.LaunchHosts) +
			asJSON(o.Environment)
	}
	report.expect(essence(first) == essence(second), "the first run had\n%s\nand the second\n%s", essence(first), essence(second))
}

func TestReportsHoldNoSecret(t *testing.T) {
	b := parallelBed(t).overSSH(2).nodes("env: {NCCL_NODE_TOKEN: hunter2}", "")
	o := b.run(spec{
		perNode: 1, out: "reports: [html, junit, markdown, csv]", script: "export NCCL_SCRIPT_TOKEN=hunter2",
		matrix: "kind: cartesian, dimensions: {env.NCCL_CASE_TOKEN: [hunter2]}",
	}).exits(0)
	for _, name := range []string{"report.html", "junit.xml", "report.md", "report.csv"} {
		written := testbed.Read(t, filepath.Join(o.runDir, name))
		o.expect(!strings.Contains(written, "hunter2") && strings.Contains(written, schemas.Redacted), "%s has:\n%s", name, written)
	}
}

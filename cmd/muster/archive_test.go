package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"muster/artifacts"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

const frozenRun = "../../artifacts/testdata/v1-failed.json"

func absolute(t testing.TB, path string) string {
	path, err := filepath.Abs(path)
	testbed.Must(t, err)
	return path
}

func TestVerifyTellsAWholeRunFromADamagedOne(t *testing.T) {
	b := parallelBed(t)
	o := b.run(spec{}).exits(0)
	text := testbed.Read(t, o.runDir+"/run.json")
	b.muster("verify", o.runDir).exits(0).says("is intact", o.Checksum, "no signature")

	edited := b.write("edited.json", strings.Replace(text, `"iterations": 2`, `"iterations": 20`, 1))
	b.muster("verify", edited).exits(1).says("NOT intact", "changed after muster wrote it")
	b.muster("verify", b.write("cut.json", text[:len(text)/2])).exits(1).says("cut.json", "truncated at line")
	b.muster("verify", b.write("later.json", strings.Replace(text, "muster.run.v1", "muster.run.v2", 1))).exits(2).says("muster.run.v2", "newer muster")
	b.muster("verify", b.write("other.json", "[]")).exits(2).says("muster import")
	b.muster("verify", "nowhere").exits(2).says("nowhere", "name a run.json")
	b.muster("verify", absolute(t, frozenRun)).exits(3).says("wrote no checksum")

	b.write("archive/2025/run.json", text[:len(text)/2])
	b.write("archive/2026/run.json", text)
	b.muster("verify", o.runDir, "archive").exits(1).says("2025/run.json: the file is damaged", "2026 is intact")

	limits := b.write("limits.yaml", "all_reduce: {latency_us: {1K: 1e9}}")
	b.muster("judge", "archive", "--thresholds", limits).exits(2).says("2025/run.json: the file is damaged")
	b.muster("judge", edited, "--thresholds", limits).exits(1).says("is altered")
	b.muster("judge", edited, "--thresholds", limits, "--output-dir", "laundered").exits(3).says("does not fit the checksum", "would vouch for an edited run")
}

func TestJudgeHoldsAnOldRunToOtherLimitsAndLeavesItAlone(t *testing.T) {
	b := parallelBed(t)
	o := b.run(spec{run: "cycles: 2", validation: "profile: thresholds, thresholds: {all_reduce: {bus_bw: {4K: 1e6}}}"}).exits(1)
	before := testbed.Read(t, o.runDir+"/run.json")
	judge := func(limits string, flags ...string) *outcome {
		return b.muster(append([]string{"judge", o.runDir, "--thresholds", b.write("limits.yaml", limits)}, flags...)...)
	}
	judge("all_reduce_perf: {bus_bw: {4k: 1e-9}}", "--output-dir", "judged").exits(0).says("PASSED", "the original run was failed")
	judge("all_reduce: {latency_us: {1K: 1e-3}}", "--placement", "out_of_place").exits(1).says("out of place", "above the limit")
	judge("all_gather: {bus_bw: {4K: 1}}").exits(2).says("limits.yaml:1", "no case runs all_gather")
	judge("all_reduce:\n  bus_bw: {8K: 1}").exits(2).says("limits.yaml:2", "no case measures 8 KiB")
	judge("{}").exits(2).says("has no thresholds")
	b.muster("judge", o.runDir).exits(2).says("--thresholds is required")

	// Twice what was measured is missed by half.
	double := "all_reduce: {bus_bw: {4K: " + asJSON(2**o.check(schemas.CheckBusBW, schemas.Failed).Measured) + "}}"
	judge(double, "--tolerance", "51%").exits(0)
	judge(double, "--tolerance", "0.49").exits(1)

	judged, err := artifacts.Read(artifacts.List(b.path("judged"))[0])
	testbed.Must(t, err)
	o.expect(judged.Rejudged.Checksum == o.Checksum && judged.Summary.OverallStatus == schemas.RunPassed, "got %s", asJSON(judged))
	b.muster("verify", b.path("judged/"+judged.RunID)).exits(0)
	o.expect(testbed.Read(t, o.runDir+"/run.json") == before, "the run was changed")
}

func TestDerivedThresholdsLoadInAConfigAndPassTheirRun(t *testing.T) {
	b := parallelBed(t)
	s := spec{run: "collectives: [all_reduce, alltoall], start_size: 256K, end_size: 2M, cycles: 2"}
	o := b.run(s).exits(0)
	b.muster("thresholds", filepath.Dir(o.runDir), "--margin", "10%", "-o", "limits.yaml").exits(0)
	text := testbed.Read(t, b.path("limits.yaml"))
	for _, want := range []string{"margin of 10%", o.Checksum, "latency_us", "512 KiB", "bus_bw", "2 MiB"} {
		o.expect(strings.Contains(text, want) && !strings.Contains(text, "256 KiB"), "want %q in:\n%s", want, text)
	}
	b.muster("judge", o.runDir, "--thresholds", "limits.yaml", "--tolerance", "0").exits(0).says("+11.", "+9.")
	s.validation = "profile: thresholds, thresholds_file: limits.yaml"
	b.muster("validate", b.config(s)).exits(0)

	b.muster("thresholds", absolute(t, frozenRun)).exits(2).says("only from good runs")
	b.muster("thresholds", o.runDir, "--margin", "5").exits(2).says("such as 0.05 or 5%")
	b.muster("thresholds", o.runDir, "--sizes", "1G").exits(2).says("1 GiB was not measured")
}

func TestCompareGivesAVerdictInEveryFormat(t *testing.T) {
	b := parallelBed(t)
	o := b.run(spec{run: "cycles: 12"}).exits(0)
	// Copies with steady times, since this machine's are not.
	save := func(dir string, slowdown float64) {
		for i, row := range o.Cases[0].Metrics.Rows {
			o.Cases[0].Metrics.Rows[i].Time = (100 + float64(row.NumCycle)/10) * slowdown
		}
		run, err := artifacts.Create(b.path(dir), o.StartedAt)
		testbed.Must(t, err)
		testbed.Must(t, run.Save(o.Run))
	}
	save("base", 1)
	save("same", 1.001)
	save("slow", 1.2)
	b.muster("compare", "base", "same").exits(0).says("PASSED: 6 keys, 0 regressions")
	b.muster("compare", "slow", "base").exits(0).says("6 improvements")
	b.muster("compare", "base", "slow").exits(1).says("all_reduce float sum", "+20.0%", "FAILED: 6 keys, 6 regressions")
	b.muster("compare", "base", "slow", "--small-flag", "25%").exits(0)
	b.muster("compare", "base", "slow", "--small-up-to", "1K", "--small-flag", "25%").exits(1).says("4 regressions")
	b.muster("compare", "base", "slow", "--format", "markdown").exits(1).says("| all", "regression")
	b.muster("compare", "base", "slow", "-o", "page.html").exits(1)
	o.expect(strings.Contains(testbed.Read(t, b.path("page.html")), "<html"), "the file's name should choose HTML")
	var comparison schemas.Comparison
	testbed.Must(t, json.Unmarshal([]byte(b.muster("compare", "base", "slow", "--format", "json").exits(1).stdout), &comparison))
	o.expect(comparison.Groups[0].Regressions == 6, "got %s", asJSON(comparison))

	once := b.run(spec{}).exits(0)
	b.muster("compare", "base", once.runDir).exits(3).says("too few samples", "%", "INCONCLUSIVE")
	b.muster("compare", "base", b.run(spec{ranks: 3, run: "cycles: 12"}).runDir).exits(3).says("another topology")
	b.muster("compare", "base", b.prepareRun("preflight", b.config(spec{})).start().finish().runDir).exits(2).says("times no case")
}

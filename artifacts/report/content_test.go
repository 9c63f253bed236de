package report

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"muster/artifacts"
	"muster/schemas"
)

func wantTexts(t *testing.T, report string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(report, text) {
			t.Fatalf("want %q in:\n%s", text, first([]byte(report), 20_000))
		}
	}
}

func TestMarkdownTellsWhatFailedAndWhere(t *testing.T) {
	run := failedRun()
	wantTexts(t, render(t, run, schemas.Markdown),
		"2 of 3 cases failed, with 128 ranks on 16 nodes", run.Checksum,
		`| ✗ failed | all_reduce (float) \| NCCL_ALGO=Tree | bus bandwidth | 16 GiB | in place | ≥ 350.00 GB/s | 288.50 GB/s | -17.6% |`,
		"✓ passed (within tolerance)", "gpu0003, rank 17", "[rank 17] SIGSEGV", "| 1500 | 6h15m | bus_bw: too slow |",
		"| gpu0003 | Driver | 6.8.1 | 6.10.5 |", "1 × 400 Gbit/s Ethernet DOWN", "| gpu0007 | NCCL_IB_TC | not set | 41 |",
		"| firewall | preflight | its rules cannot be read without root |", "{host: 'gpu[0001-0016]', rack: r1}")
}

func TestEachKindOfRunIsRendered(t *testing.T) {
	wantTexts(t, render(t, diagnosedRun(), schemas.Markdown),
		"| link between gpu0003 and gpu0008 | 91.00 | 364.00 | slow in 3 of 3 tests |", "--exclude", "faults that need more than two nodes",
		"muster diagnose config.yaml")
	wantTexts(t, render(t, transportRun(), schemas.Markdown),
		"| 4321 | 3 GiB | 1.5s | nic0+nic1, 4 queue pairs, 2 fused NICs |", "| nic1 | 31% | 20% to 40% |", "The plugin sample, through version 10")
	built := comparedRun()
	built.Config.AB.Git, built.Cluster.Launcher = schemas.GitConfig{Repository: "/src/rccl", Head: "HEAD"}, "slurm"
	wantTexts(t, render(t, built, schemas.Markdown),
		"baseline: all_reduce", "candidate: all_reduce", "| Commit | a1b2c3 | d4e5f6 |", "baseline_sha: a1b2c3", "head: d4e5f6",
		"muster ab config.yaml --cluster cluster.yaml --launcher slurm")

	for want, run := range map[string]*schemas.Run{
		"muster.diagnosis/link between gpu0003 and gpu0008": diagnosedRun(), "muster.comparison/all_reduce float sum": comparedRun(),
		"muster.cases/c2_all_reduce": failedRun(),
	} {
		var failures []string
		for _, c := range readJUnit(t, run).Cases {
			failures = append(failures, when(c.Failure != nil, c.Class+"/"+c.Name))
		}
		if !slices.Contains(failures, want) {
			t.Errorf("JUnit's failures are %q, want %s", failures, want)
		}
	}
}

func TestAnImportClaimsNoTopologyThatItLacks(t *testing.T) {
	run := passedRun()
	run.Topology = schemas.Topology{NumRanks: 8}
	wantTexts(t, render(t, run, schemas.Markdown), "2 of 2 cases passed, with 8 ranks.")
	run.Topology = schemas.Topology{}
	wantTexts(t, render(t, run, schemas.Markdown), "2 of 2 cases passed.")
}

func TestComparisonByItself(t *testing.T) {
	comparison := comparedRun().Comparison
	var out bytes.Buffer
	must(t, WriteComparison(&out, comparison, schemas.Markdown))
	wantTexts(t, out.String(), "FAILED", "| all_reduce float sum | 4 | 1 | 1 | 1 |",
		"| 1 GiB | out of place | 1000.00 | 1088.00 | 9, 9 | +8.8% | +7.8% to +9.8% | 0.0002 |",
		"only the baseline has it", "the candidate lacks 1 key", "the drivers differ", "/builds/d4e5f6/librccl.so.1", "| NCCL_ALGO | Ring | Tree |")
	if strings.Contains(out.String(), "| 1 MiB |") || strings.Contains(out.String(), "NCCL_SAME") {
		t.Errorf("what is the same on both sides is listed:\n%s", &out)
	}
	if WriteComparison(&out, comparison, schemas.CSV) == nil {
		t.Error("a comparison has no CSV")
	}
}

func TestTheSlowestCycleIsShown(t *testing.T) {
	run := passedRun()
	rows := &run.Cases[0].Metrics.Rows
	slow := (*rows)[len(*rows)-1]
	slow.NumCycle, slow.Time, slow.BusBW, slow.Wrong = 1, 2*slow.Time, 123.45, new(int64(7))
	*rows = append(*rows, slow, (*rows)[len(*rows)-1])
	wantTexts(t, render(t, run, schemas.Markdown), "| 123.45 | 1 KiB |", "| ✗ 7 |")
	wantTexts(t, render(t, run, schemas.HTML), "\t123.45 (123.45 to 369.29)\t≥ 350")
}

func TestCSVHasEveryMeasurementAndCase(t *testing.T) {
	run := passedRun()
	skipLast(run, "the run was interrupted")
	rows := run.Cases[0].Metrics.Rows
	rows[0].Wrong = nil
	lines := readCSV(t, run)
	if len(lines) != len(rows)+1 || lines[len(rows)]["case_status"] != "skipped" || lines[len(rows)]["error"] != "the run was interrupted" {
		t.Fatalf("%d lines for %d rows, and the last is %v", len(lines), len(rows), lines[len(lines)-1])
	}
	for i, row := range rows {
		limit := when(row.InPlace == 1, map[schemas.Size]string{gib: "300", 8 * gib: "330", 16 * gib: "350"}[row.RequestedSize])
		got := []string{lines[i]["time_us"], lines[i]["bus_bw_gb_s"], lines[i]["wrong"], lines[i]["bus_bw_limit_gb_s"], lines[i]["slowest_node"]}
		want := []string{fmt.Sprint(row.Time), fmt.Sprint(row.BusBW), when(i > 0, "0"), limit, run.Cluster.SelectedNodes[row.SlowestRank/8]}
		if !slices.Equal(got, want) {
			t.Errorf("line %d has %q, want %q", i, got, want)
		}
	}
}

func TestMarkdownFitsATicket(t *testing.T) {
	run := largeRun()
	for i := range run.Cases {
		run.Cases[i].Name += strings.Repeat(" 长", 300)
	}
	report := render(t, run, schemas.Markdown)
	if len(report) > 65536 {
		t.Errorf("it has %d bytes", len(report))
	}
	wantTexts(t, report, "| ✗ failed | all_reduce (float) \\| NCCL_MIN_NCHANNELS=1000 ", "| gpu1001 | Kernel | 5.15.0 | 6.8.0 |",
		"more, which the HTML report shows")
}

func TestFrozenFilesAreRendered(t *testing.T) {
	for name, want := range map[string]string{"v1-failed.json": "the process crashed (SIGSEGV", "v1-soak.json": "cycle 3, after 0.537s"} {
		run, err := artifacts.Read(filepath.Join("../testdata", name))
		must(t, err)
		wantTexts(t, render(t, run, schemas.HTML), want)
		if len(readCSV(t, run)) < len(run.Cases) || readJUnit(t, run).Tests < len(run.Cases) {
			t.Errorf("%s has lost a case", name)
		}
	}
}

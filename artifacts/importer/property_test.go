package importer

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/schemas"
)

func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
}

func scripts(t *rapid.T) script {
	least := schemas.Size(1) << rapid.IntRange(0, 30).Draw(t, "least")
	return script{
		vintage:    vintage(rapid.IntRange(0, int(withMoreColumns)).Draw(t, "vintage")),
		collective: rapid.SampledFrom(schemas.Collectives()).Draw(t, "collective"),
		nodes:      rapid.IntRange(1, 10).Draw(t, "nodes"), gpus: rapid.SampledFrom([]int{1, 3, 8}).Draw(t, "gpus"),
		least: least, most: max(8192, least<<rapid.IntRange(0, 4).Draw(t, "doublings")), cycles: rapid.IntRange(1, 2).Draw(t, "cycles"),
	}
}

func (s script) check(t *rapid.T, text string) {
	run := mustImport(t, text, schemas.CollectiveName(s.collective))
	if len(run.Cases) != 1 || run.Summary.OverallStatus != schemas.RunPassed {
		t.Fatalf("got %s\n%s", asJSON(run), text)
	}
	got, want := run.Cases[0].Metrics.Rows, s.rows()
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d\n%s", len(got), len(want), text)
	}
	for i, row := range got {
		if row.Time = math.Round(row.Time); asJSON(row) != asJSON(want[i]) {
			t.Fatalf("got %s\nwant %s\n%s", asJSON(row), asJSON(want[i]), text)
		}
	}
	if topology := (schemas.Topology{NumRanks: s.nodes * s.gpus, RanksPerNode: s.gpus, RequiredNodes: s.nodes}); run.Topology != topology {
		t.Fatalf("got %v, want %v", run.Topology, topology)
	}
}

func TestTablesReadRightThroughAnyNoise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := scripts(t)
		messages := rapid.SampledFrom([]string{
			"", "", "", "1-gpu:17:23 [0] NCCL INFO Channel 00 : 8 16 float 3 4\n", "\n[2026-01-02 03:04:05] 1-gpu:17:23 [0] net.cc:9 NCCL WARN Cuda failure 1\n",
		})
		text := s.tableWith(func() string { return messages.Draw(t, "message") })
		prefix := rapid.SampledFrom([]string{
			"", " 0: ", "[1,0]<stdout>:", "[prterun-a-1@1,0]<stdout>: ", "[0] ", "gpu7: ", "[default0]:", "2026-01-02T03:04:05.678Z ", "Jan  2 03:04:05 job 17 ", "\x1b[0m",
		}).Draw(t, "prefix")
		end := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
		s.check(t, prefix+strings.ReplaceAll(text, "\n", end+prefix))
	})
}

var formats = map[string]func(script) string{
	"table": script.table, "-J": script.report, "CVS": script.cvs,
	"-Z array": script.jsonArray, "-Z lines": script.jsonLines, "-Z csv": script.csv, "-Z older csv": script.olderCSV,
}

func TestEveryFormatGivesTheSameRows(t *testing.T) {
	for name, write := range formats {
		t.Run(name, func(t *testing.T) {
			rapid.Check(t, func(t *rapid.T) {
				s := scripts(t)
				s.check(t, write(s))
			})
		})
	}
}

func TestAFileCutAnywhereNeverPasses(t *testing.T) {
	afterRecord := regexp.MustCompile(`"0("}?\n?)?$`)
	s := script{of2026, schemas.AllReduce, 1, 2, 1 << 20, 2 << 20, 1}
	for name, write := range formats {
		text := write(s)
		whole := len(strings.TrimSpace(text))
		if name == "table" {
			whole = strings.Index(text, "0 OK") + len("0 OK")
		}
		failed := 0
		for end := range whole {
			// Loose records have no end, so a cut after a size does not show. Nor does one after the
			// first record, which is what -O gives.
			records := strings.Count(strings.TrimSpace(text[:end]), "\n") + map[bool]int{true: 1}[name == "-Z lines"]
			loose := name != "-Z array" && strings.HasPrefix(name, "-Z") && (records == 1 || records%2 == 0) && afterRecord.MatchString(text[:end])
			run, err := Import([]File{{"in", []byte(text[:end])}}, nil)
			if err == nil && run.Summary.OverallStatus == schemas.RunPassed && !loose {
				t.Fatalf("%s passes when cut to\n%s", name, text[:end])
			}
			if err == nil && run.Summary.CasesFailed > 0 {
				failed++
			}
		}
		if failed < whole/3 {
			t.Errorf("%s: only %d of %d cuts give a failed case", name, failed, whole)
		}
	}
}

// The fuzzer seldom gets a number past the parsers, to the arithmetic behind them.
func TestAbsurdNumbersBreakNothing(t *testing.T) {
	number := regexp.MustCompile(`[0-9]+(\.[0-9]+)?`)
	absurd := rapid.SampledFrom([]string{"0", "1", "-1", "3", "0.5", "1e99", "1e-99", "2147483648", "9223372036854775807", "null", `""`, ""})
	for _, write := range formats {
		rapid.Check(t, func(t *rapid.T) {
			text := write(small)
			for range rapid.IntRange(1, 4).Draw(t, "changes") {
				at := rapid.SampledFrom(number.FindAllStringIndex(text, -1)).Draw(t, "place")
				text = text[:at[0]] + absurd.Draw(t, "number") + text[at[1]:]
			}
			_, _ = tryImport(t, text)
		})
	}
}

func fuzz(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, named bool) {
		_, _ = tryImport(t, text, map[bool][]schemas.CollectiveName{true: {"all_gather"}}[named]...)
	})
}

var small = script{of2026, schemas.AllGather, 2, 1, 32, 64, 1}

func FuzzTable(f *testing.F) {
	var seeds []string
	for s := small; s.vintage >= 0; s.vintage-- {
		seeds = append(seeds, s.tableWith(func() string { return map[bool]string{true: "1-gpu:1:2 [0] NCCL INFO a\n"}[s.vintage == of2023] }))
	}
	seeds = append(seeds, withoutHashes(small.table()), small.table()+"step 2\nsrun: error: n1: task 1: Exited with exit code 2\n", inUTF16(small.table()), gzipped(small.table()))
	fuzz(f, append(seeds, edit(small.table(), "Rank  1 Group  0", "Rank  1 Group  1"))...)
}

func FuzzReport(f *testing.F) { fuzz(f, small.report(), small.report()[:500]) }
func FuzzRecords(f *testing.F) {
	fuzz(f, small.jsonArray(), small.jsonLines(), small.csv(), small.olderCSV(), "A title\n"+inGerman(small.csv()))
}
func FuzzCVS(f *testing.F) {
	fuzz(f, small.cvs(), edit(small.cvs(), "c0_all_gather_perf", "preflight"))
}

// TestRealLogs holds each *.log in a folder to its own text. A log that does not
// name its collective must have it in its file's name, as in old-allreduce.log.
func TestRealLogs(t *testing.T) {
	logs, _ := filepath.Glob(filepath.Join(os.Getenv("MUSTER_TEST_LOGS"), "*.log"))
	if len(logs) == 0 {
		t.Skip("needs a folder of logs in MUSTER_TEST_LOGS")
	}
	for _, path := range logs {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var named []schemas.CollectiveName
		for _, c := range schemas.Collectives() {
			if !strings.Contains(string(content), "test starting") && strings.Contains(filepath.Base(path), "-"+strings.ReplaceAll(string(c), "_", "")) {
				named = []schemas.CollectiveName{schemas.CollectiveName(c)}
			}
		}
		run := mustImport(t, string(content), named...)
		var got, want []string
		for _, c := range run.Cases {
			for _, r := range c.Metrics.Rows {
				got = append(got, fmt.Sprint(int64(r.Size), r.Count, " ", r.Type, " ", r.Time, r.AlgBW, r.BusBW, r.Wrong == nil))
				if r.RequestedSize < r.Size || !slices.Contains(c.Resolved.RequestedSizes(), r.RequestedSize) {
					t.Errorf("%s: %s", path, asJSON(r))
				}
			}
		}
		for _, line := range regexp.MustCompile(`(?m)^ *\d+ +\d+ .*`).FindAllString(string(content), -1) {
			fields := strings.Fields(line)
			for half := range slices.Chunk(fields[len(fields)-8:], 4) {
				number := func(i int) float64 {
					value, _ := strconv.ParseFloat(half[i], 64)
					return value
				}
				want = append(want, fmt.Sprint(strings.Join(fields[:3], " "), " ", number(0), number(1), number(2), half[3] == "N/A"))
			}
		}
		if footers := strings.Count(string(content), ": 0 OK"); !slices.Equal(got, want) || run.Summary.CasesPassed != footers {
			t.Errorf("%s has %d footers, and %d cases pass; got\n%q\nwant\n%q", path, footers, run.Summary.CasesPassed, got, want)
		}
		t.Logf("%s: %d rows; %d of %d cases pass", filepath.Base(path), len(got), run.Summary.CasesPassed, len(run.Cases))
	}
}

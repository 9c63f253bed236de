package main

import (
	"crypto/rand"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"muster/artifacts/importer"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// imported imports files, which must leave a valid run.json.
func (b *bed) imported(args ...string) *outcome {
	b.Helper()
	outputDir := b.path("imported-" + rand.Text()[:6])
	p := b.prepare(slices.Concat([]string{"import", "--output-dir", outputDir}, args)...)
	p.outputDir = outputDir
	return p.start().wait()
}

// On 3 ranks, all_gather rounds 1 GiB down by 16 bytes.
const unnamedLog = `# nThread 1 nGpus 3 minBytes 1073741824 maxBytes 1073741824 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0
# Using devices
#  Rank  0 Group  0 Pid     11 on      node1 device  0 [0x01] Model X
#  Rank  1 Group  0 Pid     11 on      node1 device  1 [0x02] Model X
#  Rank  2 Group  0 Pid     11 on      node1 device  2 [0x03] Model X
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
  1073741808      89478484     float    none      -1   7158.3  150.00  100.00      0   3579.1  300.00  200.00      0
# Out of bounds values : 0 OK
`

func TestAnImportedRunCanBeVerifiedAndJudged(t *testing.T) {
	b := parallelBed(t)
	o := b.imported(b.write("a.log", unnamedLog), "--collective", "all_gather").exits(0).statuses(passed).says("all_gather is from --collective")
	o.expect(o.Command == "import" && o.Imported.Files[0].Format == schemas.ImportTable && o.Cases[0].Source.Line == 1, "got %s", asJSON(o.Run))
	b.muster("verify", o.runDir).exits(0)
	b.muster("judge", o.runDir, "--thresholds", b.write("met.yaml", "all_gather: {bus_bw: {1g: 190}}")).exits(0).says("200.00")
	b.muster("judge", o.runDir, "--thresholds", b.write("missed.yaml", "all_gather: {bus_bw: {1g: 250}}")).exits(1)
}

// A test whose placements differ, so that it matters which one a figure is of.
const namedLog = `# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 2097152 maxBytes 4194304 step: 2(factor) warmup iters: 1 iters: 20 agg iters: 1 validation: 1 graph: 0
# Using devices
#  Rank  0 Group  0 Pid   400 on alpha1 device  0 [0000:55:00] Model X
#  Rank  1 Group  0 Pid   401 on alpha1 device  1 [0000:65:00] Model X
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
     2097152        524288     float     sum      -1    70.00   29.96   29.96      0    60.00   34.95   34.95      0
     4194304       1048576     float     sum      -1    90.00   46.60   46.60      0    80.00   52.43   52.43      0
# Out of bounds values : 0 OK
`

func TestImportAndJudgeSayWhichPlacementAFigureIsOf(t *testing.T) {
	b := parallelBed(t)
	o := b.imported(b.write("a.log", namedLog)).exits(0)
	o.expect(regexp.MustCompile(`4 MiB +(out of place +90.00 +46.60|in place +80.00 +52.43)`).MatchString(o.stdout), "the summary's figure has no placement")
	judged := b.muster("judge", o.runDir, "--thresholds", b.write("limits.yaml", "all_reduce: {bus_bw: {4M: 50}}")).exits(0)
	judged.expect(regexp.MustCompile(`in place.*52.43`).MatchString(judged.stdout), "the judged figure has no placement")
}

func TestALaterFailureIsSaidApartFromASoundTest(t *testing.T) {
	b := parallelBed(t)
	otherStep := b.write("a.log", namedLog+"=== storage check ===\nsrun: error: alpha1: task 1: Exited with exit code 2\n")
	b.imported(otherStep).exits(0).statuses(passed).says("note: ", "line 12: a step of the job that is no test failed")

	lostTest := b.write("b.log", namedLog+"./all_gather_perf: error while loading shared libraries: librccl.so.1\n")
	o := b.imported(lostTest).exits(1).statuses(passed).says("line 11: ./all_gather_perf: error while loading")
	b.muster("verify", o.runDir).exits(0)
	judged := b.muster("judge", o.runDir, "--thresholds", b.write("limits.yaml", "all_reduce: {bus_bw: {4M: 50}}"))
	judged.expect(judged.code != 0, "limits that are met make up for the test that never started")
}

func TestALongImportIsSavedWhole(t *testing.T) {
	b := parallelBed(t)
	start, end := strings.Index(namedLog, "     2097152  "), strings.Index(namedLog, "# Out")
	long := namedLog[:start] + strings.Repeat(namedLog[start:end], 150) + namedLog[end:]
	// Many cases give run.json its compact layout.
	for _, text := range []string{long, long + strings.Repeat(namedLog, 260)} {
		o := b.imported(b.write("long.log", text)).exits(0)
		o.expect(len(o.Cases[0].Metrics.Rows) == 600 && o.Cases[0].Metrics.Rows[599].NumCycle == 149, "got %d rows", len(o.Cases[0].Metrics.Rows))
		b.muster("verify", o.runDir).exits(0)
	}
}

func TestTheSummaryOfAnImportMissesNoFailure(t *testing.T) {
	b := parallelBed(t)
	wrong := strings.Replace(namedLog, "29.96      0", "29.96      7", 1)
	o := b.imported(b.write("a.log", wrong)).exits(1)
	o.expect(regexp.MustCompile(`failed +4 MiB .* 7\n`).MatchString(o.stdout), "the summary lacks the wrong elements of the smaller size")
	b.muster("import", b.write("many.log", strings.Repeat(namedLog, 2000)+wrong), "--output-dir", "many").exits(1).says("FAILED: 2000 of 2001 cases passed", "run.json")
}

func TestAFileOverTheLimitIsRefusedUnread(t *testing.T) {
	b := parallelBed(t)
	// Reading it would give another message, since it starts like a damaged gzip file.
	path := b.write("large.log", "\x1f\x8b")
	testbed.Must(t, os.Truncate(b.path("large.log"), importer.MaxFileBytes+1))
	b.muster("import", path, "--output-dir", "refused").exits(2).says("large.log: is over 1 GiB")

	file, err := os.Open(b.path("large.log"))
	testbed.Must(t, err)
	defer file.Close()
	p := b.prepare("import", "-", "--output-dir", "refused")
	p.cmd.Stdin = file
	p.start().wait().exits(2).says("is over 1 GiB")
}

func TestImportsExitCodes(t *testing.T) {
	b := parallelBed(t)
	whole, cut := b.write("a.log", unnamedLog), b.write("cut\x1b.log", unnamedLog[:strings.Index(unnamedLog, "3579")])
	o := b.imported(cut, whole, "--collective", "all_gather").exits(1).statuses(failed, passed).says("stops before the test's footer")
	o.expect(!strings.Contains(o.stdout+o.stderr, "\x1b"), "a file's name steers the terminal")

	for says, args := range map[string][]string{
		"a.log:1: the test does not name its collective": {whole},
		"did you mean `all_gather`":                      {whole, "--collective", "allgather"},
		"notes.txt: holds no test":                       {whole, b.write("notes.txt", "0 OK"), "--collective", "all_gather"},
		"no such file":                                   {"missing.log"},
		"is a directory":                                 {"."},
	} {
		b.muster(append([]string{"import", "--output-dir", "refused"}, args...)...).exits(2).says(says)
	}
	b.muster("import", whole).exits(2).says("--output-dir is required")
	if _, err := os.Stat(b.path("refused")); err == nil {
		t.Error("a refused import has left a directory")
	}

	p := b.prepare("import", "-", "--collective", "all_gather", "--output-dir", "piped")
	p.cmd.Stdin, p.outputDir = strings.NewReader(testbed.Read(t, whole)), b.path("piped")
	p.start().wait().exits(0).statuses(passed)
}

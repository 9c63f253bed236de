package main

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"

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

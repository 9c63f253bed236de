package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/runner/testdata/goldenfile"
	"muster/schemas"
)

var frozenRunNames = []string{"ab", "diagnosis", "failed", "imported-rejudged", "soak", "transport"}

// goldenBed has a copy of each frozen run, such as soak.json.
func goldenBed(t *testing.T) *bed {
	b := parallelBed(t)
	for _, name := range frozenRunNames {
		b.write(name+".json", testbed.Read(t, "../../artifacts/testdata/v1-"+name+".json"))
	}
	return b
}

// transcript runs command lines that touch no node.
func (b *bed) transcript(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		args := strings.Fields(line)
		o := b.muster(args...)
		text.WriteString(goldenfile.Output(args, o.code, o.stdout, o.stderr))
	}
	return text.String()
}

func (b *bed) goldenMasks() []goldenfile.Mask {
	return []goldenfile.Mask{goldenfile.Literal(b.dir, "DIR"), goldenfile.Times(), goldenfile.Pattern(`sha256:\w{64}`, "CHECKSUM")}
}

// onlyRunIn returns the text of the one run.json under a directory of runs.
func (b *bed) onlyRunIn(dir string) string {
	b.Helper()
	files, _ := filepath.Glob(b.path(dir) + "/*/run.json")
	if len(files) != 1 {
		b.Fatalf("%s has the runs %q", dir, files)
	}
	return testbed.Read(b, files[0])
}

func TestGoldenReports(t *testing.T) {
	b := goldenBed(t)
	fixedParts := []goldenfile.Mask{
		goldenfile.Pattern(`(?s)<style>.*?</style>`, "<style/>"),
		goldenfile.Pattern(`(?s)<script>.*?</script>`, "<script/>"),
		goldenfile.Pattern(`sha256-[^'"]{44,}`, "sha256-HASH"),
	}
	for _, name := range frozenRunNames {
		for _, format := range []string{"html", "junit", "markdown", "csv"} {
			goldenfile.Text(t, "report-"+name+"-"+format+".txt", b.transcript("report "+name+".json --format "+format), fixedParts...)
		}
	}
}

func TestGoldenCommandsOnRuns(t *testing.T) {
	b := goldenBed(t)
	for run, gate := range map[string]string{
		"ab":                "all_reduce: {bus_bw: {1M: LIMIT}}",
		"diagnosis":         "all_reduce: {bus_bw: {1M: LIMIT}}",
		"failed":            "reduce: {bus_bw: {1K: LIMIT}}",
		"imported-rejudged": "all_gather: {bus_bw: {1K: LIMIT}}",
		"soak":              "sendrecv: {bus_bw: {1K: LIMIT}}",
		"transport":         "all_reduce: {bus_bw: {1M: LIMIT}}",
	} {
		b.write(run+"-met.yaml", strings.Replace(gate, "LIMIT", "0.001", 1))
		b.write(run+"-missed.yaml", strings.Replace(gate, "LIMIT", "1000", 1))
	}
	for name, lines := range map[string][]string{
		"verify":     {"verify RUN.json"},
		"judge":      {"judge RUN.json --thresholds RUN-met.yaml", "judge RUN.json --thresholds RUN-missed.yaml"},
		"thresholds": {"thresholds RUN.json"},
		"compare":    {"compare soak.json RUN.json"},
	} {
		var transcript strings.Builder
		for _, run := range frozenRunNames {
			for _, line := range lines {
				transcript.WriteString(b.transcript(strings.ReplaceAll(line, "RUN", run)))
			}
		}
		goldenfile.Text(t, name+".txt", transcript.String(), b.goldenMasks()...)
	}
}

func TestGoldenImport(t *testing.T) {
	b := goldenBed(t)
	b.write("a.log", unnamedLog)
	b.write("b.log", strings.Replace(unnamedLog, "3579.1  300.00  200.00", "7158.3  150.00  100.00", 1))
	b.write("cut.log", unnamedLog[:strings.Index(unnamedLog, "3579")])
	b.write("gate.yaml", "all_gather: {bus_bw: {1g: 250}}")
	transcript := b.transcript(
		"import a.log --collective all_gather --output-dir a",
		"import b.log --collective all_gather --output-dir b",
		"import cut.log --collective all_gather --output-dir cut",
		"import a.log --output-dir refused",
		"judge a --thresholds gate.yaml --output-dir judged",
		"thresholds a b",
		"compare a b",
		"compare a b --format markdown",
	)
	goldenfile.Text(t, "import.txt", transcript, b.goldenMasks()...)
	varying := []string{"checksum", "tool", "rejudged/by"}
	goldenfile.JSON(t, "import.json", b.onlyRunIn("a"), varying, b.goldenMasks()...)
	goldenfile.JSON(t, "judged.json", b.onlyRunIn("judged"), varying, b.goldenMasks()...)
}

func TestGoldenPlanAndValidate(t *testing.T) {
	b := parallelBed(t)
	b.write("config.yaml", `rccl:
  run: {num_ranks: 16, ranks_per_node: 8, collectives: [all_reduce, alltoall], start_size: 1M, end_size: 1G, step_factor: 32}
  matrix: {kind: cartesian, dimensions: {env.NCCL_ALGO: [Ring, Tree]}}
  validation: {profile: strict, thresholds: {all_reduce: {bus_bw: {1G: 300}, latency_us: {1M: 90}}}}
  artifacts: {output_dir: runs}
`)
	b.write("bad.yaml", "rccl:\n  run: {num_rank: 16, ranks_per_node: 8, collectives: [allreduce], start_size: 1X}\n")
	transcript := b.transcript(
		"plan config.yaml",
		"plan config.yaml --hosts gpu[1-3] --exclude gpu2",
		"plan config.yaml --hosts gpu[1-2] --json",
		"validate config.yaml",
		"validate config.yaml --hosts gpu1",
		"validate bad.yaml",
		"validate missing.yaml",
	)
	goldenfile.Text(t, "plan.txt", transcript, b.goldenMasks()...)
}

func TestGoldenHelp(t *testing.T) {
	b := parallelBed(t)
	goldenfile.Text(t, "help.txt", b.transcript("--help"))
	commands := "init convert validate plan run preflight diagnose ab transport perf report verify judge thresholds compare import schema version"
	for command := range strings.FieldsSeq(commands) {
		goldenfile.Text(t, "help-"+command+".txt", b.transcript(command+" --help"))
	}
}

// goldenOnThisMachine records a run with real ranks, less what depends on this machine and its speed.
func (o *outcome) goldenOnThisMachine(command, name string) {
	o.Helper()
	hostname, err := os.Hostname()
	testbed.Must(o.TB, err)
	masks := append(o.goldenMasks(),
		goldenfile.Literal(buildDir, "BUILD"),
		goldenfile.Literal(`"`+hostname+`"`, `"HOST"`),
		goldenfile.Pattern(`runs-\w{6}`, "runs"),
	)
	varying := []string{
		"checksum", "tool", "cluster", "preflight", "environment/env_script_sha256", "environment/captured_vars/PATH",
		"cases/*/checks", "cases/*/transport/seconds", "cases/*/observed/library/b*", "cases/*/failure/log_tails/*/2",
		"cases/*/failure/last_steps/*/step", "cases/*/metrics/rows/*/*Bw", "cases/*/metrics/rows/*/time*",
		"cases/*/metrics/rows/*/slowestRank",
	}
	goldenfile.JSON(o.TB, name+".json", testbed.Read(o.TB, o.runDir+"/run.json"), varying, masks...)
	masks = append(masks,
		goldenfile.Pattern(`(?m)^(Not checked|Note on \w+|Ignored, but would have failed): .*\n`, ""),
		goldenfile.Pattern(`0x[0-9a-f]+ m=\d+`, "ADDRESS"),
		goldenfile.Pattern(`\d+\.\d+`, "FIGURE"),
		goldenfile.Pattern(`(\S)  +`, "$1  "),
	)
	goldenfile.Text(o.TB, name+".txt", goldenfile.Output([]string{command}, o.code, o.stdout, o.stderr), masks...)
}

func TestGoldenTransport(t *testing.T) {
	parallelBed(t).transport(spec{}, "threads: [2], rounds: 10").goldenOnThisMachine("transport", "transport")
}

func TestGoldenCrash(t *testing.T) {
	crash := spec{standIn: schemas.RCCL, script: "export STANDIN_FAULT=crash@timed@1"}
	parallelBed(t).run(crash).goldenOnThisMachine("run", "crash")
}

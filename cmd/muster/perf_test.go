package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// preparePerf takes the collective and its flags as one line. They may override the backend.
func (b *bed) preparePerf(line string) *process {
	collective, flags, _ := strings.Cut(line, " ")
	return b.prepareRun("perf", collective, strings.Fields("--backend host --ignore-check firewall,kernel_log,rdma_ports,rdma_counters "+flags)...)
}

func (b *bed) perf(line string) *outcome {
	b.Helper()
	return b.preparePerf(line).start().finish()
}

// onStandIn gives the flags that put the stand-in library behind a run, with a further line for the env script.
func (b *bed) onStandIn(script string) string {
	return " --backend rccl --env-script " + b.write("env.sh", fmt.Sprintf("export LD_LIBRARY_PATH=%q STANDIN_DIR=%q\n%s", standIn(b, schemas.RCCL), b.dir, script))
}

// givesBack wants the import of a file to have the run's cases and rows, to a precision of that many decimals.
func (o *outcome) givesBack(file string, decimals int) *outcome {
	o.Helper()
	back := o.imported(file).exits(o.code)
	o.expect(len(back.Cases) == len(o.Cases) && back.Topology == o.Topology, "%s gives %s", file, asJSON(back.Run))
	for i, c := range o.Cases {
		rows := back.Cases[i].Metrics.Rows
		o.expect(back.Cases[i].Key == c.Key && back.Cases[i].Status == c.Status && len(rows) == len(c.Metrics.Rows), "%s gives %s for %s", file, asJSON(back.Cases[i]), c.Key)
		for j, want := range c.Metrics.Rows {
			got, precision := rows[j], math.Pow10(-decimals)
			// A long time has fewer decimals.
			near := math.Abs(got.Time-want.Time) <= max(precision, want.Time/1e5) && math.Abs(got.AlgBW-want.AlgBW) <= precision && math.Abs(got.BusBW-want.BusBW) <= precision
			want.Time, want.AlgBW, want.BusBW, want.TimeMin, want.TimeMax, want.SlowestRank = got.Time, got.AlgBW, got.BusBW, 0, 0, 0
			want.CallCounts = schemas.CallCounts{} // rccl-tests' formats have no place for these
			o.expect(near && asJSON(got) == asJSON(want), "%s gives %s for %s", file, asJSON(got), asJSON(c.Metrics.Rows[j]))
		}
	}
	return back
}

func TestPerfsTableAndFilesImportToItsOwnRows(t *testing.T) {
	b := parallelBed(t).overSSH(3)
	for i, collective := range []schemas.Collective{schemas.AllReduce, schemas.AllGather, schemas.Scatter, schemas.AllToAllV} {
		format := []string{"json", "csv"}[i%2]
		o := b.perf(fmt.Sprintf("%s_perf -b 8 -e 32K -f 8 -g 2 -n 2 -N 2 -J report.json -Z %s -X records", collective, format)).exits(0)
		o.expect(o.Command == "perf" && o.Topology.NumRanks == 6 && len(o.Cases[0].Metrics.Rows) == 20, "got %s", asJSON(o.Run))
		back := o.givesBack(b.write("table", o.stdout), 2)
		o.expect(back.Backend == schemas.Host && back.Cluster.AllowSharedNodes && slices.Equal(back.Cluster.SelectedNodes, o.Cluster.SelectedNodes), "got %s", asJSON(back.Cluster))
		o.givesBack("records", 6)
		// An existing report is left alone.
		o.givesBack(map[bool]string{true: "report.json", false: fmt.Sprint("report.json.", i-1)}[i == 0], 12)
	}
}

func TestPerfsFlagsMeanWhatTheyDoInRCCLTests(t *testing.T) {
	b := parallelBed(t)
	for _, test := range []struct{ line, want string }{
		{"all_reduce -n 1", `"datatype":"float","op":"sum","start_size":33554432,"end_size":33554432,"step_factor":0,"step_bytes":1048576,"warmups":1,"iterations":1,"cycles":1,"env"`},
		{"reduce -b1.5k -e 1e4 -i 9 -f 0x4 -n 010 -w0 -d HALF -o max -g 2 -r 1", `"half","op":"max","root":1,"start_size":1536,"end_size":10000,"step_factor":4,"warmups":0,"iterations":8,`},
		{"gather --minbytes=1K --maxbytes 2KB --stepbytes 512 --run_cycles 2 --check 3 --average 3 --op prod", `"step_bytes":512,"warmups":1,"iterations":20,"cycles":2,"average":"max","extra_checks":2,`},
		{"sendrecv -b 0 -e 8 -i 8 -r 7 -a 0 -c 0", `"float","start_size":8,"end_size":8,"step_factor":0,"step_bytes":8,"empty_message":true,"warmups":1,"iterations":20,"cycles":1,"average":"rank0","skip_data_check":true`},
		{"all_reduce -b 1K -e 1K -g 2 --hipgraph 2 -R 1 -T 90" + b.onStandIn(""), `"graph_launches":2,"register":"local"`},
	} {
		o := b.perf(test.line).exits(0)
		o.expect(strings.Contains(asJSON(o.Cases[0].Resolved), test.want), "%s gives %s", test.line, asJSON(o.Cases[0].Resolved))
		o.givesBack(b.write("table", o.stdout), 2)

		// The printed config is the one that ran.
		printed := b.preparePerf(test.line + " --print-config")
		printed.outputDir = ""
		again := b.prepareRun("run", b.write("printed.yaml", printed.start().wait().exits(0).stdout)).start().finish().exits(0)
		again.Config.Artifacts.OutputDir = o.Config.Artifacts.OutputDir
		o.expect(asJSON(again.Config) == asJSON(o.Config), "got %s, want %s", asJSON(again.Config), asJSON(o.Config))
	}
}

func TestPerfRunsOnAllNodesThatAreNotExcluded(t *testing.T) {
	o := parallelBed(t).overSSH(3).perf("all_reduce -b 8 -e 8 --exclude n1").exits(0)
	o.expect(slices.Equal(o.Cluster.SelectedNodes, []string{"n2", "n3"}) && o.Exclusion.Spares == nil, "got %s", asJSON(o.Exclusion))
}

func TestPerfGoesThroughAllInTheOrderOfRCCLTests(t *testing.T) {
	b := parallelBed(t)
	o := b.perf("reduce -b 64 -e 64 -n 1 -g 2 -d all -o all -r all").exits(0).says("Not run: mulsum")
	o.expect(len(o.Cases) == 12*5*2 && o.Cases[1].Key == "reduce int8 sum root=1" && o.Cases[4].Key == "reduce int8 max root=0", "got %d cases", len(o.Cases))
	o.givesBack(b.write("table", o.stdout), 2)
}

func TestPerfNeverShowsUncheckedDataAsChecked(t *testing.T) {
	b := parallelBed(t)
	o := b.perf("all_gather -b 8 -e 4K -f 8 -g 2 -c 0 -J report.json -Z json -X records").exits(0).says("0 OK (not checked)", "Not checked: ")
	o.check(schemas.CheckData, schemas.NotChecked)
	o.expect(strings.Count(o.stdout, "N/A") == 8 && !strings.Contains(asJSON(o.Cases[0].Metrics.Rows), `"wrong":0`), "got %s", asJSON(o.Cases[0].Metrics))
	for _, file := range []string{b.write("table", o.stdout), "report.json", "records"} {
		b.imported(file).exits(0).check(schemas.CheckData, schemas.NotChecked)
	}
}

func TestPerfsFailuresNeverReadAsSuccess(t *testing.T) {
	for fault, says := range map[string]string{
		"corrupt@timed@1": "# Out of bounds values : 1 FAILED", "crash@timed@1": "Test failure", "hang@timed@1": "Test failure", "error@teardown@1": "Test failure",
	} {
		t.Run(fault, func(t *testing.T) {
			b := parallelBed(t)
			timeout := map[bool]string{true: " -T 5"}[fault == "hang@timed@1"]
			o := b.perf("all_reduce -b 1K -e 4K -f 2 -n 2 -g 2 -o all -J report.json -Z csv -x records" + timeout + b.onStandIn("export STANDIN_FAULT="+fault)).exits(1)
			o.expect(strings.Contains(o.stdout, says) && !strings.Contains(o.stdout, "OK"), "want %q, and no OK", says)
			o.expect(!strings.Contains(o.stdout+o.stderr+testbed.Read(t, b.path("report.json")), "timeouts."), "a key of the config is named")
			b.imported(b.write("table", o.stdout)).exits(1)
			b.imported("report.json").exits(1)
			if testbed.Read(t, b.path("records")) != "" {
				b.imported("records").exits(1)
			}
		})
	}
	b := parallelBed(t)
	o := b.perf("all_reduce -J report.json --env-script missing.sh").exits(3)
	o.expect(o.stdout == "", "there is a table")
	b.imported("report.json").exits(1)
}

func TestPerfPrintsEndlessCyclesAsTheyCome(t *testing.T) {
	b := parallelBed(t)
	p := b.preparePerf("broadcast -b 8 -e 8 -g 2 -N 0")
	table, err := os.Create(b.path("table"))
	testbed.Must(t, err)
	defer table.Close()
	p.cmd.Stdout = table
	p.start()
	testbed.Eventually(t, "three cycles", func() bool { return strings.Count(testbed.Read(t, table.Name()), "float") >= 3 })
	testbed.Must(t, p.cmd.Process.Signal(os.Interrupt))
	o := p.finish().exits(130)
	o.expect(!strings.Contains(testbed.Read(t, table.Name()), "OK"), "there is a footer")
}

func TestPerfHonoursASplit(t *testing.T) {
	b := parallelBed(t)
	b.env = append(b.env, "NCCL_TESTS_SPLIT_MASK=0x1")
	o := b.perf("all_gather -b 1K -e 2K -f 2 -g 4 -t 1 -z 0 -J report.json").exits(0).says("Rank  3 Group  1", "sums up 2 groups")
	rows := o.Cases[0].Metrics.Rows
	o.expect(o.Cases[0].Key == "all_gather float split=mod 2" && len(rows) == 8 && rows[0].Ranks == 2, "got %s", asJSON(o.Cases[0]))
	for _, file := range []string{b.write("table", o.stdout), "report.json"} {
		back := b.imported(file).exits(0).Cases[0]
		mean := (rows[0].Time + rows[1].Time) / 2
		o.expect(len(back.Metrics.Rows) == 4 && back.Metrics.Rows[0].Ranks == 2 && math.Abs(back.Metrics.Rows[0].Time-mean) <= max(0.01, mean/1e5), "got %s", asJSON(back))
	}

	// Rank 1 is in the second group.
	wrong := b.perf("all_reduce -b 1K -e 4K -f 2 -n 2 -g 4" + b.onStandIn("export STANDIN_FAULT=corrupt@timed@1")).exits(1)
	wrong.expect(strings.Contains(wrong.stdout, "FAILED") && !strings.Contains(wrong.stdout, "OK"), "the footer hides a group")
}

func TestPerfLowersASizeThatDoesNotFit(t *testing.T) {
	b := parallelBed(t)
	small := b.onStandIn("export STANDIN_MEMORY=" + fmt.Sprint(64<<20))
	o := b.perf("all_reduce -b 1M -e 1G -f 4 -n 1 -g 2 -J report.json"+small).exits(0).
		says("# Reducing maxBytes to 16777216 due to memory limitation", "lowered from 1 GiB to 16 MiB", "has 64 MiB free")
	o.expect(o.Config.Run.EndSize == 16<<20 && o.Cases[0].Resolved.EndSize == 16<<20 && len(o.Cases[0].Metrics.Rows) == 6, "got %s", asJSON(o.Run))
	o.givesBack(b.write("table", o.stdout), 2)
	o.givesBack("report.json", 12)
	b.muster("verify", o.runDir).exits(0)
	judged := b.muster("judge", o.runDir, "--thresholds", b.write("limits.yaml", "all_reduce: {bus_bw: {1G: 0.0001}}"))
	judged.expect(judged.code != 0, "a limit for a size that was left out is met")

	// As in nccl-tests, a first size that does not fit is lowered too.
	o = b.perf("all_reduce -b 1G -e 1G -n 1 -g 2" + small).exits(0)
	o.expect(o.Config.Run.StartSize == o.Config.Run.EndSize && o.Cases[0].Metrics.Rows[0].Size == o.Config.Run.EndSize && o.Config.Run.EndSize < 32<<20, "got %s", asJSON(o.Run))
	o.givesBack(b.write("table", o.stdout), 2)

	b.perf("all_reduce -b 1G -e 1G -n 1 -g 2 --ignore-check memory"+small).exits(1).says("size 1 GiB does not fit", "lower -e")
	printed := b.preparePerf("all_reduce -b 1M -e 1G -f 4 -g 2 --print-config" + small)
	printed.outputDir = ""
	b.prepareRun("run", b.write("printed.yaml", printed.start().wait().exits(0).stdout)).start().finish().exits(3).says("size 1 GiB does not fit", "lower end_size")
}

func TestPerfSetsVariablesWithoutAScript(t *testing.T) {
	b := parallelBed(t).overSSH(1)
	b.env = append(b.env, "STANDIN_DIR="+b.dir, "NCCL_ALGO=Ring")
	// The stand-in is found and told to fail only through the flags.
	flags := "all_reduce -b 1K -e 1K -g 2 --backend rccl -x STANDIN_DIR -x NCCL_ALGO --env MY_TOKEN=hunter2-x --env EMPTY= -x LD_LIBRARY_PATH=" + standIn(b, schemas.RCCL)
	o := b.perf(flags + " -J report.json").exits(0)
	o.expect(o.Cases[0].Resolved.Env["NCCL_ALGO"] == "Ring" && !strings.Contains(o.stderr, "Set here"), "got %s", asJSON(o.Cases[0].Resolved))
	o.expect(!strings.Contains(o.stdout+o.stderr+testbed.Read(t, o.runDir+"/run.json")+testbed.Read(t, b.path("report.json")), "hunter2"), "a secret is shown")
	b.perf(flags + " -e 4K -f 2 -n 2 -x STANDIN_FAULT=corrupt@timed@1").exits(1).says("FAILED")
}

func TestPerfsFailuresSpeakOfFlags(t *testing.T) {
	b := parallelBed(t)
	for flags, says := range map[string]string{
		"--env-script missing.sh": "or use --env-script-local",
		"--init-timeout 1s --env-script " + b.write("slow.sh", "sleep 60"):        "(--init-timeout)",
		"--env-script " + b.write("split.sh", "export NCCL_TESTS_SPLIT_MASK=0x1"): "give it with --env",
		"-g 2" + b.onStandIn("export STANDIN_GPUS=1"):                             "but -g is 2",
		"--output-dir " + b.write("file", ""):                                     "; set --output-dir to",
	} {
		p := b.prepare(strings.Fields("perf all_reduce -b 8 -e 8 --backend host " + flags)...)
		o := p.start().wait().exits(3).says(says)
		o.expect(!regexp.MustCompile(`timeouts\.|rccl\.run|artifacts\.|ranks_per_node|env_script_local`).MatchString(o.stdout+o.stderr), "%s names a key", flags)
	}
}

func TestPerfRefusesByName(t *testing.T) {
	b := parallelBed(t)
	refusals := map[string]string{
		"-x 1": "-x (--cta_policy)", "-Z csv -X a -x 1": "-x (--cta_policy)", "-Z csv -J a.json": "-Z needs a file", "-Z xml -X a": "csv, json",
		"-o mulsum": `-o: "mulsum"`, "-d fp4": `-d: "fp4"`, "-r x": "-r: give a rank", "-r 1": "-r: there is no rank 1", "-a 4": "-a: is 4", "-R 3": "-R: is 3", "-c -1": "-c: is -1",
		"-e 1K": "-e: 1 KiB is less than -b", "-b 0 -f 2": "-b: 0 times -f", "-b 0 -e 0": "-e: the only size", "-b 8x": "-b, --minbytes", "-i 0": "-i: is 0", "-e 0": "-e: is 0", "-T -1": "-T: is -1", "-n 0": "-n: is 0", "-g 0": "-g: is 0",
		"-G 1 --backend host": "-G: the host backend", "--delay 3": "-q (--delay_inout_place)", "-A 1": "asks for the algorithm",
	}
	for flags, says := range refusals {
		b.muster(strings.Fields("perf broadcast " + flags)...).exits(2).says(says)
	}
	for variable, says := range map[string]string{
		"OMPI_COMM_WORLD_SIZE=8": "Start it once", "PMI_SIZE=2": "Start it once", "SLURM_STEP_NUM_TASKS=2": "Start it once", "PMIX_RANK=1": "Start it once",
		"NCCL_TESTS_SPLIT=MOD 2": "NCCL_TESTS_SPLIT: gives groups of one rank", "NCCL_TESTS_MIN_BW=9": `NCCL_TESTS_MIN_BW: "9" asks for`,
	} {
		p := b.prepare("perf", "broadcast", "--backend", "host", "-g", "2")
		p.cmd.Env = append(slices.Clip(p.cmd.Env), variable)
		p.start().wait().exits(2).says(says)
	}
	if _, err := os.Stat(b.path("runs")); err == nil {
		t.Error("something has run")
	}
}

func TestALinkActsAsTheProgramOfItsName(t *testing.T) {
	b := parallelBed(t).overSSH(1)
	b.env = append(b.env, "OMPI_COMM_WORLD_SIZE=1", "NCCL_ALGO=Ring")
	b.write("runs", "a file, so that the default directory cannot be made")
	p := b.prepare(slices.Concat(strings.Fields("-b 1K -e 1K -g 2 --backend host --ignore-check firewall,kernel_log -Z csv --output_file records"), b.cluster)...)
	p.cmd.Path, p.outputDir = b.path("reduce_scatter_perf"), b.path(fmt.Sprint("muster-runs-", os.Getuid()))
	p.cmd.Args[0] = p.cmd.Path
	testbed.Must(t, os.Symlink(binary, p.cmd.Path))
	o := p.start().finish().exits(0).says("Collective test concluded: reduce_scatter_perf", "Set here, but not so on the nodes: NCCL_ALGO")
	o.givesBack("records", 6)
}

// superBench has SuperBench run its nccl-bw benchmark on the programs in a directory, and print its results.
const superBench = `
import json, sys, types, superbench.benchmarks
# These three would import every other benchmark, and PyTorch with them.
for name in "model_benchmarks", "docker_benchmarks", "micro_benchmarks":
    package = sys.modules["superbench.benchmarks." + name] = types.ModuleType(name)
    package.__path__ = [superbench.benchmarks.__path__[0] + "/" + name]
from superbench.benchmarks.micro_benchmarks.micro_base import MicroBenchmarkWithInvoke
package.MicroBenchmarkWithInvoke = MicroBenchmarkWithInvoke
from superbench.benchmarks.micro_benchmarks.cuda_nccl_bw_performance import CudaNcclBwBenchmark
benchmark = CudaNcclBwBenchmark("nccl-bw", parameters=sys.argv[1])
benchmark.run()
print(json.dumps(benchmark.result))
`

func TestSuperBenchRunsAndReadsPerf(t *testing.T) {
	python := os.Getenv("MUSTER_TEST_SUPERBENCH")
	if python == "" {
		t.Skip("needs the path of a Python that has superbench in MUSTER_TEST_SUPERBENCH")
	}
	for _, operation := range []string{"allreduce", "allgather", "broadcast", "reduce", "reducescatter", "alltoall"} {
		for inPlace, more := range []string{"--check 0", "--check 1 --in_place"} {
			b := newBed(t)
			for _, collective := range schemas.Collectives() {
				testbed.Must(t, os.Symlink(binary, b.path(string(collective)+"_perf")))
			}
			command := exec.Command(python, "-c", superBench, fmt.Sprintf("--bin_dir %s --operation %s --ngpus 3 --maxbytes 256K --iters 2 %s", b.dir, operation, more))
			command.Env = append(b.env, "LD_LIBRARY_PATH="+standIn(t, schemas.RCCL), "STANDIN_DIR="+b.dir)
			output, err := command.CombinedOutput()
			lines := strings.Split(strings.TrimSpace(string(output)), "\n")
			var results map[string][]float64
			if err != nil || json.Unmarshal([]byte(lines[len(lines)-1]), &results) != nil || results["return_code"][0] != 0 {
				t.Fatalf("%v\n%s", err, output)
			}
			run, _ := (&process{bed: b, outputDir: filepath.Join(b.dir, "runs")}).archived()
			want := map[string][]float64{"return_code": {0}}
			for _, row := range run.Cases[0].Metrics.Rows {
				for name, value := range map[string]float64{"time": row.Time, "algbw": row.AlgBW, "busbw": row.BusBW} {
					if key := fmt.Sprintf("%s_%d_%s", operation, row.Size, name); row.InPlace == inPlace && row.Size > 0 {
						want[key] = append(want[key], value)
					}
				}
			}
			for key, values := range want {
				if len(results) != len(want) || !slices.EqualFunc(results[key], values, func(a, b float64) bool { return math.Abs(a-b) <= max(0.0051, b/1e5) }) {
					t.Fatalf("%s is %v, want %v; of %d figures, want %d", key, results[key], values, len(results), len(want))
				}
			}
			t.Logf("%s %s: %d figures agree", operation, more, len(want)-1)
		}
	}
}

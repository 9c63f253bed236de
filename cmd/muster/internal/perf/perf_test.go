package perf

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"muster/config"
	"muster/schemas"
)

func parse(t *testing.T, args ...string) (*Flags, error) {
	set := pflag.NewFlagSet("perf", pflag.ContinueOnError)
	flags := AddFlags(set, func(value *string, _ []string) pflag.Value {
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		own.StringVar(value, "word", *value, "")
		return own.Lookup("word").Value
	})
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags, flags.Settle(set, "broadcast", args)
}

func TestTheVendorsFlagsAreAcceptedOnlyForWhatMusterDoes(t *testing.T) {
	for _, line := range []string{
		"-t 1 -m 1 -p 0 -z 0 -y 0 -C 0 -S 0 -M 0 -D 0 -V 16 -u 0 -I 0 -K 0 -x 0 -T 0 -G 0 -R 0",
		"-Y coarse -U 0,0,0,0 -O 1 -q 10 -F 0 -E 0 -A 0 -B 0 -L 10 -P 10 -W 0 -Q 0 -j -1 -k -1 -H 0 --gin_resource_sharing 0",
		"--nthreads 1 --agg_iters 1 --parallel_init 1 --blocking 0 --memory 0 --memory_report=0 --delay 0 --cta_policy 0 --unalign 0 --cumask 0x0,0,0,0",
		"-y Coarse -u 0,0,0,0 -s 1 --enable_multiranks 0 --ranks_per_gpu 1 -t 0x1 -z00",
	} {
		flags, err := parse(t, strings.Fields(line)...)
		plain, _ := parse(t)
		if err != nil || !reflect.DeepEqual(flags.config(1), plain.config(1)) {
			t.Errorf("%s gives %v and %+v", line, err, flags.config(1))
		}
	}
	for line, says := range map[string]string{
		"-t 8":       `-t (--nthreads): "8" asks for several threads`,
		"-z 1":       `-z (--blocking): "1" asks for a wait after each call`,
		"-A 1":       `-A (--output_algo_proto_channels): "1" asks for the algorithm`,
		"-O 0":       "asks for in-place calls only",
		"-u 4":       "misaligned buffers, or in earlier rccl-tests for a mask",
		"-u f,0,0,0": "a mask of compute units",
		"-M 1":       "a report of the GPU memory in use, or in earlier rccl-tests for the algorithm",
		"-y 1":       "the null stream",
		"-y fine":    "another type of memory",
		"-x 2":       `-x (--cta_policy): "2" asks for another CTA policy`,
		"-V many":    `-V (--device_cta_count): "many" is not a number`,
		"-H n1,n2":   "give them to --hosts",
	} {
		if _, err := parse(t, strings.Fields(line)...); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gives %v, want %s", line, err, says)
		}
	}
	for _, flag := range vendorFlags {
		if _, err := parse(t, "--"+flag.long, "7x"); err == nil || !strings.Contains(err.Error(), "--"+flag.long) {
			t.Errorf("--%s gives %v", flag.long, err)
		}
	}
}

func TestTheMeaningsOfXAreToldApart(t *testing.T) {
	t.Setenv("SET_HERE", "a b")
	for line, want := range map[string]string{
		"-x NCCL_DEBUG=INFO -x SET_HERE --env A=b=c,d --env B=": "A=b=c,d, B=, NCCL_DEBUG=INFO, SET_HERE=a b;",
		"-Z csv -x records":                  ";records",
		"-Z csv -x SET_HERE -x out.csv -x 0": "SET_HERE=a b;out.csv",
		"-Z csv -x dir/a=b.csv":              ";dir/a=b.csv",
		"-Z csv -X out.csv -x A=1 --env A=2": "A=2;out.csv",
	} {
		flags, err := parse(t, strings.Fields(line)...)
		if got := flags.env.String() + ";" + flags.recordsFile; err != nil || got != want {
			t.Errorf("%s gives %v and %q, want %q", line, err, got, want)
		}
	}
	for line, says := range map[string]string{
		"-x NOT_SET_HERE": "-x: NOT_SET_HERE is not set here", "--env 1A=b": `--env: "1A" is not the name`, "-x out.csv": "it needs -Z",
		"--env NCCL_TESTS_TLS_PSK=hunter2": "does not belong on a command line",
	} {
		if _, err := parse(t, strings.Fields(line)...); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gives %v, want %s", line, err, says)
		}
	}
}

func TestTheVendorsVariablesMeanWhatTheyDoThere(t *testing.T) {
	for settings, want := range map[string]string{
		"NCCL_TESTS_SPLIT_MASK=0x0": "", "NCCL_TESTS_SPLIT_MASK=0x7": "rail", "NCCL_TESTS_SPLIT_MASK=10": "div 16", "NCCL_TESTS_SPLIT_MASK=a": "and 10",
		"NCCL_TESTS_SPLIT=MOD 8": "rail", "NCCL_TESTS_SPLIT=OR 0x7": "node", "NCCL_TESTS_SPLIT=/8": "node", "NCCL_TESTS_SPLIT=div  010": "node",
		"NCCL_TESTS_SPLIT=&0b1": "mod 2", "NCCL_TESTS_SPLIT=AND 0x0": "", "NCCL_TESTS_SPLIT=DIV 8;NCCL_TESTS_SPLIT_MASK=1": "mod 2",
		"NCCL_TESTS_MIN_BW=0;NCCL_TESTS_DEVICE=0;RCCL_TESTS_ALLGATHERV_ENABLE=0;NCCL_TESTS_ALLTOALLV_SPREAD=0.5": "",

		"NCCL_TESTS_SPLIT=MOD 0": "is not a split", "NCCL_TESTS_SPLIT=8": "is not a split", "NCCL_TESTS_SPLIT_MASK=x": "is not a hexadecimal",
		"NCCL_TESTS_MIN_BW=9": "asks for a limit", "NCCL_TESTS_DEVICE=2": "asks for another first GPU", "RCCL_TESTS_ALLGATHERV_ENABLE=1": "asks for a group",
	} {
		for _, throughFlag := range []bool{false, true} {
			args := []string{"-g", "8"}
			for setting := range strings.SplitSeq(settings, ";") {
				if name, value, _ := strings.Cut(setting, "="); throughFlag {
					args = append(args, "-x", setting)
				} else {
					t.Setenv(name, value)
				}
			}
			flags, err := parse(t, args...)
			refused := strings.HasPrefix(want, "is ") || strings.HasPrefix(want, "asks ")
			if refused && (err == nil || !strings.Contains(err.Error(), want)) || !refused && (err != nil || string(flags.config(4).Run.Split) != want || len(flags.env) > 0) {
				t.Errorf("%s gives %v and %q, want %q", settings, err, flags.config(4).Run.Split, want)
			}
		}
	}
}

func TestALineOfASplitIsOfAllGroups(t *testing.T) {
	rows := []schemas.Row{{Time: 20, BusBW: 30, Wrong: new(int64(0))}, {Time: 10, BusBW: 60, Wrong: new(int64(2))}, {Time: 90, BusBW: 600. / 90, Wrong: new(int64(3))}}
	for average, want := range map[schemas.Average]float64{"": 40, schemas.AverageRank0: 20, schemas.AverageMin: 10, schemas.AverageMax: 90} {
		got := printedRows(schemas.RunConfig{NumRanks: 6, RanksPerNode: 2, Split: schemas.SplitNode, Average: average}, rows)
		if len(got) != 1 || math.Abs(got[0].Time-want) > 1e-9 || math.Abs(got[0].BusBW-600/want) > 1e-9 || *got[0].Wrong != 5 {
			t.Errorf("%q gives %+v", average, got)
		}
	}
}

// The messages are taken from the source of all that muster perf runs, so that a new one cannot slip through.
func TestNoMessageOfTheRunnerKeepsAKey(t *testing.T) {
	key := regexp.MustCompile(`\b(timeouts|checks|artifacts|rccl\.run)\.[a-z]|\b(start_size|end_size|ranks_per_node|env_script_local|allow_shared_nodes)\b|backend: `)
	found := 0
	for _, pattern := range []string{
		"runner/*.go", "ssh/*.go", "runner/internal/check/*.go", "runner/internal/cluster/*.go", "runner/internal/fleet/*.go", "runner/internal/launch/*/*.go",
		"runner/internal/launch/internal/*/*.go", "runner/internal/stage/collective/*.go", "runner/internal/stage/collective/*/*.go",
		"runner/internal/node/worker/*.go", "runner/internal/node/rank/*.go", "runner/internal/node/backend/ccl/*.go", "runner/internal/node/workload/bench/*.go",
	} {
		paths, _ := filepath.Glob("../../../../" + pattern)
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				literal, ok := node.(*ast.BasicLit)
				if !ok || !strings.HasPrefix(literal.Value, `"`) || !key.MatchString(literal.Value) {
					continue
				}
				found++
				if reworded := InTermsOfFlags(literal.Value); key.MatchString(reworded) {
					t.Errorf("%s: %s", path, reworded)
				}
			}
		}
	}
	if found < 10 {
		t.Errorf("only %d messages have a key", found)
	}
	for _, text := range []string{"/data/end_size/run.json", "end_size.log", "A=end_size", "env_script: n1: no such file", "x_end_size"} {
		if got := InTermsOfFlags(text); got != text {
			t.Errorf("%q becomes %q", text, got)
		}
	}
}

func TestAnyTextOfAFlagStaysAValue(t *testing.T) {
	for _, dir := range []string{"null", "010", "a: b # c", "- x\n  y", `"\x41"`, "é"} {
		flags, _ := parse(t, "--output-dir", dir)
		_, setup, err := flags.Load(config.Sources{Local: true})
		if err != nil || !strings.HasSuffix(string(setup.Config.Artifacts.OutputDir), dir) {
			t.Errorf("%q gives %v, %v", dir, setup, err)
		}
	}
}

func TestMistakesNameFlagsAndNoKeys(t *testing.T) {
	for _, line := range []string{"-e 1K", "-g 0", "-g 999", "-N -1", "-N 999999", "-w -1", "-r 5", "-b 2T -e 2T", "-i 1 -b 1 -e 1G", "--ignore-check x", "--env-script a --env-script-local b",
		"--init-timeout -1s", "--heartbeat-timeout 1ns", "-n 2000000000", "-G -1", "-g 4 -x NCCL_TESTS_SPLIT=MOD3", "-g 4 -x NCCL_TESTS_SPLIT=MOD4", "-G 1 --backend host",
		"--env-script-local missing.sh", "-b 1 -e 1", "-d all -r all -g 64 -b 8 -e 1G -f 2 -N 999",
	} {
		flags, _ := parse(t, strings.Fields(line)...)
		_, _, err := flags.Load(config.Sources{Local: true})
		if err == nil || !regexp.MustCompile(`^(-|NCCL_TESTS_SPLIT:)`).MatchString(err.Error()) ||
			regexp.MustCompile(`_size|rccl\.|num_ranks|env_script|_per_|timeouts|duration`+"`").MatchString(err.Error()) {
			t.Errorf("%s gives %v", line, err)
		}
	}
}

func TestATableThatLostLinesHasNoFooter(t *testing.T) {
	flags, _ := parse(t)
	reader, writer := io.Pipe()
	table := NewTable(writer, flags)
	run := schemas.Run{
		Summary: schemas.Summary{OverallStatus: schemas.RunPassed}, Cases: []schemas.Case{{Status: schemas.CasePassed}},
		Cluster: schemas.ClusterRecord{Nodes: make([]schemas.Inventory, 1)},
	}
	table.Begin(run)
	long := schemas.Row{InPlace: 1, RedOp: strings.Repeat("x", 1<<20)}
	for range maxUnreadTable >> 20 {
		table.Add(0, []schemas.Row{long})
	}
	ended := make(chan error, 1)
	go func() {
		ended <- table.End(&run)
		writer.Close()
	}()
	text, _ := io.ReadAll(reader)
	end := string(text[len(text)-300:])
	if err := <-ended; err == nil || !strings.Contains(end, "Test failure") || strings.Contains(end, "OK") {
		t.Errorf("the error is %v, and the table ends with %q", err, end)
	}
}

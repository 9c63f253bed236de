package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"muster/schemas"
)

const clean = `rccl:
  run:
    num_ranks: 16
    ranks_per_node: 8
    collectives: [all_reduce_perf, all_gather]
    datatype: fp8_e4m3
    env_script: /opt/site/env.sh
    start_size: 1024
    end_size: 16g
  validation:
    profile: strict
    thresholds:
      all_reduce_perf:
        bus_bw: {8g: 330, 16g: 350}
      all_gather:
        bus_bw: {8g: 330, 16g: 350}
  artifacts:
    output_dir: runs
`

// load writes files, given as names and texts, and loads config.yaml with cluster.yaml if that is among them.
func load(t testing.TB, namesAndTexts ...string) (*Setup, error) {
	dir := t.TempDir()
	sources := Sources{ConfigFile: filepath.Join(dir, "config.yaml")}
	for file := range slices.Chunk(namesAndTexts, 2) {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		if file[0] == "cluster.yaml" {
			sources.ClusterFile = filepath.Join(dir, file[0])
		}
	}
	return Load(sources)
}

func mustLoad(t *testing.T, namesAndTexts ...string) *Setup {
	t.Helper()
	setup, err := load(t, namesAndTexts...)
	if err != nil {
		t.Fatal(err)
	}
	return setup
}

func edited(oldAndNew ...string) string { return strings.NewReplacer(oldAndNew...).Replace(clean) }

// withRun adds a line 3 to the run; withSection adds a line 10 under rccl.
func withRun(line string) string { return edited("  run:\n", "  run:\n    "+line+"\n") }
func withSection(line string) string {
	return edited("  validation:", "  "+line+"\n  validation:")
}

func wantErrors(t *testing.T, err error, want ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want %q", want)
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(want) {
		t.Fatalf("got:\n%v\nwant %d mistakes: %q", err, len(want), want)
	}
	for i, line := range lines {
		if !strings.Contains(line, want[i]) {
			t.Errorf("got  %s\nwant %s", line, want[i])
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	want := mustLoad(t, "config.yaml", clean)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + clean, "CRLF": edited("\n", "\r\n"), "UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"document marks": "---\n" + clean + "---\n",
		"quoted numbers": edited(": 16\n", ": '16'\n", "330", `"330.00"`),
		"letter case":    edited("16g", "16GiB", "8g", "8192 mb", "strict", "STRICT", "all_reduce_perf", "All_Reduce_PERF", "fp8_e4m3", "F8E4M3"),
		"anchors": "_shared: &limits {bus_bw: {8g: 330, 16g: 350}}\n_run: &run {num_ranks: 4, ranks_per_node: 8}\n" +
			edited("bus_bw: {8g: 330, 16g: 350}", "<<: *limits", "ranks_per_node: 8", "<<: [*run]"),
		"JSON": "\t" + `{"rccl": {"_comment": "\ud83d\ude00", "matrix": null, "artifacts": {"output_dir": "runs"},
			"run": {"num_ranks": 16, "ranks_per_node": 8.0, "collectives": ["all_reduce_perf", "all_gather"], "datatype": "fp8_e4m3",
				"env_script": "\/opt\/site\/env.sh", "start_size": "1024", "end_size": "16g", "warmups": "10"},
			"validation": {"profile": "strict", "thresholds_file": null, "thresholds": {
				"all_reduce_perf": {"bus_bw": {"8589934592": 330.0, "17179869184": 3.5e2}}, "all_gather": {"bus_bw": {"8G": 330, "16G": 350}}}}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustLoad(t, "config.yaml", text); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestEachMistakeGivesOneMessage(t *testing.T) {
	limit := func(text string) string { return strings.Replace(clean, "8g: 330", text, 1) }
	for _, test := range [][2]string{
		{edited("ranks_per_node", "rank_per_node"), ":4: rccl.run.rank_per_node: unknown key; did you mean `ranks_per_node`?"},
		{withRun("num_ranks: 16"), ":4: rccl.run.num_ranks: is already set on line 3"},
		{edited("    end_size: 16g\n", ""), ":2: rccl.run.end_size: is required"},
		{edited("num_ranks: 16", "num_ranks: 12"), ":3: rccl.run.num_ranks: 12 ranks cannot be divided"},
		{edited("num_ranks: 16", "num_ranks: 0"), "must be at least 1"},
		{edited("num_ranks: 16", "num_ranks: 99999999999"), "far out of range"},
		{edited("num_ranks: 16", "num_ranks: [16]"), "must be a single value"},
		{edited("per_node: 8", "per_node: 512"), "must be at most 256"},
		{withRun("iterations: 2.9"), "not a whole number"},
		{withRun("iterations: 1e3"), "not a whole number"},
		{withRun("iterations: 010"), "octal or decimal"},
		{withRun("iterations: 0"), "must be at least 1"},
		{withRun("warmups: -1"), "must be at least 0"},
		{withRun("warmups:"), ":3: rccl.run.warmups: has no value"},
		{withRun("step_factor: 1"), "never reaches end_size"},
		{withRun("step_bytes: 1k"), "more than 4096 sizes"},
		{withRun("step_bytes: 8g\n    step_factor: 2"), "cannot be combined"},
		{edited("start_size: 1024", "sizes: [8g, 16g]"), "end_size: cannot be combined with `sizes`"},
		{edited("start_size: 1024", "sizes: []", "end_size", "_end"), "has 0 entries"},
		{withRun("split: mod 0"), "is not a split"},
		{withRun("split: MOD 3"), "groups of 6 and of 5 ranks"},
		{withRun("split: rail\n    root: 2"), "there is no rank 2"},
		{withRun("backend: host\n    graph_launches: 1"), "has no graphs"},
		{withRun("backend: host\n    register: local"), "registers nothing"},
		{withRun("per_iteration: true\n    graph_launches: 1"), "inside a graph"},
		{withRun("per_iteration: true\n    iterations: 10001"), "at most 10000"},
		{withSection("matrix: {kind: cartesian, dimensions: {env.NCCL_TESTS_SPLIT: [a]}}"), "use rccl.run.split"},
		{withRun("root: 16"), "there is no rank 16"},
		{withRun("op: !custom sum"), "the tag !custom"},
		{withRun("backend: rcl"), "did you mean `rccl`?"},
		{withRun("timeouts: {init: 120}"), "a number and a unit"},
		{withRun("timeouts: {init: -1s}"), "out of range"},
		{withRun("cycles: 2\n    duration: 1h"), "cannot be combined with `cycles`"},
		{withRun("cycles: 100000"), "use `duration`"},
		{withRun("tls: {key_file: config.yaml, generate: true}"), "cannot be combined"},
		{withRun("tls: {key_file: /dev/null}"), "has 0 bytes"},
		{withRun("tls: {generate: yes}"), "true, false"},
		{withRun("backend: host\n    tls: {generate: true}"), "cannot encrypt"},
		{withRun("? [a]\n    : b"), "not a name"},
		{edited("env_script: /opt/site/env.sh", "env_script_local: absent.sh"), "absent.sh: no such file"},
		{edited("/opt/site", "<changeme>"), ":7: rccl.run.env_script: still holds a template's placeholder"},
		{edited("/opt/site", "/{usr}"), "did you mean `{user}`?"},
		{edited("all_gather]", "all_gather, ~]"), "collectives[2]: has no value"},
		{edited("all_gather]", "allgather]"), "did you mean `all_gather`?"},
		{edited("[all_reduce_perf, all_gather]", "[]"), "has 0 entries"},
		{edited("[all_reduce_perf, all_gather]", "all_gather"), "must be a list"},
		{edited("1024", "1,024"), "is not a size"},
		{edited("1024", "1.024"), "is not a size"},
		{edited("1024", "0.3k"), "not a whole number of bytes"},
		{edited("1024", "32g"), "less than start_size"},
		{edited("end_size: 16g", "end_size: 2t"), "out of range"},
		{limit("8g: .nan"), ":14: rccl.validation.thresholds.all_reduce_perf.bus_bw.8g: \".nan\" is not a finite number"},
		{limit("8g: inf"), "not a finite number"},
		{limit("8g: 1e999"), "not a finite number"},
		{limit("8g: -330"), "must be more than 0"},
		{limit("8g: 0"), "must be more than 0"},
		{limit("17179869184: 1"), "means the same as the key on line 14"},
		{limit("8000000000: 330"), "would never be evaluated; the nearest planned size is 8 GiB"},
		{limit("32g: 330"), "the nearest planned size is 16 GiB"},
		{edited("1024", "128", "8g: 330, 16g: 350}\n  art", "128: 1}\n  art"), "128 B rounds down to 0 bytes"},
		{edited("all_gather:", "broadcast:"), "no case runs broadcast"},
		{edited("all_gather:", "all_reduce:"), "means the same"},
		{edited("bus_bw: {8g: 330, 16g: 350}\n  art", "bus_bw: {}\n  art"), "has no limit"},
		{edited("strict", "smoke"), "would not apply these"},
		{edited("thresholds:", "_thresholds:"), "strict needs limits"},
		{edited("strict", "strict\n    thresholds_file: t.yaml"), "cannot be combined"},
		{edited("strict", "strict\n    tolerance: 5"), "must be less than 1"},
		{edited("strict", "smoke", "thresholds:", "_t:", "1024", "8", "end_size: 16g", "end_size: 64"), "rounds down to 0 bytes for all_gather"},
		{withSection("matrix: {dimensions: {op: [sum]}}"), "rccl.matrix.kind: is required"},
		{withSection("matrix: {kind: variants}"), "needs at least one entry"},
		{withSection("matrix: {kind: variants, cases: [{name: ''}]}"), "length of at least 1"},
		{withSection("matrix: {kind: variants, cases: [{name: a}], dimensions: {op: [sum]}}"), "does not go with kind variants"},
		{withSection("matrix: {kind: variants, cases: [{name: a, env: {'A;rm': b}}]}"), "not a variable name"},
		{withSection("matrix: {kind: cartesian, dimensions: {env.NCCL_TESTS_TLS_PSK: [a]}}"), "does not belong in this file"},
		{withSection("matrix: {kind: cartesian, dimensions: {datatypes: [float]}}"), "did you mean `datatype`?"},
		{withSection("matrix: {kind: cartesian, dimensions: {datatype: [flaot]}}"), ":10: rccl.matrix.dimensions.datatype[0]"},
		{withSection("matrix: {kind: cartesian, dimensions: {env.A: []}}"), "is empty"},
		{withSection("matrix: {kind: cartesian, dimensions: {env.A: [x]}, exclude: [{env.A: y}]}"), "matches no case"},
		{withSection("matrix: {kind: cartesian, dimensions: {env.A: [x]}, exclude: [{env.A: x}]}"), "leaves no case"},
		{withSection("matrix: {kind: cartesian, dimensions: {env.A: [x]}, exclude: [{collective: all_gather}]}"), "no case runs all_gather"},
		{withSection("matrix: {kind: cartesian, dimensions: {env.A: &v [0,1,2,3,4,5,6,7,8,9], env.B: *v, env.C: *v, env.D: *v}}"), "20000 cases"},
		{withSection("checks: {require: [gpus], ignore: [gpus]}"), "also listed"},
		{withSection("checks: {ignore: [data]}"), "not known"},
		{withSection("checks: {ignore_kernel_log: ['(']}"), "RE2"},
		{withSection("checks: {ignore_kernel_log: ['x*']}"), "matches every line"},
		{edited("    datatype", "\tdatatype"), ":6: not valid YAML or JSON"},
		{edited("num_ranks: ", "num_ranks:\u00a0"), "no-break space"},
		{"```yaml\n" + clean, "Markdown fence"},
		{"// a note\n" + clean, "write a comment with #"},
		{"", "the file is empty"},
		{clean + "---\n" + clean, ":19: a second YAML document"},
		{clean + "# caf\xe9\n", ":19: this line is not valid UTF-8"},
		{"r\x00c\x00", "UTF-16 without a byte order mark"},
		{strings.Repeat("#", maxFileBytes+1), "larger than the limit"},
		{`{"rccl": {"mpi_params": {}, "results": {}}}`, "`muster convert "},
		{"rccl: &self\n  <<: *self\n", "in a circle"},
	} {
		t.Run(test[1], func(t *testing.T) {
			_, err := load(t, "config.yaml", test[0])
			wantErrors(t, err, test[1])
		})
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	_, err := load(t,
		"config.yaml", edited("16\n", "sixteen\n", "datatype", "datatyp", "    thresholds:", "    thresholds_file: limits.json\n    _old:"),
		"limits.json", "{\n\"all_reduce\": {\n\"bus_bw\": {\"8g\": -1}}}",
		"cluster.yaml", "cluster:\n  nodes:\n    - {host: a, port: 70000}\n    - user@b\n")
	wantErrors(t, err, "config.yaml:3: rccl.run.num_ranks", "config.yaml:6: rccl.run.datatyp",
		"cluster.yaml:3: cluster.nodes[0].port", "cluster.yaml:4: cluster.nodes[1]", "limits.json:3: all_reduce.bus_bw.8g")
}

func TestAnAliasBombIsRefused(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("_0: &m0 {a: b}\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "_%d: &m%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*m%d,", i-1), 10))
	}
	_, err := load(t, "config.yaml", bomb.String()+"rccl: *m11\n")
	wantErrors(t, err, "more than 1000000 values")
}

func TestCaseIdsAreThoseOfCVS(t *testing.T) {
	for matrix, want := range map[string]string{
		"{}": "c0_all_reduce_perf c1_all_gather",
		"{kind: variants, cases: [{name: a b, env: null}, {name: ring, env: {A: 1}}]}": "v_a_b__c0_all_reduce_perf v_a_b__c1_all_gather v_ring__c0_all_reduce_perf v_ring__c1_all_gather",
		"{kind: cartesian, dimensions: {env.A: [x/1, y], datatype: [HALF]}}": "x_datatype=half__env.A=x_1__all_reduce_perf x_datatype=half__env.A=y__all_reduce_perf " +
			"x_datatype=half__env.A=x_1__all_gather x_datatype=half__env.A=y__all_gather",
		"{kind: cartesian, dimensions: {op: [min, max], collective: [all_gather_perf, all_reduce]}}": "x_collective=all_gather_perf__all_gather_perf " +
			"x_collective=all_reduce__op=min__all_reduce x_collective=all_reduce__op=max__all_reduce",
	} {
		var ids []string
		for _, c := range mustLoad(t, "config.yaml", withSection("matrix: "+matrix)).Cases {
			ids = append(ids, c.CaseID)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%s gives\n%s, want\n%s", matrix, got, want)
		}
	}
}

func TestRepeatedIdsAndKeysAreSetApart(t *testing.T) {
	cases := mustLoad(t, "config.yaml", withSection("matrix: {kind: cartesian, dimensions: {env.A: [a/b, a_b, a_b, a_b]}}")).Cases
	ids, keys := map[string]bool{}, map[string]bool{}
	for _, c := range cases {
		ids[c.CaseID], keys[c.Key] = true, true
	}
	if len(ids) != 8 || len(keys) != 8 || len(cases[1].CaseID) != len(cases[0].CaseID+"__dup12345678") {
		t.Errorf("got %v and %v", ids, keys)
	}
}

func TestWaysToGiveSizes(t *testing.T) {
	for keys, want := range map[string]string{
		"start_size: 1k\n    end_size: 10k\n    step_factor: 3": "[1 KiB 3 KiB 9 KiB]",
		"start_size: 1k\n    end_size: 8k\n    step_bytes: 3k":  "[1 KiB 4 KiB 7 KiB]",
		"start_size: 1k\n    end_size: 1k\n    step_factor: 1":  "[1 KiB]",
		"sizes: [1M, 3000, 1024k]":                              "[3000 B 1 MiB]",
	} {
		text := edited("start_size: 1024\n    end_size: 16g", keys, "strict", "smoke", "thresholds:", "_none:")
		if got := fmt.Sprint(mustLoad(t, "config.yaml", text).Cases[0].Resolved.RequestedSizes()); got != want {
			t.Errorf("%s gives %s", keys, got)
		}
	}
}

func TestKeysDoNotDependOnOrderOrSpelling(t *testing.T) {
	first := mustLoad(t, "config.yaml", clean).Cases
	second := mustLoad(t, "config.yaml", edited("[all_reduce_perf, all_gather]", "[all_gather_perf, all_reduce]")).Cases
	if first[0].Key != second[1].Key || first[1].Key != second[0].Key {
		t.Errorf("got %v and %v", first, second)
	}
}

// inMemory returns the path of a file that costs a fuzzer no disk.
func inMemory(t *testing.T, text string) string {
	fd, err := unix.MemfdCreate("input", 0)
	if err == nil {
		t.Cleanup(func() { _ = unix.Close(fd) })
		_, err = unix.Write(fd, []byte(text))
	}
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("/proc/self/fd/", fd)
}

// FuzzConfig wants a clean refusal, or a config that reads back from run.json's form as it was.
func FuzzConfig(f *testing.F) {
	f.Add(clean)
	f.Add(withSection("matrix: {kind: cartesian, dimensions: {env.A: &v [0, 1], root: *v}, exclude: [{root: 1}]}"))
	f.Add(edited("start_size: 1024", "sizes: [8g, 16g]", "end_size: 16g", "split: mod 4"))
	f.Add(withRun("<<: {duration: 1h, timeouts: {init: 5m}}"))
	f.Add(`{"rccl": {"run": {"num_ranks": 1, "ranks_per_node": 1, "collectives": ["gather"], "start_size": 16, "end_size": "1k"},
		"matrix": {"kind": "variants", "cases": [{"name": "a", "env": {"A": 1}}]}, "validation": {"profile": "none"}, "artifacts": {"output_dir": "/x"}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		setup, err := Load(Sources{ConfigFile: inMemory(t, text)})
		if err != nil {
			return
		}
		if len(setup.Cases) == 0 || len(setup.Cases[0].Resolved.RequestedSizes()) == 0 {
			t.Fatal("a config with nothing to run was accepted")
		}
		recorded, err := json.Marshal(setup.Config)
		var again schemas.Config
		if err == nil {
			err = json.Unmarshal(recorded, &again)
		}
		if err != nil || !reflect.DeepEqual(again.Run.Timeouts, setup.Config.Run.Timeouts) {
			t.Fatalf("%s does not read back: %v", recorded, err)
		}
	})
}

package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"muster/config"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

// fixture gives a file of testdata, with pairs of old and new text replaced.
func fixture(t testing.TB, name string, oldAndNew ...string) string {
	t.Helper()
	raw, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(oldAndNew, 2) {
		if !strings.Contains(string(raw), pair[0]) {
			t.Fatalf("%s has no %s", name, pair[0])
		}
	}
	return strings.NewReplacer(oldAndNew...).Replace(string(raw))
}

func convertTexts(t testing.TB, texts ...string) (Result, error) {
	var files []File
	for _, text := range texts {
		path := filepath.Join(t.TempDir(), "cvs.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		root, err := config.ReadTree(path)
		if err != nil {
			return Result{}, err
		}
		files = append(files, File{Name: "cvs.json", Root: root})
	}
	return Files(files)
}

// A converted is a result as muster loads and plans it.
type converted struct {
	*testing.T
	Result
	stages  []config.Stage
	preview runner.Plan
}

func mustConvert(t *testing.T, texts ...string) converted {
	t.Helper()
	result, err := convertTexts(t, texts...)
	if err != nil {
		t.Fatal(err)
	}
	setup, err := config.Load(config.Sources{ConfigFile: "converted", ConfigText: result.Config})
	if err != nil {
		t.Fatalf("%v in\n%s", err, result.Config)
	}
	plan, err := setup.Plan(config.Flags{})
	if err != nil {
		t.Fatal(err)
	}
	return converted{T: t, Result: result, stages: plan.Stages, preview: runner.Preview(setup)}
}

func (c converted) stage(name string) config.Stage {
	c.Helper()
	for _, s := range c.stages {
		if s.Entry.Name == name {
			return s
		}
	}
	c.Fatalf("there is no stage %s in\n%s", name, c.Config)
	return config.Stage{}
}

// cases words each case of a stage with its limits on bandwidth.
func (c converted) cases(stage string) (lines []string) {
	for _, planned := range c.preview.Cases {
		if planned.Stage != stage {
			continue
		}
		parts := []string{planned.Name}
		for _, gate := range planned.Gates {
			if gate.Name == schemas.CheckBusBW {
				parts = append(parts, fmt.Sprintf("%v at %v %s", *gate.Limit, gate.RequestedSize, words.Placement(*gate.InPlace)))
			}
		}
		lines = append(lines, strings.Join(parts, "; "))
	}
	return lines
}

func (c converted) wantCases(stage string, want ...string) {
	c.Helper()
	if got := c.cases(stage); !slices.Equal(got, want) {
		c.Errorf("stage %s has\n%s\nwant\n%s", stage, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// wantNote looks for a text in the notes and in the config's comments, however they are wrapped.
func (c converted) wantNote(want string) {
	c.Helper()
	comments, _, _ := strings.Cut(c.Config, "\nrccl:")
	for _, text := range []string{c.Notes, strings.ReplaceAll(comments, "#", "")} {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			c.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestAnRCCLConfigKeepsItsCasesSizesAndLimits(t *testing.T) {
	c := mustConvert(t, fixture(t, "rccl"))
	const allReduce = "; 100 at 1 GiB in place; 110 at 4 GiB in place"
	const allToAll = "; 20 at 4 GiB out of place"
	c.wantCases("pairs", "all_reduce (float); 120.5 at 4 GiB in place")
	c.wantCases("perf", "all_reduce (float)"+allReduce, "alltoall (float)"+allToAll)
	c.wantCases("regression",
		"all_reduce (float) | NCCL_ALGO=Ring, NCCL_MAX_NCHANNELS=8, NCCL_MIN_NCHANNELS=4"+allReduce,
		"all_reduce (float) | NCCL_ALGO=Ring, NCCL_MAX_NCHANNELS=64, NCCL_MIN_NCHANNELS=32"+allReduce,
		"all_reduce (float) | NCCL_ALGO=Tree, NCCL_MAX_NCHANNELS=8, NCCL_MIN_NCHANNELS=4"+allReduce,
		"all_reduce (float) | NCCL_ALGO=Tree, NCCL_MAX_NCHANNELS=64, NCCL_MIN_NCHANNELS=32"+allReduce,
		"alltoall (float) | NCCL_ALGO=Ring, NCCL_MAX_NCHANNELS=8, NCCL_MIN_NCHANNELS=4"+allToAll,
		"alltoall (float) | NCCL_ALGO=Ring, NCCL_MAX_NCHANNELS=64, NCCL_MIN_NCHANNELS=32"+allToAll)

	perf := c.stage("perf").Config
	run := perf.Run
	got := fmt.Sprint(run.NumRanks, run.RanksPerNode, run.Method().RequestedSizes(), run.Warmups, run.Iterations, run.Timeouts.Progress,
		perf.Validation.Tolerance, " ", perf.Validation.Profile)
	if want := "12 4 [1 MiB 4 MiB 16 MiB 64 MiB 256 MiB 1 GiB 4 GiB] 3 7 10m0s 0.05 thresholds"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	pairs := c.stage("pairs")
	if pairs.Entry.Scope != schemas.ScopePair || !pairs.AllNodes || pairs.Config.Validation.Tolerance != 0 {
		t.Errorf("CVS tests every node in a pair, and without slack; got\n%s", c.Config)
	}
	if !strings.Contains(c.Config, "/home/{user-id}/site.sh") {
		t.Errorf("the placeholder is gone from\n%s", c.Config)
	}
}

func TestTheVerifyFlagsChooseTheProfiles(t *testing.T) {
	for flags, want := range map[[3]string]string{
		{"True", "true", "TRUE"}:    "strict strict",
		{"True", "False", "True"}:   "strict strict",
		{"False", "True", "True"}:   "strict smoke",
		{"False", "False", "False"}: "smoke smoke",
	} {
		c := mustConvert(t, fixture(t, "rccl", `bus_bw": "True`, `bus_bw": "`+flags[0], `bw_dip": "False`, `bw_dip": "`+flags[1], `lat_dip": "False`, `lat_dip": "`+flags[2]))
		if got := fmt.Sprintf("%s %s", c.stage("perf").Config.Validation.Profile, c.stage("regression").Config.Validation.Profile); got != want {
			t.Errorf("%v gives %s, want %s", flags, got, want)
		}
	}
}

func TestLimitsByNICTakeThePlaceOfTheOthers(t *testing.T) {
	c := mustConvert(t, fixture(t, "rccl", `"nic_model"`, `"results": {
		"thor": {"all_reduce_perf-float-12": {"1073741824": {"bus_bw": 77}}, "alltoall_perf-float-16": {"1073741824": {"bus_bw": 5}}},
		"ainic": {"alltoall_perf-float-12": {"1073741824": {"bus_bw": 6}}},
		"all_reduce_perf": {"4294967296": {"bus_bw": "33"}}}, "nic_model"`))
	c.wantCases("perf", "all_reduce (float); 77 at 1 GiB in place", "alltoall (float); 20 at 4 GiB out of place")
	if got := c.cases("regression")[0]; !strings.HasSuffix(got, "=4; 33 at 4 GiB in place") {
		t.Errorf("got %s", got)
	}
	c.wantNote("rccl.cvs_params.results.thor.alltoall_perf-float-16 These limits are for other")
	c.wantNote("rccl.cvs_params.results.ainic These limits are for another NIC")
	c.wantNote("rccl.results.all_reduce_perf The limits in cvs_params.results take their place")
}

func TestWhatIsLeftOutOrChangedIsNamed(t *testing.T) {
	for _, test := range []struct{ old, new, want string }{
		{"", "", "rccl.mpi_params.mpi_pml muster uses neither MPI nor UCX"},
		{`"rccl": {`, `"site": 1, "rccl": {`, "site muster convert does not know"},
		{`"rccl": {`, `"rccl": {"retries": {"a": 1},`, "rccl.retries muster convert does not know"},
		{`"rccl_timeout"`, `"rccl_time_out"`, "rccl.rccl_test_params.rccl_time_out muster convert does not know"},
		{`{"bus_bw": {"4294967296": 20}}`, `{"alg_bw": {"4294967296": 20}}`, "rccl.results.alltoall_perf.alg_bw muster convert does not know"},
		{`"alltoall_perf": {`, `"reduce_perf": {`, "rccl.results.reduce_perf rccl_collective does not list"},
		{`"alltoall_perf": {`, `"hypercube_perf": {`, "rccl.results.hypercube_perf This is neither"},
		{`"1073741824"`, `"2147483648"`, "bus_bw.2147483648 The sweep does not measure"},
		{`"100.00"`, `"0"`, "bus_bw.1073741824 It has no bus_bw above 0"},
		{`bus_bw": "True`, `bus_bw": "False`, "rccl.results.all_reduce_perf, rccl.results.alltoall_perf verify_bus_bw is off"},
		{`"results"`, `"_results"`, "rccl.cvs_params.verify_bus_bw There is no limit to apply"},
		{`lat_dip": "False`, `lat_dip": "True`, "Only one of the two checks for dips"},
		{`["Ring", "Tree"]`, `"Ring"`, "rccl.regression.NCCL_ALGO It is not a list"},
		{`["Ring", "Tree"]`, `[]`, "rccl.regression.NCCL_ALGO It gives no value"},
		{`nodes": "3"`, `nodes": "1"`, "pairwise_min_bw The file is for one node"},
		{`cycles": "1"`, `cycles": "4"`, "no_of_cycles CVS judges the mean"},
		{`"no_of_cycles": "1"`, `"threads_per_gpu": "2"`, "threads_per_gpu In muster each rank has one thread"},
		{`"600"`, `"0"`, "rccl_timeout muster never waits without a limit"},
		{`alltoall_perf`, `sendrecv_perf`, "rccl.results.sendrecv_perf muster judges sendrecv out of place"},
	} {
		mustConvert(t, fixture(t, "rccl", test.old, test.new)).wantNote(test.want)
	}
}

func TestTheMethodCarriesOver(t *testing.T) {
	c := mustConvert(t, fixture(t, "rccl", `count": "1"`, `count": "3"`, `["float"]`, `["bfloat16", "int8"]`))
	c.wantCases("pairs", "all_reduce (bfloat16); 120.5 at 4 GiB in place")
	if cases := c.cases("perf"); len(cases) != 4 || c.stage("perf").Config.Run.ExtraChecks != 2 || !strings.Contains(c.cases("regression")[0], "(float)") {
		t.Errorf("got\n%s", c.Config)
	}
	c = mustConvert(t, fixture(t, "rccl", `count": "1"`, `count": "0"`, `"5g"`, `"3m"`, `function": "4"`, `function": "1"`, `"120.5"`, `0`))
	c.wantCases("pairs", "all_reduce (float)")
	if run := c.stage("perf").Config.Run; !run.SkipDataCheck || fmt.Sprint(run.Method().RequestedSizes()) != "[1 MiB 2 MiB 3 MiB]" {
		t.Errorf("got\n%s", c.Config)
	}
}

func TestTheLayoutOfEarlierReleases(t *testing.T) {
	c := mustConvert(t, fixture(t, "earlier"))
	c.wantCases("perf", "all_reduce (half)", "all_reduce (int8)", "gather (half); 1.5 at 2 KiB in place", "gather (int8); 1.5 at 2 KiB in place")
	c.wantCases("regression",
		"all_reduce (float) | NCCL_ALGO=tree, NCCL_MAX_NCHANNELS=, NCCL_MIN_NCHANNELS=",
		"all_reduce (float) | NCCL_ALGO=tree, NCCL_MAX_NCHANNELS=4, NCCL_MIN_NCHANNELS=2")
	c.wantNote("rccl.ib_hca_list muster takes these variables from the env script, so export them there: NCCL_IB_HCA=nic0,nic1")
	if run := c.stage("perf").Config.Run; run.NumRanks != 8 || run.EnvScript != "" {
		t.Errorf("got\n%s", c.Config)
	}
}

func TestSeveralFilesBecomeOnePlan(t *testing.T) {
	singleNode := fixture(t, "earlier", `"no_of_nodes": "2",`, "", `"no_of_global_ranks": "8",`, "")
	c := mustConvert(t, fixture(t, "rccl"), singleNode, fixture(t, "host"))
	var got []string
	for _, s := range c.stages {
		got = append(got, fmt.Sprintf("%s/%s/all=%v/script=%v", s.Entry.Name, s.Entry.Scope, s.AllNodes, s.Config.Run.EnvScript != ""))
	}
	want := []string{
		"audit/node/all=true/script=false", "each-node/node/all=true/script=false", "regression/node/all=true/script=false",
		"pairs/pair/all=true/script=true", "perf/cluster/all=false/script=true", "regression-2/cluster/all=false/script=true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestThePlatformChecksPassAndFailTheSameNodes(t *testing.T) {
	audit := mustConvert(t, fixture(t, "host")).stage("audit").Entry
	tebibytes := func(size float64) string { return fmt.Sprintf("%.0f", size*(1<<40)) }
	values := map[string]struct{ good, bad string }{
		"os": {"Debian GNU/Linux 12 (bookworm)", "Debian GNU/Linux 11 (bullseye)"}, "kernel": {"6.1.0-18-amd64", "6.1.0-17-amd64"},
		"rocm": {"7.0.2-56", "7.1.0"}, "bios": {"2.4", "2.5"}, "gpu_count": {"4", "3"},
		"gpu_pcie_speed_gts": {"32", "16"}, "gpu_pcie_width": {"16", "8"}, "acs": {"off", "on"}, "numa_balancing": {"off", "on"},
		// lsmem shows 1.3T for 20 modules of 64 GiB, of which the kernel keeps 1.6%, and 1.2T for 19.
		"memory":         {tebibytes(1.25 * 0.984), tebibytes(1.1875 * 0.984)},
		"kernel_cmdline": {"ro iommu=pt pci=realloc=off", "ro pci=realloc=off"},
		"gpu_firmware":   {"mec=1 sdma2=19 smc=00.85.99.00", "sdma2=19 smc=00.85.98.00"},
	}
	if len(audit.Expect) != len(values) || !audit.Sudo {
		t.Fatalf("got %+v", audit)
	}
	for _, fact := range schemas.AuditedFacts() {
		value, tested := values[fact.Name]
		expectation := audit.Expect[schemas.FactName(fact.Name)]
		if tested && (expectation.Unmet(fact.Audited.Type, value.good) != "" || expectation.Unmet(fact.Audited.Type, value.bad) == "") {
			t.Errorf("%s: %+v should take %s and refuse %s", fact.Name, expectation, value.good, value.bad)
		}
	}

	c := mustConvert(t, fixture(t, "host", "6.1.0-18", "6.1.0-(18|19)", `"PM"`, `"NEW_FW"`, `"19"`, `"1 !x"`, "1.3T", "plenty"))
	c.wantNote("host.kernel_version This regular expression has no equivalent")
	c.wantNote("host.fw_dict.NEW_FW muster does not know")
	c.wantNote("host.fw_dict.SDMA1 It is not a single word")
	c.wantNote("host.online_memory This is not a size")
}

func TestAPlaceholderKeepsTheConfigFromRunning(t *testing.T) {
	for _, value := range []string{`"3", "no_of_local`, `"4", "mpi`, `"/home`, `"Ring"`} {
		result, err := convertTexts(t, fixture(t, "rccl", value, `"<changeme>-`+value[1:]))
		if err != nil {
			t.Fatal(err)
		}
		_, err = config.Load(config.Sources{ConfigFile: "converted", ConfigText: result.Config})
		if err == nil || !strings.Contains(err.Error(), "placeholder") || !strings.Contains(result.Notes, "Replace <changeme>") {
			t.Errorf("%s gives %v and\n%s", value, err, result.Config)
		}
	}
	mustConvert(t, fixture(t, "rccl", "ob1", "<changeme>"))
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		fixture(t, "rccl", `"7"`, `"many"`):                                       `cvs.json:12: rccl.rccl_test_params.no_of_iterations: "many" is not a whole number`,
		fixture(t, "rccl", `"100.00"`, `"NaN"`):                                   `cvs.json:31: rccl.results.all_reduce_perf.bus_bw.1073741824: "NaN" is not a finite`,
		fixture(t, "rccl", `"1073741824"`, `"4g"`):                                "means the same as the key on line 31",
		fixture(t, "rccl", `"alltoall_perf": {`, `"all_reduce": {`):               "cvs.json:32: rccl.results.all_reduce: means the same",
		fixture(t, "rccl", `"5g"`, `"1k"`):                                        "cvs.json:9: rccl.rccl_test_params.end_msg_size: the last size",
		fixture(t, "rccl", `bus_bw": "True`, `bus_bw": "yes`):                     `cvs.json:20: rccl.cvs_params.verify_bus_bw: "yes" is not known`,
		fixture(t, "rccl", `["8", "64"]`, `["8"]`):                                "cvs.json:28: rccl.regression.NCCL_MAX_NCHANNELS: must have as many values",
		fixture(t, "rccl", "NCCL_ALGO", "A;B"):                                    "is not a variable name",
		fixture(t, "rccl", "no_of_cycles", "no_of_iterations"):                    "is already set on line 12",
		fixture(t, "rccl", `["float"]`, `"float"`):                                "must be a list",
		fixture(t, "rccl", `"Ring"`, strings.Repeat(`"a",`, maxListLength)+`"b"`): "list at most 100",
		fixture(t, "rccl", `"5g"`, `"1t"`, `function": "4"`, `function": "1"`):    "sizes",
		`{"rccl": {"run": {}}}`:                                                   "needs no conversion",
		`{"node_dict": {}}`:                                                       "this is a cluster file",
		`{"training": {}}`:                                                        "neither the key `rccl` nor the key `host`",
		`{"rccl": {"install": {}}}`:                                               "not a config of CVS's RCCL tests",
		`[1]`:                                                                     "must hold keys and values",
	} {
		if _, err := convertTexts(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want only %s", err, want)
		}
	}
}

// onlyTheConfig fails if text from a file has escaped from its value or its comment.
func onlyTheConfig(t *testing.T, result Result) {
	var top map[string]map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(result.Config), &top); err != nil || len(top) != 1 || top["rccl"]["stages"].Kind != yaml.SequenceNode {
		t.Fatalf("%v in\n%s", err, result.Config)
	}
	if result.Notes != words.Printable(result.Notes) || result.Config != words.Printable(result.Config) {
		t.Fatalf("there is a control character in %q", result.Config)
	}
}

func TestTextFromTheFileStaysText(t *testing.T) {
	const inJSON = `a\nb: [c] # \u001b[2J\u2028\rd: 'e' \"$(f)\" *g`
	const want = "a\nb: [c] # \x1b[2J\u2028\rd: 'e' \"$(f)\" *g"
	c := mustConvert(t, fixture(t, "rccl", "mpi_pml", inJSON, "/home/{user-id}/site.sh", inJSON, "Ring", inJSON))
	onlyTheConfig(t, c.Result)
	regression := c.stage("regression").Config
	if got := regression.Matrix.Dimensions["env.NCCL_ALGO"][0]; got != want || regression.Run.EnvScript != want {
		t.Errorf("got %q and %q", got, regression.Run.EnvScript)
	}
}

// eachValue visits the values of a file's keys, at any depth, with their paths.
func eachValue(node *yaml.Node, path string, visit func(path string, value *yaml.Node)) {
	if node.Kind != yaml.MappingNode {
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if !strings.HasPrefix(pair[0].Value, "_") {
			visit(path+pair[0].Value, pair[1])
			eachValue(pair[1], path+pair[0].Value+".", visit)
		}
	}
}

// Whatever a key is given, it changes the config, is named in a note, or is refused.
func TestNoValueIsDroppedSilently(t *testing.T) {
	for _, name := range []string{"rccl", "earlier", "host"} {
		root, err := config.ReadTree("testdata/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		files := []File{{Name: name, Root: root}}
		before, _ := Files(files)
		eachValue(root, "", func(path string, value *yaml.Node) {
			original := *value
			defer func() { *value = original }()
			for _, other := range []string{`"9"`, `-1`, `"x y"`, `["9"]`, `[[1]]`, `[null]`, `{"a": {"b": 1}}`} {
				var parsed yaml.Node
				if err := yaml.Unmarshal([]byte(other), &parsed); err != nil {
					t.Fatal(err)
				}
				*value = *parsed.Content[0]
				after, err := Files(files)
				if err != nil {
					continue
				}
				onlyTheConfig(t, after)
				if after.Config == before.Config && !strings.Contains(after.Notes, path) {
					t.Errorf("%s: %s = %s leaves no trace", name, path, other)
				}
			}
		})
	}
}

func FuzzConvert(f *testing.F) {
	for _, name := range []string{"rccl", "earlier", "host"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if result, err := convertTexts(t, text); err == nil {
			onlyTheConfig(t, result)
		}
	})
}

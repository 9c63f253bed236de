package importer

import (
	"slices"
	"strings"
	"testing"

	"muster/config"
	"muster/schemas"
)

// Lines and cells of the plain script.
const (
	firstFigures = "40.00   26.21   25.12       0"
	footer       = "# Out of bounds values : 0 OK\n"
)

func lineWith(text, part string) string {
	lines := slices.Collect(strings.Lines(text))
	return lines[slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, part) })]
}

func (s script) as(v vintage) script {
	s.vintage = v
	return s
}

func (s script) of(c schemas.Collective) script {
	s.collective = c
	return s
}

func TestWhatIsNotSoundFails(t *testing.T) {
	table, old, report, cvs := plain.table(), plain.as(of2019).table(), plain.report(), plain.cvs()
	for name, test := range map[string]struct{ text, says string }{
		"wrong data beside 0 OK":       {edit(table, firstFigures, "40.00 26.21 25.12 1e+06"), "1000000 wrong elements at 1 MiB out of place"},
		"a wrong count that is nan":    {edit(table, firstFigures, "40.00 26.21 25.12 nan"), `is "nan"`},
		"a negative wrong count":       {edit(table, firstFigures, "40.00 26.21 25.12 -1"), `is "-1"`},
		"an endless bandwidth":         {edit(table, firstFigures, "0.00 inf inf 0"), `is "inf"`},
		"a bandwidth out of thin air":  {edit(table, firstFigures, "40.00 26.21 95.11 0"), "makes no sense for all_gather on 24 ranks"},
		"a failed footer":              {edit(table, "0 OK", "3 FAILED"), "FAILED"},
		"a failed average":             {edit(table, "12.3 ", "12.3 FAILED"), "Avg bus bandwidth"},
		"no footer":                    {edit(table, footer, ""), "stops before the test's footer"},
		"a missing row":                {edit(table, lineWith(table, "2097024"), ""), "2 MiB out of place is missing"},
		"a row of another size":        {edit(table, "minBytes 1048576", "minBytes 2097152"), "none of the test's sizes"},
		"half a row":                   {edit(table, footer, "  8 2 float none -1 1.0 1.0 1.0 0\n"+footer), "row of 8 bytes before this is incomplete"},
		"a failure inside a row":       {edit(table, firstFigures, "40.00 26.21 25.12 0n1: Test NCCL failure common.cu:1 'x'\n"), "Test NCCL failure"},
		"a timeout":                    {edit(table, footer, "n1: Test timeout (5s) common.cu:1\n"+footer), "line 37: n1: Test timeout"},
		"a crash after the footer":     {table + "mpirun noticed that process rank 3 exited on signal 11\n", "exited on signal"},
		"a table that lost its header": {table + lineWith(table, firstFigures), "without its header"},
		"only empty messages":          {script{of2026, schemas.AllGather, 3, 8, 8, 64, 1}.table(), "every row is of 0 bytes"},
		"an old failed footer":         {edit(old, "0 OK", "1 FAILED"), "FAILED"},
		"an old error that is marked":  {edit(old, "2e-07", "5e-01*"), "marked as out of bounds"},
		"-J with wrong data":           {edit(report, `"nwrong":0.0`, `"nwrong":2.0`), "2 wrong elements"},
		"-J with a failed verdict":     {edit(report, `"okay":"true"`, `"okay":"false"`), "FAILED"},
		"-J with a low average":        {edit(report, `"okay":"unchecked"`, `"okay":"false"`), "too low"},
		"-J closed early":              {edit(report, `"out_of_bounds"`, `"x"`, `[""]`, `["it broke"]`), "it broke"},
		"-J short of small sizes":      {edit(report, "4194304,", "8388608,"), "8 MiB out of place is missing"},
		"-Z with wrong data":           {edit(plain.jsonArray(), `"wrong":"0"`, `"wrong":"7"`), "7 wrong elements"},
		"-Z without a placement":       {edit(plain.jsonLines(), `"inPlace":1`, `"inPlace":2`), "neither in place nor"},
		"CVS failed":                   {edit(cvs, `"status":"passed"`, `"status":"failed","error":"below expected"`), "CVS says failed: below expected"},
		"CVS's failed preflight":       {edit(cvs, "c0_all_gather_perf", "preflight", `"status":"passed"`, `"status":"failed","error":"ufw"`), "preflight: ufw"},
		"CVS passed without rows":      {edit(cvs, `"rows"`, `"x"`), "nothing was measured"},
		"CVS passed wrong data":        {edit(cvs, `"wrong":0`, `"wrong":"1e+06"`), "1000000 wrong elements"},
		"CVS passed other ranks":       {edit(cvs, `"ranks":24`, `"ranks":8`), "on 8 ranks, not of this case"},
		"CVS passed other rows":        {edit(cvs, `"AllGather"`, `"Gather"`), "is of Gather"},
		"CVS passed too few cycles":    {strings.ReplaceAll(cvs, `"cycles":"1"`, `"cycles":"2"`), "missing from cycle 1"},
		"CVS lost a case":              {edit(cvs, `"cases_total":1`, `"cases_total":2`), "summary"},
	} {
		t.Run(name, func(t *testing.T) {
			if c := mustImport(t, test.text, "all_gather").Cases[0]; c.Status != schemas.CaseFailed || !strings.Contains(c.Error, test.says) {
				t.Errorf("the case is %s with %q, want %q", c.Status, c.Error, test.says)
			}
		})
	}
}

func TestWhatIsNoSuchOutputIsRefused(t *testing.T) {
	for _, test := range []struct {
		text        string
		collectives []schemas.CollectiveName
		says        string
	}{
		{"", nil, "in: holds no test"},
		{"a\x00b\x00\xff", nil, "holds no test; it has NUL bytes"},
		{"Segmentation fault\n", nil, "give --collective"},
		{lineWith(plain.table(), firstFigures) + footer, nil, "has parts of a table but no header"},
		{"```json\n" + plain.report() + "\n```\n", nil, "Markdown fence"},
		{"[]", nil, "holds no test"},
		{`{"rccl": {}}`, nil, "this JSON is not"},
		{`{"schema_version": "muster.run.v1"}`, nil, "a run of muster's already"},
		{`{"schema_version": "rccl_cvs.run.v2"}`, nil, "rccl_cvs.run.v2"},
		{`[{"numCycle":0, "na`, nil, "breaks off before any result"},
		{"size,busbw,x\n1\n", nil, "line 1: the header has no column type"},
		{lineWith(plain.csv(), "busbw") + "1\n", nil, "line 2: the first record does not fit its header"},
		{"\n" + plain.as(of2023).table(), nil, "in:2: the test does not name its collective; give --collective"},
		{edit(plain.table(), "all_gather_perf", "a.out"), nil, "give --collective"},
		{edit(plain.table(), "all_gather_perf", "hypercube_perf"), nil, `muster has no "hypercube_perf"`},
		{plain.table(), []schemas.CollectiveName{"reduce"}, "every test names its own"},
		{plain.as(of2019).table(), []schemas.CollectiveName{"reduce_scatter"}, "no reduction, so they are not of reduce_scatter"},
		{plain.as(of2023).table(), []schemas.CollectiveName{"gather"}, "no root, so they are not of gather"},
		{plain.as(of2023).table(), []schemas.CollectiveName{"gather", "reduce"}, "2 names for 1 test"},
	} {
		if _, err := tryImport(t, test.text, test.collectives...); err == nil || !strings.Contains(err.Error(), test.says) {
			t.Errorf("got %v, want %q", err, test.says)
		}
	}
	if _, err := Import([]File{{"a", []byte(plain.table())}, {"b", []byte(plain.table())}}, nil); err == nil || !strings.Contains(err.Error(), "count twice") {
		t.Errorf("got %v", err)
	}
}

func TestSeveralTestsStayApart(t *testing.T) {
	table, reduce := plain.table(), plain.of(schemas.AllReduce).table()
	rows := table[strings.Index(table, "     1048"):strings.Index(table, footer)]
	mulsum := strings.ReplaceAll(reduce[strings.Index(reduce, "     1048"):strings.Index(reduce, footer)], " sum", " mulsum")
	var sideBySide strings.Builder
	for i, line := range slices.Collect(strings.Lines(table)) {
		sideBySide.WriteString("n1: " + line + "n2: " + strings.SplitAfter(reduce, "\n")[i])
	}
	for name, test := range map[string]struct {
		text, cases, stray string
		collectives        []schemas.CollectiveName
	}{
		"one cut short, then 0 OK": {text: table[:strings.Index(table, "#  Rank  3")] + table, cases: "all_gather: failed, all_gather float: passed"},
		"the same twice":           {text: edit(table, footer, "") + table, cases: "all_gather float: failed, all_gather float again: passed"},
		"side by side":             {text: sideBySide.String(), cases: "all_gather float: passed, all_reduce float sum: passed"},
		"old ones": {
			text: plain.as(of2019).table() + plain.as(of2019).of(schemas.Broadcast).table(), collectives: []schemas.CollectiveName{"all_gather", "broadcast_perf"},
			cases: "all_gather float: passed, broadcast float root=0: passed",
		},
		"all types": {
			text:  edit(table, footer, edit(strings.ReplaceAll(rows, "float", "f8e4m3"), firstFigures, "40.00 26.21 25.12 5")+footer, "0 OK", "1 FAILED"),
			cases: "all_gather float: passed, all_gather fp8_e4m3: failed",
		},
		"mulsum":                      {text: edit(reduce, footer, mulsum+footer), cases: "all_reduce float sum: passed"},
		"wrong data in mulsum":        {text: edit(reduce, footer, edit(mulsum, "   0\n", "   9\n")+footer), cases: "all_reduce float sum: passed", stray: "wrong data"},
		"a failure before any banner": {text: "n1: Test CUDA failure common.cu:1 'x'\n" + table, cases: "all_gather float: passed", stray: "Test CUDA failure"},
		"a banner and nothing more":   {text: table + "# nccl-tests version 2.19.6\n", cases: "all_gather float: passed", stray: "stops before"},
		"joined records":              {text: plain.csv() + plain.of(schemas.Reduce).olderCSV(), cases: "all_gather float: passed, reduce float sum root=0: passed"},
	} {
		t.Run(name, func(t *testing.T) {
			run := mustImport(t, test.text, test.collectives...)
			var cases []string
			for _, c := range run.Cases {
				cases = append(cases, c.Key+": "+string(c.Status))
			}
			fails := test.stray != "" || strings.Contains(test.cases, "failed")
			if strings.Join(cases, ", ") != test.cases || !strings.Contains(run.Error, test.stray) || fails != (run.Summary.OverallStatus == schemas.RunFailed) {
				t.Errorf("the run is %s with %q and the error %q", run.Summary.OverallStatus, cases, run.Error)
			}
		})
	}
}

func TestTheRunHasOnlyWhatItsTestsShare(t *testing.T) {
	other := plain
	other.nodes = 1
	run := mustImport(t, plain.report()+edit(other.report(), "NCCL_ALGO=Ring", "NCCL_ALGO=Tree"))
	if run.Topology != (schemas.Topology{}) || len(run.Environment.CapturedVars) > 0 || len(run.Imported.Notes) != 2 ||
		run.Cases[0].Metrics.Rows[0].Ranks != 24 || run.Cases[1].Metrics.Rows[0].Ranks != 8 {
		t.Errorf("got %s", asJSON(run))
	}
}

func TestUncheckedDataStaysSo(t *testing.T) {
	for _, text := range []string{
		strings.ReplaceAll(plain.table(), "       0\n", "     N/A\n"),
		edit(plain.table(), "validation: 1", "validation: 0"),
		strings.ReplaceAll(plain.report(), "0.000000", "null"),
		strings.ReplaceAll(plain.csv(), `"0"`, `"N/A"`),
	} {
		c := mustImport(t, text).Cases[0]
		if c.Status != schemas.CasePassed || c.Checks[1].Name != schemas.CheckData || c.Checks[1].Status != schemas.NotChecked || c.Metrics.Rows[1].Wrong != nil {
			t.Errorf("got %s", asJSON(c))
		}
	}
}

func TestSecretsAreDropped(t *testing.T) {
	for _, text := range []string{
		edit(plain.report(), `[""]`, `["bad key hunter2-psk"]`),
		edit(plain.cvs(), `"env":{}`, `"env":{"MY_TOKEN":"hunter2-x"}`, "c0_all", "x_hunter2-x", "its name", "hunter2-x",
			`"status":"passed"`, `"status":"failed","error":"hunter2-x and hunter2-psk"`),
	} {
		run := mustImport(t, text)
		if all := asJSON(run); strings.Contains(all, "hunter2") || strings.Contains(all, "PSK") || len(run.Environment.CapturedVars) != 1 {
			t.Errorf("got %s", all)
		}
	}
}

func TestKeysAreThoseOfANativeRun(t *testing.T) {
	rails := plain.table()
	for rank := range 24 {
		line := lineWith(rails, "Rank "+map[bool]string{true: " "}[rank < 10]+asJSON(rank)+" ")
		rails = edit(rails, line, edit(line, "Group  0", "Group  "+asJSON(rank%8)))
	}
	for _, test := range []struct{ text, run, matrix string }{
		{plain.of(schemas.SendRecv).table(), "collectives: [sendrecv_perf]", ""},
		{strings.ReplaceAll(plain.of(schemas.Reduce).table(), "sum       0", "max       5"), "collectives: [reduce], op: max, root: 5", ""},
		{edit(plain.table(), "graph: 0", "graph: 4"), "collectives: [all_gather], graph_launches: 4", ""},
		{rails, "collectives: [all_gather], split: rail", ""},
		{edit(plain.report(), `"-g"`, `"-R2","--average","3","-g"`), "collectives: [all_gather], register: symmetric, average: max", ""},
		{edit(plain.of(schemas.Gather).cvs(), `"env":{}`, `"env":{"A":"b"}`), "collectives: [gather]", "kind: variants, cases: [{name: v, env: {A: b}}]"},
	} {
		setup, err := config.Load(config.Sources{ConfigText: "rccl: {run: {num_ranks: 24, ranks_per_node: 8, sizes: [1M], " + test.run + "}, matrix: {" + test.matrix +
			"}, validation: {profile: none}, artifacts: {output_dir: .}}"})
		if err != nil {
			t.Fatal(err)
		}
		if got, want := mustImport(t, test.text).Cases[0].Key, setup.Cases[0].Key; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVariationsOfASoundTest(t *testing.T) {
	large := script{of2026, schemas.AllReduce, 1, 8, 16 << 30, 16 << 30, 1}
	head := "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 1 minBytes 0 maxBytes 8 step: 8(bytes) warmup iters: 1 iters: 1 validation: 1\n"
	for name, test := range map[string]struct {
		text  string
		holds func(schemas.Case) bool
	}{
		"an exponent": {
			edit(large.table(), lineWith(large.table(), "float"), "17179869184 4294967296 float sum -1 1.6e+07 1.10 1.92 0 2e+07 0.70 1.23 0\n"),
			func(c schemas.Case) bool { return c.Metrics.Rows[0].Time == 16e6 },
		},
		"pasted from a web page": {
			strings.ReplaceAll(large.table(), " ", "\u00a0"),
			func(c schemas.Case) bool { return len(c.Metrics.Rows) == 2 },
		},
		"a size lowered aloud": {
			edit(large.table(), "maxBytes 17179869184", "maxBytes 68719476736", "#\n#     out", "# Reducing maxBytes to 26000000000 due to memory limitation\n#     out"),
			func(c schemas.Case) bool { return len(c.Resolved.RequestedSizes()) == 1 },
		},
		"a size lowered silently": {
			edit(large.report(), `"maximum_bytes":17179869184`, `"maximum_bytes":68719476736`),
			func(c schemas.Case) bool { return c.Resolved.EndSize == 16<<30 },
		},
		"in place only, from 0": {
			head + "#   in-place\n# size count type redop root time algbw busbw #wrong\n0 0 float sum -1 2.00 0.00 0.00 0\n8 2 float sum -1 2.00 0.00 0.00 0\n" + footer,
			func(c schemas.Case) bool {
				return len(c.Metrics.Rows) == 2 && c.Metrics.Rows[1].InPlace == 1 && c.Resolved.RequestedSizes()[0] == 0
			},
		},
		"the CPU's time": {
			edit(plain.table(), " time", " cputime", " time", " cputime", firstFigures, "1.00 26.21 25.12 0"),
			func(c schemas.Case) bool { return c.Resolved.CPUTime && strings.HasSuffix(c.Key, "cpu_time") },
		},
		"a message from an unlisted host": {
			edit(plain.table(), firstFigures, firstFigures+"other:1:2 [0] NCCL INFO a\n"),
			func(c schemas.Case) bool { return len(c.Metrics.Rows) == 6 },
		},
		"records without MPI": {
			strings.ReplaceAll(large.jsonLines(), `"nodes":1, "ranks":8, "ranksPerNode":8, "gpusPerRank":1`, `"gpus":8`),
			func(c schemas.Case) bool { return c.Metrics.Rows[0].Ranks == 8 },
		},
		"records of one process with 8 GPUs": {
			strings.ReplaceAll(large.jsonLines(), `"ranks":8, "ranksPerNode":8, "gpusPerRank":1`, `"ranks":1, "ranksPerNode":1, "gpusPerRank":8`),
			func(c schemas.Case) bool { return c.Metrics.Rows[0].Ranks == 8 },
		},
	} {
		if c := mustImport(t, test.text).Cases[0]; c.Status != schemas.CasePassed || !test.holds(c) {
			t.Errorf("%s: got %s", name, asJSON(c))
		}
	}
}

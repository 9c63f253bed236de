package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"muster/schemas"
)

// A vintage is a layout that the tests' table has had.
type vintage int

const (
	of2017          vintage = iota // milliseconds, and other names
	of2019                         // an error in place of a count, and only the columns that apply
	ofRCCL2022                     // the same with other parameters, and a blank reduction
	of2023                         // all columns
	of2026                         // names itself and its collective
	withMoreColumns                // -I, -S and -A
)

// A script is a sound test, for a made-up machine, that can be written in any format.
type script struct {
	vintage     vintage
	collective  schemas.Collective
	nodes, gpus int
	least, most schemas.Size
	cycles      int
}

var plain = script{of2026, schemas.AllGather, 3, 8, 1 << 20, 4 << 20, 1}

// rows are what an import must give, for a machine with 20 µs and 50 GB/s.
func (s script) rows() (rows []schemas.Row) {
	ranks := s.nodes * s.gpus
	for cycle := range s.cycles {
		for requested := s.least; requested <= s.most; requested *= 2 {
			size, count := s.collective.Extent(requested, schemas.Float, ranks)
			if s.vintage < of2026 && s.collective.PerRank() { // blocks were whole elements
				count = int64(requested) / 4 / int64(ranks)
				size = schemas.Size(count * 4 * int64(ranks))
			}
			for inPlace := range 2 {
				row := schemas.Row{
					NumCycle: cycle, Name: s.collective.RowName(), Size: size, RequestedSize: requested, Count: count, Type: schemas.Float, RedOp: "none",
					InPlace: inPlace, Time: float64(20 + inPlace + cycle + int(size)/50000), Nodes: s.nodes, Ranks: ranks, RanksPerNode: s.gpus, GPUsPerRank: 1,
				}
				row.AlgBW = float64(int(float64(size)/row.Time/10+0.5)) / 100
				row.BusBW = float64(int(float64(size)*s.collective.BusFactor(ranks)/row.Time/10+0.5)) / 100
				if s.collective.Reduces() {
					row.RedOp = "sum"
				}
				if inPlace == 0 || s.collective.CheckableInPlace() {
					row.Wrong = new(int64(0))
				}
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func (s script) table() string { return s.tableWith(func() string { return "" }) }

// tableWith puts what interject returns wherever the program pauses in its output.
func (s script) tableWith(interject func() string) string {
	var out strings.Builder
	if s.vintage >= of2026 {
		fmt.Fprintf(&out, "# rccl-tests version 2.18.0 rccl-headers=22703 rccl-library=22707\n# Collective test starting: %s_perf\n", s.collective)
	}
	parameters := "# nThread 1 nGpus 1 minBytes %d maxBytes %d step: 2(factor) warmup iters: 5 iters: 7 agg iters: 1 validation: 1 graph: 0\n"
	device := "#  Rank %2d Group  0 Pid   4242 on %10s device %2d [0000:%02[3]x:00] Model X\n"
	switch s.vintage {
	case of2017:
		parameters = "nThread 1 nGpus 1 minBytes %d maxBytes %d step: 2(factor) warmup iters: 5 iters: 7 validation: 1 \n"
		device = "#   Rank %2d on %10s device %2d [0x%02[3]x] Model X\n"
	case ofRCCL2022:
		parameters = "# nThreads: 1 nGpus: 1 nRanks: 1 minBytes: %d maxBytes: %d step: 2(factor) warmupIters: 5 iters: 7 validation: 1 \n"
	}
	fmt.Fprintf(&out, parameters+"#\n# Using devices\n", s.least, s.most)
	for rank := range s.nodes * s.gpus {
		fmt.Fprintf(&out, device, rank, fmt.Sprint(rank/s.gpus+1, "-gpu"), rank%s.gpus)
	}

	names, half, more := "size count type", " time algbw busbw #wrong", ""
	op, root := s.collective.Reduces() || s.vintage >= ofRCCL2022, s.collective.Rooted() || s.vintage >= of2023
	switch s.vintage {
	case of2017:
		names, half = "bytes N type", " time algbw busbw res"
	case of2019, ofRCCL2022:
		half = " time algbw busbw error"
	case withMoreColumns:
		half, more = " time hipevt algbw busbw #wrong i_min i_max i_p99 i_cv%", " algo proto nchannels timestamp"
	}
	if op {
		names += map[bool]string{true: " op", false: " redop"}[s.vintage == of2017]
	}
	if root {
		names += " root"
	}
	fmt.Fprintf(&out, "%s#\n#     out-of-place     in-place\n#  %s%s%s%s\n#  (B) (elements) (us)\n", interject(), names, half, half, more)
	for _, row := range s.rows() {
		if row.InPlace == 0 {
			fmt.Fprintf(&out, "%s%12d  %12d  %8s", interject(), row.Size, row.Count, row.Type)
			if op && (s.collective.Reduces() || s.vintage != ofRCCL2022) {
				fmt.Fprintf(&out, "  %6s", row.RedOp)
			}
			if root {
				fmt.Fprintf(&out, "  %6d", map[bool]int{true: 0, false: -1}[s.collective.Rooted()])
			}
		}
		out.WriteString(interject() + s.figures(row))
		if row.InPlace == 1 && s.vintage == withMoreColumns {
			out.WriteString("    RING    SIMPLE    16  2026-01-02 03:04:05")
		}
		if row.InPlace == 1 {
			out.WriteString(interject() + "\n")
		}
	}
	out.WriteString(interject() + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 12.3 \n#\n")
	return out.String()
}

func (s script) figures(row schemas.Row) string {
	time, wrong, more := fmt.Sprintf("%7.2f", row.Time), "0", ""
	switch s.vintage {
	case of2017:
		time, wrong = fmt.Sprintf("%7.3f", row.Time/1e3), "0e+00"
	case of2019, ofRCCL2022:
		wrong = "2e-07"
	case withMoreColumns:
		time, more = time+"     1.50", "     1.00     9.00     8.00     2.50"
	}
	if row.Wrong == nil {
		wrong = "N/A"
	}
	return fmt.Sprintf("  %s  %6.2f  %6.2f  %6s%s", time, row.AlgBW, row.BusBW, wrong, more)
}

// records gives the lines of -Z in a format of the fields in their order.
func (s script) records(format string) (lines []string) {
	for _, r := range s.rows() {
		wrong := map[bool]string{true: "N/A", false: "0"}[r.Wrong == nil]
		lines = append(lines, fmt.Sprintf(format, r.NumCycle, r.Name, r.Nodes, r.Ranks, r.RanksPerNode, r.Size, r.RedOp, r.InPlace, r.Time, r.AlgBW, r.BusBW, wrong))
	}
	return lines
}

const jsonRecord = `{"numCycle":%d, "name":%q, "nodes":%d, "ranks":%d, "ranksPerNode":%d, "gpusPerRank":1, "size":%d, "type":"float", ` +
	`"redop":%q, "inPlace":%d, "time":%.2f, "algBw":%.2f, "busBw":%.2f, "wrong":%q}`

func (s script) jsonArray() string {
	return "[\n" + strings.Join(s.records(jsonRecord), ",\n") + "\n]\n"
}
func (s script) jsonLines() string { return strings.Join(s.records(jsonRecord), "\n") + "\n" }

func (s script) csv() string {
	return "numCycle,collective,nodes,ranks,ranksPerNode,gpusPerRank,size,type,redop,inplace,time,algbw,busbw,#wrong\n" +
		strings.Join(s.records(`%d,%q,%d,%d,%d,1,%d,"float",%q,%d,%.2f,%.2f,%.2f,%q`), "\n") + "\n"
}

// olderCSV has no name for its count of nodes.
func (s script) olderCSV() string {
	return "numCycle, collective, ranks, rankspernode, gpusperrank, size, type, redop, inplace, time, algbw, busbw, #wrong\n" +
		strings.Join(s.records(`%d, %q, %d, %d, %d, 1, %d, "float", %q, %d, %.2f, %.2f, %.2f, %q`), "\n") + "\n"
}

// report is -J with a process for each node, of which only the first GPU is listed.
func (s script) report() string {
	var devices, results []string
	for node := range s.nodes {
		devices = append(devices, fmt.Sprintf(`{"rank":%d,"group":0,"pid":7,"hostname":"%d-gpu","device":0,"device_hex":"0000:00:00","device_info":"Model X"}`, node*s.gpus, node+1))
	}
	half := func(r schemas.Row) string {
		wrong := map[bool]string{true: "null", false: "0.000000"}[r.Wrong == nil]
		return fmt.Sprintf(`{"time":%.2f,"alg_bw":%.2f,"bus_bw":%.2f,"nwrong":%s}`, r.Time, r.AlgBW, r.BusBW, wrong)
	}
	for rows := s.rows(); len(rows) > 0; rows = rows[2:] {
		results = append(results, fmt.Sprintf(`{"size":%d,"count":%d,"type":"float","redop":%q,"root":"     0","out_of_place":%s,"in_place":%s}`,
			rows[0].Size, rows[0].Count, rows[0].RedOp, half(rows[0]), half(rows[1])))
	}
	return fmt.Sprintf(`{"version":1,"start_time":"2026-01-02 03:04:05","args":["/opt/tests/%s_perf_mpi","-g","8"],`+
		`"env":["NCCL_ALGO=Ring","NCCL_TESTS_TLS_PSK=hunter2-psk","HF_TOKEN=hunter2-token","DB_URL=db://u:hunter2@h"],"nccl_version":22803,`+
		`"config":{"nthreads":1,"ngpus":%d,"minimum_bytes":%d,"maximum_bytes":%d,"step_factor":2,"warmup_iters":5,"iterations":7,"validation":1,"graph":0,"devices":[%s]},`+
		`"results":[%s],"out_of_bounds":{"count":0,"okay":"true"},"average_bus_bandwidth":{"bandwidth":1.0,"okay":"unchecked"},"errors":[""]}`,
		s.collective, s.gpus, s.least, s.most, strings.Join(devices, ","), strings.Join(results, ","))
}

// cvs has 0 for N/A, as CVS does.
func (s script) cvs() string {
	parameters := fmt.Sprintf(`"datatype":"float","start_size":"%d","end_size":"%d","step_factor":"2","warmups":"5","iterations":"7","cycles":"%d"`, s.least, s.most, s.cycles)
	return fmt.Sprintf(`{"schema_version":"rccl_cvs.run.v1","suite":"rccl_cvs","run_id":"2026-01-02T03-04-05Z",
"topology":{"num_ranks":%d,"ranks_per_node":%d,"required_nodes":%d},"cluster":{"selected_nodes":["a","b"],"launch_hosts":["192.0.2.1","192.0.2.2"]},
"config":{"run":{"collectives":["%[4]s_perf"],%[5]s},"validation":{"profile":"strict"}},
"environment":{"env_script":"/site/env.sh","captured_vars":{"NCCL_IB_TC":"41","NCCL_TESTS_TLS_PSK":"hunter2-psk"}},
"cases":[{"case_id":"c0_%[4]s_perf","name":"its name","resolved":{"collective":"%[4]s_perf",%[5]s,"env":{}},"command":"export A=hunter2","status":"passed",
"metrics":{"rows":%[6]s}}],"summary":{"cases_total":1,"overall_status":"passed"}}`,
		s.nodes*s.gpus, s.gpus, s.nodes, s.collective, parameters, strings.NewReplacer(`"N/A"`, "0", `"wrong":"0"`, `"wrong":0`).Replace(s.jsonArray()))
}

// A tester is a test, or one try of a property.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

var runSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	return jsonschema.NewCompiler().Compile("../../schemas/run.schema.json")
})

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// tryImport holds any run that comes of a text to the schema, and to what a pass must mean.
func tryImport(t tester, text string, collectives ...schemas.CollectiveName) (*schemas.Run, error) {
	t.Helper()
	run, refusal := Import([]File{{"in", []byte(text)}}, collectives)
	if refusal != nil {
		return nil, refusal
	}
	encoded, err := json.Marshal(run)
	if err != nil {
		t.Fatalf("%v", err)
	}
	schema, err := runSchema()
	if err != nil {
		t.Fatalf("%v", err)
	}
	document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	if err := schema.Validate(document); err != nil {
		t.Fatalf("%v\n%s", err, encoded)
	}
	for _, c := range run.Cases {
		passed := c.Status == schemas.CasePassed
		if passed != (c.Error == "") || passed && len(c.Metrics.Rows) == 0 || !passed && run.Summary.OverallStatus != schemas.RunFailed {
			t.Fatalf("a case is %s in a run that is %s: %s", c.Status, run.Summary.OverallStatus, asJSON(c))
		}
		for _, row := range c.Metrics.Rows {
			if passed && row.Wrong != nil && *row.Wrong != 0 {
				t.Fatalf("wrong data passes: %s", asJSON(row))
			}
		}
	}
	return run, nil
}

func mustImport(t tester, text string, collectives ...schemas.CollectiveName) *schemas.Run {
	t.Helper()
	run, err := tryImport(t, text, collectives...)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return run
}

// edit makes replacements, each of the first place where it applies, which must exist.
func edit(text string, pairs ...string) string {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if !strings.Contains(text, pairs[0]) {
			panic(fmt.Sprintf("there is no %q in\n%s", pairs[0], text))
		}
		text = strings.Replace(text, pairs[0], pairs[1], 1)
	}
	return text
}

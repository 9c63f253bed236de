package perf

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"muster/schemas"
)

// Files are those of -J and -Z, each nil unless asked for. They are made
// before the run, so that a bad path costs none.
type Files struct {
	flags           *Flags
	report, records *os.File
}

// CreateFiles makes the files that the flags ask for.
func CreateFiles(flags *Flags) (*Files, error) {
	files := &Files{flags: flags}
	var err error
	if flags.recordsFile != "" {
		files.records, err = os.Create(flags.recordsFile)
		if err != nil {
			return nil, fmt.Errorf("-Z: %w", err)
		}
	}
	if flags.reportFile != "" {
		files.report, err = createBeside(flags.reportFile)
		if err != nil {
			files.Close()
			return nil, fmt.Errorf("-J: %w", err)
		}
	}
	return files, nil
}

// createBeside leaves an existing file alone and takes the next free suffix, as -J of nccl-tests does.
func createBeside(name string) (*os.File, error) {
	path := name
	for suffix := 0; ; suffix++ {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
		path = fmt.Sprint(name, ".", suffix)
	}
}

// Close may be called whether or not the files were written.
func (p *Files) Close() {
	p.report.Close()
	p.records.Close()
}

// Write fills the files from a run that has ended, and closes them.
func (p *Files) Write(run *schemas.Run) error {
	outcome := outcomeOf(run)
	var errs []error
	if p.report != nil {
		errs = append(errs, json.NewEncoder(p.report).Encode(newReport(p.flags, run, outcome)), p.report.Close())
	}
	// Records have no way to tell of a failure, so the file stays empty, as when rccl-tests dies.
	if p.records != nil && len(outcome.failures) == 0 {
		_, err := p.records.WriteString(formatRecords(run, p.flags.recordsFormat == "csv"))
		errs = append(errs, err, p.records.Close())
	}
	return errors.Join(errs...)
}

// formatRecords has the fields of rccl-tests' -Z. No text in them needs an escape.
func formatRecords(run *schemas.Run, csv bool) string {
	format := `{"numCycle":%d, "name":%q, "nodes":%d, "ranks":%d, "ranksPerNode":%d, "gpusPerRank":%d, "size":%d, ` +
		`"type":%q, "redop":%q, "inPlace":%d, "time":%f, "algBw":%f, "busBw":%f, "wrong":%q}`
	if csv {
		format = "%d,%q,%d,%d,%d,%d,%d,%q,%q,%d,%f,%f,%f,%q"
	}
	var lines []string
	for _, c := range run.Cases {
		for _, r := range printedRows(run.Config.Run, c.Metrics.Rows) {
			lines = append(lines, fmt.Sprintf(format, r.NumCycle, r.Name, r.Nodes, r.Ranks, r.RanksPerNode, r.GPUsPerRank, r.Size,
				r.Type, r.RedOp, r.InPlace, r.Time, r.AlgBW, r.BusBW, wrongCount(r)))
		}
	}
	if csv {
		return "numCycle,collective,nodes,ranks,ranksPerNode,gpusPerRank,size,type,redop,inplace,time,algbw,busbw,#wrong\n" + strings.Join(lines, "\n") + "\n"
	}
	return "[\n" + strings.Join(lines, ",\n") + "\n]\n"
}

// A jsonReport has the fields of nccl-tests' -J, in its first version.
type jsonReport struct {
	Version     int               `json:"version"`
	StartTime   string            `json:"start_time"`
	Args        []string          `json:"args"`
	Env         []string          `json:"env"`
	NCCLVersion int               `json:"nccl_version"`
	Muster      map[string]string `json:"muster"`
	Config      reportConfig      `json:"config"`
	Results     []reportResult    `json:"results"`
	// Like the table's footer, these two are absent after any failure but wrong data.
	OutOfBounds *reportVerdict `json:"out_of_bounds,omitempty"`
	Average     *reportVerdict `json:"average_bus_bandwidth,omitempty"`
	Errors      []string       `json:"errors"`
	EndTime     string         `json:"end_time"`
}

type reportConfig struct {
	Threads      int          `json:"nthreads"`
	GPUs         int          `json:"ngpus"`
	MinBytes     size         `json:"minimum_bytes"`
	MaxBytes     size         `json:"maximum_bytes"`
	StepFactor   int          `json:"step_factor,omitempty"`
	StepBytes    schemas.Size `json:"step_bytes,omitempty"`
	Warmups      int          `json:"warmup_iters"`
	Iterations   int          `json:"iterations"`
	Aggregated   int          `json:"aggregated_iterations"`
	Validation   int          `json:"validation"`
	Graph        int          `json:"graph"`
	Blocking     bool         `json:"blocking_collectives,string"`
	ParallelInit bool         `json:"parallel_init,string"`
	Devices      []device     `json:"devices"`
}

type reportResult struct {
	Size       schemas.Size     `json:"size"`
	Count      int64            `json:"count"`
	Type       schemas.DataType `json:"type"`
	RedOp      string           `json:"redop"`
	Root       string           `json:"root"`
	OutOfPlace *reportPlacement `json:"out_of_place"`
	InPlace    *reportPlacement `json:"in_place"`
	Iterations int              `json:"actual_iterations"`
	Experiment string           `json:"experiment_name"`
}

type reportPlacement struct {
	Time  float64 `json:"time"`
	AlgBW float64 `json:"alg_bw"`
	BusBW float64 `json:"bus_bw"`
	Wrong *int64  `json:"nwrong"`
}

type reportVerdict struct {
	Count     *int     `json:"count,omitempty"`
	Bandwidth *float64 `json:"bandwidth,omitempty"`
	// "true", "false" or "unchecked".
	Okay string `json:"okay"`
}

func newReport(f *Flags, run *schemas.Run, outcome outcome) jsonReport {
	settings := settingsOf(run)
	method := run.Config.Run.Method()
	var major, minor, patch int
	_, _ = fmt.Sscanf(settings["library"], "%d.%d.%d", &major, &minor, &patch) // 0 on the host backend
	report := jsonReport{
		Version: 1, StartTime: run.StartedAt.Local().Format(time.DateTime), EndTime: run.FinishedAt.Local().Format(time.DateTime),
		Args: append([]string{f.program()}, f.shownArgs()...), Env: []string{}, NCCLVersion: major*10000 + minor*100 + patch, Muster: settings,
		Config: reportConfig{
			Threads: 1, GPUs: f.gpus, MinBytes: min(f.minBytes, size(method.StartSize)), MaxBytes: size(method.EndSize), StepFactor: method.StepFactor, StepBytes: method.StepBytes,
			Warmups: f.warmups, Iterations: f.iterations, Aggregated: 1, Validation: f.checks, Graph: f.graphLaunches, Devices: devicesOf(run),
		},
		Results: []reportResult{}, Errors: append([]string{}, outcome.failures...),
	}
	env := schemas.Env{}
	maps.Copy(env, run.Environment.CapturedVars)
	maps.Copy(env, f.env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		report.Env = append(report.Env, string(name)+"="+env.Shown(name))
	}
	for _, c := range run.Cases {
		for _, row := range printedRows(run.Config.Run, c.Metrics.Rows) {
			figures := &reportPlacement{row.Time, row.AlgBW, row.BusBW, row.Wrong}
			if row.InPlace == 1 {
				report.Results[len(report.Results)-1].InPlace = figures
				continue
			}
			report.Results = append(report.Results, reportResult{
				Size: row.Size, Count: row.Count, Type: row.Type, RedOp: row.RedOp, Root: fmt.Sprintf("%6d", rootOf(c)), OutOfPlace: figures, Iterations: f.iterations,
			})
		}
	}
	if len(outcome.failures) == 0 {
		report.OutOfBounds = &reportVerdict{Count: &outcome.wrongRows, Okay: strconv.FormatBool(outcome.wrongRows == 0)}
		report.Average = &reportVerdict{Bandwidth: &outcome.averageBusBW, Okay: "unchecked"}
		if f.checks == 0 {
			report.OutOfBounds.Okay = "unchecked"
		}
	}
	return report
}

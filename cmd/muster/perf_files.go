package main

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

// perfFiles are those of -J and -Z, each nil unless asked for. They are made
// before the run, so that a bad path costs none.
type perfFiles struct {
	flags           *perfFlags
	report, records *os.File
}

func createPerfFiles(flags *perfFlags) (files *perfFiles, err error) {
	files = &perfFiles{flags: flags}
	if flags.recordsFile != "" {
		if files.records, err = os.Create(flags.recordsFile); err != nil {
			return nil, fmt.Errorf("-Z: %w", err)
		}
	}
	// Like nccl-tests, -J leaves an existing file alone and takes the next free suffix.
	for path, suffix := flags.reportFile, 0; path != "" && files.report == nil; path, suffix = fmt.Sprint(flags.reportFile, ".", suffix), suffix+1 {
		if files.report, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil && !errors.Is(err, fs.ErrExist) {
			files.close()
			return nil, fmt.Errorf("-J: %w", err)
		}
	}
	return files, nil
}

// close is safe on files that are nil, or closed.
func (p *perfFiles) close() {
	p.report.Close()
	p.records.Close()
}

func (p *perfFiles) write(run *schemas.Run, outcome perfOutcome) error {
	var errs []error
	if p.report != nil {
		errs = append(errs, json.NewEncoder(p.report).Encode(newPerfReport(p.flags, run, outcome)), p.report.Close())
	}
	// Records have no way to tell of a failure, so the file stays empty, as when rccl-tests dies.
	if p.records != nil && len(outcome.failures) == 0 {
		_, err := p.records.WriteString(perfRecords(run, p.flags.recordsFormat == "csv"))
		errs = append(errs, err, p.records.Close())
	}
	return errors.Join(errs...)
}

// perfRecords has the fields of rccl-tests' -Z. No text in them needs an escape.
func perfRecords(run *schemas.Run, csv bool) string {
	format := `{"numCycle":%d, "name":%q, "nodes":%d, "ranks":%d, "ranksPerNode":%d, "gpusPerRank":%d, "size":%d, ` +
		`"type":%q, "redop":%q, "inPlace":%d, "time":%f, "algBw":%f, "busBw":%f, "wrong":%q}`
	if csv {
		format = "%d,%q,%d,%d,%d,%d,%d,%q,%q,%d,%f,%f,%f,%q"
	}
	var lines []string
	for _, c := range run.Cases {
		for _, r := range c.Metrics.Rows {
			lines = append(lines, fmt.Sprintf(format, r.NumCycle, r.Name, r.Nodes, r.Ranks, r.RanksPerNode, r.GPUsPerRank, r.Size,
				r.Type, r.RedOp, r.InPlace, r.Time, r.AlgBW, r.BusBW, perfWrong(r)))
		}
	}
	if csv {
		return "numCycle,collective,nodes,ranks,ranksPerNode,gpusPerRank,size,type,redop,inplace,time,algbw,busbw,#wrong\n" + strings.Join(lines, "\n") + "\n"
	}
	return "[\n" + strings.Join(lines, ",\n") + "\n]\n"
}

// A perfReport has the fields of nccl-tests' -J, in its first version.
type perfReport struct {
	Version     int               `json:"version"`
	StartTime   string            `json:"start_time"`
	Args        []string          `json:"args"`
	Env         []string          `json:"env"`
	NCCLVersion int               `json:"nccl_version"`
	Muster      map[string]string `json:"muster"`
	Config      perfReportConfig  `json:"config"`
	Results     []perfResult      `json:"results"`
	// Like the table's footer, these two are absent after any failure but wrong data.
	OutOfBounds *perfReportVerdict `json:"out_of_bounds,omitempty"`
	Average     *perfReportVerdict `json:"average_bus_bandwidth,omitempty"`
	Errors      []string           `json:"errors"`
	EndTime     string             `json:"end_time"`
}

type perfReportConfig struct {
	Threads      int          `json:"nthreads"`
	GPUs         int          `json:"ngpus"`
	MinBytes     perfSize     `json:"minimum_bytes"`
	MaxBytes     perfSize     `json:"maximum_bytes"`
	StepFactor   int          `json:"step_factor,omitempty"`
	StepBytes    schemas.Size `json:"step_bytes,omitempty"`
	Warmups      int          `json:"warmup_iters"`
	Iterations   int          `json:"iterations"`
	Aggregated   int          `json:"aggregated_iterations"`
	Validation   int          `json:"validation"`
	Graph        int          `json:"graph"`
	Blocking     bool         `json:"blocking_collectives,string"`
	ParallelInit bool         `json:"parallel_init,string"`
	Devices      []perfDevice `json:"devices"`
}

type perfResult struct {
	Size       schemas.Size     `json:"size"`
	Count      int64            `json:"count"`
	Type       schemas.DataType `json:"type"`
	RedOp      string           `json:"redop"`
	Root       string           `json:"root"`
	OutOfPlace *perfPlacement   `json:"out_of_place"`
	InPlace    *perfPlacement   `json:"in_place"`
	Iterations int              `json:"actual_iterations"`
	Experiment string           `json:"experiment_name"`
}

type perfPlacement struct {
	Time  float64 `json:"time"`
	AlgBW float64 `json:"alg_bw"`
	BusBW float64 `json:"bus_bw"`
	Wrong *int64  `json:"nwrong"`
}

type perfReportVerdict struct {
	Count     *int     `json:"count,omitempty"`
	Bandwidth *float64 `json:"bandwidth,omitempty"`
	// "true", "false" or "unchecked".
	Okay string `json:"okay"`
}

func newPerfReport(f *perfFlags, run *schemas.Run, outcome perfOutcome) perfReport {
	settings, resolved := perfSettings(run), run.Cases[0].Resolved
	var major, minor, patch int
	_, _ = fmt.Sscanf(settings["library"], "%d.%d.%d", &major, &minor, &patch) // 0 on the host backend
	report := perfReport{
		Version: 1, StartTime: run.StartedAt.Local().Format(time.DateTime), EndTime: run.FinishedAt.Local().Format(time.DateTime),
		Args: append([]string{f.program()}, f.args...), Env: []string{}, NCCLVersion: major*10000 + minor*100 + patch, Muster: settings,
		Config: perfReportConfig{
			Threads: 1, GPUs: f.gpus, MinBytes: f.minBytes, MaxBytes: f.maxBytes, StepFactor: resolved.StepFactor, StepBytes: resolved.StepBytes,
			Warmups: f.warmups, Iterations: f.iterations, Aggregated: 1, Validation: f.checks, Graph: f.graphLaunches, Devices: perfDevices(run),
		},
		Results: []perfResult{}, Errors: append([]string{}, outcome.failures...),
	}
	env := run.Environment.CapturedVars
	for _, name := range slices.Sorted(maps.Keys(env)) {
		report.Env = append(report.Env, string(name)+"="+env.Shown(name))
	}
	for _, c := range run.Cases {
		for _, row := range c.Metrics.Rows {
			figures := &perfPlacement{row.Time, row.AlgBW, row.BusBW, row.Wrong}
			if row.InPlace == 1 {
				report.Results[len(report.Results)-1].InPlace = figures
				continue
			}
			report.Results = append(report.Results, perfResult{
				Size: row.Size, Count: row.Count, Type: row.Type, RedOp: row.RedOp, Root: fmt.Sprintf("%6d", perfRoot(c)), OutOfPlace: figures, Iterations: f.iterations,
			})
		}
	}
	if len(outcome.failures) == 0 {
		report.OutOfBounds = &perfReportVerdict{Count: &outcome.wrongRows, Okay: strconv.FormatBool(outcome.wrongRows == 0)}
		report.Average = &perfReportVerdict{Bandwidth: &outcome.averageBusBW, Okay: "unchecked"}
		if f.checks == 0 {
			report.OutOfBounds.Okay = "unchecked"
		}
	}
	return report
}

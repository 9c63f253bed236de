package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"muster/cmd/muster/internal/spool"
	"muster/schemas"
	"muster/schemas/words"
)

// A perfTable prints what rccl-tests does, row by row.
type perfTable struct {
	out   *spool.Writer
	flags *perfFlags
	cases []schemas.Case
	begun bool
	// outOfPlace is the first half of the line to come.
	outOfPlace schemas.Row
	// turn is the case and the cycle of the last line.
	turn [2]int
}

func newPerfTable(w io.Writer, flags *perfFlags, cases []schemas.Case) *perfTable {
	return &perfTable{out: spool.New(w, 16<<20), flags: flags, cases: cases, turn: [2]int{-1, -1}}
}

func (f *perfFlags) program() string { return string(f.collective) + "_perf" }

// A perfDevice is a rank's entry in the list of devices. Ranks' processes come and go, so Pid is 0.
type perfDevice struct {
	Rank     int    `json:"rank"`
	Group    int    `json:"group"`
	Pid      int    `json:"pid"`
	Hostname string `json:"hostname"`
	Device   int    `json:"device"`
	BusID    string `json:"device_hex"`
	Model    string `json:"device_info"`
}

func perfDevices(run *schemas.Run) (devices []perfDevice) {
	for _, node := range run.Cluster.Nodes {
		for local := range run.Topology.RanksPerNode {
			d := perfDevice{Rank: len(devices), Hostname: node.Name, Device: local, BusID: "none", Model: "no GPU"}
			if local < len(node.GPUs) {
				d.BusID, d.Model = node.GPUs[local].BusID, node.GPUs[local].Model
			}
			devices = append(devices, d)
		}
	}
	return devices
}

// perfSettings are what bears on the figures but has no place in rccl-tests' output. muster import reads them.
func perfSettings(run *schemas.Run) map[string]string {
	resolved := run.Cases[0].Resolved
	settings := map[string]string{"backend": string(run.Backend), "register": string(resolved.Register), "average": string(resolved.Average)}
	if library := run.Cluster.Nodes[0].Library; library != nil {
		settings["library"] = library.Version
	}
	if run.Cluster.AllowSharedNodes {
		settings["shared_nodes"] = "true"
	}
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	return settings
}

func oneWord(text string) string { return strings.ReplaceAll(words.OneLine(text), " ", "_") }

func (t *perfTable) begin(run schemas.Run) {
	f, settings := t.flags, perfSettings(&run)
	t.begun = true
	t.printf("# muster version %s", run.Tool.Version)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		t.printf(" %s=%s", name, oneWord(settings[name]))
	}
	step := fmt.Sprintf("%d(bytes)", f.stepBytes)
	if f.stepFactor > 1 {
		step = fmt.Sprintf("%d(factor)", f.stepFactor)
	}
	t.printf("\n# Collective test starting: %s\n", f.program())
	t.printf("# nThread 1 nGpus %d minBytes %d maxBytes %d step: %s warmup iters: %d iters: %d agg iters: 1 validation: %d graph: %d\n",
		f.gpus, f.minBytes, f.maxBytes, step, f.warmups, f.iterations, f.checks, f.graphLaunches)
	t.printf("#\n# Using devices\n")
	for _, d := range perfDevices(&run) {
		t.printf("#  Rank %2d Group %2d Pid %6d on %10s device %2d [%s] %s\n", d.Rank, d.Group, d.Pid, oneWord(d.Hostname), d.Device, oneWord(d.BusID), words.OneLine(d.Model))
	}
	const header = "# %10s  %12s  %8s  %6s  %6s%[6]s%[6]s\n"
	t.printf("#\n# %61s%-35s%s\n", "", "out-of-place", "in-place")
	t.printf(header, "size", "count", "type", "redop", "root", fmt.Sprintf(perfHalf, "time", "algbw", "busbw", "#wrong"))
	t.printf(header, "(B)", "(elements)", "", "", "", fmt.Sprintf(perfHalf, "(us)", "(GB/s)", "(GB/s)", ""))
}

// perfHalf is the format of one placement's columns.
const perfHalf = "  %7s  %6s  %6s  %6s"

// add takes rows in the order of their measurement: each size out of place, and then in place.
func (t *perfTable) add(index int, rows []schemas.Row) {
	for _, row := range rows {
		if row.InPlace == 0 {
			t.outOfPlace = row
			continue
		}
		if turn := [2]int{index, row.NumCycle}; turn != t.turn && t.flags.cycles > 1 {
			t.turn = turn
			t.printf("# Testing %d cycle.\n", row.NumCycle+1)
		}
		t.printf("%12d  %12d  %8s  %6s  %6d%s%s\n", row.Size, row.Count, row.Type, row.RedOp, perfRoot(t.cases[index]), perfFigures(t.outOfPlace), perfFigures(row))
	}
}

func perfRoot(c schemas.Case) int { return *cmp.Or(c.Resolved.Root, new(-1)) }

func perfWrong(row schemas.Row) string {
	if row.Wrong == nil {
		return "N/A"
	}
	return strconv.FormatInt(*row.Wrong, 10)
}

func perfFigures(row schemas.Row) string {
	// A long time gives up its decimals, but never turns into an exponent, which would lose digits.
	const width = 7
	time := fmt.Sprintf("%.2f", row.Time)
	for decimals := 1; decimals >= 0 && len(time) > width; decimals-- {
		time = fmt.Sprintf("%.*f", decimals, row.Time)
	}
	return fmt.Sprintf(perfHalf, time, fmt.Sprintf("%.2f", row.AlgBW), fmt.Sprintf("%.2f", row.BusBW), perfWrong(row))
}

func (t *perfTable) end(outcome perfOutcome) {
	if !t.begun {
		return
	}
	for _, failure := range outcome.failures {
		t.printf("muster: Test failure: %s\n", words.OneLine(words.FirstLine(failure)))
	}
	if len(outcome.failures) > 0 {
		return
	}
	verdict := "OK"
	switch {
	case outcome.wrongRows > 0:
		verdict = "FAILED"
	case t.flags.checks == 0:
		verdict = "OK (not checked)"
	}
	t.printf("# Out of bounds values : %d %s\n# Avg bus bandwidth    : %.6g \n", outcome.wrongRows, verdict, outcome.averageBusBW)
	t.printf("#\n# Collective test concluded: %s\n#\n\n", t.flags.program())
}

func (t *perfTable) printf(format string, args ...any) { fmt.Fprintf(t.out, format, args...) }

func (t *perfTable) close() error {
	dropped, err := t.out.Close()
	if dropped > 0 {
		return fmt.Errorf("%d bytes of the table are missing, since it was not read in time", dropped)
	}
	return err
}

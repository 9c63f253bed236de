package perf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"muster/cmd/muster/internal/spool"
	"muster/schemas"
	"muster/schemas/words"
)

// maxUnreadTable is how much of the table is kept for a reader that has stopped. That is about 140,000 lines.
const maxUnreadTable = 16 << 20

// A Table prints what rccl-tests does, row by row. Only End waits for the reader.
type Table struct {
	w     io.Writer
	spool *spool.Writer
	flags *Flags
	// roots has each case's root. It is nil until the table has begun.
	roots []int
	// config is the one that runs, in which the sizes may have been lowered.
	config schemas.RunConfig
	// outOfPlace is the first half of the line to come.
	outOfPlace schemas.Row
	// lastCycle is the case and the cycle of the last line.
	lastCycle [2]int
}

// NewTable returns a table that has printed nothing yet.
func NewTable(w io.Writer, flags *Flags) *Table {
	return &Table{w: w, spool: spool.New(w, maxUnreadTable), flags: flags, lastCycle: [2]int{-1, -1}}
}

func (t *Table) printf(format string, args ...any) { fmt.Fprintf(t.spool, format, args...) }

func (f *Flags) program() string { return string(f.collective) + "_perf" }

// A device is a rank's entry in the list of devices. Ranks' processes come and go, so Pid is 0.
type device struct {
	Rank     int    `json:"rank"`
	Group    int    `json:"group"`
	Pid      int    `json:"pid"`
	Hostname string `json:"hostname"`
	Device   int    `json:"device"`
	BusID    string `json:"device_hex"`
	Model    string `json:"device_info"`
}

func devicesOf(run *schemas.Run) (devices []device) {
	for _, node := range run.Cluster.Nodes {
		for local := range run.Topology.RanksPerNode {
			d := device{Rank: len(devices), Hostname: node.Name, Device: local, BusID: "none", Model: "no GPU"}
			if local < len(node.GPUs) {
				d.BusID, d.Model = node.GPUs[local].BusID, node.GPUs[local].Model
			}
			devices = append(devices, d)
		}
	}
	config := run.Config.Run
	for group, ranks := range config.Split.Groups(len(devices), config.RanksPerNode) {
		for _, rank := range ranks {
			devices[rank].Group = group
		}
	}
	return devices
}

// settingsOf are what bears on the figures but has no place in rccl-tests' output. muster import reads them.
func settingsOf(run *schemas.Run) map[string]string {
	method := run.Config.Run.Method()
	settings := map[string]string{"backend": string(run.Backend), "register": string(method.Register), "average": string(method.Average)}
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

// Begin prints the header of a run that has passed its preflight.
func (t *Table) Begin(run schemas.Run) {
	f := t.flags
	t.config = run.Config.Run
	settings := settingsOf(&run)
	for _, c := range run.Cases {
		t.roots = append(t.roots, rootOf(c))
	}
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
	for _, d := range devicesOf(&run) {
		t.printf("#  Rank %2d Group %2d Pid %6d on %10s device %2d [%s] %s\n", d.Rank, d.Group, d.Pid, oneWord(d.Hostname), d.Device, oneWord(d.BusID), words.OneLine(d.Model))
	}
	if end := t.config.EndSize; end < schemas.Size(f.maxBytes) {
		t.printf("#\n# Reducing maxBytes to %d due to memory limitation\n", end)
	}
	const header = "# %10s  %12s  %8s  %6s  %6s%[6]s%[6]s\n"
	t.printf("#\n# %61s%-35s%s\n", "", "out-of-place", "in-place")
	t.printf(header, "size", "count", "type", "redop", "root", fmt.Sprintf(halfLine, "time", "algbw", "busbw", "#wrong"))
	t.printf(header, "(B)", "(elements)", "", "", "", fmt.Sprintf(halfLine, "(us)", "(GB/s)", "(GB/s)", ""))
}

// halfLine is the format of one placement's columns.
const halfLine = "  %7s  %6s  %6s  %6s"

// Add takes rows in the order of their measurement: each size out of place, and then in place.
func (t *Table) Add(index int, rows []schemas.Row) {
	for _, row := range printedRows(t.config, rows) {
		if row.InPlace == 0 {
			t.outOfPlace = row
			continue
		}
		if cycle := [2]int{index, row.NumCycle}; cycle != t.lastCycle && t.flags.cycles > 1 {
			t.lastCycle = cycle
			t.printf("# Testing %d cycle.\n", row.NumCycle+1)
		}
		t.printf("%12d  %12d  %8s  %6s  %6d%s%s\n", row.Size, row.Count, row.Type, row.RedOp, t.roots[index], formatFigures(t.outOfPlace), formatFigures(row))
	}
}

func rootOf(c schemas.Case) int { return *cmp.Or(c.Resolved.Root, new(-1)) }

func wrongCount(row schemas.Row) string {
	if row.Wrong == nil {
		return "N/A"
	}
	return strconv.FormatInt(*row.Wrong, 10)
}

func formatFigures(row schemas.Row) string {
	// A long time gives up its decimals, but never turns into an exponent, which would lose digits.
	const width = 7
	time := fmt.Sprintf("%.2f", row.Time)
	for decimals := 1; decimals >= 0 && len(time) > width; decimals-- {
		time = fmt.Sprintf("%.*f", decimals, row.Time)
	}
	return fmt.Sprintf(halfLine, time, fmt.Sprintf("%.2f", row.AlgBW), fmt.Sprintf("%.2f", row.BusBW), wrongCount(row))
}

// End waits until the rows have been read, and prints the footer. A table that has lost lines gets none.
func (t *Table) End(run *schemas.Run) error {
	dropped, err := t.spool.Close()
	if err != nil || t.roots == nil {
		return err
	}
	outcome := outcomeOf(run)
	var incomplete error
	if dropped > 0 {
		incomplete = fmt.Errorf("%d bytes of the table were not read in time, and are missing; run.json has every row", dropped)
		outcome.failures = append(outcome.failures, incomplete.Error())
	}
	_, err = io.WriteString(t.w, t.footer(outcome))
	if errors.Is(err, syscall.EPIPE) { // A reader that has gone away has all that it wanted.
		err = nil
	}
	return cmp.Or(incomplete, err)
}

func (t *Table) footer(outcome outcome) string {
	var text strings.Builder
	for _, failure := range outcome.failures {
		fmt.Fprintf(&text, "muster: Test failure: %s\n", words.OneLine(words.FirstLine(failure)))
	}
	if len(outcome.failures) > 0 {
		return text.String()
	}
	verdict := "OK"
	switch {
	case outcome.wrongRows > 0:
		verdict = "FAILED"
	case t.flags.checks == 0:
		verdict = "OK (not checked)"
	}
	fmt.Fprintf(&text, "# Out of bounds values : %d %s\n", outcome.wrongRows, verdict)
	fmt.Fprintf(&text, "# Avg bus bandwidth    : %.6g \n", outcome.averageBusBW)
	fmt.Fprintf(&text, "#\n# Collective test concluded: %s\n#\n\n", t.flags.program())
	return text.String()
}

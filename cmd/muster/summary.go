package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

func printSummary(w io.Writer, result runner.Result, cluster *schemas.Cluster, mode outputMode) {
	run := result.Run
	if mode == verbose || run.Command == "preflight" {
		printPreflight(w, run.Preflight)
	}
	if run.Command == string(runner.TaskTransport) {
		printTransport(w, run)
		printFailures(w, run.Cases)
	} else if slices.ContainsFunc(run.Cases, func(c schemas.Case) bool { return len(c.Checks)+len(c.Metrics.Rows) > 0 }) {
		if mode == verbose {
			printRows(w, run.Cases)
		}
		printCases(w, run.Cases)
		printGates(w, run.Cases)
		printFailures(w, run.Cases)
	}
	printDiagnosis(w, run)
	if run.Comparison != nil && len(run.Comparison.Groups) > 0 {
		printComparison(w, run.Comparison)
	}
	// A diagnosis lists the spares among what it has not covered.
	if used := run.Topology.RequiredNodes; cluster != nil && len(cluster.Nodes) > used && run.Diagnosis == nil {
		fmt.Fprintf(w, "Not used: %d of the cluster's %d nodes, since num_ranks is %d.\n", len(cluster.Nodes)-used, len(cluster.Nodes), run.Topology.NumRanks)
	}
	printCaveats(w, run)
	printVerdict(w, run)
	fmt.Fprintln(w, words.OneLine(result.Path))
}

func printVerdict(w io.Writer, run *schemas.Run) {
	summary := run.Summary
	counts := fmt.Sprintf("%d of %s passed, %d failed, %d skipped", summary.CasesPassed, words.Count(summary.CasesTotal, "case"), summary.CasesFailed, summary.CasesSkipped)
	switch {
	case run.Command == "preflight":
		counts = "preflight only"
	case run.Command == string(runner.TaskDiagnose) && run.Diagnosis == nil:
		counts = "no diagnosis"
	case run.Command == string(runner.TaskDiagnose):
		counts = words.Diagnosis(run.Diagnosis)
	case run.Comparison != nil && summary.CasesPassed == summary.CasesTotal:
		counts = words.Keys(run.Comparison.Total())
	}
	fmt.Fprintf(w, "%s: %s (%s)\n", strings.ToUpper(string(summary.OverallStatus)), counts, words.Topology(run.Topology))
}

// printRunError says why there is no verdict, which even a silent run must.
func printRunError(w io.Writer, result runner.Result) {
	if result.Run.Error == "" {
		return
	}
	fmt.Fprintln(w, "muster: "+words.Printable(result.Run.Error))
	if result.Path == "" {
		fmt.Fprintln(w, "muster: run.json could be written nowhere")
	} else {
		fmt.Fprintln(w, "muster: see "+words.OneLine(result.Path))
	}
}

func printPreflight(w io.Writer, checks []schemas.Check) {
	t := newTable(w, "CHECK", "RESULT", "DETAIL")
	for _, check := range checks {
		name, status := string(check.Name), string(check.Status)
		for _, line := range append(strings.Split(check.Reason, "\n"), check.Notes...) {
			t.row(name, status, line)
			name, status = "", ""
		}
	}
	t.end()
}

func wrongCount(wrong *int64) string {
	if wrong == nil {
		return "-"
	}
	return fmt.Sprint(*wrong)
}

func inGroup(caseID string, group *int) string {
	if group == nil {
		return caseID
	}
	return fmt.Sprintf("%s, group %d", caseID, *group)
}

func printRows(w io.Writer, cases []schemas.Case) {
	t := newTable(w, "CASE", "CYCLE", "BYTES", "PLACEMENT", "TIME us", "ALGBW GB/s", "BUSBW GB/s", "WRONG")
	if cases[0].Resolved.PerIteration {
		t.header = append(t.header, "P50 us", "P99 us", "MAX us")
	}
	for _, c := range cases {
		for _, row := range c.Metrics.Rows {
			cells := []string{
				inGroup(c.CaseID, row.Group), fmt.Sprint(row.NumCycle), fmt.Sprint(int64(row.Size)), words.Placement(row.InPlace),
				words.Figure(row.Time), words.Figure(row.AlgBW), words.Figure(row.BusBW), wrongCount(row.Wrong), words.Figure(row.IterP50), words.Figure(row.IterP99), words.Figure(row.IterMax),
			}
			t.row(cells[:len(t.header)]...)
		}
	}
	t.end()
}

// printCases shows each case's slowest row out of place at its largest size.
func printCases(w io.Writer, cases []schemas.Case) {
	t := newTable(w, "CASE", "RESULT", "SIZE", "TIME us", "ALGBW GB/s", "BUSBW GB/s", "WRONG")
	for _, c := range cases {
		cells := []string{"-", "-", "-", "-"}
		var shown schemas.Row
		var wrong *int64
		for _, row := range c.Metrics.Rows {
			if row.InPlace == 0 && cmp.Or(cmp.Compare(row.RequestedSize, shown.RequestedSize), cmp.Compare(row.Time, shown.Time)) > 0 {
				shown, cells = row, []string{row.RequestedSize.String(), words.Figure(row.Time), words.Figure(row.AlgBW), words.Figure(row.BusBW)}
			}
			if row.Wrong != nil {
				wrong = new(*cmp.Or(wrong, new(int64)) + *row.Wrong)
			}
		}
		t.row(slices.Concat([]string{c.CaseID, string(c.Status)}, cells, []string{wrongCount(wrong)})...)
	}
	t.end()
}

func printGates(w io.Writer, cases []schemas.Case) {
	t := newTable(w, "CASE", "GATE", "SIZE", "PLACEMENT", "LIMIT", "MEASURED", "MARGIN", "RESULT")
	for _, c := range cases {
		for _, gate := range c.Checks {
			if gate.InPlace == nil {
				continue
			}
			measured, margin, result := "-", "-", string(gate.Status)
			if gate.Measured != nil {
				measured, margin = words.Figure(*gate.Measured)+" "+gate.Unit, fmt.Sprintf("%+.1f%%", 100**gate.Margin)
				if gate.Status == schemas.Passed && *gate.Margin < 0 {
					result += ", within tolerance"
				}
			}
			t.row(inGroup(c.CaseID, gate.Group), string(gate.Name), gate.RequestedSize.String(), words.Placement(*gate.InPlace), words.Limit(gate), measured, margin, result)
		}
	}
	t.end()
}

func printFailures(w io.Writer, cases []schemas.Case) {
	const mostSteps, mostLines = 8, 5
	for _, c := range cases {
		if c.Status != schemas.CaseFailed {
			continue
		}
		fmt.Fprintf(w, "%s failed:\n%s\n", c.CaseID, indented("  ", c.Error))
		switch failure := c.Failure; {
		case failure == nil:
		case failure.Node == nil || failure.Rank == nil && failure.Kind == schemas.FailureStall:
			for _, step := range failure.LastSteps[:min(len(failure.LastSteps), mostSteps)] {
				fmt.Fprintf(w, "    ranks %s: %s\n", step.Ranks, step.Step)
			}
		default:
			tail := failure.LogTails[*failure.Node]
			for _, line := range tail[max(0, len(tail)-mostLines):] {
				fmt.Fprintln(w, indented("    ", line))
			}
		}
		fmt.Fprintln(w)
	}
}

// printCaveats says what a pass does not cover.
func printCaveats(w io.Writer, run *schemas.Run) {
	if run.Cleanup != nil && run.Cleanup.Status != schemas.Passed {
		fmt.Fprintf(w, "Processes may be left:\n%s\n", indented("  ", run.Cleanup.Reason))
	}
	if run.Summary.OverallStatus == schemas.RunError {
		return
	}
	var unchecked, noted []string
	collect := func(checks []schemas.Check) {
		for _, check := range checks {
			if name := string(check.Name); check.Status == schemas.NotChecked && !slices.Contains(unchecked, name) {
				unchecked = append(unchecked, name)
			} else if check.Status == schemas.Passed && len(check.Notes) > 0 && !slices.Contains(noted, name) {
				noted = append(noted, name)
			}
		}
	}
	collect(run.Preflight)
	for _, c := range run.Cases {
		collect(c.Checks)
	}
	if run.Backend == schemas.Host {
		fmt.Fprintln(w, "Host backend: this says nothing about GPUs or RDMA.")
	}
	if len(unchecked) > 0 {
		fmt.Fprintln(w, "Not checked: "+strings.Join(unchecked, ", "))
	}
	if len(noted) > 0 {
		fmt.Fprintln(w, "Passed with notes in run.json: "+strings.Join(noted, ", "))
	}
}

// printDiagnosis also says which nodes the run has left out.
func printDiagnosis(w io.Writer, run *schemas.Run) {
	printExclusion(w, run)
	d := run.Diagnosis
	if d == nil {
		return
	}
	if d.StartedBy != "" {
		fmt.Fprintf(w, "Diagnosis, because %s missed a bandwidth gate: %s\n\n", d.StartedBy, words.Diagnosis(d))
	}
	printFleet(w, d)
	printSuspects(w, d.Suspects)
	printList(w, "Missed limits", d.MissedLimits)
	printList(w, "Not decided", d.Doubts)
	printList(w, "Notes", d.Notes)
	printList(w, "Not covered", d.NotCovered)
	if len(d.Exclude) > 0 {
		fmt.Fprintf(w, "To run without the suspects: %s\n\n", words.ExcludeFlags(d.Exclude))
	}
}

func figureOrDash(figure float64) string {
	if figure == 0 {
		return "-"
	}
	return words.Figure(figure)
}

func printFleet(w io.Writer, d *schemas.Diagnosis) {
	fleet := newTable(w, "ALL_REDUCE AT "+d.Size.String(), "FLEET GB/s", "NOISE", "SLOW BELOW", "LIMIT")
	for _, f := range d.Fleet {
		test := map[schemas.TestKind]string{schemas.TestNode: "node alone", schemas.TestPair: "pair"}[f.Test]
		if f.Rail != nil {
			test = fmt.Sprint("rail ", *f.Rail)
		}
		if f.AcrossRacks {
			test += " across racks"
		}
		fleet.row(test, words.Figure(f.BusBW), fmt.Sprintf("%.1f%%", 100*f.Noise), words.Figure(f.SlowBelow), figureOrDash(f.Limit))
	}
	fleet.end()

	racks := newTable(w, "RACK", "PAIRS WITHIN GB/s", "PAIRS ACROSS GB/s")
	for _, rack := range d.Racks {
		racks.row(rack.Name, figureOrDash(rack.Within), figureOrDash(rack.Across))
	}
	racks.end()
}

func printSuspects(w io.Writer, suspects []schemas.Suspect) {
	for _, s := range suspects {
		evidence := s.Evidence
		if s.GPU != nil {
			evidence = append([]string{hardwareOf(s)}, evidence...)
		}
		printList(w, "Suspect "+words.Suspect(s), evidence)
	}
}

func hardwareOf(s schemas.Suspect) string {
	text := fmt.Sprintf("local rank %d has the %s at %s", *s.Rail, s.GPU.Model, s.GPU.BusID)
	var ports []string
	for _, nic := range s.NICs {
		ports = append(ports, fmt.Sprintf("%s:%d", nic.Device, nic.Port))
	}
	if len(ports) > 0 {
		text += ", nearest to " + strings.Join(ports, " and ")
	}
	return text
}

func printList(w io.Writer, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(w, "%s:\n%s\n\n", words.OneLine(title), indented("  ", strings.Join(items, "\n")))
	}
}

// printTransport says each reason and note once, since many cases share one.
func printTransport(w io.Writer, run *schemas.Run) {
	if !slices.ContainsFunc(run.Cases, func(c schemas.Case) bool { return len(c.Checks) > 0 }) {
		return
	}
	var remarks []string
	marks := func(texts ...string) string {
		var numbers strings.Builder
		for _, text := range texts {
			if !slices.Contains(remarks, text) {
				remarks = append(remarks, text)
			}
			fmt.Fprintf(&numbers, " (%d)", slices.Index(remarks, text)+1)
		}
		return numbers.String()
	}
	t := newTable(w, "CASE", "RESULT", "MESSAGES", "NETWORK", "DEVICES", "QUEUE PAIRS", "SECONDS")
	for _, c := range run.Cases {
		result := string(c.Status)
		switch c.Status {
		case schemas.CaseSkipped:
			result += marks(c.Error)
		case schemas.CasePassed:
			result += marks(c.Checks[0].Notes...)
		}
		seen := c.Transport
		t.row(c.CaseID, result, countOrDash(seen.Messages), cmp.Or(strings.Join(c.Observed.Transports, ", "), "-"), deviceNames(seen),
			countOrDash(int64(seen.Wiring.QueuePairs)), fmt.Sprintf("%.1f", seen.Seconds))
	}
	t.end()
	for i, text := range remarks {
		fmt.Fprintf(w, "(%d) %s\n", i+1, words.OneLine(text))
	}
	if remarks != nil {
		fmt.Fprintln(w)
	}
}

func countOrDash(count int64) string {
	if count == 0 {
		return "-"
	}
	return fmt.Sprint(count)
}

func deviceNames(seen *schemas.TransportCase) string {
	const mostShown = 2
	names := slices.Clone(seen.Devices)
	if seen.Plugin != nil {
		for _, device := range seen.Plugin.Devices {
			names = append(names, device.Name)
		}
	}
	if len(names) > mostShown {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}

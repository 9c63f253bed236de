package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// SummaryOptions hold what a summary shows beside the run itself.
type SummaryOptions struct {
	// Verbose adds the preflight's checks and every row.
	Verbose bool
	// Path is where run.json is.
	Path string
	// ClusterNodes is the number of nodes that the run could have used, or 0 if that is not known.
	ClusterNodes int
}

// WriteSummary writes a run as text for a terminal. It ends with the verdict and the path.
func WriteSummary(w io.Writer, run *schemas.Run, options SummaryOptions) error {
	v := newView(run)
	v.verbose = options.Verbose
	blocks := v.terminalStages(func(s *stage) []doc.Block {
		if !v.verbose && !s.section.listsChecks {
			return s.section.terminal()
		}
		return append([]doc.Block{terminalChecks(s.Preflight)}, s.section.terminal()...)
	})
	blocks = append(blocks, v.unusedLines(options.ClusterNodes), v.caveatLines(), v.reasonLines())
	return doc.WriteText(w, append(blocks, doc.Lines{v.verdictLine(), options.Path})...)
}

// WriteJudged writes as text what became of a run under other thresholds.
func WriteJudged(w io.Writer, judged, original *schemas.Run) error {
	v := newView(judged)
	blocks := v.terminalStages(func(s *stage) []doc.Block {
		return slices.Concat([]doc.Block{s.terminalGates()}, s.terminalFailures(), terminalSuspects(s.Diagnosis))
	})
	lines := append(v.caveatLines(), fmt.Sprintf("Judged with a tolerance of %.6g%%. The run's own verdict was %s.",
		100*judged.Config.Validation.Tolerance, original.Summary.OverallStatus))
	if original.Error != "" {
		lines = slices.Concat(lines, doc.Lines{"It had an error:"}, doc.Indented(original.Error))
	}
	return doc.WriteText(w, append(blocks, lines, v.reasonLines(), doc.Lines{v.verdictLine()})...)
}

// WriteFailures writes as text why cases failed.
func WriteFailures(w io.Writer, run *schemas.Run) error {
	return doc.WriteText(w, newView(run).terminalFailures()...)
}

// WriteCaveats writes as text what the verdict does not cover, then the remarks, and then the verdict with the path.
func WriteCaveats(w io.Writer, run *schemas.Run, remarks []string, path string) error {
	v := newView(run)
	return doc.WriteText(w, v.caveatLines(), doc.Lines(remarks), doc.Lines{v.terminalWord() + ": " + path})
}

// WriteTable writes aligned columns and an empty line, or nothing if there are no rows. There may be no titles.
func WriteTable(w io.Writer, titles []string, rows [][]string) error {
	table := terminalTable(titles...)
	for _, row := range rows {
		table.Add(doc.Cells(row...))
	}
	return doc.WriteText(w, table)
}

func terminalTable(titles ...string) doc.Table {
	return doc.Table{Columns: each(titles, func(title string) doc.Column { return doc.Column{Title: title} })}
}

func orDash(text string) string { return cmp.Or(text, "-") }

// terminalStages gives each stage's blocks. Where there are several, each has a heading, and a table sums them up.
func (v *view) terminalStages(blocksOf func(*stage) []doc.Block) (blocks []doc.Block) {
	for _, s := range v.parts {
		if v.staged() {
			blocks = append(blocks, doc.Heading(s.Name))
		}
		blocks = append(blocks, blocksOf(s)...)
		if v.staged() && s.Error != "" && s.Error != v.Error {
			blocks = append(blocks, doc.Code{Caption: "Error", Text: s.Error})
		}
	}
	table := terminalTable("STAGE", "KIND", "RESULT", "DETAIL")
	for _, s := range v.listedStages() {
		table.Add(doc.Cells(s.Name, string(s.Kind), string(s.Status), s.detail()))
	}
	return append(blocks, table)
}

func (v *view) terminalWord() string { return strings.ToUpper(string(v.outcome())) }

func (v *view) verdictLine() string {
	return fmt.Sprintf("%s: %s (%s)", v.terminalWord(), v.overall().shortTally, words.Topology(v.Topology))
}

func terminalChecks(checks []schemas.Check) doc.Table {
	table := terminalTable("CHECK", "RESULT", "DETAIL")
	for _, check := range checks {
		start := doc.Cells(string(check.Name), string(check.Status))
		for _, line := range append(strings.Split(joined("\n", check.Reason, passedElsewhere(check)), "\n"), check.Notes...) {
			table.Add(start, doc.Cells(line))
			start = doc.Cells("", "")
		}
	}
	return table
}

func inGroup(caseID string, group *int) string {
	return caseID + when(group != nil, ", group "+optional(group))
}

func (v *view) exclusionLines() doc.Lines {
	e := v.Exclusion
	if e == nil {
		return nil
	}
	text := "Excluded: " + hosts(e.Nodes) + "."
	if len(e.Spares) > 0 {
		text += " Spares in use: " + hosts(e.Spares) + "."
	}
	if e.ShrunkFrom != nil {
		text += fmt.Sprintf(" The run shrank from %s to %s.", words.Topology(*e.ShrunkFrom), words.Topology(v.Topology))
	}
	return doc.Lines{text}
}

func (v *view) unusedLines(clusterNodes int) doc.Lines {
	unused := clusterNodes - v.Topology.RequiredNodes
	// A diagnosis lists the spares among what it has not covered.
	diagnosed := slices.ContainsFunc(v.parts, func(s *stage) bool { return s.Diagnosis != nil })
	if unused <= 0 || diagnosed {
		return nil
	}
	const format = "Not used: %d of the cluster's %d nodes, since num_ranks is %d."
	return doc.Lines{fmt.Sprintf(format, unused, clusterNodes, v.Topology.NumRanks)}
}

// reasonLines give those of the verdict's reasons that no table, failure or error message shows.
func (v *view) reasonLines() (lines doc.Lines) {
	shown := []verdict.ReasonKind{
		verdict.ReasonPreflight, verdict.ReasonDiagnosis, verdict.ReasonComparison, verdict.ReasonCleanup,
		verdict.ReasonRunning, verdict.ReasonInterrupted, verdict.ReasonStageSkipped, verdict.ReasonRecorded,
	}
	for _, reason := range v.verdict.Reasons {
		isError := reason.Text == v.Error || slices.ContainsFunc(v.stages, func(s *stage) bool { return s.Error == reason.Text })
		if reason.Case == nil && !isError && !slices.Contains(shown, reason.Kind) {
			lines = append(lines, "Not passed: "+joined(": ", v.subjectOf(reason), brief(reason.Text, 1)))
		}
	}
	return abridgedLines(lines)
}

func abridgedLines(lines doc.Lines) doc.Lines {
	const maxLines = 10
	if len(lines) <= maxLines {
		return lines
	}
	return append(lines[:maxLines:maxLines], fmt.Sprintf("The reports have %d more like these.", len(lines)-maxLines))
}

// caveatLines say what a pass does not cover.
func (v *view) caveatLines() doc.Lines {
	lines := v.exclusionLines()
	if v.Cleanup != nil && v.Cleanup.Status != schemas.Passed {
		lines = slices.Concat(lines, doc.Lines{"Processes may be left:"}, doc.Indented(v.Cleanup.Reason))
	}
	checks := v.checks()
	var ignored doc.Lines
	for _, c := range filter(checks, scopedCheck.wouldHaveFailed) {
		ignored = append(ignored, fmt.Sprintf("Ignored, but would have failed: %s on %s: %s", c.Name, hosts(c.Nodes), firstFinding(c.Check)))
	}
	lines = slices.Concat(lines, abridgedLines(distinct(ignored)), v.noteLines())
	if v.verdict.Status == schemas.RunError {
		return lines
	}

	if v.Backend == schemas.Host {
		lines = append(lines, "Host backend: this says nothing about "+v.beyondHost()+".")
	}
	unchecked := checkNames(filter(checks, func(c scopedCheck) bool { return c.leavesGap() && !c.wouldHaveFailed() }))
	for _, g := range v.gates {
		if g.Status == schemas.NotChecked {
			unchecked = append(unchecked, string(g.Name))
		}
	}
	if len(unchecked) > 0 {
		lines = append(lines, "Not checked: "+strings.Join(distinct(unchecked), ", "))
	}
	return lines
}

// firstFinding falls back on the reason, since releases before 0.3.0 recorded no findings.
func firstFinding(check schemas.Check) string {
	if len(check.Findings) == 0 {
		return brief(check.Reason, 1)
	}
	more := len(check.Findings) - 1
	return brief(check.Findings[0].Text(), 1) + when(more > 0, " (and "+words.Count(more, "more finding")+")")
}

// noteLines give the notes of the checks that passed. A note often explains a failure elsewhere.
func (v *view) noteLines() (lines doc.Lines) {
	for _, s := range v.parts {
		checks := s.unitChecks()
		if !v.verbose && !s.section.listsChecks {
			checks = append(checks, scoped("", s.Preflight...)...)
		}
		if !s.section.listsCaseNotes {
			checks = append(checks, s.caseChecks()...)
		}
		for _, c := range checks {
			if c.Status == schemas.Passed && len(c.Notes) > 0 {
				lines = append(lines, fmt.Sprintf("Note on %s: %s", c.Name, brief(strings.Join(c.Notes, "\n"), 1)))
			}
		}
	}
	return abridgedLines(distinct(lines))
}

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
	// Arguments are the config and the flags that name the nodes, for the commands that the summary suggests.
	Arguments []string
	// Resumable says that the run's command takes --resume.
	Resumable bool
}

// WriteSummary writes a run as text for a terminal. It ends with the verdict and the path.
func WriteSummary(w io.Writer, run *schemas.Run, options SummaryOptions) error {
	v := newView(run)
	v.verbose = options.Verbose
	var blocks []doc.Block
	if v.foldsUnits() {
		blocks = v.terminalPlan()
	} else {
		blocks = v.terminalStages((*stage).terminalBlocks)
	}
	blocks = append(blocks, v.caveatLines(), v.unusedLines(), v.reasonLines(), v.nodeLines(), v.adviceLines(options))
	return doc.WriteText(w, append(blocks, doc.Lines{v.verdictLine(), options.Path})...)
}

func (s *stage) terminalBlocks() []doc.Block {
	if !s.listsPreflight() {
		return s.section.terminal()
	}
	return append([]doc.Block{terminalChecks(s.shownPreflight())}, s.section.terminal()...)
}

// showsUnitChecks reports whether the stage's own blocks are on the terminal, and have its units' checks.
func (s *stage) showsUnitChecks() bool {
	return s.section.listsUnitChecks && !s.run.foldsUnits() && !s.run.everyStage
}

// listsPreflight reports whether the terminal has a table of the stage's preflight.
func (s *stage) listsPreflight() bool {
	return s.run.verbose || s.section.listsChecks && !s.run.foldsUnits()
}

// WriteJudged writes as text what became of a run under other thresholds.
func WriteJudged(w io.Writer, judged, original *schemas.Run) error {
	v := newView(judged)
	v.everyStage = true
	blocks := v.terminalStages(func(s *stage) []doc.Block {
		return slices.Concat([]doc.Block{s.terminalGates()}, s.terminalFailures(), s.terminalSuspects())
	})
	lines := append(v.caveatLines(), fmt.Sprintf("Judged with a tolerance of %.6g%%. The verdict of the original run was %s.",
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
	return append(blocks, v.terminalStageTable())
}

func (v *view) terminalWord() string { return strings.ToUpper(string(v.outcome())) }

func (v *view) verdictLine() string {
	if overall := v.overall(); overall.choosesRanks {
		return v.terminalWord() + ": " + overall.shortTally
	}
	return fmt.Sprintf("%s: %s (%s)", v.terminalWord(), v.overall().shortTally, joined(", ", words.Topology(v.Topology), v.division()))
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

func (v *view) unusedLines() doc.Lines {
	unused := v.unusedNodes()
	// A diagnosis lists the spares among what it has not covered.
	if len(unused) == 0 || !v.staged() && v.stages[0].Diagnosis != nil {
		return nil
	}
	return doc.Lines{fmt.Sprintf("Not used: %s (%s), since num_ranks is %d.", v.unusedCount(), words.Nodes(unused), v.Topology.NumRanks)}
}

// reasonLines give those of the verdict's reasons that no table, failure or error message shows.
func (v *view) reasonLines() (lines doc.Lines) {
	shown := []verdict.ReasonKind{
		verdict.ReasonPreflight, verdict.ReasonDiagnosis, verdict.ReasonComparison, verdict.ReasonCleanup,
		verdict.ReasonRunning, verdict.ReasonInterrupted, verdict.ReasonStageSkipped, verdict.ReasonRecorded,
	}
	for _, reason := range v.verdict.Reasons {
		isError := reason.Text == v.Error || slices.ContainsFunc(v.stages, func(s *stage) bool { return s.Error == reason.Text })
		s := v.stageOf(reason)
		listed := v.foldsUnits() && s.listsAsFailure(reason) || reason.Kind == verdict.ReasonUnitCheck && s.showsUnitChecks()
		if reason.Case == nil && !isError && !listed && !slices.Contains(shown, reason.Kind) {
			lines = append(lines, "Not passed: "+joined(": ", v.subjectOf(reason), brief(reason.Text, 1)))
		}
	}
	return abridgedLines(lines, maxListed)
}

// maxListed is how many lines of one sort the terminal's summary has.
const maxListed = 10

func abridgedLines(lines doc.Lines, maxLines int) doc.Lines {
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
	lines = slices.Concat(lines, abridgedLines(distinct(ignored), maxListed), v.noteLines())
	if v.verdict.Status == schemas.RunError {
		return lines
	}

	lines = append(lines, each(v.changeNotices(), factLine)...)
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

// noteLines give the notes of the checks that passed, unless a table above has them.
func (v *view) noteLines() doc.Lines {
	var checks []scopedCheck
	for _, s := range v.parts {
		if !s.showsUnitChecks() {
			checks = append(checks, s.unitChecks()...)
		}
		if !s.listsPreflight() {
			checks = append(checks, scoped("", s.shownPreflight()...)...)
		}
		if !s.section.listsCaseNotes {
			checks = append(checks, s.caseChecks()...)
		}
	}
	if v.foldsUnits() {
		// Stages with different nodes word the same note differently, and one is enough for a screen.
		noted := filter(checks, func(c scopedCheck) bool { return c.Status == schemas.Passed && len(c.Notes) > 0 })
		byName := groupBy(noted, func(c scopedCheck) schemas.CheckName { return c.Name })
		checks = each(byName, func(same bucket[schemas.CheckName, scopedCheck]) scopedCheck { return same.items[0] })
		return abridgedLines(each(noteFacts(checks), factLine), maxNotes)
	}
	return abridgedLines(each(noteFacts(checks), factLine), maxListed)
}

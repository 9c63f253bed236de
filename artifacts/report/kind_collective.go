package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindCollective] = collectiveSection }

func collectiveSection(s *stage) section {
	collective := measuringSection(s)
	collective.figures = slices.Concat(s.gateFigures(), s.peakFigures(), s.wrongFigures())
	if rows, _ := s.rowCounts(); rows > 0 && len(s.gates) == 0 {
		notice := doc.Fact{Label: "Speed was not judged", Text: "No threshold applies to any measurement."}
		collective.notices = slices.Insert(collective.notices, 0, notice)
	}
	ungated := s.casesThat(func(c *caseView) bool { return c.measured() && !slices.ContainsFunc(c.Checks, isGate) })
	collective.gaps = append(caseGaps("speed", "no threshold applies", ungated), collective.gaps...)
	return collective
}

// measuringSection is what the kinds that time collectives have in common.
func measuringSection(s *stage) section {
	measuring := basicSection(s)
	rows, compared := s.rowCounts()
	if compared > 0 {
		part := when(compared < rows, fmt.Sprintf("; the output was compared in %d of %d measurements", compared, rows))
		text := "no wrong element" + part + "." + s.comparedCalls()
		measuring.grounds = append(measuring.grounds, doc.Fact{Tone: doc.Good, Label: "Data", Text: text})
	} else if rows > 0 {
		measuring.notices = []doc.Fact{{Label: "Data was not checked", Text: "No output was compared with the correct result."}}
	}
	measuring.grounds = append(measuring.grounds, diagnosisGrounds(s.Diagnosis)...)
	measuring.gaps = caseGaps("data in place", "in place, this collective has no defined result",
		s.casesThat(func(c *caseView) bool { return c.measured() && !c.collective().CheckableInPlace() }))

	measuring.chapters = func() []doc.Section {
		return []doc.Section{
			s.gateChapter(),
			s.failureChapter(),
			s.diagnosisChapter(),
			s.chapter(casesID, "Cases", s.caseBlocks()),
			s.chapter("matrix", "Matrix", s.matrixBlocks()),
			s.chapter("soak", "Soak", s.soakBlocks()),
			s.sheetChapter(),
		}
	}
	measuring.terminal = func() []doc.Block { return append(s.terminalMeasurements(), s.terminalDiagnosis()...) }
	measuring.tests = func() []testGroup { return append(s.caseTests(), suspectTests(s.Diagnosis)) }
	return measuring
}

// comparedCalls says how much "no wrong element" covers. An imported or older run has no counts.
func (s *stage) comparedCalls() string {
	var total schemas.CallCounts
	for _, c := range s.cases {
		total.AddCalls(c.Metrics.TotalCalls())
	}
	switch {
	case total.Calls == 0:
		return ""
	case total.CallsSampled == 0:
		return fmt.Sprintf(" %d of %d calls were compared.", total.CallsCompared, total.Calls)
	default:
		return fmt.Sprintf(" %d of %d calls were compared in full, and %d more in part.", total.CallsCompared, total.Calls, total.CallsSampled)
	}
}

func caseGaps(what, why string, cases []*caseView) []gap {
	if len(cases) == 0 {
		return nil
	}
	return []gap{{what: what, why: why, cases: cases}}
}

// peakFigures are of the fastest cycle, group and unit.
func (s *stage) peakFigures() []doc.Fact {
	var peak, quickest doc.Fact
	var highest, lowest float64
	for _, c := range s.cases {
		for _, row := range c.rowsOf(func(s *span) schemas.Row { return s.fastest }) {
			where := func() string {
				unit := when(s.hasUnits(), unitName(s.Scope, c.unit))
				return joined(", ", fmt.Sprintf("%s at %v", c.collective(), row.RequestedSize), cmp.Or(c.groupName(row.Group), unit))
			}
			if value := c.bandwidth.of(row); value > highest {
				highest = value
				peak = doc.Fact{Label: "Peak " + strings.ToLower(c.bandwidth.name), Text: words.Figure(value) + " GB/s", Note: where()}
			}
			if row.Size > 0 && (lowest == 0 || row.Time < lowest) {
				lowest = row.Time
				quickest = doc.Fact{Label: "Lowest latency", Text: words.Figure(row.Time) + " µs", Note: where()}
			}
		}
	}
	if highest == 0 {
		return nil
	}
	return []doc.Fact{peak, quickest}
}

func (s *stage) caseBlocks() []doc.Block {
	if len(s.cases) == 0 {
		return nil
	}
	bandwidth := algBandwidth
	if slices.ContainsFunc(s.cases, func(c *caseView) bool { return c.measured() && c.bandwidth.gate != "" }) {
		bandwidth = busBandwidth
	}
	over := bandwidth.name + " (GB/s)"
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name},
		{Title: "size", Over: over, Kind: doc.Number},
		{Title: "out of place", Over: over, Kind: doc.Number},
		{Title: "in place", Over: over, Kind: doc.Number},
		{Title: "size", Over: "Latency", Kind: doc.Number}, {Title: "µs", Over: "Latency", Kind: doc.Number},
		{Title: "Wrong", Kind: doc.Number},
	}}
	cases := s.worstCasesFirst()
	if s.hasUnits() {
		slices.SortStableFunc(cases, func(a, b *caseView) int {
			rowA, _ := a.leadRow()
			rowB, _ := b.leadRow()
			return cmp.Or(worstFirst(a.Status, b.Status), cmp.Compare(a.Name, b.Name), cmp.Compare(rowB.Time, rowA.Time))
		})
	}
	for _, c := range cases {
		figures := make([]string, 5)
		if c.measured() {
			smallest, largest := c.sizes[0], c.sizes[len(c.sizes)-1]
			quickest, _ := c.slowestAt(smallest)
			figures = []string{
				largest.String(), c.figure(bandwidth, rowKey{largest, 0}), c.figure(bandwidth, rowKey{largest, 1}),
				smallest.String(), figure(quickest.Time),
			}
		}
		table.Add(c.statusCells(), doc.Cells(figures...), []doc.Cell{wrongCell(c.wrong, c.measured())})
	}
	if s.hasUnits() {
		return []doc.Block{s.spreadTable(over), doc.Fold{Title: "Each unit, the slowest first", Blocks: []doc.Block{table}, ScreenOnly: true}}
	}
	return []doc.Block{table}
}

// terminalMeasurements is empty if no case got as far as a row or a check.
func (s *stage) terminalMeasurements() []doc.Block {
	if !slices.ContainsFunc(s.cases, func(c *caseView) bool { return len(c.Checks) > 0 || c.measured() }) {
		return nil
	}
	var blocks []doc.Block
	if s.run.verbose {
		blocks = append(blocks, s.terminalRows())
	}
	blocks = append(blocks, s.terminalCases(), s.terminalGates())
	return append(blocks, s.terminalFailures()...)
}

func (s *stage) terminalRows() doc.Table {
	titles := []string{"CASE", "CYCLE", "BYTES", "PLACEMENT", "TIME us", "ALGBW GB/s", "BUSBW GB/s", "WRONG"}
	if slices.ContainsFunc(s.cases, func(c *caseView) bool { return c.Resolved.PerIteration }) {
		titles = append(titles, "P50 us", "P99 us", "MAX us")
	}
	table := terminalTable(titles...)
	for _, c := range s.cases {
		for _, row := range c.Metrics.Rows {
			cells := doc.Cells(
				joined(", ", c.CaseID, c.groupName(row.Group)), fmt.Sprint(row.NumCycle), fmt.Sprint(int64(row.Size)), words.Placement(row.InPlace),
				words.Figure(row.Time), words.Figure(row.AlgBW), words.Figure(row.BusBW), orDash(optional(row.Wrong)),
				orDash(figure(row.IterP50)), orDash(figure(row.IterP99)), orDash(figure(row.IterMax)),
			)
			table.Add(cells[:len(titles)])
		}
	}
	return table
}

// terminalCases shows each case's slowest row at its largest size, in the placement that gates judge.
func (s *stage) terminalCases() doc.Table {
	table := terminalTable("CASE", "RESULT", "SIZE", "PLACEMENT", "TIME us", "ALGBW GB/s", "BUSBW GB/s", "WRONG")
	for _, c := range s.cases {
		figures := doc.Cells("-", "-", "-", "-", "-")
		if row, ok := c.leadRow(); ok {
			figures = doc.Cells(row.RequestedSize.String(), words.Placement(row.InPlace),
				words.Figure(row.Time), words.Figure(row.AlgBW), words.Figure(row.BusBW))
		}
		table.Add(doc.Cells(c.CaseID, string(c.Status)), figures, doc.Cells(cmp.Or(optional(c.wrong), "-")))
	}
	return table
}

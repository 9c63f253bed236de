package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

const (
	// maxShown is how many sheets, or charts of soaks or groups, a report shows unasked.
	maxShown = 20
	// maxTabled is how many sheets have tables, whose cells are most of what a browser has to load.
	maxTabled = 100
)

func (s *stage) sheetChapter() doc.Section {
	return s.chapter("measurements", "Measurements", s.sheetBlocks())
}

// sheetsShown is how many of the stage's sheets show unasked, and so are printed.
func (s *stage) sheetsShown() int {
	const ofUnits = 2
	if s.hasUnits() {
		return ofUnits
	}
	return maxShown
}

func (s *stage) sheetBlocks() []doc.Block {
	set := s.caseSet
	var sheets doc.Sheets
	leading, left := set.leadingFailures(), 0
	for _, c := range set.worstCasesFirst() {
		if c.anchor == "" {
			if c.measured() {
				left++
			}
			continue
		}
		sheet := doc.Sheet{ID: c.anchor, Title: c.title(), Note: c.method(), Status: statusCell(c.Status)}
		sheet.Tucked = len(sheets) >= s.sheetsShown()
		// The table of cases has a message of one line.
		if why := c.unquoted(); why != brief(why, 1) {
			sheet.Blocks = append(sheet.Blocks, doc.Paragraph(why))
		}
		if c.Failure != nil && !slices.Contains(leading, c) {
			sheet.Blocks = append(sheet.Blocks, failureDetails(c.Failure, true)...)
		}
		if c.measured() {
			sheet.Blocks = append(sheet.Blocks, doc.Charts{c.chart(c.bandwidth, doc.Linear), c.chart(latency, doc.Logarithmic)})
		}
		if c.measured() && len(sheets) < maxTabled {
			figures := doc.Fold{Title: "Figures for " + words.Count(len(c.sizes), "size"), Blocks: []doc.Block{c.rowTable()}}
			sheet.Blocks = slices.Concat(sheet.Blocks, c.groupMap(), []doc.Block{figures})
		}
		sheets = append(sheets, sheet)
	}
	if len(sheets) == 0 {
		return nil
	}
	repeated := func(c *caseView) bool { return len(c.Metrics.Rows) > len(c.spans) || c.Metrics.Soak != nil }
	return []doc.Block{doc.Aside(joined(" ",
		when(slices.ContainsFunc(set.cases, (*caseView).measured), "Latency is the time of one call, and 1 GB is 10⁹ bytes."),
		when(slices.ContainsFunc(set.cases, repeated),
			"With several cycles or groups, the curve shows the slowest, and the band extends to the fastest."),
		when(len(sheets) > s.sheetsShown(), "Click a case's name in any table to see its details."),
		when(len(sheets) > maxTabled, fmt.Sprintf("Only the first %d cases have tables. For the others, hover over the curves.", maxTabled)),
		when(s.hasUnits(), "Shown are the units that failed, and the slowest unit of each case. The CSV report has every measurement."),
		when(left > 0 && !s.hasUnits(), fmt.Sprintf("There is no room here for %s; the CSV report has every measurement.",
			words.Count(left, "case"))),
	)), sheets}
}

// method lists the settings of a case that its name leaves out.
func (c *caseView) method() string {
	r := c.Resolved
	if !verdict.TimesCollectives(c.stage.Kind) {
		return c.CaseID
	}
	return joined(" · ",
		c.CaseID, when(r.Op != "", "op "+string(r.Op)), when(r.Root != nil, "root "+optional(r.Root)),
		when(r.Split != "", "split "+string(r.Split)),
		when(r.Iterations > 0, words.Count(r.Iterations, "timed call")), when(r.Cycles > 1, words.Count(r.Cycles, "cycle")),
		when(r.GraphLaunches > 0, "in a graph"), when(r.Register != "", string(r.Register)+" registration"),
		when(r.Average != "", "time: "+string(r.Average)), when(r.CPUTime, "CPU time only"),
		when(len(c.Observed.Transports) > 0, "over "+strings.Join(c.Observed.Transports, ", ")),
		when(c.Side != "", libraryFile(valueOf(c.Observed.Library))),
		when(c.Source != nil, path.Base(valueOf(c.Source).File)+when(valueOf(c.Source).Line > 0, fmt.Sprint(", line ", valueOf(c.Source).Line))),
	)
}

func (c *caseView) chart(m metric, scale doc.Scale) doc.Chart {
	chart := doc.Chart{Title: m.name, Unit: m.unit, X: doc.Bytes, Y: scale, Stops: each(c.sizes, sizeStop)}
	for inPlace := range 2 {
		series := doc.Series{Name: words.Placement(inPlace), Points: make([]*doc.Point, len(c.sizes))}
		for i, size := range c.sizes {
			if s := c.spans[rowKey{size, inPlace}]; s != nil {
				slow, fast := m.of(s.slowest), m.of(s.fastest)
				series.Points[i] = &doc.Point{Y: slow, Low: min(slow, fast), High: max(slow, fast)}
			}
		}
		chart.Series = append(chart.Series, series)
	}
	for _, check := range c.Checks {
		x := float64(check.RequestedSize)
		missed := check.Status == schemas.Failed
		switch {
		case check.Name == m.dip && missed:
			chart.Alarms = append(chart.Alarms, x)
		case check.Name == m.gate && check.Limit != nil:
			// Both placements have the one limit.
			if i := slices.IndexFunc(chart.Limits, func(l doc.Limit) bool { return l.X == x }); i >= 0 {
				chart.Limits[i].Missed = chart.Limits[i].Missed || missed
			} else {
				chart.Limits = append(chart.Limits, doc.Limit{X: x, Y: *check.Limit, Upper: m.gate == schemas.CheckLatency, Missed: missed})
			}
		}
	}
	return chart
}

func sizeStop(size schemas.Size) doc.Stop { return doc.Stop{X: float64(size), Label: size.String()} }

// rowTable is laid out as rccl-tests prints it.
func (c *caseView) rowTable() doc.Table {
	table := doc.Table{Columns: []doc.Column{{Title: "Size", Kind: doc.Number}}}
	for inPlace := range 2 {
		for _, title := range []string{"µs", "p50 µs", "p99 µs", "alg GB/s", "bus GB/s", "wrong"} {
			table.Columns = append(table.Columns, doc.Column{Title: title, Over: words.Placement(inPlace), Kind: doc.Number})
		}
	}
	table.Columns = append(table.Columns, doc.Column{Title: "Slowest rank", Kind: doc.Name})
	for _, size := range c.sizes {
		cells := doc.Cells(size.String())
		for inPlace := range 2 {
			key := rowKey{size, inPlace}
			s := valueOf(c.spans[key])
			cells = append(cells, doc.Cells(c.figure(latency, key), figure(s.slowest.IterP50), figure(s.slowest.IterP99))...)
			cells = append(cells, doc.Cells(c.figure(algBandwidth, key), c.figure(busBandwidth, key))...)
			cells = append(cells, wrongCell(s.wrong, c.spans[key] != nil))
		}
		row, _ := c.slowestAt(size)
		table.Add(cells, doc.Cells(when(row.TimeMax > 0, joined(" on ", fmt.Sprint(row.SlowestRank), c.nodeOf(row.SlowestRank)))))
	}
	return table
}

// groupMap sets the groups of a split side by side, so that one slow rail or node stands out.
func (c *caseView) groupMap() []doc.Block {
	const maxGroups = 16
	if c.Resolved.Split == "" {
		return nil
	}
	gates := slices.Concat(each(filter(c.Checks, isGate), func(check schemas.Check) []gate { return gate{check, c}.perGroup() })...)
	gatesOf := map[int][]schemas.Check{}
	for _, g := range filter(gates, func(g gate) bool { return g.group() != "" }) {
		gatesOf[*g.Group] = append(gatesOf[*g.Group], g.Check)
	}
	var lines []heatLine
	for _, group := range groupBy(c.Metrics.Rows, func(row schemas.Row) int { return valueOf(row.Group) }) {
		own := &schemas.Case{Checks: gatesOf[group.key], Metrics: schemas.Metrics{Rows: group.items}}
		lines = append(lines, heatLine{doc.Cell{Text: c.groupName(&group.key)}, newCaseView(own)})
	}
	title := "By group"
	if len(lines) > maxGroups {
		timeOf := func(line heatLine) float64 {
			row, _ := line.slowestAt(c.sizes[len(c.sizes)-1])
			return row.Time
		}
		slices.SortStableFunc(lines, func(a, b heatLine) int { return cmp.Compare(timeOf(b), timeOf(a)) })
		title = fmt.Sprintf("The %d slowest of %d groups", maxGroups, len(lines))
	}
	heat := sizeMap(title, lines)
	heat.Rows = first(heat.Rows, maxGroups)
	return []doc.Block{heat}
}

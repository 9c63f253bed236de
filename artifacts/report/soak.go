package report

import (
	"fmt"
	"slices"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func (s *stage) soakBlocks() []doc.Block {
	const over = "Time at the largest size, µs"
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name}, {Title: "Cycles", Kind: doc.Number}, {Title: "Failed", Kind: doc.Number},
		{Title: "least", Over: over, Kind: doc.Number}, {Title: "median", Over: over, Kind: doc.Number},
		{Title: "most", Over: over, Kind: doc.Number},
	}}
	failures := doc.Table{Columns: []doc.Column{
		{Title: "Case", Kind: doc.Name}, {Title: "Cycle", Kind: doc.Number}, {Title: "Time"}, {Title: "After", Kind: doc.Number},
		{Title: "What failed", Kind: doc.Prose},
	}}
	var charts doc.Charts
	for _, c := range s.worstCasesFirst() {
		soak := c.Metrics.Soak
		if soak == nil || s.hasUnits() && c.anchor == "" && !c.failed() {
			continue
		}
		size := seriesSize(soak)
		table.Add(
			[]doc.Cell{statusCell(c.Status), c.nameCell()},
			doc.Cells(fmt.Sprint(soak.Cycles), fmt.Sprint(soak.FailedCycles)),
			doc.Cells(figure(size.TimeUS.Min), figure(size.TimeUS.Median), figure(size.TimeUS.Max)))
		for _, f := range soak.Failures {
			failures.Add(
				[]doc.Cell{c.nameCell(), {Text: fmt.Sprint(f.Cycle)}, timeCell(f.At, f.At)},
				doc.Cells(doc.Elapsed(f.ElapsedSeconds), brief(f.Error, 2)))
		}
		if len(soak.Series) > 0 {
			charts = append(charts, c.soakChart(size.RequestedSize))
		}
	}
	if len(table.Rows) == 0 {
		return nil
	}
	shown := first(charts, s.sheetsShown())
	aside := joined(" ", "Each point shows the slowest cycle in its time span, so that short dips stay visible.",
		when(len(shown) < len(table.Rows), fmt.Sprintf("Only %d cases are drawn; run.json has all %d.", len(shown), len(table.Rows))))
	picked := doc.Paragraph(when(s.hasUnits(), "Shown are the units that failed, and the slowest unit of each case."))
	return slices.Concat([]doc.Block{picked, table, doc.Aside(aside), shown},
		titled(len(failures.Rows) > 0, "The first failed cycles", failures))
}

// seriesSize is the size and placement that the soak's series follows. Of several groups, it is the slowest's.
func seriesSize(soak *schemas.Soak) (largest schemas.SoakSize) {
	for _, size := range soak.Sizes {
		slower := size.RequestedSize == largest.RequestedSize && size.TimeUS.Max > largest.TimeUS.Max
		if size.InPlace == soak.SeriesInPlace && (size.RequestedSize > largest.RequestedSize || slower) {
			largest = size
		}
	}
	return largest
}

func (c *caseView) soakChart(size schemas.Size) doc.Chart {
	m := busBandwidth
	if c.bandwidth.gate == "" {
		m = latency // The series has no algorithm bandwidth.
	}
	soak := c.Metrics.Soak
	chart := doc.Chart{
		Title: fmt.Sprintf("%s: %s at %v", c.title(), gateNames[m.gate], size), Unit: m.unit, X: doc.Seconds, Wide: true,
		Stops: each(soak.Series, func(p schemas.SoakPoint) doc.Stop {
			return doc.Stop{X: p.ElapsedSeconds, Label: fmt.Sprintf("cycle %d, after %s", p.Cycle, doc.Elapsed(p.ElapsedSeconds))}
		}),
		Series: []doc.Series{{Name: words.Placement(soak.SeriesInPlace), Points: each(soak.Series, func(p schemas.SoakPoint) *doc.Point {
			y := m.of(schemas.Row{Time: p.TimeUS, BusBW: p.BusBW})
			return &doc.Point{Y: y, Low: y, High: y}
		})}},
		Alarms: each(soak.Failures, func(f schemas.SoakFailure) float64 { return f.ElapsedSeconds }),
	}
	// The limit of a size is the same for both placements, whichever is gated.
	bounds := func(g schemas.Check) bool { return g.Name == m.gate && g.RequestedSize == size && g.Limit != nil }
	if i := slices.IndexFunc(c.Checks, bounds); i >= 0 {
		chart.Limits = []doc.Limit{{Y: *c.Checks[i].Limit, Throughout: true, Upper: m.gate == schemas.CheckLatency}}
	}
	return chart
}

package report

import (
	"cmp"
	"fmt"
	"slices"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// A stage with several units runs each case on every unit. This file folds those copies.

func (s *stage) hasUnits() bool { return len(s.Units) > 1 }

// sameCases has, for each case of the config, its copies on the units.
func (s *stage) sameCases() []bucket[string, *caseView] {
	return groupBy(s.cases, (*caseView).sideAndName)
}

// leadRow is the row that stands for the case: the slowest at its largest size, in the placement that gates judge.
func (c *caseView) leadRow() (row schemas.Row, ok bool) {
	if !c.measured() {
		return row, false
	}
	largest := c.sizes[len(c.sizes)-1]
	gates := filter(c.Checks, func(check schemas.Check) bool { return isThreshold(check) && check.Measured != nil })
	inPlace := 0
	if len(gates) > 0 {
		worst := slices.MinFunc(gates, func(a, b schemas.Check) int {
			return cmp.Or(trueFirst(a.RequestedSize == largest, b.RequestedSize == largest), cmp.Compare(valueOf(a.Margin), valueOf(b.Margin)))
		})
		inPlace = valueOf(worst.InPlace)
	}
	if span := c.spans[rowKey{largest, inPlace}]; span != nil {
		return span.slowest, true
	}
	return c.slowestAt(largest)
}

// A unitSpeed is one unit's figure for a case.
type unitSpeed struct {
	of    *caseView
	row   schemas.Row
	value float64
}

// speeds has the units that got to the largest size, the slowest first.
func speeds(cases []*caseView) (found []unitSpeed) {
	var largest schemas.Size
	for _, c := range cases {
		if row, ok := c.leadRow(); ok {
			found = append(found, unitSpeed{c, row, c.bandwidth.of(row)})
			largest = max(largest, row.RequestedSize)
		}
	}
	found = filter(found, func(speed unitSpeed) bool { return speed.row.RequestedSize == largest })
	slices.SortStableFunc(found, func(a, b unitSpeed) int { return cmp.Compare(a.value, b.value) })
	return found
}

// spreadRows has a row for each case: how many units passed it, and the slowest, the median and the fastest of them.
func (s *stage) spreadRows() (rows [][]doc.Cell) {
	for _, same := range s.sameCases() {
		count := len(filter(same.items, func(c *caseView) bool { return c.Status == schemas.CasePassed }))
		row := doc.Cells(same.key, fmt.Sprintf("%d of %d", count, len(same.items)), "-", "-", "-", "-")
		if found := speeds(same.items); len(found) > 0 {
			slowest := found[0]
			row[2].Text = fmt.Sprint(slowest.row.RequestedSize, " ", words.Placement(slowest.row.InPlace))
			row[3] = doc.Cell{Text: words.Figure(slowest.value), Note: unitName(s.Scope, slowest.of.unit), Link: slowest.of.anchor}
			row[4].Text = words.Figure(found[len(found)/2].value)
			row[5].Text = words.Figure(found[len(found)-1].value)
		}
		rows = append(rows, row)
	}
	return rows
}

func (s *stage) spreadTable(over string) doc.Table {
	return doc.Table{Rows: s.spreadRows(), Columns: []doc.Column{
		{Title: "Case", Kind: doc.Name}, {Title: "Units passed", Kind: doc.Number}, {Title: "At"},
		{Title: "slowest", Over: over, Kind: doc.Number}, {Title: "median", Over: over, Kind: doc.Number},
		{Title: "fastest", Over: over, Kind: doc.Number},
	}}
}

func (s *stage) terminalSpread() doc.Table {
	table := terminalTable("CASE", "PASSED", "AT", "SLOWEST GB/s", "MEDIAN", "FASTEST")
	table.Rows = s.spreadRows()
	return table
}

// worthASheet picks, of a stage with several units, the first failed cases and the slowest unit of each case.
func (s *stage) worthASheet() map[*caseView]bool {
	picked := map[*caseView]bool{}
	for _, c := range first(s.casesThat((*caseView).failed), maxTabled) {
		picked[c] = true
	}
	for _, same := range s.sameCases() {
		for _, slowest := range first(speeds(same.items), 1) {
			picked[slowest.of] = true
		}
	}
	return picked
}

// slowestCopies has each case of the config once: of a stage with several units, its copy on the slowest.
func (s *stage) slowestCopies() []*caseView {
	if !s.hasUnits() {
		return s.cases
	}
	return each(s.sameCases(), func(same bucket[string, *caseView]) *caseView {
		if found := speeds(same.items); len(found) > 0 {
			return found[0].of
		}
		return same.items[0]
	})
}

// caseList names the first few of some cases, and all the nodes of their units.
func (s *stage) caseList(cases []*caseView) string {
	const maxNames = 3
	list := words.Some(distinct(each(cases, (*caseView).sideAndName)), maxNames)
	if !s.hasUnits() {
		return list
	}
	return list + " on " + words.Nodes(slices.Concat(each(cases, func(c *caseView) []string { return c.unit.Nodes })...))
}

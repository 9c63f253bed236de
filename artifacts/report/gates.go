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

var gateNames = map[schemas.CheckName]string{
	schemas.CheckBusBW: "bus bandwidth", schemas.CheckLatency: "latency",
	schemas.CheckBWDip: "bandwidth dip", schemas.CheckLatencyDip: "latency dip",
}

// typeset gives what the terminal spells in ASCII its proper signs.
var typeset = strings.NewReplacer(">=", "≥", "<=", "≤", " us", " µs").Replace

func (g gate) tolerated() bool { return g.Status == schemas.Passed && valueOf(g.Margin) < 0 }

func (g gate) measurement() string {
	if g.Measured == nil {
		return "not measured"
	}
	return typeset(words.Figure(*g.Measured) + " " + g.Unit)
}

// bound gives the limit with its relation and unit. A margin tells whether the limit is an upper one.
func (g gate) bound() string {
	if g.Limit == nil || g.Measured == nil || valueOf(g.Margin) == 0 {
		return words.Limit(g.Check)
	}
	relation := ">= "
	if (*g.Measured < *g.Limit) == (*g.Margin > 0) {
		relation = "<= "
	}
	return relation + words.Figure(*g.Limit) + " " + g.Unit
}

// group is empty for a gate without a measurement, since a crash in any group leaves all of them without one.
func (g gate) group() string {
	if g.of == nil || g.Measured == nil {
		return ""
	}
	return g.of.groupName(g.Group)
}

func (g gate) cycle() string {
	return when(g.Cycle != nil && g.of != nil && g.of.Resolved.Cycles != 1, "cycle "+optional(g.Cycle))
}

// perGroup has a gate for each group of a split that has failed it, the worst first. Without such groups it has the gate itself.
func (g gate) perGroup() []gate {
	if len(g.FailedGroups) == 0 {
		return []gate{g}
	}
	gates := each(g.FailedGroups, func(failed schemas.FailedGroup) gate {
		own := g
		own.Group = &failed.Group
		own.Cycle = failed.Cycle
		own.Limit = failed.Limit
		own.Measured = failed.Measured
		own.Margin = failed.Margin
		own.FailedGroups = nil
		return own
	})
	slices.SortStableFunc(gates, func(a, b gate) int { return cmp.Compare(valueOf(a.Margin), valueOf(b.Margin)) })
	return gates
}

func (g gate) margin() string { return optionalPercent(g.Margin) }

// size and placement are empty for a gate that is not on a row of a collective.
func (g gate) size() string {
	return when(g.InPlace != nil || g.RequestedSize > 0, g.RequestedSize.String())
}
func (g gate) placement() string { return when(g.InPlace != nil, words.Placement(valueOf(g.InPlace))) }

// gateChapter is empty in an acceptance, which has one chapter for the limits of all stages.
func (s *stage) gateChapter() doc.Section {
	if s.run.acceptance && s.nodes != nil {
		return s.chapter("gates", "Gates", nil)
	}
	return s.chapter("gates", "Gates", s.gateBlocks())
}

func (set caseSet) gateBlocks() []doc.Block {
	if len(set.gates) == 0 {
		return nil
	}
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name}, {Title: "Gate"}, {Title: "Size", Kind: doc.Number}, {Title: "Placement"},
		{Title: "Limit", Kind: doc.Number}, {Title: "Measured", Kind: doc.Number}, {Title: "Margin", Kind: doc.Number},
	}}
	for _, g := range slices.Concat(each(set.gates, gate.perGroup)...) {
		result := statusCell(g.Status)
		result.Note = when(g.tolerated(), "within tolerance")
		worst := joined(", ", g.group(), g.cycle())
		table.Add(
			[]doc.Cell{result, g.of.nameCell()},
			doc.Cells(cmp.Or(gateNames[g.Name], string(g.Name)), g.size(), g.placement(), typeset(words.Limit(g.Check))),
			[]doc.Cell{{Text: g.measurement(), Note: worst}, {Text: g.margin(), Bar: g.Margin}},
		)
	}
	dips := slices.ContainsFunc(set.gates, func(g gate) bool { return !isThreshold(g.Check) })
	return []doc.Block{
		doc.Paragraph(joined(" ",
			"The margin says how much better than its limit the worst measurement was. The smallest margins come first.",
			fmt.Sprintf("A gate fails when it misses its limit by more than the tolerance of %s.", plainPercent(set.tolerance)),
			when(dips, "For a dip, the limit is the value measured at the next smaller size that has a bandwidth limit."))),
		table,
	}
}

func (set caseSet) gateFigures() (figures []doc.Fact) {
	if len(set.gates) == 0 {
		return nil
	}
	figures = append(figures, doc.Fact{
		Label: "Gates met", Text: fmt.Sprintf("%d of %d", set.gatesMet(), len(set.gates)), Tone: badIf(set.gates[0].Status == schemas.Failed),
		Note: cmp.Or(when(set.count(schemas.CaseSkipped) > 0, "skipped cases not counted"), "tolerance "+plainPercent(set.tolerance)),
	})
	if i := slices.IndexFunc(set.gates, func(g gate) bool { return isThreshold(g.Check) && g.Margin != nil }); i >= 0 {
		g := set.gates[i]
		// Beside a gate that failed for lack of a measurement, a good margin would mislead.
		if g.Status != schemas.Failed && set.gates[0].Status == schemas.Failed {
			return figures
		}
		figures = append(figures, doc.Fact{
			Label: "Worst margin", Text: g.margin(), Tone: badIf(g.Status == schemas.Failed),
			Note: joined(", ", joined(" at ", cmp.Or(string(g.of.collective()), g.of.title()), g.size()), g.group()),
		})
	}
	return figures
}

func (set caseSet) gatesMet() int {
	return len(filter(set.gates, func(g gate) bool { return g.Status == schemas.Passed }))
}

func (set caseSet) gateGrounds() []doc.Fact {
	if len(set.gates) == 0 {
		return nil
	}
	text := fmt.Sprintf("%d of %s met", set.gatesMet(), words.Count(len(set.gates), "gate"))
	if tolerated := filter(set.gates, func(g gate) bool { return g.tolerated() && isThreshold(g.Check) }); len(tolerated) > 0 {
		text += fmt.Sprintf(", %d of them short of the limit but within the tolerance", len(tolerated))
	}
	return []doc.Fact{{Tone: doc.Good, Label: "Speed", Text: text + "."}}
}

// terminalGates keeps the order of the config.
func (set caseSet) terminalGates() doc.Table {
	table := terminalTable("CASE", "GATE", "SIZE", "PLACEMENT", "LIMIT", "MEASURED", "MARGIN", "RESULT")
	for _, c := range set.cases {
		for _, check := range filter(c.Checks, isGate) {
			g := gate{check, c}
			measured := when(g.Measured != nil, words.Figure(valueOf(g.Measured))+" "+g.Unit)
			others := when(len(g.FailedGroups) > 1, fmt.Sprintf(" and %d more", len(g.FailedGroups)-1))
			table.Add(doc.Cells(
				joined(", ", c.CaseID, g.group())+others, string(g.Name), orDash(g.size()), orDash(g.placement()), words.Limit(check),
				orDash(measured), orDash(g.margin()), string(g.Status)+when(g.tolerated(), ", within tolerance")))
		}
	}
	return table
}

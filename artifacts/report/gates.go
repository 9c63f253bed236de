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
	schemas.CheckBusBW: "bus bandwidth", schemas.CheckLatency: "latency", schemas.CheckBWDip: "bandwidth dip", schemas.CheckLatencyDip: "latency dip",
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

func (g gate) margin() string { return optionalPercent(g.Margin) }

// size and placement are empty for a gate that is not on a row of a collective.
func (g gate) size() string {
	return when(g.InPlace != nil || g.RequestedSize > 0, g.RequestedSize.String())
}
func (g gate) placement() string { return when(g.InPlace != nil, words.Placement(valueOf(g.InPlace))) }

func (s *stage) gateChapter() doc.Section { return s.chapter("gates", "Gates", s.gateBlocks()) }

func (set caseSet) gateBlocks() []doc.Block {
	if len(set.gates) == 0 {
		return nil
	}
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name}, {Title: "Gate"}, {Title: "Size", Kind: doc.Number}, {Title: "Placement"},
		{Title: "Limit", Kind: doc.Number}, {Title: "Measured", Kind: doc.Number}, {Title: "Margin", Kind: doc.Number},
	}}
	for _, g := range set.gates {
		result := statusCell(g.Status)
		result.Note = when(g.tolerated(), "within tolerance")
		worst := joined(", ", when(g.Group != nil, "group "+optional(g.Group)), when(g.Cycle != nil && g.of.Resolved.Cycles != 1, "cycle "+optional(g.Cycle)))
		table.Add(
			[]doc.Cell{result, g.of.nameCell()},
			doc.Cells(cmp.Or(gateNames[g.Name], string(g.Name)), g.size(), g.placement(), typeset(words.Limit(g.Check))),
			[]doc.Cell{{Text: g.measurement(), Note: worst}, {Text: g.margin(), Bar: g.Margin}},
		)
	}
	dips := slices.ContainsFunc(set.gates, func(g gate) bool { return !isThreshold(g.Check) })
	return []doc.Block{
		doc.Paragraph(joined(" ",
			"The margin is how much better than its limit the worst measurement was, and the narrowest come first.",
			fmt.Sprintf("A gate fails when it misses its limit by more than the tolerance of %s.", plainPercent(set.tolerance)),
			when(dips, "The limit of a dip is what was measured at the gated size before."))),
		table,
	}
}

func (set caseSet) gateFigures() (figures []doc.Fact) {
	if len(set.gates) == 0 {
		return nil
	}
	figures = append(figures, doc.Fact{
		Label: "Gates met", Text: fmt.Sprintf("%d of %d", set.gatesMet(), len(set.gates)), Tone: badIf(set.gates[0].Status == schemas.Failed),
		Note: cmp.Or(when(set.count(schemas.CaseSkipped) > 0, "of those that were reached"), "tolerance "+plainPercent(set.tolerance)),
	})
	if i := slices.IndexFunc(set.gates, func(g gate) bool { return isThreshold(g.Check) && g.Margin != nil }); i >= 0 {
		g := set.gates[i]
		figures = append(figures, doc.Fact{
			Label: "Worst margin", Text: g.margin(), Tone: badIf(g.Status == schemas.Failed),
			Note: joined(" at ", cmp.Or(string(g.of.collective()), g.of.title()), g.size()),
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
			table.Add(doc.Cells(
				inGroup(c.CaseID, g.Group), string(g.Name), orDash(g.size()), orDash(g.placement()), words.Limit(check),
				orDash(measured), orDash(g.margin()), string(g.Status)+when(g.tolerated(), ", within tolerance")))
		}
	}
	return table
}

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

func (g gate) margin() string { return when(g.Margin != nil, percent(valueOf(g.Margin))) }

func (v *view) gateBlocks() []doc.Block {
	if len(v.gates) == 0 {
		return nil
	}
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name}, {Title: "Gate"}, {Title: "Size", Kind: doc.Number}, {Title: "Placement"},
		{Title: "Limit", Kind: doc.Number}, {Title: "Measured", Kind: doc.Number}, {Title: "Margin", Kind: doc.Number},
	}}
	for _, g := range v.gates {
		result := statusCell(g.Status)
		result.Note = when(g.tolerated(), "within tolerance")
		worst := joined(", ", when(g.Group != nil, "group "+optional(g.Group)), when(g.Cycle != nil && g.of.Resolved.Cycles != 1, "cycle "+optional(g.Cycle)))
		table.Add(
			[]doc.Cell{result, g.of.nameCell()},
			doc.Cells(cmp.Or(gateNames[g.Name], string(g.Name)), g.RequestedSize.String(), words.Placement(*g.InPlace), typeset(words.Limit(g.Check))),
			[]doc.Cell{{Text: g.measurement(), Note: worst}, {Text: g.margin(), Bar: g.Margin}},
		)
	}
	dips := slices.ContainsFunc(v.gates, func(g gate) bool { return !isThreshold(g.Check) })
	return []doc.Block{
		doc.Paragraph(joined(" ",
			"The margin is how much better than its limit the worst measurement was, and the narrowest come first.",
			fmt.Sprintf("A gate fails when it misses its limit by more than the tolerance of %s.", plainPercent(v.Config.Validation.Tolerance)),
			when(dips, "The limit of a dip is what was measured at the gated size before."))),
		table,
	}
}

func (v *view) gateFigures() (figures []doc.Fact) {
	if len(v.gates) == 0 {
		return nil
	}
	figures = append(figures, doc.Fact{
		Label: "Gates met", Text: fmt.Sprintf("%d of %d", v.gatesMet(), len(v.gates)), Tone: badIf(v.gates[0].Status == schemas.Failed),
		Note: cmp.Or(when(v.counts.CasesSkipped > 0, "of those that were reached"), "tolerance "+plainPercent(v.Config.Validation.Tolerance)),
	})
	if i := slices.IndexFunc(v.gates, func(g gate) bool { return isThreshold(g.Check) && g.Margin != nil }); i >= 0 {
		g := v.gates[i]
		figures = append(figures, doc.Fact{
			Label: "Worst margin", Text: g.margin(), Tone: badIf(g.Status == schemas.Failed),
			Note: fmt.Sprintf("%s at %v", g.of.Resolved.Collective.Collective(), g.RequestedSize),
		})
	}
	return figures
}

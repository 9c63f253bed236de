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

// matrixBlocks has a heat map for each collective that ran with several settings.
func (s *stage) matrixBlocks() (blocks []doc.Block) {
	if s.Config.Matrix.Kind == "" {
		return nil
	}
	variants := s.variantNames()
	for _, same := range groupBy(s.slowestCopies(), (*caseView).collective) {
		if len(same.items) < 2 || !slices.ContainsFunc(same.items, (*caseView).measured) {
			continue
		}
		slices.SortStableFunc(same.items, func(a, b *caseView) int { return worstFirst(a.Status, b.Status) })
		blocks = append(blocks, sizeMap(string(same.key), each(same.items, func(c *caseView) heatLine {
			label := c.nameCell()
			label.Text = c.setting(variants[c])
			label.Note = joined(", ", when(c.Status != schemas.CasePassed, string(c.Status)), when(s.hasUnits(), unitName(s.Scope, c.unit)))
			return heatLine{label, c}
		})))
	}
	if len(blocks) == 0 {
		return nil
	}
	aside := doc.Aside("Each cell compares a setting, in its slower placement, with the best setting at that size. Darker is slower." +
		when(s.hasUnits(), " Each setting is shown on its slowest unit."))
	return append([]doc.Block{aside}, blocks...)
}

// variantNames gives each case's entry in a matrix of variants. A case records only that entry's
// variables. Entries with the same variables are told apart by their order, which the cases keep.
func (s *stage) variantNames() map[*caseView]string {
	byVariables := map[string][]string{}
	for _, variant := range s.Config.Matrix.Cases {
		variables := variant.Env.String()
		byVariables[variables] = append(byVariables[variables], variant.Name)
	}
	names := map[*caseView]string{}
	for _, alike := range groupBy(s.cases, func(c *caseView) [4]string {
		return [4]string{c.Resolved.Env.String(), string(c.Resolved.Collective), string(c.Side), unitKey(c.Nodes)}
	}) {
		variants := byVariables[alike.key[0]]
		for i, c := range first(alike.items, len(variants)) {
			names[c] = variants[i]
		}
	}
	return names
}

// setting is what sets the case apart from the others of its collective.
func (c *caseView) setting(variant string) string {
	r, varied := c.Resolved, c.stage.Config.Matrix.Dimensions
	parameters := joined(", ",
		string(r.DataType),
		when(varied["op"] != nil, string(r.Op)),
		when(varied["root"] != nil && r.Root != nil, "root "+optional(r.Root)),
		r.Env.String())
	return cmp.Or(joined(": ", string(c.Side), variant, parameters), c.title())
}

type heatLine struct {
	label doc.Cell
	*caseView
}

// sizeMap has a column for each size, or for some if there are many.
func sizeMap(title string, lines []heatLine) doc.HeatMap {
	bandwidth := lines[slices.IndexFunc(lines, heatLine.measured)].bandwidth
	sizes := mapSizes(lines)
	heat := doc.HeatMap{
		Title: fmt.Sprintf("%s: %s in GB/s", title, strings.ToLower(bandwidth.name)), Against: "the best at that size",
		Columns: each(sizes, schemas.Size.String),
		Rows:    each(lines, func(l heatLine) doc.HeatRow { return doc.HeatRow{Label: l.label, Tiles: make([]*doc.Tile, len(sizes))} }),
	}
	for column, size := range sizes {
		var best float64
		for _, line := range lines {
			row, _ := line.slowestAt(size)
			best = max(best, bandwidth.of(row))
		}
		for i, line := range lines {
			if row, ok := line.slowestAt(size); ok {
				value := bandwidth.of(row)
				fraction := value / cmp.Or(best, 1)
				heat.Rows[i].Tiles[column] = &doc.Tile{
					Text: short(value), Fraction: fraction, Failed: line.failedAt(size),
					Hover: fmt.Sprintf("%v\n%s GB/s, %.0f%% of the best\n%s µs", size, words.Figure(value), 100*fraction, words.Figure(row.Time)),
				}
			}
		}
	}
	return heat
}

// mapSizes has the largest size, those at which something failed, and others evenly between.
func mapSizes(lines []heatLine) []schemas.Size {
	const maxEven, maxFailed = 13, 3
	var all, failedAt, sizes []schemas.Size
	for _, line := range lines {
		all = append(all, line.sizes...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	stride := (len(all) + maxEven - 1) / maxEven
	for i, size := range slices.Backward(all) {
		if (len(all)-1-i)%stride == 0 {
			sizes = append(sizes, size)
		} else if slices.ContainsFunc(lines, func(l heatLine) bool { return l.failedAt(size) }) {
			failedAt = append(failedAt, size)
		}
	}
	return slices.Sorted(slices.Values(append(sizes, first(failedAt, maxFailed)...)))
}

func (c *caseView) failedAt(size schemas.Size) bool {
	return valueOf(valueOf(c.spans[rowKey{size, 0}]).wrong) != 0 || valueOf(valueOf(c.spans[rowKey{size, 1}]).wrong) != 0 ||
		slices.ContainsFunc(c.Checks, func(g schemas.Check) bool { return isGate(g) && g.RequestedSize == size && g.Status == schemas.Failed })
}

// short words a value so that it fits a tile.
func short(value float64) string {
	switch {
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	case value >= 0.1:
		return fmt.Sprintf("%.2f", value)
	default:
		return words.Significant(value, 2)
	}
}

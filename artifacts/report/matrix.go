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
func (v *view) matrixBlocks() (blocks []doc.Block) {
	if v.Config.Matrix.Kind == "" {
		return nil
	}
	for _, same := range groupBy(v.cases, func(c *caseView) schemas.Collective { return c.Resolved.Collective.Collective() }) {
		if len(same.items) < 2 || !slices.ContainsFunc(same.items, (*caseView).measured) {
			continue
		}
		slices.SortStableFunc(same.items, func(a, b *caseView) int { return worstFirst(a.Status, b.Status) })
		blocks = append(blocks, sizeMap(string(same.key), each(same.items, func(c *caseView) heatLine {
			label := c.nameCell()
			label.Text, label.Note = c.setting(), when(c.Status != schemas.CasePassed, string(c.Status))
			return heatLine{label, c}
		})))
	}
	if len(blocks) == 0 {
		return nil
	}
	return slices.Insert(blocks, 0, doc.Block(doc.Aside("Each setting is held against the best at the same size, by its slower placement. Darker is slower.")))
}

// setting is the case's name without its collective.
func (c *caseView) setting() string {
	before, after, found := strings.Cut(c.title(), string(c.Resolved.Collective)+" (")
	if !found {
		return c.title()
	}
	details, variables, _ := strings.Cut(after, ")")
	return before + joined(", ", details, strings.TrimPrefix(variables, " | "))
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
				value, share := bandwidth.of(row), bandwidth.of(row)/cmp.Or(best, 1)
				heat.Rows[i].Tiles[column] = &doc.Tile{
					Text: short(value), Share: share, Failed: line.failedAt(size),
					Hover: fmt.Sprintf("%v\n%s GB/s, %.0f%% of the best\n%s µs", size, words.Figure(value), 100*share, words.Figure(row.Time)),
				}
			}
		}
	}
	return heat
}

// mapSizes has the largest size, those at which something failed, and others evenly between.
func mapSizes(lines []heatLine) []schemas.Size {
	const mostEven, mostFailed = 13, 3
	var all, failedAt, sizes []schemas.Size
	for _, line := range lines {
		all = append(all, line.sizes...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	stride := (len(all) + mostEven - 1) / mostEven
	for i, size := range slices.Backward(all) {
		if (len(all)-1-i)%stride == 0 {
			sizes = append(sizes, size)
		} else if slices.ContainsFunc(lines, func(l heatLine) bool { return l.failedAt(size) }) {
			failedAt = append(failedAt, size)
		}
	}
	return slices.Sorted(slices.Values(append(sizes, first(failedAt, mostFailed)...)))
}

func (c *caseView) failedAt(size schemas.Size) bool {
	return valueOf(valueOf(c.spans[rowKey{size, 0}]).wrong) != 0 || valueOf(valueOf(c.spans[rowKey{size, 1}]).wrong) != 0 ||
		slices.ContainsFunc(c.Checks, func(g schemas.Check) bool { return isGate(g) && g.RequestedSize == size && g.Status == schemas.Failed })
}

// short fits a tile.
func short(value float64) string {
	switch {
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	case value >= 0.1:
		return fmt.Sprintf("%.2f", value)
	default:
		return fmt.Sprintf("%.2g", value)
	}
}

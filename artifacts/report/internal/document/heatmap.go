package document

import (
	"fmt"
	"slices"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"muster/schemas/words"
)

// A HeatMap is darker where something is slower, so that it reads in grey too. Markdown leaves it out.
type HeatMap struct {
	Title string
	// Against names what the tiles' fractions are of, such as "the median".
	Against string
	Columns []string
	Rows    []HeatRow
	// Square is for like things on both axes. It always shows whole, and when large has its figures on hover only.
	Square bool
}

// A HeatRow has a tile for each column; nil where nothing was measured.
type HeatRow struct {
	Label Cell
	Tiles []*Tile
}

// A Tile is shaded by its Fraction. Its Hover is a title and further lines.
type Tile struct {
	Text, Hover string
	Fraction    float64
	Failed      bool
}

// shades are the least fractions of all but the darkest shade. They are close
// together near the top, where a few percent decide an acceptance.
var shades = []float64{0.97, 0.93, 0.85, 0.70, 0.50}

func (t *Tile) html(withText bool) g.Node {
	if t == nil {
		return h.Td()
	}
	shade := slices.IndexFunc(shades, func(least float64) bool { return t.Fraction >= least })
	if shade < 0 {
		shade = len(shades)
	}
	classes := fmt.Sprint("h", shade)
	if t.Failed {
		classes += " failed"
	}
	return h.Td(h.Class(classes), h.Data("tip", words.Printable(t.Hover)), g.If(withText, text(t.Text)))
}

func (m HeatMap) html() g.Node {
	const maxWithText, maxLabels = 16, 32
	kind, dense, labelEvery := "heat", m.Square && len(m.Columns) > maxWithText, 1
	if m.Square {
		kind += " square"
	}
	if dense {
		kind, labelEvery = kind+" dense", (len(m.Columns)+maxLabels-1)/maxLabels
	}
	head := g.Group{h.Th()}
	for i, column := range m.Columns {
		head = append(head, h.Th(g.If(i%labelEvery == 0, h.Span(text(column)))))
	}
	cells := func(i int) g.Node {
		return g.Group{
			h.Th(g.If(i%labelEvery == 0, m.Rows[i].Label.html())),
			g.Map(m.Rows[i].Tiles, func(t *Tile) g.Node { return t.html(!dense) }),
		}
	}
	atOnce := rowsAtOnce(len(m.Rows))
	if m.Square {
		atOnce = len(m.Rows)
	}
	return h.Figure(h.Class("map"), h.FigCaption(h.B(text(m.Title))), longTable(kind, h.Tr(head), len(m.Rows), atOnce, cells), m.legend())
}

func (m HeatMap) legend() g.Node {
	entries := g.Group{h.Span(text("Percentage of " + m.Against + ":"))}
	add := func(classes, meaning string) { entries = append(entries, h.Span(h.I(class(classes)), text(meaning))) }
	for shade, least := range shades {
		add(fmt.Sprint("h", shade), fmt.Sprintf("≥ %.0f%%", 100*least))
	}
	add(fmt.Sprint("h", len(shades)), "less")
	add("h0 failed", "failed")
	add("", "not measured")
	return h.Div(h.Class("legend"), entries)
}

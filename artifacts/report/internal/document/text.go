package document

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"muster/schemas/words"
)

// WriteText writes blocks as plain text for a terminal, which no string in them can steer.
// Every block but Lines ends with an empty line. What is drawn or folded away is left out.
func WriteText(w io.Writer, blocks ...Block) error {
	t := terminal{bufio.NewWriter(w)}
	for _, block := range blocks {
		block.text(t)
	}
	return t.Flush()
}

// A terminal keeps its first error until it is flushed.
type terminal struct{ *bufio.Writer }

func (t terminal) line(text string) { fmt.Fprintln(t, words.OneLine(text)) }

// Indented gives the lines of a text, each set in by one step.
func Indented(text string) Lines {
	return strings.Split("  "+strings.ReplaceAll(text, "\n", "\n  "), "\n")
}

func (l Lines) text(t terminal) {
	for _, line := range l {
		t.line(line)
	}
}

func (p Paragraph) text(t terminal) {
	if p != "" {
		Lines{string(p), ""}.text(t)
	}
}

func (h Heading) text(t terminal) { Paragraph("== " + h + " ==").text(t) }

func (l List) text(t terminal) {
	if len(l) > 0 {
		Lines(l).text(t)
		t.line("")
	}
}

func (f Facts) text(t terminal) {
	table := Table{Columns: make([]Column, 2)}
	for _, fact := range f.Filled() {
		table.Add([]Cell{{Text: fact.Label}, {Text: fact.Text, Note: fact.Note}})
	}
	table.text(t)
}

func (c Code) text(t terminal) {
	if c.Caption != "" {
		t.line(c.Caption + ":")
	}
	List(Indented(c.Text)).text(t)
}

// text keeps the empty columns, since scripts count them. A table without titles has no header.
func (table Table) text(t terminal) {
	if len(table.Rows) == 0 {
		return
	}
	var header []Cell
	for _, column := range table.Columns {
		header = append(header, Cell{Text: strings.TrimSpace(column.Over + " " + column.Title)})
	}
	columns := tabwriter.NewWriter(t, 0, 0, 2, ' ', 0)
	if slices.ContainsFunc(header, func(cell Cell) bool { return cell.Text != "" }) {
		writeRow(columns, header)
	}
	for _, row := range table.Rows {
		writeRow(columns, row)
	}
	_ = columns.Flush() // The terminal keeps the error.
	t.line("")
}

func writeRow(w io.Writer, row []Cell) {
	texts := make([]string, len(row))
	for i, cell := range row {
		texts[i] = words.OneLine(cell.Text)
		if cell.Note != "" {
			texts[i] += " (" + words.OneLine(cell.Note) + ")"
		}
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}

func (Aside) text(terminal)   {}
func (Fold) text(terminal)    {}
func (Sheets) text(terminal)  {}
func (Charts) text(terminal)  {}
func (HeatMap) text(terminal) {}

package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"muster/schemas/words"
)

// indented puts every line of text behind a prefix.
func indented(prefix, text string) string {
	return prefix + strings.ReplaceAll(words.Printable(text), "\n", "\n"+prefix)
}

// A table prints aligned columns and a blank line, or nothing if it has no rows.
type table struct {
	w      io.Writer
	header []string
	rows   [][]string
}

func newTable(w io.Writer, header ...string) *table { return &table{w: w, header: header} }

func (t *table) row(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) end() {
	if len(t.rows) == 0 {
		return
	}
	columns := tabwriter.NewWriter(t.w, 0, 0, 2, ' ', 0)
	for _, cells := range append([][]string{t.header}, t.rows...) {
		for i := range cells {
			cells[i] = words.OneLine(cells[i])
		}
		if len(cells) > 0 {
			fmt.Fprintln(columns, strings.Join(cells, "\t"))
		}
	}
	fmt.Fprintln(columns)
	_ = columns.Flush()
}

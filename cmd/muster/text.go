package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"muster/schemas"
)

// printable spells out the characters with which text from a file or a node
// could steer the terminal. Line breaks stay.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		switch {
		case r == '\t':
			safe.WriteByte(' ')
		case r == '\n' || unicode.IsGraphic(r):
			safe.WriteRune(r)
		default:
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

func oneLine(text string) string { return strings.ReplaceAll(printable(text), "\n", `\n`) }

// indented puts every line of text behind a prefix.
func indented(prefix, text string) string {
	return prefix + strings.ReplaceAll(printable(text), "\n", "\n"+prefix)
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
			cells[i] = oneLine(cells[i])
		}
		if len(cells) > 0 {
			fmt.Fprintln(columns, strings.Join(cells, "\t"))
		}
	}
	fmt.Fprintln(columns)
	_ = columns.Flush()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// figure gives two decimals, or three significant digits where that shows more.
func figure(value float64) string {
	if value != 0 && math.Abs(value) < 1 {
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}

func placement(inPlace int) string {
	if inPlace == 1 {
		return "in place"
	}
	return "out of place"
}

func describeTopology(t schemas.Topology) string {
	return fmt.Sprintf("%s on %s", count(t.NumRanks, "rank"), count(t.RequiredNodes, "node"))
}

func describeLimit(gate schemas.Check) string {
	switch {
	case gate.Limit == nil:
		return ">= the gated size before"
	case gate.Name == schemas.CheckLatency:
		return "<= " + figure(*gate.Limit) + " " + gate.Unit
	default:
		return ">= " + figure(*gate.Limit) + " " + gate.Unit
	}
}

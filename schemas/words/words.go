// Package words says a run's figures the same way in the terminal, in reports and in errors.
package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"muster/schemas"
)

// Printable spells out the characters with which text from a file or a node
// could steer the terminal. Line breaks stay.
func Printable(text string) string {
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

// OneLine is Printable with line breaks spelt out too.
func OneLine(text string) string { return strings.ReplaceAll(Printable(text), "\n", `\n`) }

// Count gives "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Figure gives two decimals, or three significant digits where that shows more.
func Figure(value float64) string {
	if value != 0 && math.Abs(value) < 1 {
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}

// Placement words a row's inPlace.
func Placement(inPlace int) string {
	if inPlace == 1 {
		return "in place"
	}
	return "out of place"
}

// Topology gives "16 ranks on 2 nodes", or as much of that as an imported run tells.
func Topology(t schemas.Topology) string {
	switch {
	case t.NumRanks == 0:
		return "no single topology"
	case t.RequiredNodes == 0:
		return Count(t.NumRanks, "rank")
	default:
		return fmt.Sprintf("%s on %s", Count(t.NumRanks, "rank"), Count(t.RequiredNodes, "node"))
	}
}

// Limit gives a gate's bound with its relation and unit.
func Limit(gate schemas.Check) string {
	switch {
	case gate.Limit == nil:
		return ">= the gated size before"
	case gate.Name == schemas.CheckLatency:
		return "<= " + Figure(*gate.Limit) + " " + gate.Unit
	default:
		return ">= " + Figure(*gate.Limit) + " " + gate.Unit
	}
}

// Keys counts a group's keys by their verdicts.
func Keys(g schemas.ComparedGroup) string {
	return fmt.Sprintf("%s, %s, %s, %d inconclusive", Count(len(g.Keys), "key"), Count(g.Regressions, "regression"), Count(g.Improvements, "improvement"), g.Inconclusive)
}

// FirstLine gives a text up to its first line break.
func FirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// Some names the first few, and counts the others.
func Some(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

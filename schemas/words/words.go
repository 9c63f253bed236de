// Package words says a run's figures the same way in the terminal, in reports and in errors.
package words

import (
	"fmt"
	"math"
	"slices"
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

// Figure gives at least three significant digits, without an exponent unless the value is absurd.
// From 1 it has two decimals, and from 10,000 none.
func Figure(value float64) string {
	switch size := math.Abs(value); {
	case size == 0:
		return "0.00"
	case size < 1e-9 || size >= 1e15:
		return strconv.FormatFloat(value, 'g', 3, 64)
	case size < 1:
		return Significant(value, 3)
	case size < 1e4:
		return strconv.FormatFloat(value, 'f', 2, 64)
	default:
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
}

// Significant rounds to a number of significant digits, and writes no exponent.
func Significant(value float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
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
	case gate.Name == schemas.CheckLatency || gate.Name == schemas.CheckFabricLatency:
		return "<= " + Figure(*gate.Limit) + " " + gate.Unit
	default:
		return ">= " + Figure(*gate.Limit) + " " + gate.Unit
	}
}

// Keys counts a group's keys by their verdicts.
func Keys(g schemas.ComparedGroup) string {
	return fmt.Sprintf("%s, %s, %s, %d inconclusive",
		Count(len(g.Keys), "key"), Count(g.Regressions, "regression"), Count(g.Improvements, "improvement"), g.Inconclusive)
}

// FirstLine gives a text up to its first line break.
func FirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// Some names the first few items, and counts the others. For nodes, use [Nodes].
func Some(names []string, limit int) string {
	if len(names) > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
	}
	return strings.Join(names, ", ")
}

// WithoutRegisters leaves out of a log the lines in which a crashed process dumps its CPU registers.
func WithoutRegisters(lines []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), isRegister)
}

// isRegister recognizes lines such as "[rank 8] rax    0xca".
func isRegister(line string) bool {
	const longestName = len("rflags")
	if _, rest, found := strings.Cut(line, "] "); found {
		line = rest
	}
	name, value, _ := strings.Cut(line, " ")
	digits, isHex := strings.CutPrefix(strings.TrimLeft(value, " "), "0x")
	return isHex && len(name) <= longestName && strings.Trim(digits, "0123456789abcdef") == ""
}

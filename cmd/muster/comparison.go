package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

// printComparison shows the sides, each group's counts, and the keys that are not unchanged.
func printComparison(w io.Writer, c *schemas.Comparison) {
	sides := newTable(w)
	printSide(sides, "Baseline", c.Baseline)
	printSide(sides, "Candidate", c.Candidate)
	sides.end()

	groups := newTable(w, "GROUP", "KEYS", "REGRESSIONS", "IMPROVEMENTS", "INCONCLUSIVE")
	for _, g := range c.Groups {
		groups.row(g.Name, fmt.Sprint(len(g.Keys)), fmt.Sprint(g.Regressions), fmt.Sprint(g.Improvements), fmt.Sprint(g.Inconclusive))
	}
	groups.end()
	printChangedKeys(w, c.Groups)

	for _, warning := range c.Warnings {
		fmt.Fprintln(w, "Warning: "+words.OneLine(warning))
	}
	for _, reason := range c.Reasons {
		fmt.Fprintln(w, "In doubt: "+words.OneLine(reason))
	}
}

func printSide(t *table, title string, side schemas.ComparedSide) {
	runs := "run " + side.Runs[0]
	if len(side.Runs) > 1 {
		runs = fmt.Sprintf("%d runs, %s to %s", len(side.Runs), side.Runs[0], side.Runs[len(side.Runs)-1])
	}
	t.row(title, runs+", "+words.Topology(side.Topology))
	if side.Commit != "" {
		t.row("", "commit "+side.Commit)
	}
	for _, file := range slices.Concat(side.Libraries, side.NetPlugins) {
		t.row("", strings.TrimSpace(file.Path+" "+file.Version))
	}
}

func printChangedKeys(w io.Writer, groups []schemas.ComparedGroup) {
	const most = 60
	type line struct {
		group string
		schemas.ComparedKey
	}
	var lines []line
	for _, g := range groups {
		for _, key := range g.Keys {
			if key.Verdict != schemas.Unchanged {
				lines = append(lines, line{g.Name, key})
			}
		}
	}
	// Regressions come first, and within a verdict the largest changes.
	verdicts := schemas.KeyVerdict("").Choices()
	slices.SortStableFunc(lines, func(a, b line) int {
		extent := func(l line) float64 { return math.Abs(*cmp.Or(l.Change, new(0.0))) }
		return cmp.Or(slices.Index(verdicts, string(a.Verdict))-slices.Index(verdicts, string(b.Verdict)), cmp.Compare(extent(b), extent(a)))
	})

	t := newTable(w, "GROUP", "SIZE", "PLACEMENT", "BASELINE us", "CANDIDATE us", "TIME", "VERDICT")
	for _, l := range lines[:min(len(lines), most)] {
		change, verdict := "-", string(l.Verdict)
		if l.Change != nil {
			change = fmt.Sprintf("%+.1f%%", 100**l.Change)
		}
		if l.Low != nil {
			change += fmt.Sprintf(" (%+.1f to %+.1f)", 100**l.Low, 100**l.High)
		}
		if l.Reason != "" {
			verdict += ": " + l.Reason
		}
		t.row(l.group, l.RequestedSize.String(), words.Placement(l.InPlace), medianTime(l.Baseline), medianTime(l.Candidate), change, verdict)
	}
	t.end()
	if len(lines) > most {
		fmt.Fprintf(w, "The reports and the JSON have %s that are not shown here.\n", words.Count(len(lines)-most, "more key"))
	}
}

func medianTime(samples schemas.Samples) string {
	if samples.Count == 0 {
		return "-"
	}
	return words.Figure(samples.MedianUS)
}

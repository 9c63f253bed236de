package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

const comparisonTitle = "Regression report"

func comparisonDocument(c *schemas.Comparison) doc.Document {
	o := outcomeOf(c.Status)
	candidate := cmp.Or(words.Some(c.Candidate.Runs, 1), "candidate")
	baseline := cmp.Or(words.Some(c.Baseline.Runs, 1), "baseline")
	return doc.Document{
		Title: comparisonTitle, Subject: candidate + " against " + baseline,
		Verdict: o.headline(joined(" ", explanations[o], words.Keys(c.Total())+"."), comparisonReasons(c)), Figures: comparisonFigures(c),
		Sections: []doc.Section{{ID: comparisonID, Title: "Comparison", Blocks: comparisonBlocks(c)}, changeChapter(c.Audits)},
		Footer:   "Made by muster compare from the runs that are named above.",
	}
}

func comparisonFigures(c *schemas.Comparison) []doc.Fact {
	if c == nil {
		return nil
	}
	all := c.Total()
	return []doc.Fact{
		{Label: "Keys", Text: fmt.Sprint(len(all.Keys)), Note: "in " + words.Count(len(c.Groups), "group")},
		{Label: "Regressions", Text: fmt.Sprint(all.Regressions), Tone: badIf(all.Regressions > 0)},
		{Label: "Improvements", Text: fmt.Sprint(all.Improvements)},
		{Label: "Inconclusive", Text: fmt.Sprint(all.Inconclusive)},
	}
}

func comparisonReasons(c *schemas.Comparison) (reasons []doc.Fact) {
	if c == nil {
		return nil
	}
	for _, group := range first(worstGroupsFirst(c), maxReasons) {
		keys := slices.DeleteFunc(slices.Clone(group.Keys), func(k schemas.ComparedKey) bool { return k.Verdict != schemas.Regression })
		if len(keys) > 0 {
			worst := slices.MaxFunc(keys, func(a, b schemas.ComparedKey) int { return cmp.Compare(valueOf(a.Change), valueOf(b.Change)) })
			text := fmt.Sprintf("%s; at worst it takes %s longer, at %v %s.",
				words.Count(len(keys), "regression"), plainPercent(valueOf(worst.Change)), worst.RequestedSize, words.Placement(worst.InPlace))
			reasons = append(reasons, doc.Fact{Tone: doc.Bad, Label: group.Name, Link: comparisonID, Text: text})
		}
	}
	add := func(label string, texts []string) {
		for _, text := range first(texts, 2*maxReasons) {
			reasons = append(reasons, doc.Fact{Tone: doc.Open, Label: label, Text: text})
		}
		if more := len(texts) - 2*maxReasons; more > 0 {
			reasons = append(reasons, doc.Fact{Tone: doc.Open, Label: label, Text: fmt.Sprintf("and %d more like these.", more)})
		}
	}
	add("", c.Reasons)
	add("Warning", c.Warnings)
	return reasons
}

func groupStatus(group schemas.ComparedGroup) doc.Cell {
	switch {
	case group.Regressions > 0:
		return verdictCell(schemas.Regression)
	case group.Inconclusive > 0 || len(group.Keys) == 0:
		return verdictCell(schemas.Inconclusive)
	case group.Improvements > 0:
		return verdictCell(schemas.Improvement)
	default:
		return verdictCell(schemas.Unchanged)
	}
}

func verdictCell(verdict schemas.KeyVerdict) doc.Cell {
	tones := map[schemas.KeyVerdict]doc.Tone{schemas.Regression: doc.Bad, schemas.Improvement: doc.Good, schemas.Unchanged: doc.Good}
	return doc.Cell{Text: string(verdict), Tone: cmp.Or(tones[verdict], doc.Open)}
}

func worstGroupsFirst(c *schemas.Comparison) []schemas.ComparedGroup {
	return slices.SortedStableFunc(slices.Values(c.Groups), func(a, b schemas.ComparedGroup) int {
		return cmp.Or(b.Regressions-a.Regressions, b.Inconclusive-a.Inconclusive, b.Improvements-a.Improvements)
	})
}

func comparisonBlocks(c *schemas.Comparison) []doc.Block {
	if c == nil {
		return nil
	}
	groups := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Group", Kind: doc.Name}, {Title: "Keys", Kind: doc.Number},
		{Title: "Regressions", Kind: doc.Number}, {Title: "Improvements", Kind: doc.Number}, {Title: "Inconclusive", Kind: doc.Number},
	}}
	var charts doc.Charts
	for _, group := range worstGroupsFirst(c) {
		groups.Add([]doc.Cell{groupStatus(group)}, groupCounts(group))
		if len(charts) < maxShown && slices.ContainsFunc(group.Keys, func(k schemas.ComparedKey) bool { return k.Change != nil }) {
			charts = append(charts, changeChart(group))
		}
	}
	s, keys := c.Sensitivity, differingKeys(c)
	return slices.Concat([]doc.Block{
		doc.Paragraph(fmt.Sprintf("A key is one size and placement of a group. It counts as changed if its time differs significantly, by %s or more. "+
			"It counts as unchanged only if the data rules out a slowdown of %s. For sizes up to %v, these two thresholds are %s and %s.",
			plainPercent(s.Large.Flag), plainPercent(s.Large.RuleOut), s.SmallUpTo, plainPercent(s.Small.Flag), plainPercent(s.Small.RuleOut))),
		groups,
		doc.Aside(when(len(charts) > 0, "Above zero, the candidate takes longer. The bands are 90% confidence intervals.") +
			when(len(charts) == maxShown && len(c.Groups) > maxShown, fmt.Sprintf(" The first %d groups are drawn.", maxShown))),
		charts,
	}, titled(len(keys.Rows) > 0, "Keys that differ or are inconclusive",
		doc.Paragraph("The change in time is estimated from all samples, so it need not be the ratio of the two medians."), keys),
		titled(true, "The two sides", sideTable(c)))
}

func groupCounts(group schemas.ComparedGroup) []doc.Cell {
	return doc.Cells(group.Name, fmt.Sprint(len(group.Keys)),
		fmt.Sprint(group.Regressions), fmt.Sprint(group.Improvements), fmt.Sprint(group.Inconclusive))
}

func changeChart(group schemas.ComparedGroup) doc.Chart {
	sizes := slices.Compact(slices.Sorted(slices.Values(each(group.Keys, func(k schemas.ComparedKey) schemas.Size { return k.RequestedSize }))))
	chart := doc.Chart{Title: group.Name + ": change in time", Unit: "%", X: doc.Bytes, Stops: each(sizes, sizeStop)}
	for inPlace := range 2 {
		series := doc.Series{Name: words.Placement(inPlace), Points: make([]*doc.Point, len(sizes))}
		for _, k := range group.Keys {
			if k.InPlace != inPlace || k.Change == nil {
				continue
			}
			i, _ := slices.BinarySearch(sizes, k.RequestedSize)
			series.Points[i] = &doc.Point{Y: 100 * *k.Change, Low: 100 * *cmp.Or(k.Low, k.Change), High: 100 * *cmp.Or(k.High, k.Change)}
			if k.Verdict == schemas.Regression {
				chart.Alarms = append(chart.Alarms, float64(k.RequestedSize))
			}
		}
		chart.Series = append(chart.Series, series)
	}
	return chart
}

func differingKeys(c *schemas.Comparison) doc.Table {
	const over = "Median µs"
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Group", Kind: doc.Name}, {Title: "Size", Kind: doc.Number}, {Title: "Placement"},
		{Title: "baseline", Over: over, Kind: doc.Number}, {Title: "candidate", Over: over, Kind: doc.Number}, {Title: "Samples", Kind: doc.Number},
		{Title: "Change", Kind: doc.Number}, {Title: "90% interval", Kind: doc.Number}, {Title: "p", Kind: doc.Number},
	}}
	for _, verdict := range []schemas.KeyVerdict{schemas.Regression, schemas.Improvement, schemas.Inconclusive} {
		for _, group := range worstGroupsFirst(c) {
			for _, k := range group.Keys {
				if k.Verdict != verdict {
					continue
				}
				table.Add([]doc.Cell{verdictCell(verdict), {Text: group.Name, Note: k.Reason}}, doc.Cells(
					k.RequestedSize.String(), words.Placement(k.InPlace), figure(k.Baseline.MedianUS), figure(k.Candidate.MedianUS),
					fmt.Sprintf("%d, %d", k.Baseline.Count, k.Candidate.Count), when(k.Change != nil, percent(valueOf(k.Change))),
					when(k.Low != nil, percent(valueOf(k.Low))+" to "+percent(valueOf(k.High))), when(k.P != nil, fmt.Sprintf("%.2g", valueOf(k.P)))))
			}
		}
	}
	return table
}

// sideTable has, of the variables, only those that differ.
func sideTable(c *schemas.Comparison) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "What", Kind: doc.Name}, {Title: "Baseline", Kind: doc.Prose}, {Title: "Candidate", Kind: doc.Prose},
	}}
	add := func(what string, of func(schemas.ComparedSide) string) {
		if baseline, candidate := of(c.Baseline), of(c.Candidate); baseline+candidate != "" {
			table.Add(doc.Cells(what, cmp.Or(baseline, "none"), cmp.Or(candidate, "none")))
		}
	}
	add("Runs", func(s schemas.ComparedSide) string { return words.Some(s.Runs, 10) })
	add("Topology", func(s schemas.ComparedSide) string { return words.Topology(s.Topology) })
	add("Commit", func(s schemas.ComparedSide) string { return s.Commit })
	add("Library", func(s schemas.ComparedSide) string { return joined("\n", each(s.Libraries, libraryFile)...) })
	add("Net plugin", func(s schemas.ComparedSide) string { return joined("\n", each(s.NetPlugins, libraryFile)...) })
	add("Env script", func(s schemas.ComparedSide) string { return s.EnvScript })
	both := schemas.Env{}
	maps.Copy(both, c.Baseline.Vars)
	maps.Copy(both, c.Candidate.Vars)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if variable(c.Baseline.Vars, name) != variable(c.Candidate.Vars, name) {
			add(string(name), func(s schemas.ComparedSide) string { return variable(s.Vars, name) })
		}
	}
	return table
}

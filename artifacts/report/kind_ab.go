package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindAB] = abSection }

func abSection(s *stage) section {
	measuring := measuringSection(s)
	ab := measuring
	ab.title = comparisonTitle
	ab.command = "ab"
	ab.figures = slices.Concat(comparisonFigures(s.Comparison), s.gateFigures(), s.wrongFigures())
	if s.Comparison == nil { // The stage ended before the sides were compared.
		return ab
	}
	if s.count(schemas.CasePassed) == len(s.cases) {
		ab.shortTally = words.Keys(s.Comparison.Total())
		ab.tally = ab.shortTally + "."
	}
	ab.chapters = func() []doc.Section {
		comparison := s.chapter(comparisonID, "Comparison", comparisonBlocks(s.Comparison))
		return append([]doc.Section{comparison}, measuring.chapters()...)
	}
	if len(s.Comparison.Groups) > 0 {
		ab.terminal = func() []doc.Block { return append(measuring.terminal(), terminalComparison(s.Comparison)...) }
	}
	ab.tests = func() []testGroup {
		return append(measuring.tests(), testGroup{"comparison", each(s.Comparison.Groups, groupTest)})
	}
	return ab
}

func groupTest(group schemas.ComparedGroup) junitCase {
	lines := []string{words.Keys(group)}
	for _, key := range group.Keys {
		if key.Verdict != schemas.Unchanged {
			name := fmt.Sprint(key.RequestedSize, " ", words.Placement(key.InPlace))
			lines = append(lines, joined(": ", name, string(key.Verdict), optionalPercent(key.Change), key.Reason))
		}
	}
	return junitTest(group.Name, groupStatus(group).Tone, strings.Join(lines, "\n"), "")
}

// terminalComparison shows the sides, each group's counts, and the keys that are not unchanged.
func terminalComparison(c *schemas.Comparison) []doc.Block {
	sides := slices.Concat(sideFacts("Baseline", c.Baseline), sideFacts("Candidate", c.Candidate))
	groups := terminalTable("GROUP", "KEYS", "REGRESSIONS", "IMPROVEMENTS", "INCONCLUSIVE")
	for _, group := range c.Groups {
		groups.Add(groupCounts(group))
	}
	return slices.Concat([]doc.Block{sides, groups}, terminalKeys(c.Groups), []doc.Block{
		doc.Lines(each(c.Warnings, func(warning string) string { return "Warning: " + warning })),
		doc.Lines(each(c.Reasons, func(reason string) string { return "Caveat: " + reason })),
	})
}

func sideFacts(title string, side schemas.ComparedSide) doc.Facts {
	runs := "run " + strings.Join(side.Runs, "")
	if count := len(side.Runs); count > 1 {
		runs = fmt.Sprintf("%d runs, %s to %s", count, side.Runs[0], side.Runs[count-1])
	}
	facts := doc.Facts{
		{Label: title, Text: runs + ", " + words.Topology(side.Topology)},
		{Text: when(side.Commit != "", "commit "+side.Commit)},
	}
	for _, file := range slices.Concat(side.Libraries, side.NetPlugins) {
		facts = append(facts, doc.Fact{Text: joined(" ", file.Path, file.Version)})
	}
	return facts
}

// terminalKeys has the regressions first, and within a verdict the largest changes.
func terminalKeys(groups []schemas.ComparedGroup) []doc.Block {
	const maxKeys = 60
	type namedKey struct {
		group string
		schemas.ComparedKey
	}
	var keys []namedKey
	for _, group := range groups {
		for _, key := range group.Keys {
			if key.Verdict != schemas.Unchanged {
				keys = append(keys, namedKey{group.Name, key})
			}
		}
	}
	verdicts := schemas.KeyVerdict("").Choices()
	slices.SortStableFunc(keys, func(a, b namedKey) int {
		return cmp.Or(
			slices.Index(verdicts, string(a.Verdict))-slices.Index(verdicts, string(b.Verdict)),
			cmp.Compare(math.Abs(valueOf(b.Change)), math.Abs(valueOf(a.Change))))
	})

	table := terminalTable("GROUP", "SIZE", "PLACEMENT", "BASELINE us", "CANDIDATE us", "TIME", "VERDICT")
	for _, key := range first(keys, maxKeys) {
		change := doc.Cell{Text: orDash(optionalPercent(key.Change))}
		if key.Low != nil {
			change.Note = fmt.Sprintf("%+.1f to %+.1f", 100*valueOf(key.Low), 100*valueOf(key.High))
		}
		table.Add(
			doc.Cells(key.group, key.RequestedSize.String(), words.Placement(key.InPlace)),
			doc.Cells(orDash(figure(key.Baseline.MedianUS)), orDash(figure(key.Candidate.MedianUS))),
			[]doc.Cell{change, {Text: joined(": ", string(key.Verdict), key.Reason)}})
	}
	if len(keys) <= maxKeys {
		return []doc.Block{table}
	}
	more := words.Count(len(keys)-maxKeys, "more key")
	return []doc.Block{table, doc.Lines{"The reports and the JSON have " + more + " that are not shown here."}}
}

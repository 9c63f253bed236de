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

func init() { sections[schemas.KindAudit] = auditSection }

func auditSection(s *stage) section {
	entry, _ := s.Config.StageNamed(s.Name)
	audits := schemas.AuditsOf(s.Units)
	passed := len(filter(s.Units, func(unit schemas.Unit) bool { return unit.Status == schemas.StagePassed }))
	audit := basicSection(s)
	audit.title = "Audit report"
	audit.command = "audit"
	audit.choosesRanks = true
	audit.shortTally = fmt.Sprintf("%d of %s passed the audit", passed, words.Count(len(s.Units), "node"))
	audit.tally = audit.shortTally + "."
	audit.figures = auditFigures(audits, entry.Expect)
	audit.grounds = nil
	audit.listsUnitChecks = true
	if len(entry.Expect) == 0 {
		audit.gaps = []gap{{what: "versions and settings", why: "the audit has no `expect`, so a wrong value passes if all nodes have it"}}
	}
	audit.chapters = func() []doc.Section {
		return []doc.Section{
			s.chapter("audit", "Audit", unlessEmpty(factTable(audits, entry.Expect))),
			s.chapter("register", "Serial numbers and firmware", registerBlocks(audits)),
		}
	}
	audit.terminal = func() []doc.Block {
		gaps := each(audit.gaps, func(g gap) string { return "Note: " + g.why })
		return []doc.Block{terminalFacts(audits), append(s.terminalAuditChecks(), gaps...)}
	}
	return audit
}

func auditFigures(audits []schemas.NodeAudit, expectations schemas.Expectations) []doc.Fact {
	var gpus, nics int
	for _, audit := range audits {
		gpus += len(audit.GPUs)
		nics += len(audit.NICs)
	}
	return []doc.Fact{
		{Label: "Nodes audited", Text: fmt.Sprint(len(audits))},
		{Label: "GPUs", Text: fmt.Sprint(gpus)},
		{Label: "RDMA devices", Text: fmt.Sprint(nics)},
		{Label: "Expectations", Text: fmt.Sprint(len(expectations))},
	}
}

// A foundValue is one value of a fact, and the nodes that have it.
type foundValue struct {
	text  string
	nodes []string
}

// valuesFound lists what the nodes have of a fact, the most common first. It is empty if no node shows the fact.
func valuesFound(fact schemas.AuditedFact, audits []schemas.NodeAudit) []foundValue {
	var found []foundValue
	places := map[string]int{}
	for _, audit := range audits {
		texts := each(fact.Values(audit.Audit), func(value schemas.FactValue) string { return fact.Show(fact.EssenceOf(value.Text)) })
		for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
			if _, seen := places[text]; !seen {
				places[text] = len(found)
				found = append(found, foundValue{text: text})
			}
			found[places[text]].nodes = append(found[places[text]].nodes, audit.Node)
		}
	}
	if len(found) == 1 && found[0].text == "" {
		return nil
	}
	slices.SortStableFunc(found, func(a, b foundValue) int { return len(b.nodes) - len(a.nodes) })
	return found
}

// rangeOf sums up a reading, which differs from part to part.
func rangeOf(found []foundValue) string {
	texts := filter(each(found, func(value foundValue) string { return value.text }), func(text string) bool { return text != "" })
	// Of two numbers without a sign or a fraction, the longer is the larger.
	slices.SortFunc(texts, func(a, b string) int {
		wholeA, _, _ := strings.Cut(a, ".")
		wholeB, _, _ := strings.Cut(b, ".")
		return cmp.Or(len(wholeA)-len(wholeB), cmp.Compare(a, b))
	})
	return texts[0] + when(len(texts) > 1, " to "+texts[len(texts)-1])
}

func factTable(audits []schemas.NodeAudit, expectations schemas.Expectations) doc.Table {
	const mostValues = 8
	table := doc.Table{Columns: []doc.Column{
		{Title: "Fact", Kind: doc.Name}, {Title: "Expected", Kind: doc.Prose}, {Title: "Found", Kind: doc.Prose}, {Title: "On", Kind: doc.Name},
	}}
	for _, fact := range schemas.AuditedFacts() {
		expected := expectations[schemas.FactName(fact.Name)].Describe(fact.Audited.Type)
		found := valuesFound(fact.Audited, audits)
		switch {
		case len(found) == 0 && expected != "":
			table.Add(doc.Cells(fact.Name, expected, "not read", ""))
		case len(found) > 0 && fact.Audited.Role == schemas.Reading:
			table.Add(doc.Cells(fact.Name, expected, rangeOf(found), ""))
		default:
			for i, value := range first(found, mostValues) {
				nodes := when(len(value.nodes) < len(audits), words.Nodes(value.nodes))
				table.Add(doc.Cells(when(i == 0, fact.Name), when(i == 0, expected), cmp.Or(value.text, "not read"), nodes))
			}
			if more := len(found) - mostValues; more > 0 {
				table.Add(doc.Cells("", "", "and "+words.Count(more, "other value"), ""))
			}
		}
	}
	return table
}

// terminalFacts has the most common value of each fact. The checks name the nodes that differ.
func terminalFacts(audits []schemas.NodeAudit) doc.Table {
	table := terminalTable("FACT", "FOUND")
	for _, fact := range schemas.AuditedFacts() {
		found := valuesFound(fact.Audited, audits)
		if len(found) == 0 {
			continue
		}
		text := rangeOf(found)
		if fact.Audited.Role != schemas.Reading {
			texts := each(found, func(value foundValue) string {
				return cmp.Or(value.text, "not read") + when(len(value.nodes) < len(audits), " on "+words.Count(len(value.nodes), "node"))
			})
			text = words.Some(texts, 3)
		}
		table.Add(doc.Cells(fact.Name, text))
	}
	return table
}

// terminalAuditChecks leaves out the checks that have nothing to say.
func (s *stage) terminalAuditChecks() doc.Lines {
	const most = 40
	checks := filter(s.unitChecks(), func(c scopedCheck) bool {
		return !c.Inapplicable && (c.Status != schemas.Passed || len(c.Notes) > 0)
	})
	slices.SortStableFunc(checks, func(a, b scopedCheck) int { return worstFirst(a.Status, b.Status) })
	var lines doc.Lines
	for _, c := range first(checks, most) {
		if c.Status != schemas.Passed {
			for line := range strings.SplitSeq(c.Reason, "\n") {
				lines = append(lines, joined(": ", string(c.Name)+" "+spaced(c.Status), when(c.Status != schemas.Failed, c.scope), line))
			}
		}
		for _, note := range c.Notes {
			lines = append(lines, joined(": ", "Note", c.scope, note))
		}
	}
	if len(checks) > most {
		lines = append(lines, fmt.Sprintf("and %d more; the report has them all", len(checks)-most))
	}
	return lines
}

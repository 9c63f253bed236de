package report

import (
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// A finding is a check other than a gate, and what it was made on.
type finding struct {
	schemas.Check
	scope string
}

// findings lists the checks, the worst first. Cases that found the same share an entry.
func (v *view) findings() []finding {
	scoped := func(scope string, checks ...schemas.Check) []finding {
		return each(checks, func(check schemas.Check) finding { return finding{check, scope} })
	}
	var ofCases []finding
	for _, c := range v.cases {
		ofCases = append(ofCases, scoped(c.title(), slices.DeleteFunc(slices.Clone(c.Checks), isGate)...)...)
	}
	findings := scoped("preflight", v.Preflight...)
	for _, same := range groupBy(ofCases, func(f finding) [3]string { return [3]string{string(f.Name), string(f.Status), evidence(f.Check)} }) {
		f := same.items[0]
		if len(same.items) > 1 || len(v.cases) == 1 {
			f.scope = words.Count(len(same.items), "case")
		}
		findings = append(findings, f)
	}
	findings = append(findings, scoped("diagnosis", valueOf(v.Diagnosis).Checks...)...)
	if v.Cleanup != nil {
		findings = append(findings, scoped("the end", *v.Cleanup)...)
	}
	slices.SortStableFunc(findings, func(a, b finding) int { return worstFirst(a.Status, b.Status) })
	return findings
}

func evidence(check schemas.Check) string {
	return joined("\n", append([]string{check.Reason}, each(check.Notes, func(note string) string { return "Note: " + note })...)...)
}

func isUnchecked(f finding) bool { return f.Status != schemas.Passed && f.Status != schemas.Failed }

func checkNames(findings []finding) []string {
	return distinct(each(findings, func(f finding) string { return string(f.Name) }))
}

func (v *view) checkBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{{Title: "Result"}, {Title: "Check"}, {Title: "Of", Kind: doc.Name}, {Title: "Evidence", Kind: doc.Prose}}}
	for _, f := range slices.DeleteFunc(v.findings(), isUnchecked) {
		table.Add([]doc.Cell{statusCell(f.Status)}, doc.Cells(string(f.Name), f.scope, evidence(f.Check)))
	}
	if len(table.Rows) == 0 {
		return nil
	}
	return []doc.Block{table}
}

// uncheckedBlocks list all that the run does not show, as far as it knows.
func (v *view) uncheckedBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{{Title: "What", Kind: doc.Name}, {Title: "Of", Kind: doc.Name}, {Title: "Why", Kind: doc.Prose}}}
	add := func(applies bool, what, scope, why string) {
		if applies {
			table.Add(doc.Cells(what, scope, why))
		}
	}
	addCases := func(what string, cases []*caseView, why string) {
		add(len(cases) > 0, what, words.Some(each(cases, (*caseView).title), 3), why)
	}
	add(v.Backend == schemas.Host, v.beyondHost(), "the run", "the host backend moves host memory over TCP")
	add(v.Command == commandTransport, "speed", "the run", "the transport suite tests delivery only")
	add(len(v.Preflight) == 0, "the nodes' health", "the run", "no preflight is recorded")
	add(len(valueOf(v.Exclusion).Nodes) > 0, "excluded nodes", hosts(valueOf(v.Exclusion).Nodes), "they were left out of the run")
	for _, same := range v.skips() {
		addCases("the whole case", same.items, same.key)
	}
	addCases("speed", v.casesThat(func(c *caseView) bool { return c.measured() && c.Side == "" && !slices.ContainsFunc(c.Checks, isGate) }), "no threshold applies")
	addCases("data in place", v.casesThat(func(c *caseView) bool { return c.measured() && !c.Resolved.Collective.Collective().CheckableInPlace() }),
		"in place, this collective has no defined result")
	for _, f := range v.findings() {
		add(isUnchecked(f), string(f.Name), f.scope, evidence(f.Check))
	}
	for _, gap := range valueOf(v.Diagnosis).NotCovered {
		add(true, "not covered", "diagnosis", gap)
	}
	for _, note := range valueOf(v.Imported).Notes {
		add(true, "note", "import", note)
	}
	if len(table.Rows) == 0 {
		return []doc.Block{doc.Paragraph("The run records no check that could not be made.")}
	}
	return []doc.Block{doc.Paragraph("The verdict does not cover these."), table}
}

// checkLine words a check for a format without tables.
func checkLine(check schemas.Check) string {
	if !isGate(check) {
		return fmt.Sprintf("%s: %s: %s", check.Name, spaced(check.Status), strings.ReplaceAll(evidence(check), "\n", "\n  "))
	}
	g := gate{Check: check}
	return joined(", ", fmt.Sprintf("%s at %v %s: %s: %s, limit %s", check.Name, check.RequestedSize, words.Placement(*check.InPlace),
		spaced(check.Status), g.measurement(), typeset(words.Limit(check))), when(g.Margin != nil, "margin "+g.margin()))
}

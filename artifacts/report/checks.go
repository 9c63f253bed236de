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

// A scopedCheck is a check other than a gate, and what it was made on.
type scopedCheck struct {
	schemas.Check
	scope string
}

func scoped(scope string, checks ...schemas.Check) []scopedCheck {
	return each(checks, func(check schemas.Check) scopedCheck { return scopedCheck{check, scope} })
}

func (c scopedCheck) made() bool    { return c.Status == schemas.Passed || c.Status == schemas.Failed }
func (c scopedCheck) notMade() bool { return !c.made() }

// leavesGap is false for a check that had nothing to look at, such as one of GPUs on the host backend.
func (c scopedCheck) leavesGap() bool { return !c.made() && !c.Inapplicable }

// wouldHaveFailed works because an ignored check still lists the nodes that it found at fault.
func (c scopedCheck) wouldHaveFailed() bool { return c.Ignored && len(c.Nodes) > 0 }

// checks lists those of the whole run, the worst first.
func (v *view) checks() []scopedCheck {
	if v.allChecks != nil {
		return v.allChecks
	}
	checks := v.preflightChecks()
	for _, s := range v.parts {
		checks = slices.Concat(checks, s.unitChecks(), s.caseChecks(), scoped(s.qualified("diagnosis"), valueOf(s.Diagnosis).Checks...))
	}
	if v.Cleanup != nil {
		checks = append(checks, scoped("the end", *v.Cleanup)...)
	}
	slices.SortStableFunc(checks, func(a, b scopedCheck) int { return worstFirst(a.Status, b.Status) })
	v.allChecks = checks
	return checks
}

// preflightChecks has one entry for all the stages whose preflights found the same.
func (v *view) preflightChecks() []scopedCheck {
	var all []scopedCheck
	for _, s := range v.parts {
		all = append(all, scoped(s.Name, s.shownPreflight()...)...)
	}
	result := func(c scopedCheck) [3]string { return resultOf(c.Check) }
	return each(groupBy(all, result), func(same bucket[[3]string, scopedCheck]) scopedCheck {
		stages := strings.Join(each(same.items, func(c scopedCheck) string { return c.scope }), ", ")
		if len(same.items) == len(v.parts) {
			stages = "every stage"
		}
		return scopedCheck{same.items[0].Check, "preflight" + when(v.staged(), " of "+stages)}
	})
}

// shownPreflight shows a check as passed if it has passed on all nodes but those that failed another check.
// Such nodes fail the run anyway, and the results of the others should not vanish because of them.
func (s *stage) shownPreflight() []schemas.Check {
	var failed []string
	for _, check := range s.Preflight {
		if check.Status == schemas.Failed {
			failed = append(failed, check.Nodes...)
		}
	}
	count := len(distinct(failed))
	return each(s.Preflight, func(check schemas.Check) schemas.Check {
		if check.Status == schemas.NotChecked && check.PassedNodes > 0 && count > 0 && check.PassedNodes+count >= len(s.nodes) {
			check.Status = schemas.Passed
			check.Reason = fmt.Sprintf("on %d of %d nodes; %s", check.PassedNodes, len(s.nodes), check.Reason)
			check.PassedNodes = 0
		}
		return check
	})
}

// unitChecks has one entry for all the units that found the same.
func (s *stage) unitChecks() []scopedCheck {
	type checkOfNodes struct {
		schemas.Check
		nodes []string
	}
	var all []checkOfNodes
	for _, unit := range s.Units {
		for _, check := range unit.Checks {
			all = append(all, checkOfNodes{check, unit.Nodes})
		}
	}
	var checks []scopedCheck
	for _, same := range groupBy(all, func(c checkOfNodes) [3]string { return resultOf(c.Check) }) {
		nodes := slices.Concat(each(same.items, func(c checkOfNodes) []string { return c.nodes })...)
		checks = append(checks, scopedCheck{same.items[0].Check, s.qualified(hosts(distinct(nodes)))})
	}
	return checks
}

// resultOf is equal for checks that read the same.
func resultOf(check schemas.Check) [3]string {
	return [3]string{checkName(check), string(check.Status), evidence(check)}
}

func checkName(check schemas.Check) string { return joined(" ", string(check.Name), check.Subject) }

// caseChecks has one entry for all the cases that found the same.
func (s *stage) caseChecks() []scopedCheck {
	var all []scopedCheck
	for _, c := range s.cases {
		// A case that broke has failed already, and its message tells why some of its checks were not made.
		checks := filter(scoped(c.title(), c.checksButGates()...), func(check scopedCheck) bool { return c.Failure == nil || check.made() })
		all = append(all, checks...)
	}
	result := func(c scopedCheck) [3]string { return resultOf(c.Check) }
	return each(groupBy(all, result), func(same bucket[[3]string, scopedCheck]) scopedCheck {
		check := same.items[0]
		if len(same.items) > 1 || len(s.cases) == 1 {
			check.scope = words.Count(len(same.items), "case")
		}
		check.scope = s.qualified(check.scope)
		return check
	})
}

func evidence(check schemas.Check) string {
	notes := each(check.Notes, func(note string) string { return "Note: " + note })
	return joined("\n", append([]string{check.Reason, passedElsewhere(check)}, notes...)...)
}

func passedElsewhere(check schemas.Check) string {
	return when(check.PassedNodes > 0, "it passed on "+words.Count(check.PassedNodes, "other node"))
}

func checkNames(checks []scopedCheck) []string {
	return distinct(each(checks, func(c scopedCheck) string { return string(c.Name) }))
}

func (v *view) checkBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Check"}, {Title: "Of", Kind: doc.Name}, {Title: "Evidence", Kind: doc.Prose},
	}}
	for _, c := range filter(v.checks(), scopedCheck.made) {
		table.Add([]doc.Cell{statusCell(c.Status)}, doc.Cells(checkName(c.Check), c.scope, evidence(c.Check)))
	}
	return unlessEmpty(table)
}

// uncheckedBlocks list what the run has not tested. The gaps of the whole run come before those of single cases and checks.
func (v *view) uncheckedBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{
		{Title: "What", Kind: doc.Name}, {Title: "Of", Kind: doc.Name}, {Title: "Why", Kind: doc.Prose},
	}}
	add := func(what, scope, why string) { table.Add(doc.Cells(what, scope, why)) }
	if v.Backend == schemas.Host {
		add(v.beyondHost(), "the run", "the host backend moves host memory over TCP")
	}
	for _, s := range v.parts {
		for _, g := range filter(s.gaps(), func(g gap) bool { return g.cases == nil }) {
			add(g.what, cmp.Or(s.qualified(""), "the run"), g.why)
		}
	}
	table.Rows = append(table.Rows, v.untestedRows()...)
	for _, s := range v.parts {
		for _, g := range filter(s.gaps(), func(g gap) bool { return g.cases != nil }) {
			add(g.what, s.qualified(s.caseList(g.cases)), g.why)
		}
	}
	for _, c := range filter(v.checks(), scopedCheck.notMade) {
		add(checkName(c.Check), c.scope, evidence(c.Check))
	}
	for _, s := range v.parts {
		for _, fault := range valueOf(s.Diagnosis).NotCovered {
			add("not covered", s.qualified("diagnosis"), fault)
		}
	}
	for _, note := range valueOf(v.Imported).Notes {
		add("note", "import", note)
	}
	if len(table.Rows) == 0 {
		return []doc.Block{doc.Paragraph("Every recorded check could be made.")}
	}
	return []doc.Block{doc.Paragraph("The verdict does not cover the following."), table}
}

// gaps adds to those of the stage's kind the ones that any stage can have.
func (s *stage) gaps() []gap {
	if s.Status == schemas.StageSkipped && s.run.acceptance {
		return nil // The stage as a whole is listed.
	}
	reason := func(c *caseView) string {
		if s.run.acceptance && c.unit.Error != "" {
			return "the unit could not start or go on; see the failures"
		}
		return brief(c.Error, maxReasonLines)
	}
	skipped := each(groupBy(s.casesThat((*caseView).skipped), reason), func(same bucket[string, *caseView]) gap {
		return gap{what: "the whole case", why: same.key, cases: same.items}
	})
	gaps := append(skipped, s.section.gaps...)
	if len(s.Preflight) == 0 && slices.Contains(s.run.stages, s) {
		gaps = append(gaps, gap{what: "the nodes' health", why: "no preflight is recorded"})
	}
	return gaps
}

// checkLine words a check for a format without tables.
func checkLine(check schemas.Check) string {
	if !isGate(check) {
		return fmt.Sprintf("%s: %s: %s", check.Name, spaced(check.Status), strings.ReplaceAll(evidence(check), "\n", "\n  "))
	}
	g := gate{Check: check}
	name := joined(" at ", string(g.Name), joined(" ", g.size(), g.placement()))
	result := fmt.Sprintf("%s: %s: %s, limit %s", name, spaced(g.Status), g.measurement(), typeset(g.bound()))
	return result + when(g.Margin != nil, ", margin "+g.margin())
}

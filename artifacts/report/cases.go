package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// caseTally says in a sentence what became of the stage's cases.
func (s *stage) caseTally() string {
	all := words.Count(len(s.cases), "case")
	passed, failed := s.count(schemas.CasePassed), s.count(schemas.CaseFailed)
	skipped := len(s.cases) - passed - failed
	var tally string
	switch {
	case len(s.cases) == 0:
		return "There are no cases."
	case failed > 0:
		tally = fmt.Sprintf("%d of %s failed", failed, all) + when(skipped > 0, fmt.Sprintf(" and %d did not finish", skipped))
	case s.run.verdict.Status == schemas.RunPassed:
		tally = fmt.Sprintf("%d of %s passed", passed, all) + when(skipped > 0, fmt.Sprintf(" and %d skipped", skipped))
	default:
		tally = fmt.Sprintf("%d of %s ran to the end", passed, all)
	}
	return tally + withTopology(s.Topology) + "."
}

func (set caseSet) shortCaseTally() string {
	if len(set.cases) > 0 && !slices.ContainsFunc(set.cases, func(c *caseView) bool { return !c.skipped() || c.measured() }) {
		return "no case was run"
	}
	return fmt.Sprintf("%d of %s passed, %d failed, %d skipped", set.count(schemas.CasePassed),
		words.Count(len(set.cases), "case"), set.count(schemas.CaseFailed), set.count(schemas.CaseSkipped))
}

func (set caseSet) wrongFigures() []doc.Fact {
	var wrong *int64
	for _, c := range set.cases {
		wrong = addWrong(wrong, c.wrong)
	}
	if wrong == nil {
		return nil
	}
	return []doc.Fact{{Label: "Wrong elements", Text: fmt.Sprint(*wrong), Note: "in the outputs compared", Tone: badIf(*wrong != 0)}}
}

// statusBlocks list the cases without any figure.
func (set caseSet) statusBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{{Title: "Result"}, {Title: "Case", Kind: doc.Name}}}
	for _, c := range set.worstCasesFirst() {
		table.Add(c.statusCells())
	}
	return unlessEmpty(table)
}

// statusCells start a case's line in a table.
func (c *caseView) statusCells() []doc.Cell {
	name := c.nameCell()
	name.Note = brief(c.unquoted(), 1)
	return []doc.Cell{statusCell(c.Status), name}
}

func (c *caseView) figure(m metric, key rowKey) string {
	if s := c.spans[key]; s != nil {
		return words.Figure(m.of(s.slowest))
	}
	return ""
}

func wrongCell(wrong *int64, measured bool) doc.Cell {
	if wrong == nil {
		return doc.Cell{Text: when(measured, "unchecked")}
	}
	return doc.Cell{Text: fmt.Sprint(*wrong), Tone: badIf(*wrong != 0)}
}

// maxFailures is how many crashes and hangs get a heading of their own. The others are on their sheets.
const maxFailures = 3

func (set caseSet) leadingFailures() []*caseView {
	return first(set.casesThat(func(c *caseView) bool { return c.Failure != nil }), maxFailures)
}

// failureChapter has the evidence for the first crashes and hangs. Their messages are at the top, or among the failures.
func (s *stage) failureChapter() doc.Section {
	var blocks []doc.Block
	add := func(heading string, f *schemas.Failure, quoted bool) {
		// Without logs, steps or an offset, there is nothing to add to the chapter of failures.
		if f != nil && (!s.run.acceptance || s.nodes == nil || len(f.LogTails) > 0 || len(shownSteps(f)) > 0 || f.Offset != nil) {
			blocks = append(blocks, titled(true, heading, failureDetails(f, quoted)...)...)
		}
	}
	add(cmp.Or(s.qualified(""), "The run"), s.Failure, s.Failure != nil && strings.Contains(s.Error, s.Failure.Message))
	for _, unit := range first(filter(s.Units, func(u schemas.Unit) bool { return u.Failure != nil }), maxFailures) {
		add(unitName(s.Scope, unit), unit.Failure, s.run.acceptance)
	}
	for _, c := range s.leadingFailures() {
		add(c.title(), c.Failure, c.quoted)
	}
	return s.chapter("failures", "What broke", blocks)
}

// shownSteps leaves out where the other ranks stood when a process or a node died, since they can only have been waiting for it.
func shownSteps(f *schemas.Failure) []schemas.LastStep {
	if f.Node != nil && (f.Kind == schemas.FailureCrash || f.Kind == schemas.FailureNodeLost) {
		return nil
	}
	return f.LastSteps
}

func (set caseSet) terminalFailures() []doc.Block {
	return each(set.casesThat((*caseView).failed), func(c *caseView) doc.Block {
		lines := []string{c.why()}
		for _, line := range failureEvidence(c.Failure) {
			lines = append(lines, doc.Indented(line)...)
		}
		return doc.Code{Caption: c.CaseID + " failed", Text: strings.Join(lines, "\n")}
	})
}

// failureEvidence is the end of the failed node's log, or the ranks' last steps where no rank is known to have failed.
func failureEvidence(f *schemas.Failure) []string {
	const maxSteps, maxLines = 8, 5
	switch {
	case f == nil:
		return nil
	case f.Node == nil && f.Kind == schemas.FailureError && len(f.LogTails) > 0:
		// A library tells what went wrong only in its log, so one node's is shown although none is blamed.
		node := slices.Min(slices.Collect(maps.Keys(f.LogTails)))
		lines := each(last(f.LogTails[node], maxLines), func(line string) string { return node + ": " + line })
		return append(each(first(f.LastSteps, maxSteps), lastStepLine), lines...)
	case f.Node == nil || f.Rank == nil && f.Kind == schemas.FailureStall:
		return each(first(f.LastSteps, maxSteps), lastStepLine)
	default:
		return last(words.WithoutRegisters(f.LogTails[*f.Node]), maxLines)
	}
}

func lastStepLine(step schemas.LastStep) string { return "ranks " + step.Ranks + ": " + step.Step }

// failureDetails leaves out the message if the report has quoted it already.
func failureDetails(f *schemas.Failure, quoted bool) []doc.Block {
	const maxLogs, maxLines = 3, 20
	node := "muster could not tell which node failed first"
	logs := slices.Sorted(maps.Keys(f.LogTails))
	if f.Node != nil {
		node = *f.Node
		if len(f.LogTails[node]) > 0 {
			logs = []string{node}
		}
	}
	steps := doc.Table{Columns: []doc.Column{{Title: "Ranks", Kind: doc.Name}, {Title: "Last step", Kind: doc.Prose}}}
	for _, step := range shownSteps(f) {
		steps.Add(doc.Cells(step.Ranks, step.Step))
	}
	blocks := []doc.Block{doc.Facts{
		{Label: "Kind", Text: spaced(f.Kind)},
		{Label: "Node", Text: node + when(f.Rank != nil, ", rank "+optional(f.Rank))},
		{Label: "Phase", Text: joined(", ", spaced(f.Phase),
			when(f.RequestedSize > 0, "size "+f.RequestedSize.String()), when(f.Cycle != nil, "cycle "+optional(f.Cycle)))},
		{Label: "First wrong byte", Text: optional(f.Offset)},
		{Label: "Message", Text: when(!quoted, f.Message)},
	}, steps}
	for _, name := range first(logs, maxLogs) {
		tail := last(words.WithoutRegisters(f.LogTails[name]), maxLines)
		blocks = append(blocks, doc.Code{Caption: "The last lines from " + name, Text: strings.Join(tail, "\n")})
	}
	return blocks
}

package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
)

// A view is a run, with what every format needs of it worked out once.
type view struct {
	*schemas.Run
	caseSet
	verdict verdict.Outcome
	stages  []*stage
	// parts are the stages, and then one more if the run has results that belong to no stage.
	parts []*stage
	nodes []*nodeResult
	// acceptance says that the report has a first page to sign, and tables over all stages and units.
	acceptance bool
	// allChecks holds the result of checks, once that has been asked for.
	allChecks []scopedCheck
	// verbose asks for the longer form of the terminal's summary.
	verbose bool
	// everyStage asks for each stage's own blocks on the terminal, however many stages there are.
	everyStage bool
}

// A stage is one of the run's, with the status that the verdict gives it.
type stage struct {
	schemas.StageView
	caseSet
	run *view
	// idPrefix keeps the ids of its chapters apart from those of other stages.
	idPrefix string
	// reasons are those of the verdict that concern this stage.
	reasons []verdict.Reason
	// These four are set only for a stage of the run, and not for what lies outside the stages.
	nodes                     map[string]*nodeRecord
	failures, earlierFailures []*unitFailure
	limits                    []heldLimit

	section section
	// known says that the table of sections has a row for its kind.
	known bool
}

// A caseSet is the cases of a stage, or those of the whole run.
type caseSet struct {
	cases []*caseView
	// gates has the failed ones first, and then the narrowest margins.
	gates     []gate
	tolerance float64
}

func newView(run *schemas.Run) *view {
	v := &view{Run: run, verdict: verdict.Conclude(run)}
	cases := make([]*caseView, len(run.Cases))
	for i := range run.Cases {
		cases[i] = newCaseView(&run.Cases[i])
		cases[i].Status = v.verdict.Cases[i]
	}
	v.caseSet = newCaseSet(cases, run.Config)

	for i, record := range run.StageViews() {
		record.Status = v.verdict.Stages[i].Status
		record.Units = v.verdict.Stages[i].Units
		v.stages = append(v.stages, v.newStage(record))
	}
	v.parts = append(slices.Clone(v.stages), v.outsideStages()...)
	for _, s := range v.stages {
		outcomes := verdict.Nodes(s.StageView)
		s.failures = s.findFailures(outcomes)
		s.earlierFailures = s.findEarlierFailures()
		s.limits = s.findLimits()
		s.recordNodes(outcomes)
	}
	v.nodes = v.nodeResults()
	v.acceptance = v.isAcceptance()
	v.assignAnchors()
	v.markQuoted()
	for i, s := range v.parts {
		s.idPrefix = when(v.staged(), fmt.Sprintf("stage-%d-", i+1))
		s.section, s.known = sectionOf(s)
	}
	return v
}

func (v *view) newStage(record schemas.StageView) *stage {
	s := &stage{StageView: record, run: v}
	s.Topology = cmp.Or(s.Topology, v.Topology)
	s.caseSet = newCaseSet(each(record.CaseIndexes, func(i int) *caseView { return v.cases[i] }), record.Config)
	units := map[string]schemas.Unit{}
	for _, unit := range s.Units {
		units[unitKey(unit.Nodes)] = unit
	}
	for _, c := range s.cases {
		c.stage = s
		c.unit = units[unitKey(c.Nodes)]
		switch {
		case len(s.Units) == 1:
			c.unit = s.Units[0]
		case c.unit.Nodes == nil:
			c.unit.Nodes = c.Nodes
		}
	}
	s.reasons = filter(v.verdict.Reasons, func(reason verdict.Reason) bool { return reason.Stage == s.Name })
	return s
}

// outsideStages gathers what a run of several stages records beside them, so that no format leaves it out.
func (v *view) outsideStages() []*stage {
	if !v.staged() {
		return nil
	}
	rest := schemas.StageView{Config: v.Config}
	rest.Name = "the run"
	rest.StageResult = schemas.StageResult{
		Error: v.Error, Failure: v.Failure, Preflight: v.Preflight, Diagnosis: v.Diagnosis, Comparison: v.Comparison,
	}
	for i, c := range v.cases {
		if c.stage == nil {
			rest.CaseIndexes = append(rest.CaseIndexes, i)
		}
	}
	if len(rest.CaseIndexes) == 0 && len(rest.Preflight) == 0 && rest.Failure == nil {
		return nil
	}
	return []*stage{v.newStage(rest)}
}

// staged reports whether there are several stages, so that whatever is shown must name its own.
func (v *view) staged() bool { return len(v.stages) > 1 }

// qualified puts the stage's name before a text, if there are several stages.
func (s *stage) qualified(text string) string {
	return joined(": ", when(s.run.staged(), s.Name), text)
}

func (s *stage) chapter(id, title string, blocks []doc.Block) doc.Section {
	return doc.Section{ID: s.idPrefix + id, Title: s.qualified(title), Blocks: blocks}
}

// detail says in a line what became of the stage. It prefers a reason that the count of cases would not show.
func (s *stage) detail() string {
	if s.SkipReason != "" {
		return brief(s.SkipReason, 1)
	}
	for _, reason := range s.reasons {
		if reason.Case == nil {
			return brief(reason.Text, 1)
		}
	}
	return s.section.shortTally
}

// assignAnchors picks the cases that get a sheet. Those that failed come first.
func (v *view) assignAnchors() {
	// A browser stays quick with curves over this many sizes in all.
	room := 50_000
	picked := map[*caseView]bool{}
	for _, s := range filter(v.parts, (*stage).hasUnits) {
		maps.Copy(picked, s.worthASheet())
	}
	for i, c := range v.worstCasesFirst() {
		// In an acceptance, the chapter of failures has the message, so only logs would make a sheet without figures worth having.
		hasContent := c.measured() || c.failed() && (!v.acceptance || len(valueOf(c.Failure).LogTails) > 0)
		if len(c.sizes) <= room && hasContent && (picked[c] || !c.stage.hasUnits()) {
			c.anchor = fmt.Sprint("case-", i+1)
			room -= len(c.sizes)
		}
	}
}

func newCaseSet(cases []*caseView, config schemas.Config) caseSet {
	set := caseSet{cases: cases, tolerance: config.Validation.Tolerance}
	for _, c := range cases {
		for _, check := range filter(c.Checks, isGate) {
			set.gates = append(set.gates, gate{check, c})
		}
	}
	slices.SortStableFunc(set.gates, func(a, b gate) int {
		return cmp.Or(worstFirst(a.Status, b.Status), cmp.Compare(valueOf(a.Margin), valueOf(b.Margin)))
	})
	return set
}

func (set caseSet) worstCasesFirst() []*caseView {
	return slices.SortedStableFunc(slices.Values(set.cases), func(a, b *caseView) int { return worstFirst(a.Status, b.Status) })
}

func (set caseSet) casesThat(are func(*caseView) bool) []*caseView { return filter(set.cases, are) }

func (set caseSet) count(status schemas.CaseStatus) int {
	return len(set.casesThat(func(c *caseView) bool { return c.Status == status }))
}

// skips groups the skipped cases by their reason.
func (set caseSet) skips() []bucket[string, *caseView] {
	return groupBy(set.casesThat((*caseView).skipped), func(c *caseView) string { return c.Error })
}

// rowCounts counts the measurements, and those whose output was compared.
func (set caseSet) rowCounts() (rows, compared int) {
	for _, c := range set.cases {
		rows += len(c.Metrics.Rows)
		for _, row := range c.Metrics.Rows {
			if row.Wrong != nil {
				compared++
			}
		}
	}
	return rows, compared
}

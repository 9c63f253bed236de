package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// A unitFailure is all that went wrong in one unit of a stage, in one attempt.
type unitFailure struct {
	stage *stage
	unit  schemas.Unit
	// atFault has those of the unit's nodes that the verdict blames. It may be empty.
	atFault []string
	// tone is open for an error that is no finding about the nodes.
	tone doc.Tone
	at   time.Time
	// cause says it in a few words, as in "crashed". For a missed limit, margin says by how much.
	cause  string
	margin *float64
	// lines has the messages, and cases the failed cases that they come from.
	lines []string
	cases []*caseView
	// replaced says why a later attempt has tested the unit again.
	replaced string
	// settings is the digest of the stage's settings at the time of a replaced failure. It is empty if they were not recorded.
	settings string
}

func unitKey(nodes []string) string { return strings.Join(slices.Sorted(slices.Values(nodes)), "\x00") }

// unitName names the nodes that were tested together.
func unitName(scope schemas.Scope, unit schemas.Unit) string {
	switch {
	case scope == schemas.ScopePair:
		return strings.Join(unit.Nodes, " + ")
	case unit.Rack != "":
		return fmt.Sprintf("rack %s (%s)", unit.Rack, words.Nodes(unit.Nodes))
	default:
		return words.Nodes(unit.Nodes)
	}
}

func (f *unitFailure) unitName() string { return unitName(f.stage.Scope, f.unit) }

// sharedBy has the unit's nodes if the unit has failed and none of them is at fault.
func (f *unitFailure) sharedBy() []string {
	if len(f.atFault) > 0 || f.tone != doc.Bad {
		return nil
	}
	return f.unit.Nodes
}

// findFailures has one for the stage's own error, and one for each unit in which something failed.
func (s *stage) findFailures(outcomes map[string]verdict.NodeOutcome) []*unitFailure {
	var failures []*unitFailure
	add := func(unit schemas.Unit, cases []*caseView) {
		if f := s.failureOf(unit, cases, outcomes); f != nil {
			failures = append(failures, f)
		}
	}
	failedCases := groupBy(s.casesThat((*caseView).failed), func(c *caseView) string { return unitKey(c.unit.Nodes) })
	casesOf := map[string][]*caseView{}
	for _, same := range failedCases {
		casesOf[same.key] = same.items
	}
	// If a node was lost in a case, the stage's error only repeats that case's failure.
	if s.hasUnits() || !slices.ContainsFunc(s.cases, func(c *caseView) bool { return c.Failure != nil }) {
		add(schemas.Unit{Nodes: s.nodeNames(), Error: s.Error, Failure: s.Failure, FinishedAt: s.FinishedAt}, nil)
	}
	for _, unit := range s.Units {
		key := unitKey(unit.Nodes)
		add(unit, casesOf[key])
		delete(casesOf, key)
	}
	for _, same := range failedCases {
		if casesOf[same.key] != nil {
			add(same.items[0].unit, same.items)
		}
	}
	return failures
}

func (s *stage) nodeNames() []string {
	return distinct(slices.Concat(each(s.Units, func(unit schemas.Unit) []string { return unit.Nodes })...))
}

// failureOf is nil if the unit has no error and no failed check, and there are no failed cases.
func (s *stage) failureOf(unit schemas.Unit, cases []*caseView, outcomes map[string]verdict.NodeOutcome) *unitFailure {
	f := &unitFailure{stage: s, unit: unit, tone: doc.Bad, at: unit.FinishedAt, cases: cases}
	if f.at.IsZero() && unit.Attempt == s.run.AttemptNumber() {
		f.at = s.FinishedAt
	}
	broken := slices.IndexFunc(cases, func(c *caseView) bool { return c.Failure != nil })
	switch {
	case broken >= 0:
		f.cause = failureCause(cases[broken].Failure)
	case unit.Failure != nil:
		f.cause = failureCause(unit.Failure)
		f.lines = []string{cmp.Or(unit.Error, unit.Failure.String())}
	case unit.Error != "":
		f.lines = []string{unit.Error}
	}

	checks := slices.Clone(unit.Checks)
	if problems := verdict.Problems(unit.Checks); problems != "" {
		f.lines = append(f.lines, problems)
	}
	for _, same := range groupBy(cases, (*caseView).why) {
		f.lines = append(f.lines, joined(": ", words.Some(each(same.items, (*caseView).sideAndName), 2), same.key))
	}
	for _, c := range cases {
		checks = append(checks, c.Checks...)
		// A soak goes on after a failed cycle, so the unit's end says little.
		for _, cycle := range first(valueOf(c.Metrics.Soak).Failures, 1) {
			f.at, _ = timeSpan([]time.Time{f.at, cycle.At})
		}
	}
	if len(f.lines) == 0 {
		return nil
	}
	if f.cause == "" {
		f.explain(filter(checks, func(check schemas.Check) bool { return check.Status == schemas.Failed }))
	}
	f.atFault = filter(unit.Nodes, func(name string) bool { return outcomes[name].AtFault })
	return f
}

// explain takes the cause from the failed checks. One without a limit, such as of the data, goes before a missed limit.
func (f *unitFailure) explain(failed []schemas.Check) {
	if len(failed) == 0 {
		f.cause = "failed"
		if len(f.cases) == 0 {
			f.cause = "ended without a verdict"
			f.tone = doc.Open
		}
		return
	}
	worst := slices.MinFunc(failed, func(a, b schemas.Check) int {
		return cmp.Or(trueFirst(!hasLimit(a), !hasLimit(b)), cmp.Compare(valueOf(a.Margin), valueOf(b.Margin)))
	})
	f.cause = "failed the " + checkWords(worst.Name) + " check"
	if worst.Margin != nil {
		f.cause = "missed the " + checkWords(worst.Name) + " limit"
		f.margin = worst.Margin
	}
}

// byNode divides a failure whose nodes have failed different checks of their unit, as in a test
// of the fabric. Each part has the nodes with one cause. Any other failure is its own only part.
func (f *unitFailure) byNode() []*unitFailure {
	if len(f.unit.Nodes) < 2 || len(f.atFault) == 0 || len(f.cases) > 0 || f.unit.Failure != nil {
		return []*unitFailure{f}
	}
	partOf := func(nodes []string) *unitFailure {
		part := *f
		part.atFault = nodes
		own := filter(f.unit.Checks, func(check schemas.Check) bool {
			return check.Status == schemas.Failed && slices.ContainsFunc(nodes, func(node string) bool { return slices.Contains(check.Nodes, node) })
		})
		if len(own) > 0 {
			part.margin = nil
			part.explain(own)
		}
		return &part
	}
	causes := groupBy(f.atFault, func(node string) string { return partOf([]string{node}).cause })
	return each(causes, func(same bucket[string, string]) *unitFailure { return partOf(same.items) })
}

func failureCause(f *schemas.Failure) string {
	switch {
	case f.Phase == schemas.PhaseConnect:
		return "could not be reached"
	case f.Kind == schemas.FailureCrash:
		return "crashed"
	case f.Kind == schemas.FailureStall || f.Kind == schemas.FailureStopped:
		return "hung"
	case f.Kind == schemas.FailureNodeLost:
		return "stopped answering"
	case f.Kind == schemas.FailureWrongData:
		return "gave wrong data"
	case f.Phase == schemas.PhaseUpload || f.Phase == schemas.PhaseEnvScript || f.Phase == schemas.PhaseInit:
		return "could not start"
	default:
		return "reported an error"
	}
}

// likeFailures are failures of one stage that are shown as one. There is at least one.
type likeFailures []*unitFailure

// foldFailures puts together the failures of a stage and an attempt that have the same key.
func foldFailures(failures []*unitFailure, keyOf func(*unitFailure) string) []likeFailures {
	type key struct {
		stage   *stage
		attempt int
		own     string
	}
	buckets := groupBy(failures, func(f *unitFailure) key { return key{f.stage, f.unit.Attempt, keyOf(f)} })
	return each(buckets, func(same bucket[key, *unitFailure]) likeFailures { return same.items })
}

func byCause(f *unitFailure) string { return fmt.Sprint(f.cause, len(f.atFault) > 0) }

// byMessage is equal for messages that differ only in their numbers, such as those of nodes, ranks and measurements.
func byMessage(f *unitFailure) string {
	return byCause(f) + withoutNumbers(strings.Join(f.lines, "\n"))
}

func withoutNumbers(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}

func (like likeFailures) worst() *unitFailure {
	return slices.MinFunc(like, func(a, b *unitFailure) int { return cmp.Compare(valueOf(a.margin), valueOf(b.margin)) })
}

func (like likeFailures) atFault() []string {
	return slices.Concat(each(like, func(f *unitFailure) []string { return f.atFault })...)
}

// units names every unit.
func (like likeFailures) units() string {
	if like[0].stage.Scope == schemas.ScopeNode {
		return words.Nodes(slices.Concat(each(like, func(f *unitFailure) []string { return f.unit.Nodes })...))
	}
	return strings.Join(each(like, (*unitFailure).unitName), ", ")
}

// shortSubject counts the nodes or units if their names would fill a line.
func (like likeFailures) shortSubject() string {
	switch subject := like.subject(); {
	case len(subject) <= maxShortList:
		return subject
	case len(like.atFault()) > 0:
		return words.Count(len(distinct(like.atFault())), "node")
	default:
		return words.Count(len(like), "unit")
	}
}

// maxShortList is the longest list of nodes that stands within a sentence.
const maxShortList = 40

// subject names the nodes at fault, or the units if there are none.
func (like likeFailures) subject() string {
	if nodes := like.atFault(); len(nodes) > 0 {
		return words.Nodes(nodes)
	}
	if f := like[0]; f.stage.Scope == schemas.ScopeCluster && len(f.unit.Nodes) > 1 {
		return words.Count(len(f.unit.Nodes), "node") + " together"
	}
	return like.units()
}

// cause adds by how much a limit was missed.
func (like likeFailures) cause() string {
	worst := like.worst()
	if worst.margin == nil {
		return worst.cause
	}
	return worst.cause + " by " + when(len(like) > 1, "up to ") + plainPercent(math.Abs(*worst.margin))
}

// message is that of the worst.
func (like likeFailures) message(maxLines int) string {
	worst := like.worst()
	return when(len(like) > 1, "On "+worst.unitName()+", for example: ") + brief(strings.Join(worst.lines, "\n"), maxLines)
}

func (like likeFailures) times() (from, to time.Time) {
	return timeSpan(each(like, func(f *unitFailure) time.Time { return f.at }))
}

// timeSpan gives the first and the last of the times that are known.
func timeSpan(times []time.Time) (from, to time.Time) {
	times = filter(times, func(at time.Time) bool { return !at.IsZero() })
	if len(times) == 0 {
		return time.Time{}, time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
}

// leading leaves out the failures whose nodes an earlier failure has found at fault already.
func leading(failures []*unitFailure) []*unitFailure {
	named := map[string]bool{}
	return filter(failures, func(f *unitFailure) bool {
		isNew := len(f.atFault) == 0
		for _, name := range f.atFault {
			isNew = isNew || !named[name]
			named[name] = true
		}
		return isNew
	})
}

func (v *view) failures() []*unitFailure {
	return slices.Concat(each(v.stages, func(s *stage) []*unitFailure { return s.failures })...)
}

// failureFacts say in a few words what failed. The chapter of failures has the messages.
func (v *view) failureFacts() []doc.Fact {
	parts := slices.Concat(each(leading(v.failures()), (*unitFailure).byNode)...)
	return each(foldFailures(parts, byCause), func(like likeFailures) doc.Fact {
		text := like.cause() + when(v.staged(), ", in stage "+like[0].stage.Name) + "."
		return doc.Fact{Tone: like[0].tone, Label: like.shortSubject(), Text: text, Link: failuresID}
	})
}

// listedFailures folds the failures only if they are many.
func listedFailures(failures []*unitFailure, maxUnfolded int) []likeFailures {
	if len(failures) > maxUnfolded {
		return foldFailures(failures, byMessage)
	}
	return each(failures, func(f *unitFailure) likeFailures { return likeFailures{f} })
}

const maxUnfoldedFailures, maxMessageLines = 20, 6

// failureBlocks list every unit that has failed.
func (v *view) failureBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Stage", Kind: doc.Name}, {Title: "Nodes", Kind: doc.Nodes}, {Title: "Time"}, {Title: "What happened", Kind: doc.Prose},
	}}
	for _, like := range listedFailures(v.failures(), maxUnfoldedFailures) {
		worst := like.worst()
		what := doc.Cell{Text: like.finding(), Tone: worst.tone, Note: like.message(maxMessageLines)}
		// Not every kind of stage has sheets for its cases.
		if len(worst.cases) > 0 && verdict.TimesCollectives(worst.stage.Kind) {
			what.Link = worst.cases[0].anchor
		}
		table.Add([]doc.Cell{{Text: when(v.staged(), worst.stage.Name)}, like.unitsCell(), timeCell(like.times()), what})
	}
	table.Pinned = len(table.Rows)
	return unlessEmpty(table)
}

func (like likeFailures) unitsCell() doc.Cell {
	retest := like[0].unit.RetestOf
	return doc.Cell{Text: like.units(), Note: joined("; ",
		when(len(like) > 1, words.Count(len(like), "unit")),
		when(len(like) == 1 && retest != "", "second test of "+retest),
		when(len(like[0].sharedBy()) > 0, "no single node is at fault"),
	)}
}

// finding says what happened, with a part for each cause if a unit's nodes have several.
func (like likeFailures) finding() string {
	if len(like) > 1 {
		return like.sharedFinding()
	}
	return strings.Join(each(like[0].byNode(), func(part *unitFailure) string { return likeFailures{part}.sharedFinding() }), "; ")
}

// sharedFinding is the cause, after the nodes at fault if those are not simply the units.
func (like likeFailures) sharedFinding() string {
	blamed := words.Nodes(like.atFault())
	return joined(" ", when(blamed != like.units(), blamed), like.cause())
}

// timeCell gives a clock time, or a span of them, with the date in small print.
func timeCell(from, to time.Time) doc.Cell {
	if from.IsZero() {
		return doc.Cell{}
	}
	span := func(layout string) string {
		return strings.Join(distinct([]string{from.UTC().Format(layout), to.UTC().Format(layout)}), " to ")
	}
	return doc.Cell{Text: span(time.TimeOnly), Note: span(time.DateOnly) + " UTC"}
}

// markQuoted notes the cases whose messages the top of the report, or its chapter of failures, has in full.
func (v *view) markQuoted() {
	whole := func(text string, maxLines int) bool { return brief(text, maxLines) == strings.TrimSpace(text) }
	if !v.acceptance {
		for _, c := range first(v.casesThat((*caseView).failed), maxReasons) {
			c.quoted = whole(c.why(), maxReasonLines)
		}
		return
	}
	for _, like := range listedFailures(v.failures(), maxUnfoldedFailures) {
		worst := like.worst()
		for _, c := range worst.cases {
			c.quoted = whole(strings.Join(worst.lines, "\n"), maxMessageLines)
		}
	}
}

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// attempts has the earlier ones and this run.
func (v *view) attempts() []schemas.Attempt {
	return append(slices.Clone(v.Attempts), schemas.Attempt{
		Number: v.AttemptNumber(), RunID: v.RunID, Status: v.verdict.Status, Note: v.Note,
		Tool: v.Tool, StartedAt: v.StartedAt, FinishedAt: v.FinishedAt,
	})
}

// findEarlierFailures blames the nodes of each earlier attempt as the verdict did at the time.
func (s *stage) findEarlierFailures() (failures []*unitFailure) {
	for _, same := range groupBy(s.Attempts, func(old schemas.StageAttempt) int { return old.Unit.Attempt }) {
		outcomes := verdict.Nodes(s.asItWas(same.key, same.items))
		for _, old := range same.items {
			var cases []*caseView
			for i, c := range old.Cases {
				if c.Status == schemas.CaseFailed {
					cases = append(cases, &caseView{Case: &old.Cases[i], Status: c.Status})
				}
			}
			f := s.failureOf(old.Unit, cases, outcomes)
			if f == nil && old.Unit.Status == schemas.StageFailed {
				f = s.unexplainedFailure(old, outcomes)
			}
			if f != nil {
				f.replaced = old.Reason
				f.settings = old.Settings
				failures = append(failures, f)
			}
		}
	}
	return failures
}

// unexplainedFailure is for a unit that failed without a failed case or check, as that of a diagnosis does.
func (s *stage) unexplainedFailure(old schemas.StageAttempt, outcomes map[string]verdict.NodeOutcome) *unitFailure {
	f := &unitFailure{stage: s, unit: old.Unit, tone: doc.Bad, at: old.Unit.FinishedAt, cause: "failed"}
	f.atFault = filter(old.Unit.Nodes, func(name string) bool { return outcomes[name].AtFault })
	f.lines = each(diagnosisReasons(old.Diagnosis), factLine)
	if old.Diagnosis != nil {
		f.cause = "failed the diagnosis"
	}
	return f
}

// asItWas puts an earlier attempt's stage together from the results that were replaced, and those that carried over.
func (s *stage) asItWas(attempt int, replaced []schemas.StageAttempt) schemas.StageView {
	var then schemas.StageView
	then.Scope = s.Scope
	then.Units = filter(s.Units, func(unit schemas.Unit) bool { return unit.Attempt <= attempt && unit.Status == schemas.StagePassed })
	for _, old := range replaced {
		then.Units = append(then.Units, old.Unit)
		then.Cases = append(then.Cases, old.Cases...)
		then.Diagnosis = cmp.Or(then.Diagnosis, old.Diagnosis)
		if old.Unit.Status == schemas.StageError {
			then.Failure = cmp.Or(then.Failure, old.Unit.Failure)
		}
	}
	return then
}

// failedIn lists the earlier attempts in which the stage failed.
func (s *stage) failedIn() []int {
	found := filter(s.earlierFailures, func(f *unitFailure) bool { return f.tone == doc.Bad })
	return each(found, func(f *unitFailure) int { return f.unit.Attempt })
}

// failuresIn has an attempt's failures, whether a later attempt has replaced them or not.
func (v *view) failuresIn(attempt int) (failures []*unitFailure) {
	for _, s := range v.stages {
		failures = append(failures, filter(slices.Concat(s.earlierFailures, s.failures), func(f *unitFailure) bool {
			return cmp.Or(f.unit.Attempt, v.AttemptNumber()) == attempt
		})...)
	}
	return failures
}

// historyFacts keep a resumed run from reading as a first try.
func (v *view) historyFacts() []doc.Fact {
	if len(v.Attempts) == 0 {
		return nil
	}
	var nodes, stages []string
	for _, s := range v.stages {
		nodes = append(nodes, likeFailures(s.earlierFailures).atFault()...)
		if len(s.failedIn()) > 0 {
			stages = append(stages, s.Name)
		}
	}
	fact := doc.Fact{Tone: doc.Mended, Label: fmt.Sprint("Attempt ", v.AttemptNumber()), Link: historyID}
	switch {
	case len(stages) == 0:
		fact.Tone = doc.Good
		fact.Text = "no earlier attempt found a failure."
	case len(nodes) == 0:
		fact.Text = fmt.Sprintf("earlier attempts failed in %s, with no single node at fault.", strings.Join(stages, ", "))
	default:
		fact.Text = fmt.Sprintf("earlier attempts failed in %s, and found %s at fault.", strings.Join(stages, ", "), brief(words.Nodes(nodes), 1))
	}
	if v.outcome() != passed {
		fact.Tone = ""
	}
	return []doc.Fact{fact}
}

// attemptFacts have a line for each attempt of a resumed run.
func (v *view) attemptFacts() doc.Facts {
	if len(v.Attempts) == 0 {
		return nil
	}
	return each(v.attempts(), func(a schemas.Attempt) doc.Fact {
		return doc.Fact{Label: fmt.Sprint("Attempt ", a.Number), Text: joined("; ", string(outcomeOf(a.Status)), moment(a.StartedAt), a.Note)}
	})
}

func attemptCell(status schemas.RunStatus) doc.Cell {
	o := outcomeOf(status)
	return doc.Cell{Text: string(o), Tone: o.tone()}
}

// attemptBlocks is the history for the first page: the first attempt and the last few.
func (v *view) attemptBlocks() []doc.Block {
	const maxRows, maxCauses = 4, 3
	attempts := v.attempts()
	if len(attempts) == 1 {
		return nil
	}
	var cut doc.Paragraph
	if len(attempts) > maxRows {
		cut = doc.Paragraph(fmt.Sprintf("The history has all %d attempts.", len(attempts)))
		attempts = slices.Concat(attempts[:1], last(attempts, maxRows-1))
	}
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Attempt"}, {Title: "Started, UTC"}, {Title: "Note", Kind: doc.Prose}, {Title: "What failed", Kind: doc.Prose},
	}}
	for _, attempt := range attempts {
		causes := each(foldFailures(leading(v.failuresIn(attempt.Number)), byCause), func(like likeFailures) string {
			return like.shortSubject() + " " + like[0].cause
		})
		failed := cmp.Or(words.Some(causes, maxCauses), brief(attempt.Error, 1))
		started := attempt.StartedAt.UTC().Format("2006-01-02 15:04")
		table.Add([]doc.Cell{attemptCell(attempt.Status)}, doc.Cells(fmt.Sprint(attempt.Number), started, brief(attempt.Note, 2), failed))
	}
	return []doc.Block{table, cut}
}

// An event is a row of an attempt's history.
type event struct {
	from, to     time.Time
	stage, nodes string
	what         doc.Cell
}

// historyBlocks tell each attempt: its note, what failed, what passed after a failure, and what did not carry over.
func (v *view) historyBlocks() (blocks []doc.Block) {
	if len(v.Attempts) == 0 {
		return nil
	}
	for _, attempt := range v.attempts() {
		events := v.failureEvents(attempt.Number)
		for _, s := range v.stages {
			events = slices.Concat(events, s.repairEvents(attempt.Number), s.replacedEvents(attempt.Number))
		}
		slices.SortStableFunc(events, func(a, b event) int { return a.from.Compare(b.from) })
		table := doc.Table{Pinned: len(events), Columns: []doc.Column{
			{Title: "Time"}, {Title: "Stage", Kind: doc.Name}, {Title: "Nodes", Kind: doc.Nodes}, {Title: "What happened", Kind: doc.Prose},
		}}
		for _, e := range events {
			table.Add([]doc.Cell{timeCell(e.from, e.to)}, doc.Cells(e.stage, e.nodes), []doc.Cell{e.what})
		}
		blocks = append(blocks, doc.Heading(fmt.Sprintf("Attempt %d: %s", attempt.Number, outcomeOf(attempt.Status))), doc.Facts{
			{Label: "Started", Text: moment(attempt.StartedAt)},
			{Label: "Ended", Text: moment(attempt.FinishedAt)},
			{Label: "Note", Text: attempt.Note},
			{Label: "Error", Text: brief(attempt.Error, maxMessageLines)},
			{Label: "Run", Text: attempt.RunID + ", " + toolName(attempt.Tool), Note: attempt.Checksum},
		}, table)
	}
	return blocks
}

func (v *view) failureEvents(attempt int) []event {
	return each(listedFailures(v.failuresIn(attempt), maxUnfoldedFailures), func(like likeFailures) event {
		worst := like.worst()
		e := event{stage: worst.stage.Name, nodes: like.units(), what: doc.Cell{Text: like.finding(), Tone: worst.tone}}
		e.from, e.to = like.times()
		// A failure that still stands has its message in the chapter of failures.
		if worst.replaced == "" {
			e.what.Link = failuresID
		} else {
			e.what.Note = joined("\n", like.message(maxMessageLines), "Tested again because "+worst.replaced+".")
		}
		return e
	})
}

// repairEvents has the nodes that passed in an attempt, after they or their units had failed.
func (s *stage) repairEvents(attempt int) []event {
	failedBefore := map[string]bool{}
	for _, f := range s.earlierFailures {
		for _, name := range slices.Concat(f.atFault, f.sharedBy()) {
			failedBefore[name] = failedBefore[name] || f.unit.Attempt < attempt
		}
	}
	var units []schemas.Unit
	for _, unit := range append(each(s.Attempts, func(old schemas.StageAttempt) schemas.Unit { return old.Unit }), s.Units...) {
		unit.Nodes = filter(unit.Nodes, func(name string) bool { return failedBefore[name] })
		if unit.Attempt == attempt && unit.Status == schemas.StagePassed && len(unit.Nodes) > 0 {
			units = append(units, unit)
		}
	}
	if len(units) == 0 {
		return nil
	}
	return []event{s.eventOf(units, doc.Cell{Text: "passed after an earlier failure", Tone: doc.Mended})}
}

// replacedEvents has the results that had not failed, and that a later attempt has replaced all the same.
func (s *stage) replacedEvents(attempt int) []event {
	replaced := filter(s.Attempts, func(old schemas.StageAttempt) bool {
		status := old.Unit.Status
		return old.Unit.Attempt == attempt && status != schemas.StageFailed && old.Unit.Error == "" && old.Unit.Failure == nil
	})
	// Reasons that differ only in a node's number share a row.
	alike := func(old schemas.StageAttempt) string {
		return fmt.Sprint(old.Unit.Status, old.ReplacedBy, withoutNumbers(old.Reason))
	}
	return each(groupBy(replaced, alike), func(same bucket[string, schemas.StageAttempt]) event {
		old := same.items[0]
		reasons := distinct(each(same.items, func(old schemas.StageAttempt) string { return old.Reason }))
		what := doc.Cell{
			Text: fmt.Sprintf("%s, and was replaced in attempt %d", stageWord(old.Unit.Status), old.ReplacedBy),
			Note: "Tested again because " + words.Some(reasons, 1) + ".",
		}
		return s.eventOf(each(same.items, func(old schemas.StageAttempt) schemas.Unit { return old.Unit }), what)
	})
}

func (s *stage) eventOf(units []schemas.Unit, what doc.Cell) event {
	nodes := slices.Concat(each(units, func(unit schemas.Unit) []string { return unit.Nodes })...)
	e := event{stage: s.Name, nodes: words.Nodes(nodes), what: what}
	e.from, e.to = timeSpan(each(units, func(unit schemas.Unit) time.Time { return cmp.Or(unit.FinishedAt, unit.StartedAt) }))
	return e
}

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// An outcome is the one word that every format gives for a run.
type outcome string

const (
	passed       outcome = "passed"
	failed       outcome = "failed"
	inconclusive outcome = "inconclusive"
	interrupted  outcome = "interrupted"
	noVerdict    outcome = "no verdict"
	unfinished   outcome = "not finished"
	altered      outcome = "altered"
	// preflightOnly has the status passed in run.json, but no collective was run.
	preflightOnly outcome = "preflight only"
)

// outcome words the verdict's status.
func (v *view) outcome() outcome {
	testsMore := slices.ContainsFunc(v.stages, func(s *stage) bool { return !s.section.onlyChecksNodes })
	switch {
	case v.verdict.Has(verdict.ReasonAltered):
		return altered
	case v.verdict.Status == schemas.RunPassed && !testsMore:
		return preflightOnly
	default:
		return outcomeOf(v.verdict.Status)
	}
}

func outcomeOf(status schemas.RunStatus) outcome {
	switch status {
	case schemas.RunPassed:
		return passed
	case schemas.RunFailed:
		return failed
	case schemas.RunInconclusive:
		return inconclusive
	case schemas.RunInterrupted:
		return interrupted
	case schemas.RunRunning:
		return unfinished
	default:
		return noVerdict
	}
}

func (o outcome) tone() doc.Tone {
	switch o {
	case passed:
		return doc.Good
	case failed, altered:
		return doc.Bad
	default:
		return doc.Open
	}
}

func (o outcome) headline(summary string, reasons []doc.Fact) doc.Verdict {
	word := strings.ToUpper(string(o[:1])) + string(o[1:])
	return doc.Verdict{Tone: o.tone(), Word: word, Summary: summary, Reasons: reasons}
}

func (v *view) headline() doc.Verdict {
	o := v.outcome()
	reasons := v.problems()
	if v.acceptance {
		const room = 160
		bad, others := v.nodeFacts(room)
		reasons = slices.Concat(bad, reasons, others, v.historyFacts())
	}
	for _, s := range v.parts {
		// A comparison has warnings even if it has passed.
		reasons = append(reasons, s.own(comparisonReasons(s.Comparison))...)
	}
	if o == passed {
		reasons = append(reasons, v.grounds()...)
	} else if len(v.nodesThatAre(atFault)) == 0 {
		reasons = append(reasons, first(noteFacts(v.checks()), maxNotes)...)
	}
	return o.headline(joined(" ", explanations[o], v.overall().tally), reasons)
}

// own puts the stage's name before each fact, and points its link at the stage's own chapter.
func (s *stage) own(facts []doc.Fact) []doc.Fact {
	return each(facts, func(fact doc.Fact) doc.Fact {
		fact.Label = s.qualified(fact.Label)
		fact.Link = when(fact.Link != "", s.idPrefix+fact.Link)
		return fact
	})
}

var explanations = map[outcome]string{
	altered:       "This run.json was changed after muster wrote it, so nothing below can be trusted.",
	unfinished:    "The run was still going on when this report was written, or muster was killed.",
	interrupted:   "The run was stopped before its end.",
	noVerdict:     "The run could not start, or could not go on.",
	inconclusive:  "The measurements show neither a pass nor a failure.",
	preflightOnly: "The nodes were checked, but no collective was run.",
}

const maxReasons, maxReasonLines, maxNotes = 5, 3, 3

// problems words the verdict's reasons, the gravest first, and adds the cases that were skipped.
func (v *view) problems() []doc.Fact {
	var errors, failures, cleanup, diagnoses, others []doc.Fact
	for _, reason := range v.verdict.Reasons {
		fact := doc.Fact{Tone: doc.Bad, Label: v.subjectOf(reason), Text: brief(reason.Text, maxReasonLines)}
		switch {
		case v.shownOtherwise(reason):
		case reason.Kind == verdict.ReasonError:
			fact.Text = brief(reason.Text, 4*maxReasonLines)
			errors = append(errors, fact)
		case reason.Kind == verdict.ReasonCaseFailed:
			c := v.cases[*reason.Case]
			fact.Label, fact.Link = c.stage.qualified(c.title()), c.anchor
			fact.Text = brief(cmp.Or(c.why(), reason.Text), maxReasonLines)
			failures = append(failures, fact)
		case reason.Kind == verdict.ReasonCleanup:
			fact.Label, fact.Link = "Processes may be left", when(v.Cleanup.Status == schemas.Failed, checksID)
			cleanup = append(cleanup, fact)
		default:
			fact.Tone = outcomeOf(reason.Status).tone()
			others = append(others, fact)
		}
	}
	var skips []doc.Fact
	for _, s := range v.parts {
		diagnoses = append(diagnoses, s.own(diagnosisReasons(s.Diagnosis))...)
		if !v.acceptance || len(s.failures) == 0 && s.Status != schemas.StageSkipped {
			skips = append(skips, s.own(s.skipReasons())...)
		}
	}
	var units []doc.Fact
	if v.acceptance {
		units = abridged(v.failureFacts(), doc.Fact{Label: "more failure", Link: failuresID, Text: "see the section Failures."})
		skips = append(v.skippedStageFacts(), skips...)
	}
	return slices.Concat(
		units,
		abridged(errors, doc.Fact{Label: "more error", Text: "see the stages."}),
		abridged(failures, doc.Fact{Label: "more case", Link: when(!v.staged(), casesID), Text: "failed too."}),
		cleanup, diagnoses,
		abridged(others, doc.Fact{Label: "more reason", Text: "see the stages and the checks."}),
		first(skips, maxReasons))
}

// subjectOf names the stage, nodes and check that a reason concerns, as far as they are known and not obvious.
func (v *view) subjectOf(reason verdict.Reason) string {
	nodes := words.Nodes(reason.Nodes)
	// The text of a unit's failed check starts with the check's name.
	check := when(reason.Kind != verdict.ReasonUnitCheck, string(valueOf(reason.Check).Name))
	return joined(": ", when(v.staged(), reason.Stage), nodes, check)
}

// shownOtherwise reports whether another part of the headline already says what the reason does.
func (v *view) shownOtherwise(reason verdict.Reason) bool {
	s := v.stageOf(reason)
	if v.acceptance && s.listsAsFailure(reason) {
		return true
	}
	switch reason.Kind {
	case verdict.ReasonStageSkipped:
		return v.acceptance
	case verdict.ReasonAltered, verdict.ReasonRunning, verdict.ReasonInterrupted:
		return true // The verdict's word has an explanation.
	case verdict.ReasonUnfinished:
		return reason.Case != nil
	case verdict.ReasonPreflight:
		return s.Error != "" // The stage's error lists the checks that failed.
	case verdict.ReasonDiagnosis:
		return len(diagnosisReasons(s.Diagnosis)) > 0
	case verdict.ReasonComparison:
		return len(comparisonReasons(s.Comparison)) > 0
	default:
		return false
	}
}

// stageOf gives an empty stage for a reason that concerns none.
func (v *view) stageOf(reason verdict.Reason) *stage {
	if i := slices.IndexFunc(v.stages, func(s *stage) bool { return s.Name == reason.Stage }); i >= 0 {
		return v.stages[i]
	}
	return &stage{}
}

// listsAsFailure reports whether the stage's failures tell what the reason does.
func (s *stage) listsAsFailure(reason verdict.Reason) bool {
	kinds := []verdict.ReasonKind{verdict.ReasonError, verdict.ReasonPreflight, verdict.ReasonUnitCheck, verdict.ReasonCaseFailed}
	return len(s.failures) > 0 && (slices.Contains(kinds, reason.Kind) || reason.Text == s.Error)
}

func (v *view) skippedStageFacts() []doc.Fact {
	skipped := filter(v.stages, func(s *stage) bool { return s.Status == schemas.StageSkipped })
	return each(groupBy(skipped, func(s *stage) string { return s.SkipReason }), func(same bucket[string, *stage]) doc.Fact {
		names := each(same.items, func(s *stage) string { return s.Name })
		return doc.Fact{Tone: doc.Open, Label: "Skipped " + strings.Join(names, ", "), Text: cmp.Or(same.key, "the run ended before this") + "."}
	})
}

// noteFacts give the notes of checks that passed. A note often explains a failure that names no node.
func noteFacts(checks []scopedCheck) []doc.Fact {
	var notes []doc.Fact
	for _, c := range checks {
		if c.Status == schemas.Passed && len(c.Notes) > 0 {
			notes = append(notes, doc.Fact{Label: "Note on " + string(c.Name), Text: brief(strings.Join(c.Notes, "\n"), 1), Link: checksID})
		}
	}
	return each(groupBy(notes, factLine), func(same bucket[string, doc.Fact]) doc.Fact { return same.items[0] })
}

// abridged keeps the first facts, and adds one that counts the others. The label of more is the noun for that count.
func abridged(facts []doc.Fact, more doc.Fact) []doc.Fact {
	if len(facts) <= maxReasons {
		return facts
	}
	more.Tone = facts[maxReasons].Tone
	more.Label = words.Count(len(facts)-maxReasons, more.Label)
	return append(facts[:maxReasons:maxReasons], more)
}

func (s *stage) skipReasons() []doc.Fact {
	return each(s.skips(), func(same bucket[string, *caseView]) doc.Fact {
		return doc.Fact{Tone: doc.Open, Label: words.Count(len(same.items), "case") + " skipped", Link: casesID, Text: brief(same.key, 1)}
	})
}

// grounds are what a pass rests on.
func (v *view) grounds() (grounds []doc.Fact) {
	grounds = v.stages[0].own(v.stages[0].section.grounds)
	if v.staged() {
		grounds = v.planGrounds()
	}
	checks := v.checks()
	if made := checkNames(filter(checks, scopedCheck.made)); len(made) > 0 {
		grounds = append(grounds, doc.Fact{Tone: doc.Good, Label: "Checks", Text: fmt.Sprintf("%d passed and none failed.", len(made))})
	}
	if open := checkNames(filter(checks, scopedCheck.leavesGap)); len(open) > 0 {
		names := each(open, func(name string) string { return checkWords(schemas.CheckName(name)) })
		grounds = append(grounds, doc.Fact{Tone: doc.Open, Label: "Not checked", Text: strings.Join(names, ", ") + "."})
	}
	for _, s := range v.parts {
		if gaps := valueOf(s.Diagnosis).NotCovered; len(gaps) > 0 {
			grounds = append(grounds, doc.Fact{Tone: doc.Open, Label: s.qualified("Not covered"), Text: strings.Join(gaps, "\n")})
		}
	}
	return grounds
}

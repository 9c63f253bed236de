package report

import (
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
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
	// These two have the status passed in run.json, but did not show all that the config asks for.
	preflightOnly outcome = "preflight only"
	incomplete    outcome = "incomplete"
)

// outcome is passed only if the summary says so and nothing in the run says otherwise.
func (v *view) outcome() outcome {
	hasFailed := func(check schemas.Check) bool { return check.Status == schemas.Failed }
	switch status := v.Summary.OverallStatus; {
	case v.Edited:
		return altered
	case status != schemas.RunPassed:
		return outcomeOf(status)
	case v.counts.CasesFailed > 0 || hasFailed(valueOf(v.Cleanup)) || slices.ContainsFunc(v.Preflight, hasFailed):
		return failed
	case v.Error != "":
		return noVerdict
	case v.Command == commandPreflight:
		return preflightOnly
	case v.Comparison != nil && v.Comparison.Status != schemas.RunPassed:
		return outcomeOf(v.Comparison.Status)
	case v.Command == commandTransport && v.counts.CasesPassed > 0:
		return passed // it skips what the hardware lacks, and the verdict lists that
	case v.counts.CasesPassed < len(v.cases) || len(v.cases) == 0 && valueOf(v.Diagnosis).Outcome != schemas.DiagnosisHealthy:
		return incomplete
	default:
		return passed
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

func (o outcome) verdict(summary string, reasons []doc.Fact) doc.Verdict {
	tone := doc.Open
	switch o {
	case passed:
		tone = doc.Good
	case failed, altered:
		tone = doc.Bad
	}
	return doc.Verdict{Tone: tone, Word: strings.ToUpper(string(o[:1])) + string(o[1:]), Summary: summary, Reasons: reasons}
}

func (v *view) verdict() doc.Verdict {
	o := v.outcome()
	reasons := slices.Concat(v.problems(), comparisonReasons(v.Comparison))
	if o == passed {
		reasons = append(reasons, v.grounds()...)
	}
	return o.verdict(joined(" ", explanations[o], v.tally()), reasons)
}

var explanations = map[outcome]string{
	altered:       "This run.json does not fit its checksum: it was changed after muster wrote it, and nothing below can be relied on.",
	unfinished:    "The run was still going on when this was written, or its runner was killed.",
	interrupted:   "The run was stopped before its end.",
	noVerdict:     "The run could not start, or could not go on.",
	inconclusive:  "The measurements do not decide it.",
	preflightOnly: "The nodes were checked, but no collective was run.",
	incomplete:    "Nothing failed, but not everything was tested.",
}

// tally says in a sentence what became of the run's work.
func (v *view) tally() string {
	where := when(v.Topology.NumRanks > 0, ", with "+words.Topology(v.Topology)) + "."
	all, skipped := words.Count(len(v.cases), "case"), len(v.casesThat((*caseView).skipped))
	switch {
	case v.Command == commandPreflight:
		return ""
	case v.Comparison != nil && v.counts.CasesPassed == len(v.cases):
		return words.Keys(v.Comparison.Total()) + "."
	case len(v.cases) == 0 && v.Diagnosis != nil:
		return "The search found " + words.Diagnosis(v.Diagnosis) + where
	case len(v.cases) == 0:
		return "There are no cases."
	case v.counts.CasesFailed > 0:
		return fmt.Sprintf("%d of %s failed%s%s", v.counts.CasesFailed, all, when(skipped > 0, fmt.Sprintf(" and %d did not finish", skipped)), where)
	case v.outcome() == passed:
		return fmt.Sprintf("%d of %s passed%s%s", v.counts.CasesPassed, all, when(skipped > 0, fmt.Sprintf(" and %d skipped", skipped)), where)
	default:
		return fmt.Sprintf("%d of %s ran to the end%s", v.counts.CasesPassed, all, where)
	}
}

// problems are the reasons against a pass, the gravest first.
func (v *view) problems() (reasons []doc.Fact) {
	const mostCases, mostLines = 5, 3
	if v.Error != "" {
		reasons = append(reasons, doc.Fact{Tone: doc.Bad, Text: brief(v.Error, 4*mostLines)})
	}
	failures := v.casesThat((*caseView).failed)
	for _, c := range first(failures, mostCases) {
		reasons = append(reasons, doc.Fact{Tone: doc.Bad, Label: c.title(), Link: c.anchor, Text: brief(c.Error, mostLines)})
	}
	if more := len(failures) - mostCases; more > 0 {
		reasons = append(reasons, doc.Fact{Tone: doc.Bad, Label: words.Count(more, "more case"), Link: casesID, Text: "failed too."})
	}
	if v.Cleanup != nil && v.Cleanup.Status != schemas.Passed {
		reasons = append(reasons, doc.Fact{Tone: doc.Bad, Label: "Processes may be left", Link: when(v.Cleanup.Status == schemas.Failed, checksID), Text: brief(v.Cleanup.Reason, mostLines)})
	}
	reasons = append(reasons, diagnosisReasons(v.Diagnosis)...)
	for _, same := range first(v.skips(), mostCases) {
		reasons = append(reasons, doc.Fact{Tone: doc.Open, Label: words.Count(len(same.items), "case") + " skipped", Link: casesID, Text: brief(same.key, 1)})
	}
	return reasons
}

// skips groups the skipped cases by their reason.
func (v *view) skips() []bucket[string, *caseView] {
	return groupBy(v.casesThat((*caseView).skipped), func(c *caseView) string { return c.Error })
}

// grounds are what a pass rests on.
func (v *view) grounds() (reasons []doc.Fact) {
	add := func(applies bool, tone doc.Tone, label, format string, args ...any) {
		if applies {
			reasons = append(reasons, doc.Fact{Tone: tone, Label: label, Text: fmt.Sprintf(format, args...)})
		}
	}
	tolerated := 0
	for _, g := range v.gates {
		if g.tolerated() && isThreshold(g.Check) {
			tolerated++
		}
	}
	add(len(v.gates) > 0, doc.Good, "Speed", "%d of %s met%s.", v.gatesMet(), words.Count(len(v.gates), "gate"),
		when(tolerated > 0, fmt.Sprintf(", %d of them short of the limit but within the tolerance", tolerated)))

	rows, compared := v.rowCounts()
	add(compared > 0, doc.Good, "Data", "no wrong element%s.", when(compared < rows, fmt.Sprintf("; the output was compared in %d of %d measurements", compared, rows)))
	messages := v.messages()
	add(messages > 0, doc.Good, "Delivery", "%s came whole, each to its own buffer.", words.Count(messages, "message"))
	add(v.Diagnosis != nil, doc.Good, "Diagnosis", "no node, rail or link that was tested lags the fleet.")

	made := checkNames(slices.DeleteFunc(v.findings(), isUnchecked))
	open := checkNames(slices.DeleteFunc(v.findings(), func(f finding) bool { return !isUnchecked(f) }))
	gaps := valueOf(v.Diagnosis).NotCovered
	add(len(made) > 0, doc.Good, "Checks", "%d passed and none failed.", len(made))
	add(len(open) > 0, doc.Open, "Not checked", "%s.", strings.Join(open, ", "))
	add(len(gaps) > 0, doc.Open, "Not covered", "%s", strings.Join(gaps, "\n"))
	return reasons
}

func (v *view) gatesMet() (met int) {
	for _, g := range v.gates {
		if g.Status == schemas.Passed {
			met++
		}
	}
	return met
}

// rowCounts counts the measurements, and those whose output was compared.
func (v *view) rowCounts() (rows, compared int) {
	for _, c := range v.cases {
		for _, row := range c.Metrics.Rows {
			if rows++; row.Wrong != nil {
				compared++
			}
		}
	}
	return rows, compared
}

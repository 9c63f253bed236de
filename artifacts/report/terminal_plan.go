package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// This file has the terminal's summary of stages and units, which must fit a screen however many nodes there are.

// foldsUnits reports whether the terminal lists the run's failures itself, in place of each stage's own blocks.
func (v *view) foldsUnits() bool {
	only := v.stages[0]
	return !v.verbose && !v.everyStage && (v.staged() || only.hasUnits() && only.Kind == schemas.KindCollective)
}

func (v *view) terminalStageTable() doc.Table {
	table := terminalTable("STAGE", "TESTS", "RESULT", "NODES PASSED", "TIME", "MARGIN")
	if !v.staged() && v.stages[0].known {
		return table
	}
	for _, s := range v.stages {
		result := s.statusCell()
		result.Note = ""
		actual := s.actualTime()
		if s.requiredTime() > 0 {
			actual.Text = cmp.Or(actual.Text, "0s") + " of " + elapsed(s.requiredTime())
		}
		actual.Text = orDash(actual.Text)
		table.Add(doc.Cells(s.Name, s.description()), []doc.Cell{result}, doc.Cells(orDash(s.nodeCount())),
			[]doc.Cell{actual, {Text: orDash(optionalPercent(s.shownMargin()))}})
	}
	return table
}

// terminalPlan has the table of stages, and then a line for each failure.
func (v *view) terminalPlan() []doc.Block {
	const maxLines = 8
	blocks := []doc.Block{v.terminalStageTable()}
	if !v.staged() {
		blocks = []doc.Block{v.stages[0].terminalSpread(), v.stages[0].terminalLimits()}
	}
	// The run's own error goes to standard error.
	failures := filter(leading(v.failures()), func(f *unitFailure) bool { return v.Error == "" || f.lines[0] != v.Error })
	var lines doc.Lines
	for _, like := range listedFailures(failures, maxLines) {
		// The error of a preflight has a title, and its first finding on the next line.
		message := like.message(1)
		if strings.HasSuffix(words.FirstLine(like.worst().lines[0]), ":") {
			message = strings.ReplaceAll(like.message(2), "\n", " ")
		}
		subject := when(!strings.HasPrefix(message, like.subject()+" "), like.subject())
		lines = append(lines, joined(": ", when(v.staged(), like[0].stage.Name), subject, message))
	}
	for _, s := range v.parts {
		found := s.own(slices.Concat(diagnosisReasons(s.Diagnosis), comparisonReasons(s.Comparison)))
		lines = append(lines, each(found, factLine)...)
	}
	return append(blocks, doc.List(abridgedLines(lines, maxLines)))
}

// nodeLines name the nodes at fault. For an acceptance they also name the other nodes, and sum up the history.
func (v *view) nodeLines() doc.Lines {
	const room = 200
	bad, others := v.nodeFacts(room)
	var lines doc.Lines
	if v.acceptance {
		lines = each(slices.Concat(bad, others, v.historyFacts(), v.skippedStageFacts()), factLine)
	} else if v.stages[0].split() != "" {
		// A failure names its own node, but a split may have more groups at fault than the messages list.
		lines = each(bad, factLine)
	}
	if only := v.stages[0]; !v.staged() && only.timeSentence() != "" {
		lines = append(lines, only.timeSentence())
	}
	return lines
}

// excludeFlags adds --shrink if the run has too few spares, since --exclude alone would be refused.
func (v *view) excludeFlags(nodes []string) string {
	before := valueOf(v.Exclusion)
	added := filter(nodes, func(name string) bool { return !slices.Contains(before.Nodes, name) })
	return words.ExcludeFlags(nodes) + when(len(added) > len(v.Cluster.UnusedNodes), " --shrink")
}

// adviceLines give the commands with which to go on.
func (v *view) adviceLines(options SummaryOptions) (lines doc.Lines) {
	if v.verdict.Status == schemas.RunPassed || len(options.Arguments) == 0 {
		return nil
	}
	arguments := strings.Join(each(options.Arguments, words.ShellWord), " ")
	bad := v.nodesThatAre(atFault)
	if len(bad) == 0 && slices.ContainsFunc(v.stages, (*stage).needsDiagnosis) {
		lines = append(lines, "To find the slow part: muster diagnose "+arguments)
	}
	only := v.stages[0]
	if stopped := !v.acceptance && only.Error != "" && only.Diagnosis == nil; stopped && len(bad) > 0 && len(bad) < len(v.nodes) {
		lines = append(lines, "To run without the nodes at fault: "+v.excludeFlags(slices.Concat(valueOf(v.Exclusion).Nodes, bad)))
	}
	cutShort := v.verdict.Has(verdict.ReasonInterrupted) && only.requiredTime() > 0
	if options.Resumable && options.Path != "" && (v.acceptance || cutShort) {
		command := fmt.Sprintf("muster %s %s --resume %s", v.overall().command, arguments, words.ShellWord(filepath.Dir(options.Path)))
		if v.verdict.Status == schemas.RunFailed || len(bad) > 0 {
			return append(lines, "After the repair: "+command+" --note 'what was done'")
		}
		lines = append(lines, "To go on: "+command)
	}
	return lines
}

// needsDiagnosis reports whether the stage has measured too low a speed over several nodes, and cannot tell whose fault that is.
func (s *stage) needsDiagnosis() bool {
	return s.Diagnosis == nil && len(s.nodes) > 1 && slices.ContainsFunc(s.gates, func(g gate) bool {
		return g.Status == schemas.Failed && g.Measured != nil
	})
}

// ErrorMessage gives what to print as a run's error. It leaves out what the summary, if one was written, has shown already.
func ErrorMessage(run *schemas.Run, summary *SummaryOptions) string {
	if run.Error == "" || summary == nil {
		return run.Error
	}
	listed := summary.Verbose || run.Command == string(schemas.KindPreflight)
	problems := verdict.Problems(run.Preflight)
	if !listed || problems == "" {
		return run.Error
	}
	failed := filter(run.Preflight, func(check schemas.Check) bool { return check.Status == schemas.Failed })
	names := each(failed, func(check schemas.Check) string { return string(check.Name) })
	return strings.Replace(run.Error, "\n"+problems, " "+strings.Join(names, ", "), 1)
}

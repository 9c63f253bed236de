package fabric

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/runner/internal/check"
	"muster/schemas"
	"muster/schemas/words"
)

// These keep run.json small when a whole fabric is at fault.
const mostFaults, mostSentences = 256, 20

// sentenceOnNode words a fault without the name of its one node, which a finding has beside it.
func (s *survey) sentenceOnNode(f fault) string {
	switch {
	case f.node != nil:
		return f.text
	case len(f.ports) == 0:
		return fmt.Sprintf("rail %d (%s) %s", f.rail, s.rails[f.rail], f.text)
	case len(f.ports) == 1:
		return fmt.Sprintf("port %s on rail %d %s", s.nameOf(f.ports[0]).Port, f.rail, f.text)
	}
	place := fmt.Sprint("on rail ", f.rail)
	if other := s.railOf(f.ports[1]); other != f.rail {
		place = fmt.Sprintf("from rail %d to rail %d", f.rail, other)
	}
	text := fmt.Sprintf("%s, the link between %s and %s %s", place, s.describe(f.ports[0]), s.describe(f.ports[1]), f.text)
	if f.eitherEnd {
		text += "; it takes a third node to tell which end is at fault"
	}
	return text
}

// sentence words a fault so that it can stand alone.
func (s *survey) sentence(f fault) string {
	switch {
	case f.node != nil:
		return s.nodes[*f.node].Name + ": " + s.sentenceOnNode(f)
	case len(f.ports) == 1:
		return s.nameOf(f.ports[0]).Node + ": " + s.sentenceOnNode(f)
	default:
		return s.sentenceOnNode(f)
	}
}

// some cuts a list of sentences short.
func some(sentences []string) []string {
	if len(sentences) <= mostSentences {
		return sentences
	}
	return append(slices.Clone(sentences[:mostSentences]), fmt.Sprintf("and %d more", len(sentences)-mostSentences))
}

func (s *survey) result() *schemas.FabricResult {
	result := &schemas.FabricResult{Rails: s.rails, Counters: s.counters}
	for _, p := range s.ports {
		result.Ports = append(result.Ports, p.name)
	}
	for _, t := range s.tests {
		result.Tests = append(result.Tests, t.figures())
	}
	for _, f := range s.faults[:min(len(s.faults), mostFaults)] {
		recorded := schemas.FabricFault{FabricCase: f.FabricCase, Check: f.check, Rail: f.rail, Message: s.sentence(f)}
		for _, index := range f.ports {
			recorded.Ports = append(recorded.Ports, s.nameOf(index))
		}
		result.Faults = append(result.Faults, recorded)
	}
	doubts := slices.Clone(s.doubts)
	if !s.finished {
		doubts = append(doubts, "the tests were cut short")
	}
	// A fault explains why ports were left out, and fails the stage anyway.
	if len(s.faults) == 0 {
		doubts = append(doubts, s.untestedDoubts()...)
	}
	result.Doubts = some(doubts)
	return result
}

// untested lists the ports that should have a figure in a test, and have none.
func (t *test) untested() (indexes []int) {
	for index, p := range t.ports {
		if !p.excused && t.best[index].figure == 0 {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func (s *survey) untestedDoubts() []string {
	for _, t := range s.tests {
		var names []string
		for _, index := range t.untested() {
			names = append(names, s.describe(index))
		}
		if len(names) > 0 {
			return []string{fmt.Sprintf("%v was not measured on %s", t.FabricCase, words.Some(names, mostNamed))}
		}
	}
	return nil
}

// rounded keeps four digits.
func rounded(figure float64) float64 {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(figure, 'g', 4, 64), 64)
	return short
}

func (t *test) figures() schemas.FabricFigures {
	figures := schemas.FabricFigures{FabricCase: t.FabricCase, Rounds: t.rounds, Pairs: t.pairs, ComparedBytes: schemas.Size(t.compared)}
	for _, best := range t.best {
		figures.Values = append(figures.Values, rounded(best.figure))
		if t.Test.Latency() {
			figures.P99 = append(figures.P99, rounded(best.p99))
			figures.Max = append(figures.Max, rounded(best.max))
		}
	}
	for _, f := range t.faults {
		if f.FabricCase == t.FabricCase {
			figures.Failed = append(figures.Failed, f.ports...)
		}
	}
	slices.Sort(figures.Failed)
	figures.Failed = slices.Compact(figures.Failed)
	return figures
}

func (s *survey) checks() []schemas.Check {
	if len(s.tests) == 0 {
		return nil
	}
	reach := s.tests[0]
	var compared int64
	for _, t := range s.tests {
		compared += t.compared
	}
	checks := []schemas.Check{
		reach.judge(schemas.CheckFabricReach, nil, fmt.Sprintf("%s on %s, in %s",
			words.Count(len(reach.measured()), "port"), words.Count(len(s.rails), "rail"), words.Count(reach.pairs, "connection"))),
		reach.judge(schemas.CheckFabricData, nil, fmt.Sprintf("all %v that were compared are correct", schemas.Size(compared&^1023))),
	}
	checks[0].Notes = some(slices.Concat(reach.notes, s.strayNotes()))
	if slices.Contains(s.settings.Memory, schemas.GPUMemory) {
		checks = append(checks, reach.judge(schemas.CheckFabricGPUMemory, nil, "registered as "+strings.Join(s.registrations, " and ")))
	}
	for _, t := range s.tests[1:] {
		checks = append(checks, t.gate())
	}
	return checks
}

// measured lists the ports that have a figure.
func (t *test) measured() (indexes []int) {
	for index, best := range t.best {
		if best.figure > 0 {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func (s *survey) strayNotes() (notes []string) {
	for _, stray := range s.strays {
		notes = append(notes, fmt.Sprintf("%s: port %s was not tested, since most nodes use no such port", stray.Node, stray.Port))
	}
	return notes
}

// judge makes a check of the faults with its name, of one case or else of all.
// Without any, it passes only if this test has measured every port.
func (t *test) judge(name schemas.CheckName, only *schemas.FabricCase, evidence string) schemas.Check {
	findings := check.Findings{Nodes: len(t.nodes)}
	var sentences []string
	for _, f := range t.faults {
		if f.check != name || only != nil && f.FabricCase != *only {
			continue
		}
		sentences = append(sentences, t.sentence(f))
		if f.node != nil {
			findings.Failf(t.nodes[*f.node].Name, "%s", f.text)
		}
		if len(f.ports) == 2 && !f.eitherEnd {
			continue
		}
		for _, index := range f.ports {
			port := t.nameOf(index)
			finding := schemas.Finding{Node: port.Node, Subject: port.Port, Expected: f.expected, Found: f.found, Message: t.sentenceOnNode(f)}
			if f.found == "" {
				finding.Found = finding.Message
				finding.Message = ""
			}
			findings.Fail(finding)
		}
	}
	for _, index := range t.untested() {
		port := t.nameOf(index)
		findings.Unknownf(port.Node, "port %s was not measured", port.Port)
	}
	result := findings.Check(name, evidence)
	// The fault of a rail or a link fails the check too, although it names no node.
	if len(sentences) > 0 {
		result.Status = schemas.Failed
		result.Reason = strings.Join(some(sentences), "\n")
		result.PassedNodes = 0
	}
	return result
}

// gate is the check of a test that has figures.
func (t *test) gate() schemas.Check {
	latency := t.Test.Latency()
	worst := -1
	measured := t.measured()
	for _, index := range measured {
		if worst < 0 || better(latency, t.best[worst].figure, t.best[index].figure) {
			worst = index
		}
	}
	evidence := ""
	if worst >= 0 {
		evidence = fmt.Sprintf("the median port has %s, and the worst %s", t.withUnit(t.medianOf(measured)), t.withUnit(t.best[worst].figure))
	}
	gate := t.judge(t.check(), &t.FabricCase, evidence)
	gate.Subject = t.String()
	gate.Notes = some(t.notes)
	uncompared := slices.ContainsFunc(t.rails, func(r *railSearch) bool { return r.found.Usual > 0 && !r.compared })
	if gate.Status == schemas.Passed && uncompared {
		gate.Status = schemas.NotChecked
		gate.Reason = evidence + ", but there is nothing to compare that with; add nodes, or set fabric.limits"
	}
	t.setMargin(&gate, measured)
	return gate
}

// setMargin gives a gate the figures of the port that has least to spare.
func (t *test) setMargin(gate *schemas.Check, measured []int) {
	for _, index := range measured {
		limit, _ := t.limitOf(index, t.bestWith[index])
		if limit == 0 {
			continue
		}
		figure := t.best[index].figure
		margin := figure/limit - 1
		if t.Test.Latency() {
			margin = -margin
		}
		// A port that lags its rail may still meet the limit, and its gate must not read as a missed limit.
		if gate.Status == schemas.Failed && margin >= 0 {
			continue
		}
		if gate.Margin == nil || margin < *gate.Margin {
			gate.Limit = &limit
			gate.Measured = &figure
			gate.Margin = &margin
			gate.Unit = t.Test.Unit()
		}
	}
}

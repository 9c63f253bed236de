package check

import (
	"fmt"
	"slices"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

// These limits keep run.json small when a check fails on a thousand nodes, in each of many cases.
const (
	maxSentences = 50
	maxFindings  = 256
)

// Findings collects one check's evidence over all nodes. The zero value is ready to use.
type Findings struct {
	// Nodes is how many nodes the check covers. If it is set, a check that
	// could not be made on some of them says on how many it passed.
	Nodes int
	// OneNode says that the check is one of a single node's own. Only its faults then name
	// the node, so that a report can show the same note on many nodes as one.
	OneNode bool

	failed, unknown, noted []schemas.Finding
}

// Fail records a fault.
func (f *Findings) Fail(finding schemas.Finding) { f.failed = append(f.failed, finding) }

// Failf records a fault that is known only as a sentence, such as an error or a line of a log.
func (f *Findings) Failf(node, format string, args ...any) { f.Fail(sentence(node, format, args...)) }

// Unknownf records that a node could not be looked at.
func (f *Findings) Unknownf(node, format string, args ...any) {
	f.unknown = append(f.unknown, sentence(node, format, args...))
}

// Note records something that is odd but fails nothing.
func (f *Findings) Note(finding schemas.Finding) { f.noted = append(f.noted, finding) }

// Notef is Note for a bare sentence.
func (f *Findings) Notef(node, format string, args ...any) { f.Note(sentence(node, format, args...)) }

// failOrNote records a fault if fails is true, and otherwise a note.
func (f *Findings) failOrNote(fails bool, finding schemas.Finding) {
	if fails {
		f.Fail(finding)
	} else {
		f.Note(finding)
	}
}

func sentence(node, format string, args ...any) schemas.Finding {
	return schemas.Finding{Node: node, Found: fmt.Sprintf(format, args...)}
}

// Check sums up the findings. It passes, with the given evidence, only if every node was looked at.
func (f *Findings) Check(name schemas.CheckName, evidence string) schemas.Check {
	check := schemas.Check{Name: name, Status: schemas.Passed, Reason: evidence, Notes: f.remarks(f.noted)}
	switch {
	case len(f.failed) > 0:
		check.Status = schemas.Failed
		check.Reason = strings.Join(sentences(f.failed), "\n")
		check.Nodes = nodesOf(f.failed)
		check.Findings = recorded(f.failed, len(check.Nodes))
	case len(f.unknown) > 0:
		check.Status = schemas.NotChecked
		check.Reason = strings.Join(f.remarks(f.unknown), "\n")
		check.PassedNodes = max(0, f.Nodes-len(nodesOf(f.unknown)))
	}
	return check
}

// remarks words findings that are no faults.
func (f *Findings) remarks(findings []schemas.Finding) []string {
	if !f.OneNode {
		return sentences(findings)
	}
	var texts []string
	for _, finding := range findings[:min(len(findings), maxSentences)] {
		texts = append(texts, finding.Text())
	}
	return texts
}

func nodesOf(findings []schemas.Finding) []string {
	var nodes []string
	for _, finding := range findings {
		nodes = append(nodes, finding.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// A repeat is a finding's text on one node.
type repeat struct{ node, text string }

// merged has one finding for each text, with the further nodes that have it in SameOn.
func merged(findings []schemas.Finding) []schemas.Finding {
	var result []schemas.Finding
	index := map[string]int{}
	seen := map[repeat]bool{}
	for _, finding := range findings {
		text := finding.Text()
		i, known := index[text]
		switch {
		case !known:
			index[text] = len(result)
			result = append(result, finding)
		case !seen[repeat{finding.Node, text}]:
			result[i].SameOn = append(result[i].SameOn, finding.Node)
		}
		seen[repeat{finding.Node, text}] = true
	}
	return result
}

// sentences words the findings. Nodes with the same finding share a sentence.
func sentences(findings []schemas.Finding) []string {
	all := merged(findings)
	var texts []string
	for _, finding := range all[:min(len(all), maxSentences)] {
		nodes := append([]string{finding.Node}, finding.SameOn...)
		text := finding.Text()
		// Such a sentence has one node for its subject.
		if verb, _, _ := strings.Cut(text, " "); len(nodes) > 1 && slices.Contains([]string{"is", "has", "shows"}, verb) {
			text = "each " + text
		}
		texts = append(texts, nodeList(nodes)+": "+text)
	}
	if len(all) > maxSentences {
		texts = append(texts, "and "+words.Count(len(all)-maxSentences, "more finding"))
	}
	return texts
}

// nodeList leaves nodes out only if even their ranges are too long, since a check may have many sentences.
func nodeList(nodes []string) string {
	const maxItems, maxRangeBytes = 8, 120
	if ranges := words.Nodes(nodes); len(ranges) <= maxRangeBytes {
		return ranges
	}
	return words.Some(nodes, maxItems)
}

// recorded picks the findings for run.json. Each faulty node gets an equal part of the room, and at least one finding.
func recorded(findings []schemas.Finding, faultyNodes int) []schemas.Finding {
	room := max(1, maxFindings/faultyNodes)
	var kept []schemas.Finding
	counts := map[string]int{}
	seen := map[repeat]bool{}
	for _, finding := range findings {
		key := repeat{finding.Node, finding.Text()}
		if counts[finding.Node] < room && !seen[key] {
			seen[key] = true
			counts[finding.Node]++
			kept = append(kept, finding)
		}
	}
	if faultyNodes > maxFindings {
		return merged(kept)
	}
	return kept
}

// FindingsFor words what a check found wrong with one node.
func FindingsFor(check schemas.Check, node string) []string {
	var texts []string
	for _, finding := range check.Findings {
		if finding.Node == node || slices.Contains(finding.SameOn, node) {
			texts = append(texts, fmt.Sprintf("%s: %s", check.Name, words.FirstLine(finding.Text())))
		}
	}
	return texts
}

// majority returns the most common value and its count. Of equally common values it takes the first.
func majority[T comparable](values []T) (common T, count int) {
	counts := map[T]int{}
	for _, value := range values {
		counts[value]++
	}
	for _, value := range values {
		if counts[value] > count {
			common = value
			count = counts[value]
		}
	}
	return common, count
}

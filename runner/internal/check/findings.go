// Package check judges the nodes: before a run, and around each case. It does no I/O.
package check

import (
	"fmt"
	"slices"
	"strings"

	"muster/schemas"
)

// Findings collect one check's evidence over all nodes. Nodes with the same
// finding share a sentence.
type Findings struct {
	failed, unknown, noted byText
}

type byText struct {
	texts []string
	nodes map[string][]string
}

func (b *byText) add(node, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if b.nodes == nil {
		b.nodes = map[string][]string{}
	}
	if b.nodes[text] == nil {
		b.texts = append(b.texts, text)
	}
	if nodes := b.nodes[text]; len(nodes) == 0 || nodes[len(nodes)-1] != node {
		b.nodes[text] = append(nodes, node)
	}
}

func (b *byText) sentences() []string {
	const mostSentences, mostNodes = 50, 8
	var sentences []string
	for _, text := range b.texts[:min(len(b.texts), mostSentences)] {
		nodes := b.nodes[text]
		who := strings.Join(nodes[:min(len(nodes), mostNodes)], ", ")
		if len(nodes) > mostNodes {
			who += fmt.Sprintf(" and %d more", len(nodes)-mostNodes)
		}
		sentences = append(sentences, who+": "+text)
	}
	if len(b.texts) > mostSentences {
		sentences = append(sentences, fmt.Sprintf("and %d more findings", len(b.texts)-mostSentences))
	}
	return sentences
}

// Concerning picks what a failed check says of one of its nodes.
func Concerning(check schemas.Check, node string) []string {
	var own []string
	for sentence := range strings.Lines(check.Reason) {
		if who, text, _ := strings.Cut(sentence, ": "); slices.Contains(strings.Split(who, ", "), node) {
			own = append(own, fmt.Sprintf("%s: %s", check.Name, strings.TrimSpace(text)))
		}
	}
	if own == nil {
		return []string{fmt.Sprintf("%s: failed, as it did on other nodes", check.Name)}
	}
	return own
}

// Failf records a problem.
func (f *Findings) Failf(node, format string, args ...any) { f.failed.add(node, format, args...) }

// Unknownf records that a node could not be looked at.
func (f *Findings) Unknownf(node, format string, args ...any) { f.unknown.add(node, format, args...) }

func (f *Findings) notef(node, format string, args ...any) { f.noted.add(node, format, args...) }

// Check sums up. It passes, with the given evidence, only if every node was looked at.
func (f *Findings) Check(name schemas.CheckName, evidence string) schemas.Check {
	check := schemas.Check{Name: name, Status: schemas.Passed, Reason: evidence, Notes: f.noted.sentences()}
	switch {
	case len(f.failed.texts) > 0:
		check.Status, check.Reason = schemas.Failed, strings.Join(f.failed.sentences(), "\n")
		for _, text := range f.failed.texts {
			check.Nodes = append(check.Nodes, f.failed.nodes[text]...)
		}
		slices.Sort(check.Nodes)
		check.Nodes = slices.Compact(check.Nodes)
	case len(f.unknown.texts) > 0:
		check.Status, check.Reason = schemas.NotChecked, strings.Join(f.unknown.sentences(), "\n")
	}
	return check
}

func notChecked(name schemas.CheckName, reason string) schemas.Check {
	return schemas.Check{Name: name, Status: schemas.NotChecked, Reason: reason}
}

// enforce applies the config's wishes, and records that it did.
func enforce(policy schemas.ChecksConfig, checks ...schemas.Check) []schemas.Check {
	for i := range checks {
		c := &checks[i]
		c.Ignored = slices.Contains(policy.Ignore, schemas.HealthCheck(c.Name))
		// To ask for a transport or a rate is to ask for it to be shown.
		c.Required = !c.Ignored && (slices.Contains(policy.Require, schemas.HealthCheck(c.Name)) ||
			c.Name == schemas.CheckTransport && policy.Transport != "" || c.Name == schemas.CheckRDMAPorts && policy.RDMARateGbps > 0)
		switch {
		case c.Ignored && c.Status == schemas.Failed:
			c.Status, c.Reason = schemas.NotChecked, "the config ignores this check, which found: "+c.Reason
		case c.Required && c.Status == schemas.NotChecked:
			c.Status, c.Reason = schemas.Failed, "the config requires this check, which could not be made: "+c.Reason
		}
	}
	return checks
}

// majority returns the most common value; of equally common ones, the first.
func majority[T comparable](values []T) (common T, count int) {
	counts := map[T]int{}
	for _, value := range values {
		counts[value]++
	}
	for _, value := range values {
		if counts[value] > count {
			common, count = value, counts[value]
		}
	}
	return common, count
}

package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"muster/schemas"
)

// Majority holds each node to the others, and returns its check. A fact with an
// expectation is left to that, so that a config can allow nodes to differ.
func (c *Cluster) Majority(nodes []schemas.NodeAudit, expectations schemas.Expectations) []schemas.Check {
	differences := make([]Findings, len(nodes))
	models := modelsOf(nodes)
	for _, fact := range schemas.AuditedFacts() {
		_, expected := expectations[schemas.FactName(fact.Name)]
		if !expected && fact.Audited.Role != schemas.Reading {
			compareFact(fact, nodes, models, differences)
		}
	}
	checks := make([]schemas.Check, len(nodes))
	for i, node := range nodes {
		in := input{Cluster: c, audited: &Audited{NodeAudit: node, differences: &differences[i]}, auditedNodes: len(nodes)}
		checks[i] = judgeAll(in, afterAudits)[0]
	}
	return checks
}

func aloneInAudit(in input) string {
	if in.auditedNodes < 2 {
		return "there is no other node to compare with"
	}
	return ""
}

func auditMajority(in input, f *Findings) string {
	f.failed = in.audited.differences.failed
	f.noted = in.audited.differences.noted
	return "the node has at least the capacities of most nodes with its GPU model"
}

// modelsOf gives each node's model of GPU. A node that shows none counts as one of the most common kind.
func modelsOf(nodes []schemas.NodeAudit) []string {
	models := make([]string, len(nodes))
	for i, node := range nodes {
		for _, gpu := range node.GPUs {
			models[i] = cmp.Or(models[i], gpu.Model)
		}
	}
	usual, _ := majority(slices.DeleteFunc(slices.Clone(models), func(model string) bool { return model == "" }))
	for i := range models {
		models[i] = cmp.Or(models[i], usual)
	}
	return models
}

// A norm is the value that most of some peers have.
type norm struct {
	text           string
	holders, peers int
}

// compareFact compares the nodes that have the same model of GPU, since a cluster may have nodes of several kinds.
func compareFact(fact schemas.NodeFact, nodes []schemas.NodeAudit, models []string, differences []Findings) {
	peerOf := func(node int, value schemas.FactValue) [2]string {
		if fact.Name == "gpu_model" {
			return [2]string{"", value.Peer}
		}
		return [2]string{models[node], value.Peer}
	}
	values := make([][]schemas.FactValue, len(nodes))
	texts := map[[2]string][]string{}
	for i, node := range nodes {
		for _, value := range fact.Audited.Values(node.Audit) {
			value.Text = fact.Audited.EssenceOf(value.Text)
			if value.Text != "" {
				values[i] = append(values[i], value)
				texts[peerOf(i, value)] = append(texts[peerOf(i, value)], value.Text)
			}
		}
	}
	norms := map[[2]string]norm{}
	for peer, all := range texts {
		norms[peer] = normOf(fact.Audited, all)
	}
	for i, node := range nodes {
		odd := slices.DeleteFunc(values[i], func(value schemas.FactValue) bool {
			return fact.Audited.Alike(value.Text, norms[peerOf(i, value)].text)
		})
		for _, same := range byText(odd) {
			isFault := func(value schemas.FactValue) bool { return norms[peerOf(i, value)].faults(fact.Audited, value.Text) }
			shown := same[max(0, slices.IndexFunc(same, isFault))]
			differences[i].failOrNote(isFault(shown), norms[peerOf(i, shown)].finding(node.Node, fact, same))
		}
	}
}

func figure(text string) float64 {
	number, _ := strconv.ParseFloat(text, 64)
	return number
}

func isFigure(kind schemas.FactType) bool {
	return kind == schemas.NumberFact || kind == schemas.SizeFact
}

// normOf takes the higher of two figures that are equally common. Sizes are seldom exactly equal, so it takes their median.
func normOf(fact schemas.AuditedFact, texts []string) norm {
	if isFigure(fact.Type) {
		slices.SortFunc(texts, func(a, b string) int { return cmp.Compare(figure(b), figure(a)) })
	}
	n := norm{peers: len(texts)}
	n.text, _ = majority(texts)
	if fact.Type == schemas.SizeFact {
		n.text = texts[(len(texts)-1)/2]
	}
	for _, text := range texts {
		if fact.Alike(text, n.text) {
			n.holders++
		}
	}
	return n
}

// faults reports whether a value that differs from the norm fails its node. Of
// two halves, the one with the lower figure does. Between two modes a tie cannot decide.
func (n norm) faults(fact schemas.AuditedFact, text string) bool {
	switch {
	case fact.Role != schemas.Capacity:
		return false
	case isFigure(fact.Type):
		return 2*n.holders >= n.peers && figure(text) < figure(n.text)
	default:
		return 2*n.holders > n.peers
	}
}

func (n norm) finding(node string, fact schemas.NodeFact, values []schemas.FactValue) schemas.Finding {
	found, usual := fact.Audited.Contrast(values[0].Text, n.text)
	subject := factSubject(fact, values)
	return schemas.Finding{
		Node: node, Subject: subject, Expected: usual, Found: found,
		Message: fmt.Sprintf("%s is %s, but %s on %d of %d nodes", subject, found, usual, n.holders, n.peers),
	}
}

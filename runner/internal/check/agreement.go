package check

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
)

// A comparison holds one value of each node against the value that most nodes have.
type comparison struct {
	// subject goes into the finding, and noun into its sentence.
	subject, noun string
	// mustAgree says that a different value is a fault. Otherwise it is a note.
	mustAgree bool
	value     func(Node) string
}

// oddOnesOut reports each node whose value is not the most common, and returns the most common.
func oddOnesOut(f *Findings, nodes []Node, c comparison) string {
	values := make([]string, len(nodes))
	for i, n := range nodes {
		values[i] = c.value(n)
	}
	common, count := majority(values)
	example := slices.Index(values, common)
	for i, n := range nodes {
		if values[i] != common {
			f.failOrNote(c.mustAgree, schemas.Finding{
				Node: n.Name, Subject: c.subject, Expected: common, Found: values[i],
				Message: fmt.Sprintf("%s is %s, but %s on %d of %d nodes, such as %s",
					c.noun, values[i], common, count, len(nodes), nodes[example].Name),
			})
		}
	}
	return common
}

// compareFacts compares the facts that the table of facts gives to a check, and returns its evidence.
func compareFacts(f *Findings, nodes []Node, name schemas.CheckName) (evidence string) {
	for _, fact := range schemas.NodeFacts() {
		if fact.Check != name {
			continue
		}
		read := func(n Node) string { return cmp.Or(fact.Read(n.Inventory()), "none") }
		common := oddOnesOut(f, nodes, comparison{fact.Name, fact.Noun, fact.MustAgree, read})
		if fact.Evidence {
			evidence = common
		}
	}
	return evidence
}

func library(in input, f *Findings) string {
	return compareFacts(f, in.started(f), schemas.CheckLibrary)
}

func driver(in input, f *Findings) string {
	return compareFacts(f, in.started(f), schemas.CheckDriver)
}

func gpuModel(in input, f *Findings) string {
	return compareFacts(f, in.started(f), schemas.CheckGPUModel)
}

// byScript groups the nodes among which a variable should agree. A node for which
// the cluster file sets the variable, or names another env script, is meant to differ.
func byScript(nodes []Node, name schemas.Variable) [][]Node {
	var groups [][]Node
	index := map[schemas.Path]int{}
	for _, n := range nodes {
		if _, declared := n.Env[name]; declared {
			continue
		}
		i, seen := index[n.EnvScript]
		if !seen {
			i = len(groups)
			index[n.EnvScript] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], n)
	}
	return groups
}

package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
)

// shownFacts are those that the inventory lists.
func shownFacts() []schemas.NodeFact {
	return filter(schemas.NodeFacts(), func(fact schemas.NodeFact) bool { return fact.Label != "" })
}

func gpuModels(n schemas.Inventory) string {
	facts := schemas.NodeFacts()
	return facts[slices.IndexFunc(facts, func(fact schemas.NodeFact) bool { return fact.Name == "gpus" })].Read(n)
}

// A difference is how one node departs from most.
type difference struct{ node, what, own, common string }

// compareNodes gives what most nodes have, and where the others differ.
func (v *view) compareNodes() (common doc.Facts, differences []difference) {
	facts := shownFacts()
	var known []schemas.Inventory
	for _, n := range v.Cluster.Nodes {
		if slices.ContainsFunc(facts, func(fact schemas.NodeFact) bool { return fact.Read(n) != "" }) {
			known = append(known, n)
		} else {
			differences = append(differences, difference{n.Name, "Inventory", "not reported", "reported"})
		}
	}
	if len(known) == 0 {
		return nil, nil
	}
	for _, fact := range facts {
		groups := groupBy(known, fact.Read)
		slices.SortStableFunc(groups, func(a, b bucket[string, schemas.Inventory]) int { return len(b.items) - len(a.items) })
		count := when(len(groups) > 1, fmt.Sprintf("on %d of %d nodes", len(groups[0].items), len(v.Cluster.Nodes)))
		common = append(common, doc.Fact{Label: fact.Label, Text: groups[0].key, Note: count})
		for _, odd := range groups[1:] {
			for _, n := range odd.items {
				differences = append(differences, difference{n.Name, fact.Label, cmp.Or(odd.key, "none"), cmp.Or(groups[0].key, "none")})
			}
		}
	}
	return common, append(differences, v.environmentDifferences()...)
}

func (v *view) environmentDifferences() (differences []difference) {
	env := v.Environment
	for _, d := range env.Differences {
		if own := scriptFile(d.EnvScript, d.EnvScriptSHA256); own != "" {
			common := cmp.Or(scriptFile(env.EnvScript, env.EnvScriptSHA256), "none")
			differences = append(differences, difference{d.Node, "Env script", own, common})
		}
		for _, name := range append(slices.Sorted(maps.Keys(d.Set)), d.Unset...) {
			differences = append(differences, difference{d.Node, string(name), variable(d.Set, name), variable(env.CapturedVars, name)})
		}
	}
	return differences
}

func scriptFile(path, hash string) string {
	return joined(", ", path, when(hash != "", fmt.Sprintf("sha256 %.12s", hash)))
}

func variable(env schemas.Env, name schemas.Variable) string {
	if _, set := env[name]; !set {
		return "not set"
	}
	return cmp.Or(env.Shown(name), "empty")
}

func (v *view) inventoryBlocks() []doc.Block {
	if len(v.Cluster.Nodes) == 0 {
		return nil
	}
	common, differences := v.compareNodes()
	table := doc.Table{Columns: []doc.Column{
		{Title: "Nodes", Kind: doc.Name}, {Title: "Differ in", Kind: doc.Name},
		{Title: "They have", Kind: doc.Name}, {Title: "Most have", Kind: doc.Name},
	}}
	for _, same := range groupBy(differences, func(d difference) difference { return difference{"", d.what, d.own, d.common} }) {
		table.Add(doc.Cells(hosts(each(same.items, func(d difference) string { return d.node })), same.key.what, same.key.own, same.key.common))
	}
	var comparison doc.Block = table
	if len(differences) == 0 {
		comparison = doc.Paragraph("The nodes agree in all that is listed above" + when(v.Imported == nil, ", and in their recorded variables") + ".")
	}
	// An import knows only the nodes' names.
	var nodes doc.Block = doc.Paragraph(hosts(v.Cluster.SelectedNodes))
	if v.Imported == nil {
		nodes = v.nodeTable(differences)
	}
	return slices.Concat([]doc.Block{common},
		titled(len(common) > 0 && len(v.Cluster.Nodes) > 1, "Differences between nodes", comparison),
		titled(true, "Nodes", nodes))
}

// nodeTable has the nodes that failed or differ first.
func (v *view) nodeTable(differences []difference) doc.Table {
	odd := map[string][]string{}
	for _, d := range differences {
		odd[d.node] = append(odd[d.node], d.what)
	}
	results := map[string]doc.Cell{}
	for _, n := range v.nodes {
		results[n.name] = n.statusCell()
	}
	table := doc.Table{Columns: []doc.Column{
		{Title: "Node", Kind: doc.Name}, {Title: "Result"}, {Title: "Ranks"}, {Title: "Address", Kind: doc.Name},
		{Title: "Host name", Kind: doc.Name}, {Title: "Rack", Kind: doc.Name}, {Title: "Differs in", Kind: doc.Name},
	}}
	per := v.Topology.RanksPerNode
	for _, isOdd := range []bool{true, false} {
		for i, n := range v.Cluster.Nodes {
			if (len(odd[n.Name]) > 0 || results[n.Name].Tone == doc.Bad) != isOdd {
				continue
			}
			// In an acceptance, a node's ranks differ from unit to unit.
			ranks := when(per > 0 && !v.acceptance, fmt.Sprint(i*per)+when(per > 1, fmt.Sprint("-", (i+1)*per-1)))
			table.Add([]doc.Cell{{Text: n.Name}, results[n.Name]}, doc.Cells(
				ranks, when(n.Host != n.Name, n.Host), when(n.Hostname != n.Name, n.Hostname), n.Rack, strings.Join(odd[n.Name], ", ")))
		}
	}
	return table
}

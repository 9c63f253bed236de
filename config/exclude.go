package config

import (
	"muster/schemas"
	"muster/schemas/words"
)

// Exclusion names nodes to leave out.
type Exclusion struct {
	// Each of Lists is a node's name, or a list of names or hosts such as "gpu[03,07],spare".
	Lists []string
	// Shrink lets the run go ahead on fewer nodes if there are not enough spares.
	Shrink bool
}

// excludeNodes takes nodes out of the cluster, and returns the document of the list, if any.
func excludeNodes(d *document, setup *Setup, exclusion Exclusion) *document {
	list := newDocument("--exclude")
	switch {
	case len(exclusion.Lists) == 0 && exclusion.Shrink:
		list.failf("", "is missing, so --shrink has nothing to do; name the nodes to leave out")
	case len(exclusion.Lists) == 0:
	case setup.Cluster == nil:
		list.failf("", "needs the nodes of a valid --cluster or --hosts to take them from")
	default:
		out := findNodes(list, setup.Cluster.Nodes, exclusion.Lists)
		// checkRun and checkNodeCount report what is wrong with the config as it stands.
		run := setup.Config.Run
		if len(list.problems) == 0 && d.sound(numRanksPath, ranksPerNodePath) && run.NumRanks%run.RanksPerNode == 0 && run.NumRanks/run.RanksPerNode <= len(setup.Cluster.Nodes) {
			leaveOut(list, setup, out, exclusion.Shrink)
		}
	}
	return list
}

// findNodes returns the names of the nodes that the lists mean. A word that means
// none is a mistake, since the node that was meant would stay in the run.
func findNodes(d *document, nodes []schemas.Node, lists []string) map[string]bool {
	var names []string
	meanings := map[string][]string{}
	for _, node := range nodes {
		names, meanings[node.Host] = append(names, node.Name), append(meanings[node.Host], node.Name)
	}
	for _, name := range names {
		meanings[name] = []string{name}
	}

	found := map[string]bool{}
	for _, list := range lists {
		// A name may hold what would split a list.
		wanted := []string{list}
		if meanings[list] == nil {
			var err error
			if wanted, err = expandHosts(list, maxNodes); err != nil {
				d.failf("", "%v", err)
			}
		}
		for _, word := range wanted {
			for _, name := range meanings[word] {
				found[name] = true
			}
			if meanings[word] == nil && len(d.problems) <= maxShown {
				remedy := "give its name or host as the cluster has it"
				if meant := nearest(word, names); meant != "" {
					remedy = "did you mean `" + meant + "`?"
				}
				d.failf("", "there is no node %q; %s", word, remedy)
			}
		}
	}
	return found
}

func leaveOut(d *document, setup *Setup, out map[string]bool, shrink bool) {
	run := &setup.Config.Run
	needed, record := run.NumRanks/run.RanksPerNode, &schemas.Exclusion{}
	var left []schemas.Node
	for i, node := range setup.Cluster.Nodes {
		if out[node.Name] {
			record.Nodes = append(record.Nodes, node.Name)
			continue
		}
		if i >= needed && len(left) < needed {
			record.Spares = append(record.Spares, node.Name)
		}
		left = append(left, node)
	}
	switch {
	case len(left) == 0:
		d.failf("", "leaves no node; exclude fewer")
		return
	case len(left) < needed && !shrink:
		d.failf("", "leaves %s, but %d ranks at %d per node need %d; add spares at the end of the cluster's nodes, or give --shrink to run on those that are left",
			words.Count(len(left), "node"), run.NumRanks, run.RanksPerNode, needed)
		return
	case len(left) < needed:
		record.ShrunkFrom = &schemas.Topology{NumRanks: run.NumRanks, RanksPerNode: run.RanksPerNode, RequiredNodes: needed}
		run.NumRanks = len(left) * run.RanksPerNode
	}
	setup.Cluster.Nodes, setup.Exclusion = left, record
}

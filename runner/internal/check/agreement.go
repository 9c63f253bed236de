package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"muster/schemas"
)

// mustAgree are the variables that make ranks plan a collective differently, and then wait for each other for ever.
var mustAgree = []schemas.Variable{
	"NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_NTHREADS", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS",
	"NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_NCHANNELS_PER_NET_PEER", "NCCL_P2P_NET_CHUNKSIZE", "NCCL_CROSS_NIC",
	"NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_TUNER_PLUGIN", "NCCL_IB_DISABLE", "NCCL_IB_QPS_PER_CONNECTION", "NCCL_IB_SPLIT_DATA_ON_QPS",
	"NCCL_PXN_DISABLE", "NCCL_COLLNET_ENABLE", "NCCL_NVLS_ENABLE", "NCCL_RUNTIME_CONNECT", "RCCL_MSCCL_ENABLE", "RCCL_MSCCLPP_ENABLE",
}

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

func netPlugin(in input, f *Findings) string {
	nodes := in.started(f)
	presence := func(n Node) string {
		if n.Ranks[0].Software.NetPlugin == nil {
			return "missing"
		}
		return "present"
	}
	for _, group := range byScript(nodes, "NCCL_NET_PLUGIN") {
		oddOnesOut(f, group, comparison{"net_plugin", "the net plugin", true, presence})
	}
	return compareFacts(f, nodes, schemas.CheckNetPlugin)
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

func variables(in input, f *Findings) string {
	nodes := in.started(f)
	names := map[schemas.Variable]bool{}
	for _, n := range nodes {
		for name := range n.Info.Vars {
			names[name] = true
		}
		for name := range n.Ranks[0].Software.LibraryConf {
			names[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if _, overridden := in.caseEnv[name]; overridden {
			continue
		}
		value := func(n Node) string {
			value, set := n.setting(name)
			if !set {
				return "not set"
			}
			return fmt.Sprintf("%q", value)
		}
		for _, group := range byScript(nodes, name) {
			oddOnesOut(f, group, comparison{string(name), string(name), slices.Contains(mustAgree, name), value})
		}
	}
	return "the variables that must agree do, but for declared differences"
}

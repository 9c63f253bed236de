package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/node/backend"
	"muster/schemas"
	"muster/schemas/words"
)

const (
	pluginVariable  = "NCCL_NET_PLUGIN"
	preloadVariable = "LD_PRELOAD"
)

// namedPlugin is the file or list of files that the variables ask the library to load, or "".
func (in input) namedPlugin(n Node) string {
	name := in.settingsOf(n)(pluginVariable)
	if strings.EqualFold(name, "none") || strings.EqualFold(name, "STATIC_PLUGIN") {
		return ""
	}
	return name
}

// startedAsJudged reports whether the ranks have the value of a variable that the
// check is about. They may not in the preflight, which starts them with the first case's variables.
func (in input) startedAsJudged(n Node, name schemas.Variable) bool {
	return n.settings(n.RankEnv)(name) == in.settingsOf(n)(name)
}

func netPlugin(in input, f *Findings) string {
	nodes := in.started(f)
	presence := func(n Node) string {
		if n.Ranks[0].Software.NetPlugin == nil {
			return "missing"
		}
		return "present"
	}
	// Where a node names a plugin that it lacks, the nodes that have it are not at fault, even if they are fewer.
	var others []Node
	for _, n := range nodes {
		if in.startedAsJudged(n, preloadVariable) {
			judgePreloads(f, n)
		}
		// The library goes on to a list's next file, which only the check after the case can see.
		name := in.namedPlugin(n)
		namesOne := name != "" && !strings.Contains(name, ",") && in.startedAsJudged(n, pluginVariable)
		if namesOne && n.Ranks[0].Software.NetPlugin == nil {
			f.Fail(schemas.Finding{
				Node: n.Name, Subject: name, Expected: "present", Found: "missing",
				Message: fmt.Sprintf("%s names %s, which was not found; add its directory to LD_LIBRARY_PATH", pluginVariable, name),
			})
		} else {
			others = append(others, n)
		}
	}
	for _, group := range byScript(others, pluginVariable) {
		oddOnesOut(f, group, comparison{subject: "net_plugin", noun: "the net plugin", mustAgree: true, value: presence})
	}
	return compareFacts(f, nodes, schemas.CheckNetPlugin)
}

func judgePreloads(f *Findings, n Node) {
	for _, file := range n.Ranks[0].MissingPreloads {
		f.Fail(schemas.Finding{
			Node: n.Name, Subject: file, Expected: "loaded", Found: "not loaded",
			Message: fmt.Sprintf("%s names %s, which the loader could not load, and ignored", preloadVariable, file),
		})
	}
}

// namesFiles reports whether any node's variables ask for a plugin, or for a preload that is missing.
func namesFiles(in input) bool {
	return in.Needs.Library && !in.onHost() && slices.ContainsFunc(in.Nodes, func(n Node) bool {
		return n.Info != nil && len(n.Ranks) > 0 && (in.namedPlugin(n) != "" || len(n.Ranks[0].MissingPreloads) > 0)
	})
}

// loadedPlugin looks at what the ranks had mapped once they had a communicator.
// The library falls back on its own transports without a word when a plugin does not load or start.
func loadedPlugin(in input, f *Findings) string {
	for i, n := range in.Nodes {
		if n.Info == nil || len(n.Ranks) == 0 {
			f.Unknownf(n.Name, "did not get this far")
			continue
		}
		judgePreloads(f, n)
		facts := in.after[i].Library
		name := in.namedPlugin(n)
		switch {
		case name == "":
		case !facts.PluginKnown:
			f.Unknownf(n.Name, "did not report which plugin its ranks loaded")
		case facts.NetPlugin == nil:
			f.Fail(schemas.Finding{
				Node: n.Name, Subject: name, Expected: "loaded", Found: "not loaded",
				Message: fmt.Sprintf("%s names %s, which the library did not load; NCCL_DEBUG=INFO shows why", pluginVariable, name),
			})
		}
	}
	return "every rank loaded the plugin that " + pluginVariable + " names"
}

func hasWarnings(in input) bool {
	return slices.ContainsFunc(in.after, func(h PostCaseHealth) bool { return len(h.Library.Warnings) > 0 })
}

// libraryWarnings only notes them, since the library warns of harmless things too, and a real error fails the case anyway.
func libraryWarnings(in input, f *Findings) string {
	for i, n := range in.Nodes {
		for _, warning := range in.after[i].Library.Warnings {
			f.Notef(n.Name, "the library warns: %s", warning)
		}
	}
	return "the library logged warnings, which alone do not fail a case"
}

// isRDMA reports whether a network, by the library's name for it, moves its data by RDMA on a node.
func isRDMA(network string, n Node) bool {
	name := strings.ToLower(network)
	startsWith := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case slices.Contains([]string{"ib", "ib-cast", "rocm-ib", "anp", "rccl-anp", "aws libfabric"}, name):
		return true
	// NVIDIA's plugin has the second name until its init, and the library copies the name before that.
	case startsWith("ibext") || startsWith("nccl rdma plugin"):
		return true
	// These also run over TCP, which they must on a node without an RDMA port.
	case startsWith("ucx") || name == "libfabric":
		return n.Info != nil && slices.ContainsFunc(n.Info.NICs, func(nic schemas.NIC) bool { return nic.State == "ACTIVE" })
	default:
		return false
	}
}

func withoutTransport(in input) string {
	told := slices.ContainsFunc(in.after, func(h PostCaseHealth) bool { return len(h.Library.Networks) > 0 })
	if in.Config.Checks.Transport == "" && (in.onHost() || !told) {
		return "checks.transport is not set"
	}
	return ""
}

func transport(in input, f *Findings) string {
	wanted := in.Config.Checks.Transport
	chosen := map[string]string{}
	var told []Node
	for i, n := range in.Nodes {
		networks := in.after[i].Library.Networks
		if len(networks) == 0 {
			f.Unknownf(n.Name, "the library did not log its network, as when NCCL_DEBUG_FILE takes the log elsewhere")
			continue
		}
		told = append(told, n)
		chosen[n.Name] = strings.Join(networks, " and ")
		for _, network := range networks {
			if wanted != "" && !strings.EqualFold(network, wanted) && (!strings.EqualFold(wanted, "rdma") || !isRDMA(network, n)) {
				f.Fail(schemas.Finding{
					Node: n.Name, Subject: "network", Expected: wanted, Found: network,
					Message: fmt.Sprintf("the library chose %s, not %s; NCCL_DEBUG=INFO shows why", network, wanted),
				})
			}
		}
		if len(in.Nodes) > 1 {
			noteSlowPath(f, n, networks, in.after[i].Library, wanted == "" && n.Info != nil && len(in.portsInUse(n)) > 0)
		}
	}
	common := oddOnesOut(f, told, comparison{subject: "network", noun: "the network", value: func(n Node) string { return chosen[n.Name] }})
	if wanted == "" {
		return "the library chose " + common + "; checks.transport asks for no particular network"
	}
	return "every rank chose " + wanted
}

// noteSlowPath notes the choices with which a healthy fabric gives poor figures. Sockets never have GPUDirect.
func noteSlowPath(f *Findings, n Node, networks []string, facts backend.LibraryFacts, couldUseRDMA bool) {
	onSockets := slices.Equal(networks, []string{"Socket"})
	switch {
	case onSockets && couldUseRDMA:
		f.Notef(n.Name, "the library chose Socket, although the node has active RDMA ports; NCCL_DEBUG=INFO shows why")
	case !onSockets && facts.GPUDirect == backend.GPUDirectOff:
		const maxDevices = 8
		f.Notef(n.Name, "GPUDirect RDMA is off for %s, so data goes through host memory; check the peer-memory module or dma-buf",
			cmp.Or(words.Some(facts.NoGPUDirect, maxDevices), "its NICs"))
	}
}

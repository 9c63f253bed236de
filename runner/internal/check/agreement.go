package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"muster/schemas"
)

// mustAgree are the variables that make ranks plan a collective differently, and then wait for each other for ever.
var mustAgree = []schemas.Variable{
	"NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_NTHREADS", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS",
	"NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_NCHANNELS_PER_NET_PEER", "NCCL_P2P_NET_CHUNKSIZE", "NCCL_CROSS_NIC",
	"NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_TUNER_PLUGIN", "NCCL_IB_DISABLE", "NCCL_IB_QPS_PER_CONNECTION", "NCCL_IB_SPLIT_DATA_ON_QPS",
	"NCCL_PXN_DISABLE", "NCCL_COLLNET_ENABLE", "NCCL_NVLS_ENABLE", "NCCL_RUNTIME_CONNECT", "RCCL_MSCCL_ENABLE", "RCCL_MSCCLPP_ENABLE",
}

// Agreement compares the nodes' ranks, which were started with the given case variables.
func (c *Cluster) Agreement(caseEnv schemas.Env) []schemas.Check {
	return enforce(c.Config.Checks, c.library(), c.driver(), c.netPlugin(), c.gpuModel(), c.variables(caseEnv))
}

// oddOnesOut reports each node whose value is not the most common, which it returns.
func oddOnesOut(nodes []Node, report func(node, format string, args ...any), what string, value func(Node) string) string {
	values := make([]string, len(nodes))
	for i, n := range nodes {
		values[i] = value(n)
	}
	common, count := majority(values)
	for i, n := range nodes {
		if values[i] != common {
			report(n.Name, "%s is %s, but %s on %d of %d nodes, such as %s", what, values[i], common, count, len(nodes), nodes[slices.Index(values, common)].Name)
		}
	}
	return common
}

// compare makes a check of the GPU software; judge returns what most nodes have.
func (c *Cluster) compare(name schemas.CheckName, judge func(*Findings, []Node) string) schemas.Check {
	if c.onHost() {
		return notChecked(name, onHostBackend)
	}
	var f Findings
	common := judge(&f, c.started(&f))
	return f.Check(name, common)
}

func fileIdentity(file *schemas.Library) string {
	if file == nil {
		return "none"
	}
	return fmt.Sprintf("%s (%d bytes, build %.12s)", file.Path, file.Bytes, file.BuildID)
}

func (c *Cluster) library() schemas.Check {
	return c.compare(schemas.CheckLibrary, func(f *Findings, nodes []Node) string {
		oddOnesOut(nodes, f.notef, "the file", func(n Node) string { return fileIdentity(n.Ranks[0].Software.Library) })
		return oddOnesOut(nodes, f.Failf, "the library", func(n Node) string {
			return fmt.Sprintf("%s %s", n.Ranks[0].Backend, n.Ranks[0].Software.Library.Version)
		})
	})
}

func (c *Cluster) driver() schemas.Check {
	return c.compare(schemas.CheckDriver, func(f *Findings, nodes []Node) string {
		return oddOnesOut(nodes, f.notef, "the driver", func(n Node) string { return n.Ranks[0].Software.Driver })
	})
}

func (c *Cluster) netPlugin() schemas.Check {
	return c.compare(schemas.CheckNetPlugin, func(f *Findings, nodes []Node) string {
		for _, group := range byScript(nodes, "NCCL_NET_PLUGIN") {
			oddOnesOut(group, f.Failf, "the net plugin", func(n Node) string {
				if n.Ranks[0].Software.NetPlugin == nil {
					return "missing"
				}
				return "present"
			})
		}
		return oddOnesOut(nodes, f.notef, "the net plugin", func(n Node) string { return fileIdentity(n.Ranks[0].Software.NetPlugin) })
	})
}

// gpuModel fails only another architecture; boards of one differ by name and memory.
func (c *Cluster) gpuModel() schemas.Check {
	return c.compare(schemas.CheckGPUModel, func(f *Findings, nodes []Node) string {
		distinct := func(trait func(*schemas.GPU) string) func(Node) string {
			return func(n Node) string {
				traits := map[string]bool{}
				for _, rank := range n.Ranks {
					if rank.GPU != nil {
						traits[trait(rank.GPU)] = true
					}
				}
				return strings.Join(slices.Sorted(maps.Keys(traits)), " and ")
			}
		}
		oddOnesOut(nodes, f.Failf, "the GPU architecture", distinct(func(gpu *schemas.GPU) string { return strings.Split(gpu.Arch, ":")[0] }))
		return oddOnesOut(nodes, f.notef, "the GPU", distinct(func(gpu *schemas.GPU) string { return gpu.Model }))
	})
}

// byScript groups the nodes among which a variable should agree: a node's own
// env script or its own value is a declared difference.
func byScript(nodes []Node, name schemas.Variable) (groups [][]Node) {
	index := map[schemas.Path]int{}
	for _, n := range nodes {
		if _, declared := n.Env[name]; declared {
			continue
		}
		if _, seen := index[n.EnvScript]; !seen {
			index[n.EnvScript], groups = len(groups), append(groups, nil)
		}
		groups[index[n.EnvScript]] = append(groups[index[n.EnvScript]], n)
	}
	return groups
}

func (c *Cluster) variables(caseEnv schemas.Env) schemas.Check {
	return c.compare(schemas.CheckVariables, func(f *Findings, nodes []Node) string {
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
			if _, overridden := caseEnv[name]; overridden {
				continue
			}
			report := f.notef
			if slices.Contains(mustAgree, name) {
				report = f.Failf
			}
			for _, group := range byScript(nodes, name) {
				oddOnesOut(group, report, string(name), func(n Node) string {
					if value, set := n.setting(name); set {
						return fmt.Sprintf("%q", value)
					}
					return "not set"
				})
			}
		}
		return "the variables that must agree do, but for declared differences"
	})
}

// Environment records what most nodes have, and how the others depart from it.
func (c *Cluster) Environment() schemas.Environment {
	type setting struct {
		value string
		set   bool
	}
	nodes := c.configured(&Findings{})
	var scripts [][2]string
	settings := map[schemas.Variable][]setting{}
	for i, n := range nodes {
		scripts = append(scripts, [2]string{n.Info.ScriptPath, n.Info.ScriptSHA256})
		for name, value := range n.Info.Vars {
			if settings[name] == nil {
				settings[name] = make([]setting, len(nodes))
			}
			settings[name][i] = setting{value, true}
		}
	}
	script, _ := majority(scripts)
	record := schemas.Environment{EnvScript: script[0], EnvScriptSHA256: script[1], CapturedVars: schemas.Env{}}
	for name, all := range settings {
		if common, _ := majority(all); common.set {
			record.CapturedVars[name] = common.value
		}
	}

	for i, n := range nodes {
		difference := schemas.EnvDifference{Node: n.Name, Set: schemas.Env{}}
		if scripts[i] != script {
			difference.EnvScript, difference.EnvScriptSHA256 = scripts[i][0], scripts[i][1]
		}
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			switch common, set := record.CapturedVars[name]; {
			case settings[name][i] == setting{common, set}:
			case settings[name][i].set:
				difference.Set[name] = settings[name][i].value
			default:
				difference.Unset = append(difference.Unset, name)
			}
		}
		if scripts[i] != script || len(difference.Set)+len(difference.Unset) > 0 {
			record.Differences = append(record.Differences, difference)
		}
	}
	return record
}

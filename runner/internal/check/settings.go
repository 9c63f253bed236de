package check

import (
	"slices"

	"muster/runner/internal/rdma"
	"muster/schemas"
)

// setting is a variable as the library sees it without any case's own variables:
// from the environment, or else from the library's config files.
func (n Node) setting(name schemas.Variable) (string, bool) {
	value, set := n.Info.Vars[name]
	if !set && len(n.Ranks) > 0 {
		value, set = n.Ranks[0].Software.LibraryConf[name]
	}
	return value, set
}

// settings gives the variables as the library sees them in a case that sets some of its own.
func (n Node) settings(caseEnv schemas.Env) rdma.Settings {
	return func(name schemas.Variable) string {
		value, set := caseEnv[name]
		if !set {
			value, _ = n.setting(name)
		}
		return value
	}
}

// settingsOf gives the variables that a check is about. The preflight leaves out
// those of any case, since they must spoil no other case.
func (in input) settingsOf(n Node) rdma.Settings {
	if in.after != nil {
		return n.settings(n.RankEnv)
	}
	return n.settings(in.caseEnv)
}

// portsInUse lists the ports that the library takes on a node.
func (in input) portsInUse(n Node) []schemas.NIC {
	return rdma.SelectPorts(n.Info.NICs, in.settingsOf(n))
}

// usesRDMA reports whether the stage would use the RDMA ports that the nodes have.
func (c *Cluster) usesRDMA() bool { return c.Needs.RDMA || !c.onHost() && len(c.Nodes) > 1 }

// onEveryNode reports whether all nodes are configured, and the condition holds for each.
func (c *Cluster) onEveryNode(condition func(Node) bool) bool {
	return !slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Info == nil || !condition(n) })
}

// NearestPorts lists the ports in use that are closest to a GPU on the PCI bus,
// which is how the library picks them. The list is empty if the bus does not tell.
func (n Node) NearestPorts(gpu *schemas.GPU) []schemas.NIC {
	ports := rdma.SelectPorts(n.Info.NICs, n.settings(n.RankEnv))
	if len(ports) == 1 {
		return ports
	}
	var nearest []schemas.NIC
	closest := 1
	for _, nic := range ports {
		shared := n.Info.PCI.Shared(gpu.BusID, nic.Device)
		switch {
		case shared > closest:
			nearest = []schemas.NIC{nic}
			closest = shared
		case shared == closest:
			nearest = append(nearest, nic)
		}
	}
	return nearest
}

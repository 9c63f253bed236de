package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

func (c *Cluster) usesRDMA() bool { return c.Needs.RDMA || !c.onHost() && len(c.Nodes) > 1 }

func withoutRDMA(in input) string {
	if !in.usesRDMA() {
		return "the run does not use RDMA: it has one node, or the host backend"
	}
	return ""
}

// setting is a variable as the library sees it, from the environment or its own files.
func (n Node) setting(name schemas.Variable) (string, bool) {
	if value, set := n.Info.Vars[name]; set || len(n.Ranks) == 0 {
		return value, set
	}
	value, set := n.Ranks[0].Software.LibraryConf[name]
	return value, set
}

// hcaFilter is the value of NCCL_IB_HCA: device prefixes with optional ports,
// after ^ to exclude them and = to match them exactly.
type hcaFilter struct {
	entries         []string
	excludes, exact bool
}

func (n Node) hcaFilter() (filter hcaFilter) {
	value, _ := n.setting("NCCL_IB_HCA")
	value, filter.excludes = strings.CutPrefix(value, "^")
	value, filter.exact = strings.CutPrefix(value, "=")
	filter.entries = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	return filter
}

func (f hcaFilter) names(entry string, nic schemas.NIC) bool {
	parts := strings.Split(entry, ":")
	return (nic.Device == parts[0] || !f.exact && strings.HasPrefix(nic.Device, parts[0])) &&
		(len(parts) == 1 || parts[1] == strconv.Itoa(nic.Port))
}

// portsInUse lists the ports that the library may choose from.
func (n Node) portsInUse() []schemas.NIC {
	disabled, _ := n.setting("NCCL_IB_DISABLE")
	if network, _ := n.setting("NCCL_NET"); disabled == "1" || strings.EqualFold(network, "socket") {
		return nil
	}
	filter := n.hcaFilter()
	return slices.DeleteFunc(slices.Clone(n.Info.NICs), func(nic schemas.NIC) bool {
		named := slices.ContainsFunc(filter.entries, func(entry string) bool { return filter.names(entry, nic) })
		return len(filter.entries) > 0 && named == filter.excludes
	})
}

// NearestPorts lists the ports in use that are closest to a GPU on the PCI bus,
// which is how the library picks them. It has none if the bus does not tell.
func (n Node) NearestPorts(gpu *schemas.GPU) (nearest []schemas.NIC) {
	ports, closest := n.portsInUse(), 1
	for _, nic := range ports {
		switch shared := n.Info.PCI.Shared(gpu.BusID, nic.Device); {
		case shared > closest:
			nearest, closest = []schemas.NIC{nic}, shared
		case shared == closest:
			nearest = append(nearest, nic)
		}
	}
	if len(ports) == 1 {
		return ports
	}
	return nearest
}

func portName(device string, port int) string { return device + ":" + strconv.Itoa(port) }

// rdmaPorts fails a port that is down only if the site asked for it by name or
// most nodes have more; an unused second port is often down.
func rdmaPorts(in input, f *Findings) string {
	nodes := in.configured(f)
	active := make([]int, len(nodes))
	rates := map[string][]float64{}
	for i, n := range nodes {
		for _, nic := range n.portsInUse() {
			if nic.State == "ACTIVE" {
				active[i]++
				rates[portName(nic.Device, nic.Port)] = append(rates[portName(nic.Device, nic.Port)], nic.RateGbps)
			}
		}
	}
	usualCount := bestMajority(active)
	usualRates := map[string]float64{}
	for name, all := range rates {
		usualRates[name] = bestMajority(all)
	}

	for i, n := range nodes {
		ports, filter := n.portsInUse(), n.hcaFilter()
		chosen := len(filter.entries) > 0 && !filter.excludes
		for _, entry := range filter.entries {
			if chosen && !slices.ContainsFunc(n.Info.NICs, func(nic schemas.NIC) bool { return filter.names(entry, nic) }) {
				f.Failf(n.Name, "NCCL_IB_HCA names %s, which is not there", entry)
			}
		}
		for _, nic := range ports {
			name := portName(nic.Device, nic.Port)
			switch least := max(usualRates[name], in.Config.Checks.RDMARateGbps); {
			case nic.State != "ACTIVE" && chosen:
				f.Failf(n.Name, "port %s is %s", name, nic.State)
			case nic.State != "ACTIVE":
				f.Notef(n.Name, "port %s is %s", name, nic.State)
			case nic.RateGbps < least:
				f.Failf(n.Name, "port %s runs at %g Gbit/s, not %g; check its cable and the switch", name, nic.RateGbps, least)
			}
		}
		_, declared := n.Env["NCCL_IB_HCA"]
		switch {
		case active[i] < usualCount && !declared && n.EnvScript == "":
			f.Failf(n.Name, "has %d active RDMA ports, where others have %d", active[i], usualCount)
		case active[i] == 0:
			f.Unknownf(n.Name, "has no active RDMA port that the library may use")
		}
	}
	return fmt.Sprintf("%d active ports on each node, none slower than its peers", usualCount)
}

// bestMajority returns the most common value; of equally common ones, the greatest.
func bestMajority[T int | float64](values []T) T {
	descending := slices.Sorted(slices.Values(values))
	slices.Reverse(descending)
	common, _ := majority(descending)
	return common
}

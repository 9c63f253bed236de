package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/rdma"
	"muster/schemas"
	"muster/schemas/words"
)

// A port is one that the library takes, with the GID that it chooses there.
type port struct {
	schemas.NIC
	name string
	// gid is nil on InfiniBand, and if the table could not be read.
	gid *rdma.GID
	// named says that NCCL_IB_HCA asks for the port by its whole name.
	named bool
}

// traits are what the ports of one rail should have in common.
type traits struct {
	linkLayer string
	rate      float64
	mtu       int
	address   addressKind
}

func (p port) traits() traits { return traits{p.LinkLayer, p.RateGbps, p.MTU, kindOf(p.gid)} }

// nodePorts is a node and the ports that the library takes on it.
type nodePorts struct {
	Node
	settings rdma.Settings
	filter   rdma.Filter
	ports    []port
}

func (in input) portsOf(n Node) nodePorts {
	own := nodePorts{Node: n, settings: in.settingsOf(n)}
	own.filter = own.settings.Filter()
	for _, nic := range in.portsInUse(n) {
		p := port{NIC: nic, name: rdma.Name(nic), named: own.filter.Names(nic)}
		table, readable := n.Info.GIDs[p.name]
		if readable && nic.LinkLayer == rdma.Ethernet {
			p.gid = new(rdma.ChooseGID(table, nic.LinkLayer, own.settings))
		}
		own.ports = append(own.ports, p)
	}
	return own
}

// profile is equal on nodes that have the same kinds of port, whatever those are called.
func (n nodePorts) profile() string {
	var kinds []string
	for _, p := range n.ports {
		kinds = append(kinds, fmt.Sprint(p.traits()))
	}
	slices.Sort(kinds)
	return strings.Join(kinds, "")
}

// declaredOdd reports whether the cluster file says that the node's ports may differ from the others'.
func (n nodePorts) declaredOdd() bool {
	_, declared := n.Env["NCCL_IB_HCA"]
	return declared || n.EnvScript != ""
}

// A fabric is what is usual among the ports of all nodes.
type fabric struct {
	// count is how many ports most nodes use.
	count int
	// main has the traits of most ports, and rails those of most ports with each name.
	main  traits
	rails map[string]traits
	// users is how many nodes use a port of each name.
	users map[string]int
	nodes int
	// profile is that of more than half of at least three nodes, or else "".
	profile string
}

func surveyFabric(nodes []nodePorts) fabric {
	fab := fabric{rails: map[string]traits{}, users: map[string]int{}, nodes: len(nodes)}
	var all []traits
	var counts []int
	var profiles []string
	byName := map[string][]traits{}
	for _, n := range nodes {
		counts = append(counts, len(n.ports))
		profiles = append(profiles, n.profile())
		for _, p := range n.ports {
			all = append(all, p.traits())
			byName[p.name] = append(byName[p.name], p.traits())
		}
	}
	fab.count = bestMajority(counts)
	fab.main = usualTraits(all, "")
	for name, rail := range byName {
		fab.rails[name] = usualTraits(rail, fab.main.linkLayer)
		fab.users[name] = len(rail)
	}
	profile, count := majority(profiles)
	if len(nodes) >= 3 && 2*count > len(nodes) {
		fab.profile = profile
	}
	return fab
}

// usualTraits takes the most common value of each trait. A tie goes to the preferred link layer, and to the better value.
func usualTraits(all []traits, preferred string) traits {
	var layers []string
	for _, t := range all {
		layers = append(layers, t.linkLayer)
	}
	usual := traits{linkLayer: bestMajority(layers)}
	if 2*countOf(layers, preferred) >= len(layers) {
		usual.linkLayer = preferred
	}
	var rates []float64
	var mtus []int
	var addresses []addressKind
	for _, t := range all {
		if t.linkLayer == usual.linkLayer {
			rates = append(rates, t.rate)
			mtus = append(mtus, t.mtu)
			addresses = append(addresses, t.address)
		}
	}
	usual.rate = bestMajority(rates)
	usual.mtu = bestMajority(mtus)
	// Ports without an address cannot outvote the others, since they fail by themselves.
	usual.address = bestMajority(slices.DeleteFunc(addresses, func(kind addressKind) bool { return kind == noAddress }))
	return usual
}

func countOf(values []string, wanted string) int {
	return len(values) - len(slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == wanted }))
}

// bestMajority returns the most common value. Of equally common values it takes the greatest.
func bestMajority[T cmp.Ordered](values []T) T {
	descending := slices.Sorted(slices.Values(values))
	slices.Reverse(descending)
	common, _ := majority(descending)
	return common
}

// sideline reports whether a port looks like one for storage or management that
// the filter lets in: nobody asked for it, and it is of another kind than most ports.
func (fab fabric) sideline(p port, usual traits) bool {
	return !p.named && (usual.linkLayer != fab.main.linkLayer || usual.rate < fab.main.rate)
}

// onlyRenamed reports whether a node has the same kinds of port as most nodes.
// The kernel numbers devices as it finds them, so equal names do not always mean equal ports.
func (fab fabric) onlyRenamed(n nodePorts) bool {
	return fab.profile != "" && n.profile() == fab.profile
}

func withoutRDMA(in input) string {
	switch {
	case !in.usesRDMA():
		return "the run does not use RDMA: it has one node, or the host backend"
	case in.onEveryNode(func(n Node) bool { return in.settingsOf(n).Disabled() }):
		return "NCCL_IB_DISABLE or NCCL_NET keeps the library off RDMA"
	default:
		return ""
	}
}

func rdmaPorts(in input, f *Findings) string {
	var nodes []nodePorts
	for _, n := range in.configured(f) {
		nodes = append(nodes, in.portsOf(n))
		reportWithheldDevices(f, n)
	}
	fab := surveyFabric(nodes)
	for _, n := range nodes {
		renamed := fab.onlyRenamed(n)
		judgeEntries(f, n)
		fab.judgeInactivePorts(f, n, renamed)
		for _, p := range n.ports {
			usual := fab.rails[p.name]
			if renamed && !p.named {
				usual = p.traits()
			}
			fab.judgePort(f, n.Name, p, usual, in.Config.Checks.RDMARateGbps)
		}
		fab.judgeCount(f, n)
	}
	return words.Count(fab.count, "active port") + " on each node, none slower than its peers"
}

func judgeEntries(f *Findings, n nodePorts) {
	if n.filter.Excludes || n.settings.Disabled() {
		return
	}
	for _, entry := range n.filter.Entries {
		if !slices.ContainsFunc(n.Info.NICs, func(nic schemas.NIC) bool { return n.filter.Matches(entry, nic) }) {
			message := fmt.Sprintf("NCCL_IB_HCA names %s, which is not there", entry.Text)
			if slices.ContainsFunc(n.Info.WithheldNICs, func(nic schemas.NIC) bool { return n.filter.Matches(entry, nic) }) {
				message = fmt.Sprintf("NCCL_IB_HCA names %s, which the node has but the container may not open; %s", entry.Text, giveRDMADevices)
			}
			f.Fail(schemas.Finding{Node: n.Name, Subject: entry.Text, Expected: "present", Found: "missing", Message: message})
		}
	}
}

// judgeInactivePorts looks at the ports that the library passes over. Most of them are merely uncabled.
func (fab fabric) judgeInactivePorts(f *Findings, n nodePorts, renamed bool) {
	for _, nic := range rdma.AllowedPorts(n.Info.NICs, n.settings) {
		name := rdma.Name(nic)
		switch nic.State {
		case rdma.Active:
			continue
		case "":
			f.Unknownf(n.Name, "the state of port %s cannot be read", name)
			continue
		}
		// An entry without a port is content with any one port of its device.
		asksForIt := func(entry rdma.Entry) bool {
			served := slices.ContainsFunc(n.ports, func(p port) bool { return p.Device == nic.Device && n.filter.Matches(entry, p.NIC) })
			return entry.Device == nic.Device && n.filter.Matches(entry, nic) && !served
		}
		askedFor := !n.filter.Excludes && slices.ContainsFunc(n.filter.Entries, asksForIt)
		activeElsewhere := 2*fab.users[name] >= fab.nodes && !renamed && !n.declaredOdd()
		f.failOrNote(askedFor || activeElsewhere, schemas.Finding{
			Node: n.Name, Subject: name, Expected: rdma.Active, Found: nic.State,
			Message: fmt.Sprintf("port %s is %s", name, nic.State),
		})
	}
}

func (fab fabric) judgePort(f *Findings, node string, p port, usual traits, leastRate float64) {
	finding := func(expected, found, format string, args ...any) schemas.Finding {
		message := "port " + p.name + " " + fmt.Sprintf(format, args...)
		return schemas.Finding{Node: node, Subject: p.name, Expected: expected, Found: found, Message: message}
	}
	if p.LinkLayer != usual.linkLayer {
		f.Fail(finding(usual.linkLayer, p.LinkLayer, "is %s, but %s on other nodes, and the library cannot connect the two; "+
			"change the port's mode, or leave it out of NCCL_IB_HCA", p.LinkLayer, usual.linkLayer))
		return
	}
	least := max(usual.rate, leastRate)
	switch {
	case p.RateGbps < least:
		f.Fail(finding(gbps(least), gbps(p.RateGbps), "runs at %g Gbit/s, not %g; check its cable and the switch", p.RateGbps, least))
	case p.LinkLayer != fab.main.linkLayer:
		f.Notef(node, "port %s is %s, unlike most ports; the library may use it, unless NCCL_IB_HCA leaves it out", p.name, p.LinkLayer)
	case p.RateGbps < fab.main.rate:
		f.Notef(node, "port %s runs at %g Gbit/s, and most ports at %g; the library may use it, unless NCCL_IB_HCA leaves it out",
			p.name, p.RateGbps, fab.main.rate)
	}

	// The library uses the lower MTU of a connection's two ends, so one port slows all its peers.
	essential := !fab.sideline(p, usual)
	if p.MTU != 0 && usual.mtu != 0 && p.MTU != usual.mtu {
		f.failOrNote(essential && p.MTU < usual.mtu, finding(fmt.Sprint("MTU ", usual.mtu), fmt.Sprint("MTU ", p.MTU),
			"has a RoCE MTU of %d, but %d on other nodes; give %s the same MTU as on those nodes", p.MTU, usual.mtu, p.Interface))
	}
	if p.LinkLayer == rdma.Ethernet {
		judgeGID(f, node, p, usual.address, essential)
	}
}

func gbps(rate float64) string { return fmt.Sprintf("%g Gbit/s", rate) }

func (fab fabric) judgeCount(f *Findings, n nodePorts) {
	count := len(n.ports)
	switch {
	case count < fab.count && !n.declaredOdd():
		f.Fail(schemas.Finding{
			Node: n.Name, Subject: "active ports", Expected: fmt.Sprint(fab.count), Found: fmt.Sprint(count),
			Message: fmt.Sprintf("has %s, where others have %d", words.Count(count, "active RDMA port"), fab.count),
		})
	case count == 0:
		f.Unknownf(n.Name, "has no active RDMA port that the library may use")
	}
}

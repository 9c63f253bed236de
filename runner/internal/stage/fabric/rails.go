package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/check"
	"muster/runner/internal/rdma"
	"muster/schemas"
)

// A grid is the ports of all nodes, sorted into rails.
type grid struct {
	nodes []schemas.Node
	// rails has the name that each rail's port has on most nodes.
	rails []string
	// ports has an entry for each node and rail, at node × len(rails) + rail.
	ports []port
	// strays are the ports that the library would use, but that most nodes lack.
	strays []schemas.FabricPort
}

// A port is a node's place on a rail. It has no name if the node has no port there.
type port struct {
	schemas.NIC
	name   string
	source rdma.Source
	// excused says that the node is not meant to have a port on this rail.
	excused bool
	// out says that the port takes part in no more tests, and atFault that it is itself to blame for something.
	out, atFault bool
	// software says that the port's rate means nothing, and hasGPU that it has GPU memory.
	software, hasGPU bool
	// carried counts the bytes that have gone through the port, in both directions.
	carried int64
}

func (g *grid) nodeOf(index int) int     { return index / len(g.rails) }
func (g *grid) railOf(index int) int     { return index % len(g.rails) }
func (g *grid) index(node, rail int) int { return node*len(g.rails) + rail }

func (g *grid) portsOf(node int) []port { return g.ports[g.index(node, 0):g.index(node+1, 0)] }

// find returns the index of a node's port, or -1.
func (g *grid) find(node int, name string) int {
	rail := slices.IndexFunc(g.portsOf(node), func(p port) bool { return p.name == name && name != "" })
	if rail < 0 {
		return -1
	}
	return g.index(node, rail)
}

func (g *grid) dropNode(node int) {
	for rail := range g.rails {
		g.ports[g.index(node, rail)].out = true
	}
}

func (g *grid) nameOf(index int) schemas.FabricPort {
	return schemas.FabricPort{Node: g.nodes[g.nodeOf(index)].Name, Port: cmp.Or(g.ports[index].name, g.rails[g.railOf(index)])}
}

// describe gives "mlx5_3:1 of gpu07".
func (g *grid) describe(index int) string {
	name := g.nameOf(index)
	return fmt.Sprintf("%s of %s", name.Port, name.Node)
}

// byNumber puts mlx5_2 before mlx5_10.
func byNumber(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// mapRails takes the ports that the library would. Those with the same name make a rail.
// The kernel numbers devices as it finds them, so a node with as many ports under other names goes by their order.
func mapRails(nodes []check.Node) *grid {
	inUse := make([][]string, len(nodes))
	for i, node := range nodes {
		if node.Info == nil {
			continue
		}
		for _, nic := range rdma.SelectPorts(node.Info.NICs, node.RDMASettings()) {
			inUse[i] = append(inUse[i], rdma.Name(nic))
		}
		slices.SortFunc(inUse[i], byNumber)
	}
	g := &grid{rails: usualNames(inUse)}
	for i, node := range nodes {
		g.nodes = append(g.nodes, node.Node)
		names := g.rails
		if len(inUse[i]) == len(g.rails) {
			names = inUse[i]
		}
		for _, name := range names {
			g.ports = append(g.ports, portOf(node, name))
		}
		for _, name := range inUse[i] {
			if !slices.Contains(names, name) {
				g.strays = append(g.strays, schemas.FabricPort{Node: node.Name, Port: name})
			}
		}
	}
	return g
}

// usualNames returns the most common list that is not empty. Of equally common ones it takes the longest.
func usualNames(lists [][]string) (usual []string) {
	counts := map[string]int{}
	most := 0
	for _, list := range lists {
		key := strings.Join(list, " ")
		counts[key]++
		if len(list) > 0 && cmp.Or(cmp.Compare(counts[key], most), cmp.Compare(len(list), len(usual))) > 0 {
			usual = list
			most = counts[key]
		}
	}
	return usual
}

func portOf(node check.Node, name string) port {
	if node.Info == nil {
		return port{out: true}
	}
	settings := node.RDMASettings()
	for _, nic := range rdma.AllowedPorts(node.Info.NICs, settings) {
		if rdma.Name(nic) == name {
			return port{NIC: nic, name: name, source: rdma.ChooseSource(node.Info.GIDs[name], nic.LinkLayer, settings)}
		}
	}
	_, ownPorts := node.Env["NCCL_IB_HCA"]
	return port{out: true, excused: ownPorts || node.EnvScript != ""}
}

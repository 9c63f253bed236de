package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Node is what is known of one node.
type Node struct {
	schemas.Node
	// Info is nil until the env script has worked, and Ranks until all have started.
	Info  *wire.NodeInfo
	Ranks []wire.RankInfo
}

// Cluster is the nodes of a run, and what the run asks of them.
type Cluster struct {
	Nodes            []Node
	Config           schemas.Config
	AllowSharedNodes bool
	// Largest is the largest size of any case.
	Largest schemas.Size
}

const onHostBackend = "the host backend does not use it"

func (c *Cluster) onHost() bool { return c.Config.Run.Backend == schemas.Host }

// configured yields the nodes whose env script has worked, and notes the others as unknown.
func (c *Cluster) configured(f *Findings) []Node {
	return c.where(f, func(n Node) bool { return n.Info != nil })
}

// started does the same for the nodes whose ranks have started.
func (c *Cluster) started(f *Findings) []Node {
	return c.where(f, func(n Node) bool { return len(n.Ranks) > 0 })
}

func (c *Cluster) where(f *Findings, known func(Node) bool) (nodes []Node) {
	for _, n := range c.Nodes {
		if known(n) {
			nodes = append(nodes, n)
		} else {
			f.Unknownf(n.Name, "did not get this far")
		}
	}
	return nodes
}

// Preflight makes every check that needs no communicator.
func (c *Cluster) Preflight() []schemas.Check {
	checks := []schemas.Check{c.distinctNodes(), c.gpus(), c.memory(), c.rdmaPorts(), c.memlock(), c.openFiles(), c.firewall()}
	checks = append(enforce(c.Config.Checks, checks...), c.Agreement(nil)...)
	if c.Encrypted() {
		checks = append(checks, c.tls())
	}
	return checks
}

// Encrypted reports whether any node has a TLS key.
func (c *Cluster) Encrypted() bool {
	return slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Info != nil && n.Info.KeyProof != "" })
}

func (c *Cluster) tls() schemas.Check {
	var f Findings
	nodes := c.configured(&f)
	c.started(&f)
	var proofs []string
	for _, n := range nodes {
		if n.Info.KeyProof != "" {
			proofs = append(proofs, n.Info.KeyProof)
		}
	}
	common, count := majority(proofs)
	for _, n := range nodes {
		switch {
		case n.Info.KeyProblem != "":
			f.Failf(n.Name, "%s", n.Info.KeyProblem)
		case n.Info.KeyProof == "":
			f.Failf(n.Name, "has no TLS key, but %d nodes have one; set %s on all or on none", len(proofs), schemas.TLSKeyVariable)
		case n.Info.KeyProof != common:
			f.Failf(n.Name, "has another TLS key than %d of the nodes; give all the same", count)
		}
	}
	return f.Check(schemas.CheckTLS, "every rank gave the library the same key")
}

func (c *Cluster) distinctNodes() schemas.Check {
	var f Findings
	first := map[string]string{}
	for _, n := range c.configured(&f) {
		switch id := n.Info.Machine.BootID; {
		case id == "":
			f.Unknownf(n.Name, "its boot id cannot be read")
		case first[id] == "":
			first[id] = n.Name
		case c.AllowSharedNodes:
			f.Unknownf(n.Name, "is the same machine as %s, which allow_shared_nodes permits", first[id])
		default:
			f.Failf(n.Name, "is the same machine as %s; correct the hosts, or for a test bed set allow_shared_nodes or give --allow-shared-nodes", first[id])
		}
	}
	return f.Check(schemas.CheckDistinctNodes, "each node is a machine of its own")
}

func gpuIdentity(gpu *schemas.GPU) string { return gpu.BusID + gpu.UUID }

func (c *Cluster) gpus() schemas.Check {
	if c.onHost() {
		return notChecked(schemas.CheckGPUs, onHostBackend)
	}
	var f Findings
	for _, n := range c.started(&f) {
		taken := map[string]bool{}
		for _, rank := range n.Ranks {
			switch {
			case rank.GPU == nil:
				f.Failf(n.Name, "shows %d GPUs, but ranks_per_node is %d; look for a missing GPU, or a *_VISIBLE_DEVICES variable", rank.GPUCount, len(n.Ranks))
			case taken[gpuIdentity(rank.GPU)]:
				f.Failf(n.Name, "two ranks have the GPU at %s; check the *_VISIBLE_DEVICES variables", rank.GPU.BusID)
			default:
				taken[gpuIdentity(rank.GPU)] = true
			}
		}
	}
	return f.Check(schemas.CheckGPUs, "each rank of a node has a GPU of its own")
}

// memory adds up the ranks that draw on the same memory, as on a test bed they may.
func (c *Cluster) memory() schemas.Check {
	var f Findings
	need := bench.ArenaBytes(c.Largest)
	claimed := map[string]schemas.Size{}
	for _, n := range c.started(&f) {
		for _, rank := range n.Ranks {
			pool, what, free := cmp.Or(n.Info.Machine.BootID, n.Name), "the machine", n.Info.AvailableBytes
			if rank.GPU != nil {
				pool, what, free = pool+gpuIdentity(rank.GPU), "the GPU at "+rank.GPU.BusID, rank.GPU.FreeBytes
			} else if free == 0 || !c.onHost() {
				f.Unknownf(n.Name, "the free memory is not known")
				continue
			}
			if claimed[pool] += need; claimed[pool] > free {
				f.Failf(n.Name, "size %v does not fit: each rank needs %v, and %s has %v free; lower end_size, or end what else runs there",
					c.Largest, need, what, free&^(1<<20-1))
			}
		}
	}
	return f.Check(schemas.CheckMemory, fmt.Sprintf("each rank has the %v that size %v needs", need, c.Largest))
}

func (c *Cluster) memlock() schemas.Check {
	const enough = 1 << 30
	var f Findings
	for _, n := range c.started(&f) {
		switch limit := n.Ranks[0].Limits.LockedBytes; {
		case limit == probe.Unlimited:
		case limit < enough && c.usesRDMA() && len(n.portsInUse()) > 0:
			f.Failf(n.Name, "ranks may lock only %v, too little for RDMA; set memlock to unlimited in /etc/security/limits.conf", schemas.Size(limit))
		default:
			f.notef(n.Name, "ranks may lock %v", schemas.Size(limit))
		}
	}
	return f.Check(schemas.CheckMemlock, "no node that uses RDMA limits locked memory to less than 1 GiB")
}

func (c *Cluster) openFiles() schemas.Check {
	const base = 1000
	need := uint64(base + c.Config.Run.NumRanks) // a rank may have a socket to every other
	var f Findings
	for _, n := range c.started(&f) {
		if limit := n.Ranks[0].Limits.OpenFiles; limit < need {
			f.Failf(n.Name, "ranks may open only %d files, and may need %d; raise the hard nofile limit in /etc/security/limits.conf", limit, need)
		}
	}
	return f.Check(schemas.CheckOpenFiles, fmt.Sprintf("ranks may open at least %d files", need))
}

func (c *Cluster) firewall() schemas.Check {
	if len(c.Nodes) == 1 {
		return notChecked(schemas.CheckFirewall, "one node needs no network")
	}
	var f Findings
	for _, n := range c.configured(&f) {
		switch firewall := n.Info.Firewall; {
		case len(firewall.Active) > 0:
			f.Failf(n.Name, "%s is on, and ranks listen on random ports; turn it off, or if it lets the nodes through, list firewall under checks.ignore",
				strings.Join(firewall.Active, " and "))
		case !firewall.Known:
			f.Unknownf(n.Name, "systemd does not show its services, and the rules themselves need root")
		}
	}
	return f.Check(schemas.CheckFirewall, "ufw and firewalld are off; other rules cannot be read without root")
}

// Package check judges the nodes: before a stage, and around each case. It does no I/O.
//
// Every check is a row of the table in table.go. To add one, name it in schemas,
// write the function that judges it, and add the row.
package check

import (
	"slices"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/rdma"
	"muster/schemas"
)

// Node is what is known of one node.
type Node struct {
	schemas.Node
	// Image is nil unless the node's worker runs in a container or a pod.
	Image *schemas.Image
	// Info is nil until the env script has worked.
	Info *lifecycle.NodeInfo
	// Ranks is empty until all of the node's ranks have started.
	Ranks []lifecycle.RankInfo
	// RankEnv holds the case variables with which those ranks were started.
	RankEnv schemas.Env
}

// Inventory is the node as run.json records it.
func (n Node) Inventory() schemas.Inventory {
	inventory := schemas.Inventory{Name: n.Name, Host: n.Host, Rack: n.Rack, Env: n.Env, EnvScript: n.EnvScript, Image: n.Image}
	if n.Info != nil {
		inventory.Machine = n.Info.Machine
		inventory.NICs = n.Info.NICs
	}
	if len(n.Ranks) > 0 {
		inventory.Backend = n.Ranks[0].Backend
		inventory.Software = n.Ranks[0].Software
	}
	for _, rank := range n.Ranks {
		if rank.GPU != nil {
			inventory.GPUs = append(inventory.GPUs, *rank.GPU)
		}
	}
	return inventory
}

// Needs says what a stage uses on the nodes. The stage gets only the checks of what it uses.
type Needs struct {
	// Ranks says that the stage starts ranks.
	Ranks bool
	// GPUs says that each rank takes a GPU, unless the backend is host.
	GPUs bool
	// AllGPUs says that each node works alone, with a rank for every GPU that it shows. ranks_per_node is then the least number.
	AllGPUs bool
	// Library says that the ranks load the collective library, unless the backend is host.
	Library bool
	// Network says that ranks on different nodes exchange data.
	Network bool
	// RDMA says that the ranks open RDMA devices themselves or through a plugin,
	// and so do that on the host backend and on a single node too.
	RDMA bool
	// Bytes is the memory that each rank allocates. With 0, the memory is not checked.
	Bytes schemas.Size
	// Largest is the size in the config that takes those bytes; 0 if end_size does not decide them.
	Largest schemas.Size
}

// CollectiveNeeds are the needs of a stage that runs collectives up to the largest size, in so many bytes a rank.
func CollectiveNeeds(largest, bytes schemas.Size) Needs {
	return Needs{Ranks: true, GPUs: true, Library: true, Network: true, Bytes: bytes, Largest: largest}
}

// Cluster is the nodes of a stage, and what the stage asks of them.
type Cluster struct {
	Nodes            []Node
	Config           schemas.Config
	AllowSharedNodes bool
	Needs            Needs
}

// Preflight makes every check that needs no communicator.
func (c *Cluster) Preflight() []schemas.Check {
	return judgeAll(input{Cluster: c}, beforeStage, afterSpawn, afterPortChoice)
}

// Agreement compares the nodes' ranks, which were started with the given case variables.
func (c *Cluster) Agreement(caseEnv schemas.Env) []schemas.Check {
	in := input{Cluster: c, caseEnv: caseEnv}
	if slices.ContainsFunc(rdma.ChoiceVariables(), func(name schemas.Variable) bool { return caseEnv[name] != "" }) {
		return judgeAll(in, afterSpawn, afterPortChoice)
	}
	return judgeAll(in, afterSpawn)
}

// AroundCase judges what happened on the nodes during a case. after has an entry for each of Nodes.
func (c *Cluster) AroundCase(after []PostCaseHealth) []schemas.Check {
	return judgeAll(input{Cluster: c, after: after}, afterCase)
}

// Encrypted reports whether any node has a TLS key.
func (c *Cluster) Encrypted() bool {
	return slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Info != nil && n.Info.KeyProof != "" })
}

func (c *Cluster) onHost() bool { return c.Config.Run.Backend == schemas.Host }

// configured returns the nodes whose env script has worked, and records the others as unknown.
func (c *Cluster) configured(f *Findings) []Node {
	return c.known(f, func(n Node) bool { return n.Info != nil })
}

// started returns the nodes whose ranks have started, and records the others as unknown.
func (c *Cluster) started(f *Findings) []Node {
	return c.known(f, func(n Node) bool { return n.Info != nil && len(n.Ranks) > 0 })
}

func (c *Cluster) known(f *Findings, isKnown func(Node) bool) []Node {
	var nodes []Node
	for _, n := range c.Nodes {
		if isKnown(n) {
			nodes = append(nodes, n)
		} else {
			f.Unknownf(n.Name, "did not get this far")
		}
	}
	return nodes
}

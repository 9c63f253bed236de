// Package cluster holds the live nodes of a run: what is known of each, and the
// life cycle of their ranks. It knows no kind of stage.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/probe"
	"muster/schemas"
)

// A Cluster is all nodes that have a worker in this run, spares included.
type Cluster struct {
	Nodes []*Node

	fleet *fleet.Fleet
	site  Site
	// otherRuns has the names of the other musters that the user has been told of.
	otherRuns sync.Map
}

// Site is what holds for all nodes.
type Site struct {
	Env              schemas.Env
	AllowSharedNodes bool
	// Run is the name by which other musters know this one. Warn, if set, is told of those.
	Run  probe.RunName
	Warn func(text string)
}

// A Node is one node of the run. Only the group that is working on it may use it.
type Node struct {
	check.Node
	worker *fleet.Node
	// spawned describes the ranks that are running, if any.
	spawned *spawn
	joined  bool
	// gpuCount is the number of GPUs that the latest ranks were shown.
	gpuCount int
	// loaded is the inventory from the last time that the node had most ranks.
	loaded schemas.Inventory
}

// New returns a cluster whose workers have not been started.
func New(nodes []schemas.Node, site Site) *Cluster {
	c := &Cluster{site: site}
	for _, node := range nodes {
		c.Nodes = append(c.Nodes, &Node{Node: check.Node{Node: node}})
	}
	return c
}

// Connect starts a worker on every node that it can. It fills in the options' nodes.
func (c *Cluster) Connect(ctx context.Context, options fleet.Options) error {
	options.Nodes = Configured(c.Nodes)
	if err := options.Launcher.Open(ctx, options.Nodes); err != nil {
		return err
	}
	c.fleet = fleet.Start(ctx, options)
	for i, node := range c.Nodes {
		node.worker = c.fleet.Nodes[i]
		node.Image = node.worker.Image()
	}
	return nil
}

// Configured returns the nodes as the cluster file has them.
func Configured(nodes []*Node) []schemas.Node {
	configured := make([]schemas.Node, len(nodes))
	for i, node := range nodes {
		configured[i] = node.Node.Node
	}
	return configured
}

// Alive reports whether the node's worker is there to be asked.
func (n *Node) Alive() bool { return n.worker != nil && n.worker.Alive() }

// Describe records what is known so far of some nodes.
func Describe(nodes []*Node, record *schemas.ClusterRecord) {
	record.SelectedNodes = nil
	record.LaunchHosts = nil
	record.Nodes = nil
	for _, n := range nodes {
		inventory := n.Inventory()
		// A stage with fewer ranks, or with none, must not erase what an earlier one has found.
		if len(inventory.GPUs) < len(n.loaded.GPUs) {
			inventory.GPUs = n.loaded.GPUs
		}
		if inventory.Library == nil && n.loaded.Backend != "" {
			inventory.Backend = n.loaded.Backend
			inventory.Software = n.loaded.Software
		}
		n.loaded = inventory
		record.SelectedNodes = append(record.SelectedNodes, n.Name)
		record.LaunchHosts = append(record.LaunchHosts, cmp.Or(n.DataIP, n.Host))
		record.Nodes = append(record.Nodes, inventory)
	}
}

// Revoked returns the reason for which a scheduler has taken the nodes away, if the run has found that it has.
func (c *Cluster) Revoked(ctx context.Context) *fleet.Revoked {
	if c.fleet == nil || ctx.Err() == nil {
		return nil
	}
	revoked, _ := errors.AsType[*fleet.Revoked](c.fleet.CheckInterrupted())
	return revoked
}

// Shutdown ends the workers, and says whether any process may be left. It is nil if none was started.
func (c *Cluster) Shutdown(ctx context.Context) *schemas.Check {
	if c.fleet == nil {
		return nil
	}
	if ctx.Err() != nil {
		_ = c.fleet.CheckInterrupted() // A scheduler can best tell of its reason while the job still exists.
	}
	var findings check.Findings
	for _, unclean := range c.fleet.Shutdown(ctx) {
		if !unclean.Unconfirmed {
			findings.Failf(unclean.Node.Name, "%s", unclean.Reason)
		} else if revoked, ok := errors.AsType[*fleet.Revoked](c.fleet.CheckInterrupted()); ok {
			findings.Unknownf(unclean.Node.Name, "%s", revoked.Cleanup)
		} else {
			findings.Failf(unclean.Node.Name, "%s", unclean.Reason)
		}
	}
	return new(findings.Check(schemas.CheckCleanup, "every worker that started has left no process"))
}

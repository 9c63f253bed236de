package cluster

import (
	"context"
	"crypto/rand"
	"maps"
	"os"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Settings are what a stage runs its nodes with.
type Settings struct {
	Config schemas.Config
	Needs  check.Needs
	// LocalScript is the content of env_script_local, and TLSKey that of tls.key_file.
	LocalScript, TLSKey string
}

// A Group is some nodes that work together as if they were the whole cluster: rank r is on the
// node at place r / ranks_per_node. Groups that share no node can be used at the same time.
//
// A method's error is a [*fleet.Error] for a failure on the nodes, and otherwise the cause of an interruption.
type Group struct {
	Nodes []*Node
	// Config.Run.NumRanks counts the ranks of this group.
	Settings

	cluster *Cluster
	fleet   *fleet.Fleet
}

// Group returns a group of some of the cluster's nodes. The cluster must be connected.
func (c *Cluster) Group(nodes []*Node, settings Settings) *Group {
	settings.Config.Run.NumRanks = len(nodes) * settings.Config.Run.RanksPerNode
	return &Group{Nodes: nodes, Settings: settings, cluster: c, fleet: c.fleet.Subset(workersOf(nodes))}
}

func workersOf(nodes []*Node) []*fleet.Node {
	workers := make([]*fleet.Node, len(nodes))
	for i, node := range nodes {
		workers[i] = node.worker
	}
	return workers
}

// Subset returns the group of the nodes at some places.
func (g *Group) Subset(places []int) *Group {
	nodes := make([]*Node, len(places))
	for i, place := range places {
		nodes[i] = g.Nodes[place]
	}
	return g.cluster.Group(nodes, g.Settings)
}

// RunSubsets calls work for each subset on a goroutine of its own, and returns when all are done.
// The subsets are given by the places of their nodes, and must share none.
func (g *Group) RunSubsets(subsets [][]int, work func(index int, subset *Group)) {
	groups := make([]*Group, len(subsets))
	workers := make([][]*fleet.Node, len(subsets))
	for i, places := range subsets {
		groups[i] = g.Subset(places)
		workers[i] = groups[i].fleet.Nodes
	}
	g.fleet.RunGroups(workers, func(index int, _ *fleet.Fleet) { work(index, groups[index]) })
}

// Topology is that of the group's ranks.
func (g *Group) Topology() schemas.Topology { return g.Config.Run.Topology() }

// NodeOf returns the node that has a rank.
func (g *Group) NodeOf(rank int) *Node { return g.Nodes[rank/g.Config.Run.RanksPerNode] }

// Checks returns the group as the checks see it.
func (g *Group) Checks() *check.Cluster {
	view := &check.Cluster{Config: g.Config, Needs: g.Needs, AllowSharedNodes: g.cluster.site.AllowSharedNodes}
	for _, node := range g.Nodes {
		view.Nodes = append(view.Nodes, node.Node)
	}
	return view
}

// Environment records what the nodes' ranks are started with.
func (g *Group) Environment() schemas.Environment {
	environment := g.Checks().Environment()
	if environment.EnvScript == "" {
		environment.EnvScript = string(g.Config.Run.EnvScript + g.Config.Run.EnvScriptLocal) // At most one is set.
	}
	return environment
}

// Loss describes how the first of the group's workers that is gone went away. It is nil if none is to blame.
func (g *Group) Loss() *schemas.Failure { return g.fleet.Loss() }

// LossOf is Loss for one node.
func (g *Group) LossOf(n *Node) *schemas.Failure { return g.fleet.LossOf(n.worker) }

// Inspect returns what each node has logged and counted since the last time.
// library, unless nil, has what the collective library has told on each node meanwhile.
func (g *Group) Inspect(ctx context.Context, library []backend.LibraryFacts) []check.PostCaseHealth {
	after := make([]check.PostCaseHealth, len(g.Nodes))
	others := make([][]probe.RunName, len(g.Nodes))
	for place, reply := range fleet.Poll(ctx, g.fleet, lifecycle.Inspect, fleet.Same(wire.None{}), g.Config.Run.Timeouts.Progress) {
		after[place].Health = reply.Result()
		if library != nil {
			after[place].Library = library[place]
		}
		after[place].Library.Merge(reply.Library)
		if health := reply.Result(); health != nil {
			others[place] = health.OtherRuns
		}
	}
	g.warnOfOtherRuns(others)
	return after
}

// InitLimit bounds a step that brings nodes or ranks up.
func (g *Group) InitLimit(phase schemas.Phase) fleet.Limit {
	return fleet.Limit{Phase: phase, Timeout: g.Config.Run.Timeouts.Init, Setting: "timeouts.init"}
}

// ProgressLimit bounds work that may take any time, as long as it keeps getting further.
func (g *Group) ProgressLimit(phase schemas.Phase) fleet.Limit {
	timeouts := g.Config.Run.Timeouts
	return fleet.Limit{
		Phase: phase, Timeout: timeouts.Progress, Setting: "timeouts.progress", WhileAdvancing: true, ConnectTimeout: timeouts.Init,
	}
}

// Call has the group do work together, as [fleet.CallAll] does. After an error it has no ranks.
func Call[Q, U, R any](
	ctx context.Context, g *Group, work wire.Work[Q, U, R], requests fleet.Requests[Q], limit fleet.Limit, onUpdate func(*fleet.Node, U),
) ([]fleet.Reply[R], error) {
	replies, err := fleet.CallAll(ctx, g.fleet, work, requests, limit, onUpdate)
	if err != nil {
		g.forgetRanks()
		return replies, err
	}
	for place := range replies {
		// The host backend logs nothing, and has one network.
		if work.Verb == wire.Run && g.Needs.Library && g.Config.Run.Backend == schemas.Host {
			replies[place].Library.Networks = []string{"Socket"}
		}
	}
	return replies, nil
}

// CallEach has every node do work on its own, as [fleet.CallEach] does. A node that fails has no ranks afterwards.
func CallEach[Q, U, R any](
	ctx context.Context, g *Group, work wire.Work[Q, U, R], requests fleet.Requests[Q], limit fleet.Limit, onUpdate func(*fleet.Node, U),
) ([]fleet.Reply[R], error) {
	replies, err := fleet.CallEach(ctx, g.fleet, work, requests, limit, onUpdate)
	for place, reply := range replies {
		if err != nil || reply.Failure != nil {
			g.Nodes[place].forgetRanks()
		}
	}
	return replies, err
}

// An Override takes the place of the config's env script, or adds variables that win over it.
type Override struct {
	// ScriptPath is a file on the nodes, unless ScriptText is given.
	ScriptPath string
	ScriptText *string
	Env        schemas.Env
}

// Configure has the nodes source their env scripts again.
func (g *Group) Configure(ctx context.Context, override Override) error {
	g.forgetRanks()
	replies, err := Call(ctx, g, lifecycle.Configure, g.configureRequests(override), g.InitLimit(schemas.PhaseEnvScript), nil)
	if err != nil {
		return err
	}
	for place, reply := range replies {
		g.Nodes[place].Info = reply.Result()
	}
	return nil
}

func (g *Group) configureRequests(override Override) fleet.Requests[lifecycle.NodeSetup] {
	run := g.Config.Run
	common := lifecycle.NodeSetup{
		ScriptPath: string(run.EnvScript), ClusterEnv: wire.Variables(g.cluster.site.Env),
		TLSKey: g.tlsKey(), Nonce: rand.Text(), IgnoreKernelLog: g.Config.Checks.IgnoreKernelLog,
		Capture: g.Config.Checks.MustAgree, WatchGPUs: g.Needs.GPUs && run.Backend != schemas.Host, Run: g.cluster.site.Run,
	}
	if run.EnvScriptLocal != "" {
		common.ScriptPath = string(run.EnvScriptLocal)
		common.ScriptText = &g.LocalScript
	}
	return func(place int, _ *fleet.Node) *lifecycle.NodeSetup {
		node := g.Nodes[place]
		setup := common
		setup.InContainer = node.Image != nil
		switch {
		case override.ScriptPath != "":
			setup.ScriptPath = override.ScriptPath
			setup.ScriptText = override.ScriptText
		case node.EnvScript != "":
			setup.ScriptPath = string(node.EnvScript)
			setup.ScriptText = nil
		}
		setup.NodeEnv = wire.Variables{}
		maps.Copy(setup.NodeEnv, node.Env)
		maps.Copy(setup.NodeEnv, override.Env)
		return &setup
	}
}

// tlsKey is nil if the runner has no key. An empty key is still a key, and the nodes will refuse it.
func (g *Group) tlsKey() *string {
	fromEnvironment, set := os.LookupEnv(schemas.TLSKeyVariable)
	switch {
	case g.Config.Run.TLS.Generate:
		return new(rand.Text() + rand.Text())
	case g.Config.Run.TLS.KeyFile != "":
		return &g.TLSKey
	case set:
		return &fromEnvironment
	default:
		return nil
	}
}

package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"muster/runner/internal/fleet"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/wire"
	"muster/runner/verdict"
	"muster/schemas"
)

// RankOptions are what the ranks of one stage can differ in. The libraries
// cache their variables, so other options always take fresh processes.
type RankOptions struct {
	Env   schemas.Env
	Split schemas.Split
	// LogConnections has the library log its connections, and the worker keep track of them.
	LogConnections bool
}

// Equal reports whether ranks that were started with one can serve the other.
func (o RankOptions) Equal(other RankOptions) bool {
	return maps.Equal(o.Env, other.Env) && o.Split == other.Split && o.LogConnections == other.LogConnections
}

// A spawn is how a node's ranks were started.
type spawn struct {
	RankOptions
	firstRank, allRanks int
}

func (g *Group) spawnAt(place int, options RankOptions) spawn {
	run := g.Config.Run
	if g.Needs.AllGPUs {
		return spawn{RankOptions: options, allRanks: g.ranksOn(g.Nodes[place])}
	}
	return spawn{RankOptions: options, firstRank: place * run.RanksPerNode, allRanks: run.NumRanks}
}

// ranksOn is the number of ranks that a node is to have.
func (g *Group) ranksOn(n *Node) int {
	if g.Needs.AllGPUs {
		return max(g.Config.Run.RanksPerNode, n.gpuCount)
	}
	return g.Config.Run.RanksPerNode
}

func (g *Group) rankSetup(n *Node, s spawn) *lifecycle.RankSetup {
	run := g.Config.Run
	address, peer := n.worker.Address()
	needs := lifecycle.NeedsNothing
	switch {
	case g.Needs.Library:
		needs = lifecycle.NeedsLibrary
	case g.Needs.GPUs:
		needs = lifecycle.NeedsGPU
	}
	return &lifecycle.RankSetup{
		Options: backend.Options{
			Backend: run.Backend, Rank: s.firstRank, Ranks: s.allRanks, Register: run.Register, DataAddress: cmp.Or(n.DataIP, address),
		},
		Needs: needs, Count: g.ranksOn(n), Split: s.Split, Env: wire.Variables(s.Env), LogConnections: s.LogConnections, PeerAddress: peer,
	}
}

func (n *Node) noteRanks(ranks []lifecycle.RankInfo, s spawn) {
	n.forgetRanks()
	n.Ranks = ranks
	n.RankEnv = s.Env
	if len(ranks) > 0 {
		n.spawned = &s
		n.gpuCount = ranks[0].GPUCount
	}
}

func (n *Node) forgetRanks() {
	n.spawned = nil
	n.joined = false
}

func (g *Group) forgetRanks() {
	for _, node := range g.Nodes {
		node.forgetRanks()
	}
}

// HasRanks reports whether the group has running ranks with these options.
func (g *Group) HasRanks(options RankOptions) bool {
	for place, node := range g.Nodes {
		has, wanted := node.spawned, g.spawnAt(place, options)
		if has == nil || has.firstRank != wanted.firstRank || has.allRanks != wanted.allRanks || !has.Equal(options) {
			return false
		}
	}
	return true
}

// StartRanks gives the group ranks with these options, unless it has them already.
func (g *Group) StartRanks(ctx context.Context, options RankOptions) error {
	if g.HasRanks(options) {
		// The preflight starts the first case's ranks, but does not judge that case's own variables.
		if len(options.Env) > 0 && !g.Nodes[0].joined {
			return g.checkAgreement(ctx, options)
		}
		return nil
	}
	requests := func(place int, _ *fleet.Node) *lifecycle.RankSetup {
		return g.rankSetup(g.Nodes[place], g.spawnAt(place, options))
	}
	replies, err := Call(ctx, g, lifecycle.Spawn, requests, g.InitLimit(schemas.PhaseInit), nil)
	if err != nil {
		return err
	}
	for place, reply := range replies {
		g.Nodes[place].noteRanks(reply.Results, g.spawnAt(place, options))
	}
	return g.checkAgreement(ctx, options)
}

// checkAgreement kills the ranks if a case's variables have chosen a library, plugin or port that fails a check.
func (g *Group) checkAgreement(ctx context.Context, options RankOptions) error {
	if failure := failureOfChecks(g.Checks().Agreement(options.Env)); failure != nil {
		g.KillRanks(ctx)
		return &fleet.Error{Failure: failure}
	}
	return nil
}

// JoinRanks is StartRanks, and also gives the ranks a communicator.
func (g *Group) JoinRanks(ctx context.Context, options RankOptions) error {
	if err := g.StartRanks(ctx, options); err != nil {
		return err
	}
	if !slices.ContainsFunc(g.Nodes, func(n *Node) bool { return !n.joined }) {
		return nil
	}
	rendezvous := backend.Rendezvous{Token: rand.Text()}
	for _, node := range g.Nodes {
		node.joined = true
		for _, rank := range node.Ranks {
			if rank.Contact != nil {
				rendezvous.Contacts = append(rendezvous.Contacts, rank.Contact)
			}
		}
	}
	_, err := Call(ctx, g, lifecycle.Join, fleet.Same(rendezvous), g.InitLimit(schemas.PhaseInit), nil)
	return err
}

// FinishRanks has the ranks destroy their communicator and end.
func (g *Group) FinishRanks(ctx context.Context) error {
	g.forgetRanks()
	_, err := Call(ctx, g, lifecycle.Finish, fleet.Same(wire.None{}), g.ProgressLimit(schemas.PhaseTeardown), nil)
	return err
}

// KillRanks ends the ranks at once.
func (g *Group) KillRanks(ctx context.Context) {
	g.forgetRanks()
	g.fleet.Abort(ctx)
}

// ReleaseRanks ends the ranks that a preflight has started and no work has used, so that the next
// stage finds the GPUs idle. They have measured nothing, so a failure among them only kills them.
func (g *Group) ReleaseRanks(ctx context.Context) {
	requests := func(place int, _ *fleet.Node) *wire.None {
		if g.Nodes[place].spawned == nil {
			return nil
		}
		return &wire.None{}
	}
	_, _ = CallEach(ctx, g, lifecycle.Finish, requests, g.ProgressLimit(schemas.PhaseTeardown), nil)
	g.forgetRanks()
}

// failureOfChecks turns the first failed check into a failure in init. It is nil if no check has failed.
func failureOfChecks(checks []schemas.Check) *schemas.Failure {
	i := slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Status == schemas.Failed })
	if i < 0 {
		return nil
	}
	failure := &schemas.Failure{Kind: schemas.FailureError, Phase: schemas.PhaseInit, Message: verdict.Problems(checks[i : i+1])}
	if len(checks[i].Nodes) > 0 {
		failure.Node = &checks[i].Nodes[0]
	}
	return failure
}

package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// ranks is the state of the ranks' processes on all nodes.
type ranks struct {
	env             schemas.Env
	started, joined bool
	// used says that some case has begun.
	used bool
	// logConnections is for the transport suite.
	logConnections bool
}

func (s *session) initLimit(phase schemas.Phase) fleet.Limit {
	return fleet.Limit{Phase: phase, Timeout: s.config.Run.Timeouts.Init, Setting: "timeouts.init"}
}

func (s *session) nodeOf(rank int) *fleet.Node { return s.fleet.Nodes[rank/s.config.Run.RanksPerNode] }

// inspectNodes fills in what the nodes have logged and counted.
func (s *session) inspectNodes(ctx context.Context, after []check.PostCaseHealth) {
	for i, reply := range fleet.Poll(ctx, s.fleet, lifecycle.Inspect, fleet.Same(wire.None{}), s.config.Run.Timeouts.Progress) {
		after[i].Health = reply.Result()
	}
}

func (s *session) spawnRequest(env schemas.Env) fleet.Requests[lifecycle.RankSetup] {
	run := s.config.Run
	return func(place int, n *fleet.Node) *lifecycle.RankSetup {
		node := s.cluster.Nodes[place]
		if node.Info == nil {
			return nil // its env script has failed
		}
		address, peer := n.Address()
		return &lifecycle.RankSetup{
			Options: backend.Options{Backend: run.Backend, Rank: place * run.RanksPerNode, Ranks: run.NumRanks, Register: run.Register, DataAddress: cmp.Or(node.DataIP, address)},
			Count:   run.RanksPerNode, Split: run.Split, Env: wire.Variables(env), PeerAddress: peer,
			Needs: lifecycle.NeedsLibrary, LogConnections: s.ranks.logConnections,
		}
	}
}

func (s *session) noteRanks(replies []fleet.Reply[lifecycle.RankInfo], env schemas.Env) {
	for i, reply := range replies {
		s.cluster.Nodes[i].Ranks = nil
		if len(reply.Results) == s.config.Run.RanksPerNode {
			s.cluster.Nodes[i].Ranks = reply.Results
			s.cluster.Nodes[i].RankEnv = env
		}
	}
	s.ranks.env, s.ranks.started, s.ranks.joined = env, true, false
}

// spawnRanks leaves ranks with the given variables, unless it fails or ctx ends.
// The libraries cache their variables, so other ones take fresh processes.
func (s *session) spawnRanks(ctx context.Context, env schemas.Env) *schemas.Failure {
	s.ranks.used = true
	if s.ranks.started && maps.Equal(s.ranks.env, env) {
		return nil
	}
	replies, err := fleet.CallAll(ctx, s.fleet, lifecycle.Spawn, s.spawnRequest(env), s.initLimit(schemas.PhaseInit), nil)
	if err != nil {
		return fleet.FailureOf(err)
	}
	s.noteRanks(replies, env)
	// The case's variables may have chosen another library.
	failure := failureOf(s.cluster.Agreement(env))
	if failure != nil {
		s.fleet.Abort(ctx)
	}
	return failure
}

// readyRanks is spawnRanks, and gives the ranks a communicator too.
func (s *session) readyRanks(ctx context.Context, env schemas.Env) *schemas.Failure {
	if failure := s.spawnRanks(ctx, env); failure != nil || ctx.Err() != nil || s.ranks.joined {
		return failure
	}
	rendezvous := &backend.Rendezvous{Token: rand.Text()}
	for _, node := range s.cluster.Nodes {
		for _, rank := range node.Ranks {
			if rank.Contact != nil {
				rendezvous.Contacts = append(rendezvous.Contacts, rank.Contact)
			}
		}
	}
	s.ranks.joined = true
	_, err := fleet.CallAll(ctx, s.fleet, lifecycle.Join, fleet.Same(*rendezvous), s.initLimit(schemas.PhaseInit), nil)
	return fleet.FailureOf(err)
}

// finishRanks has the ranks destroy their communicator and end.
func (s *session) finishRanks(ctx context.Context) *schemas.Failure {
	s.ranks.started = false
	limit := fleet.Limit{Phase: schemas.PhaseTeardown, Timeout: s.config.Run.Timeouts.Progress, Setting: "timeouts.progress", WhileAdvancing: true}
	_, err := fleet.CallAll(ctx, s.fleet, lifecycle.Finish, fleet.Same(wire.None{}), limit, nil)
	return fleet.FailureOf(err)
}

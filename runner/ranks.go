package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"

	"muster/runner/internal/fleet"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// ranks is the state of the ranks' processes on all nodes.
type ranks struct {
	env             schemas.Env
	started, joined bool
	// used says that some case has begun.
	used bool
}

func (s *session) spawnRequest(env schemas.Env) fleet.Request {
	run := s.config.Run
	return fleet.Request{
		Phase: schemas.PhaseInit, Patience: run.Timeouts.Init, Setting: "timeouts.init",
		Command: func(n *fleet.Node) wire.Command {
			place := s.fleet.Place(n)
			node := s.cluster.Nodes[place]
			if node.Info == nil {
				return wire.Command{Verb: wire.Hello} // its env script has failed
			}
			address, peer := n.Address()
			return wire.Command{Verb: wire.Spawn, Ranks: &wire.RankSetup{
				Options: backend.Options{Backend: run.Backend, Rank: place * run.RanksPerNode, Ranks: run.NumRanks, Register: run.Register, DataAddress: cmp.Or(node.DataIP, address)},
				Count:   run.RanksPerNode, Split: run.Split, Env: wire.Variables(env), PeerAddress: peer,
			}}
		},
	}
}

func (s *session) noteRanks(replies []wire.Report, env schemas.Env) {
	for i, reply := range replies {
		s.cluster.Nodes[i].Ranks = nil
		if len(reply.Ranks) == s.config.Run.RanksPerNode {
			s.cluster.Nodes[i].Ranks = reply.Ranks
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
	replies, failure := s.fleet.Together(ctx, s.spawnRequest(env))
	if failure != nil || ctx.Err() != nil {
		return failure
	}
	s.noteRanks(replies, env)
	// The case's variables may have chosen another library.
	if failure = failureOf(s.cluster.Agreement(env)); failure != nil {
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
	_, failure := s.fleet.Together(ctx, fleet.Request{
		Phase: schemas.PhaseInit, Patience: s.config.Run.Timeouts.Init, Setting: "timeouts.init",
		Command: fleet.Same(wire.Command{Verb: wire.Join, Rendezvous: rendezvous}),
	})
	return failure
}

// finishRanks has the ranks destroy their communicator and end.
func (s *session) finishRanks(ctx context.Context) *schemas.Failure {
	s.ranks.started = false
	_, failure := s.fleet.Together(ctx, fleet.Request{
		Phase: schemas.PhaseTeardown, Patience: s.config.Run.Timeouts.Progress, Setting: "timeouts.progress", WhileAdvancing: true,
		Command: fleet.Same(wire.Command{Verb: wire.Finish}),
	})
	return failure
}

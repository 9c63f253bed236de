package runner

import (
	"context"
	"crypto/rand"
	"os"
	"slices"

	"muster/runner/internal/fleet"
	"muster/runner/internal/launch"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// connect starts a worker on every node that it can.
func (s *session) connect(ctx context.Context) error {
	s.Observe(Event{Activity: "starting the workers"})
	nodes := selectNodes(s.Setup)
	if err := s.launcher.Open(ctx, nodes); err != nil {
		return err
	}
	var members []fleet.Member
	for _, node := range nodes {
		start := func(ctx context.Context, log func(string)) (*launch.Link, error) {
			return s.launcher.Start(ctx, node, log)
		}
		members = append(members, fleet.Member{Name: node.Name, Launch: start})
	}
	s.fleet = fleet.Start(ctx, members, s.config.Run.RanksPerNode, s.config.Run.Timeouts, s.log)
	s.fleet.Revoked = func() bool {
		revocation := s.launcher.Revoked()
		if revocation != nil {
			s.stop(revocation.Reason, nil)
			s.interrupt()
		}
		return revocation != nil
	}
	if slices.ContainsFunc(s.fleet.Nodes, func(n *fleet.Node) bool { return n.LaunchError != nil }) {
		s.fleet.Revoked()
	}
	return nil
}

// configureRequest has each node source its env script.
func (s *session) configureRequest() fleet.Request {
	run := s.config.Run
	common := wire.NodeSetup{ScriptPath: string(run.EnvScript), TLSKey: s.tlsKey(), Nonce: rand.Text(), IgnoreKernelLog: s.config.Checks.IgnoreKernelLog}
	if run.EnvScriptLocal != "" {
		common.ScriptPath, common.ScriptText = string(run.EnvScriptLocal), &s.Setup.LocalScript
	}
	if s.Setup.Cluster != nil {
		common.ClusterEnv = wire.Variables(s.Setup.Cluster.Env)
	}
	return fleet.Request{
		Phase: schemas.PhaseEnvScript, Patience: run.Timeouts.Init, Setting: "timeouts.init",
		Command: func(n *fleet.Node) wire.Command {
			node, setup := s.cluster.Nodes[n.Index], common
			setup.NodeEnv = wire.Variables(node.Env)
			if node.EnvScript != "" {
				setup.ScriptPath, setup.ScriptText = string(node.EnvScript), nil
			}
			s.side.apply(&setup)
			return wire.Command{Verb: wire.Configure, Node: &setup}
		},
	}
}

// tlsKey is nil if the runner has none. An empty one is a key, and will be refused.
func (s *session) tlsKey() *string {
	switch key, set := os.LookupEnv(schemas.TLSKeyVariable); {
	case s.config.Run.TLS.Generate:
		return new(rand.Text() + rand.Text())
	case s.config.Run.TLS.KeyFile != "":
		return &s.Setup.TLSKey
	case set:
		return &key
	default:
		return nil
	}
}

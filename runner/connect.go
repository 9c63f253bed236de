package runner

import (
	"context"
	"crypto/rand"
	"os"

	"muster/runner/internal/fleet"
	"muster/runner/internal/node/lifecycle"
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
	s.fleet = fleet.Start(ctx, fleet.Options{Launcher: s.launcher, Nodes: nodes, Timeouts: s.config.Run.Timeouts, Log: s.log, Cancel: s.interrupt})
	return nil
}

// configureRequest has each node source its env script.
func (s *session) configureRequest() fleet.Requests[lifecycle.NodeSetup] {
	run := s.config.Run
	common := lifecycle.NodeSetup{ScriptPath: string(run.EnvScript), TLSKey: s.tlsKey(), Nonce: rand.Text(), IgnoreKernelLog: s.config.Checks.IgnoreKernelLog}
	if run.EnvScriptLocal != "" {
		common.ScriptPath, common.ScriptText = string(run.EnvScriptLocal), &s.Setup.LocalScript
	}
	if s.Setup.Cluster != nil {
		common.ClusterEnv = wire.Variables(s.Setup.Cluster.Env)
	}
	return func(_ int, n *fleet.Node) *lifecycle.NodeSetup {
		node, setup := s.cluster.Nodes[n.Index], common
		setup.NodeEnv = wire.Variables(node.Env)
		if node.EnvScript != "" {
			setup.ScriptPath, setup.ScriptText = string(node.EnvScript), nil
		}
		s.side.apply(&setup)
		return &setup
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

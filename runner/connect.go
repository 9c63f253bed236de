package runner

import (
	"context"
	"crypto/rand"
	"os"
	"time"

	"muster/runner/internal/fleet"
	"muster/runner/internal/launch"
	"muster/runner/internal/wire"
	"muster/schemas"
	"muster/ssh"
)

// connect starts a worker on every node that it can.
func (s *session) connect(ctx context.Context) error {
	members, err := s.members()
	if err != nil {
		return err
	}
	s.Observe(Event{Activity: "starting the workers"})
	s.fleet = fleet.Start(ctx, members, s.config.Run.RanksPerNode, s.config.Run.Timeouts, func(node string, lines []string) {
		_ = s.dir.AppendLog(node, lines) // a failure's own lines are also in run.json
		s.Observe(Event{Node: node, Lines: lines})
	})
	return nil
}

func (s *session) launcherName() string {
	if s.Setup.Cluster == nil {
		return "local"
	}
	return "ssh"
}

func (s *session) members() ([]fleet.Member, error) {
	if s.Setup.Cluster == nil {
		return []fleet.Member{{Name: s.cluster.Nodes[0].Name, Launch: launch.Local(time.Duration(s.config.Run.Timeouts.Heartbeat))}}, nil
	}
	dialer, err := ssh.NewDialer(s.Setup.Cluster.SSH, s.Passphrase)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, dialer.Close)
	remote, err := launch.NewRemote(s.config.Artifacts.RemoteWorkDir, s.config.Run.Timeouts)
	if err != nil {
		return nil, err
	}
	var members []fleet.Member
	for _, node := range s.cluster.Nodes {
		route, err := dialer.Route(node.Host, node.Port)
		launcher := remote.Launcher(route)
		if err != nil {
			launcher = func(context.Context, func(string)) (*launch.Link, error) {
				return nil, &launch.Error{Phase: schemas.PhaseConnect, Err: err}
			}
		}
		members = append(members, fleet.Member{Name: node.Name, Launch: launcher})
	}
	return members, nil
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

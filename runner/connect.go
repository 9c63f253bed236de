package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"time"

	"muster/config"
	"muster/runner/internal/fleet"
	"muster/runner/internal/launch"
	"muster/runner/internal/wire"
	"muster/schemas"
	"muster/ssh"
)

// connect starts a worker on every node that it can.
func (s *session) connect(ctx context.Context) error {
	s.Observe(Event{Activity: "starting the workers"})
	if s.Setup.Cluster == nil {
		s.startFleet(ctx, []fleet.Member{{Name: s.cluster.Nodes[0].Name, Launch: launch.Local(time.Duration(s.config.Run.Timeouts.Heartbeat))}})
		return nil
	}
	remote, err := launch.NewRemote(s.config.Artifacts.RemoteWorkDir, s.config.Run.Timeouts, s.Setup.Launch.WorkerBinaries)
	switch {
	case err != nil:
		return err
	case s.Setup.Launch.Launcher == config.LauncherSlurm:
		return s.connectThroughSlurm(ctx, remote)
	default:
		return s.connectOverSSH(ctx, remote)
	}
}

func (s *session) startFleet(ctx context.Context, members []fleet.Member) {
	s.fleet = fleet.Start(ctx, members, s.config.Run.RanksPerNode, s.config.Run.Timeouts, s.log)
}

func (s *session) launcherName() string {
	if s.Setup.Cluster == nil {
		return string(config.LauncherLocal)
	}
	return string(cmp.Or(s.Setup.Launch.Launcher, config.LauncherSSH))
}

func (s *session) connectThroughSlurm(ctx context.Context, remote *launch.Remote) error {
	jobID := s.Setup.Launch.SlurmJob
	s.record.update(func(run *schemas.Run) { run.Cluster.SlurmJob = jobID })
	var hosts []string
	for _, node := range s.cluster.Nodes {
		hosts = append(hosts, node.Host)
	}
	slurm, err := launch.NewSlurm(ctx, remote, jobID, hosts)
	if err != nil {
		return err
	}
	if err := s.startCloser(ctx, slurm.Job); err != nil && ctx.Err() == nil {
		s.log("runner", []string{fmt.Sprintf("no step stands by to end run.json if Slurm kills muster (%v); start muster with `exec`", err)})
	}

	var members []fleet.Member
	for i, node := range s.cluster.Nodes {
		members = append(members, fleet.Member{Name: node.Name, Launch: slurm.Launcher(i)})
	}
	s.startFleet(ctx, members)
	s.fleet.Revoked = func() bool {
		reason := slurm.Revocation()
		if reason != "" {
			s.stop(reason, nil)
			s.interrupt()
		}
		return reason != ""
	}
	if slices.ContainsFunc(s.fleet.Nodes, func(n *fleet.Node) bool { return n.LaunchError != nil }) {
		s.fleet.Revoked()
	}
	return nil
}

func (s *session) connectOverSSH(ctx context.Context, remote *launch.Remote) error {
	dialer, err := ssh.NewDialer(s.Setup.Cluster.SSH, s.Passphrase)
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, dialer.Close)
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
	s.startFleet(ctx, members)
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

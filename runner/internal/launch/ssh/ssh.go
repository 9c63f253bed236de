// Package ssh starts workers through an SSH login to each node.
package ssh

import (
	"context"
	"time"

	"muster/config"
	"muster/config/launcher"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/internal/bootstrap"
	"muster/runner/internal/launch/internal/container"
	"muster/schemas"
	"muster/ssh"
)

// maxLaunches limits the logins and uploads in progress, so that each upload
// keeps moving when the runner's link is the bottleneck.
const maxLaunches = 128

var advice = map[config.NodeSource]ssh.Advice{
	config.NodesFromList:        ssh.AdviceForHostList,
	config.NodesFromClusterFile: ssh.AdviceForClusterFile,
	config.NodesFromCVSFile:     ssh.AdviceForCVSFile,
}

type sshLauncher struct {
	setup      *config.Setup
	passphrase func(keyFile string) (string, error)
	warn       func(text string)
	slots      chan struct{}

	starter   container.Starter
	dialer    *ssh.Dialer
	nodeCount int
}

// New returns the launcher for the cluster of a setup.
func New(setup *config.Setup, options launch.Options) launch.Launcher {
	return &sshLauncher{setup: setup, passphrase: options.Passphrase, warn: options.Warn, slots: make(chan struct{}, maxLaunches)}
}

func (*sshLauncher) Describe(record *schemas.ClusterRecord) {
	record.Launcher = launcher.SSH.Name
}

func (l *sshLauncher) Open(_ context.Context, nodes []schemas.Node) error {
	var err error
	l.starter, err = container.NewStarter(l.setup)
	if err != nil {
		return err
	}
	l.dialer, err = ssh.NewDialer(l.setup.Cluster.SSH, l.passphrase)
	if err != nil {
		return err
	}
	l.dialer.Timeout = time.Duration(l.setup.Config.Run.Timeouts.Connect)
	l.dialer.Advice = advice[l.setup.NodeSource]
	l.dialer.Warn = l.warn
	l.nodeCount = len(nodes)
	return nil
}

func (l *sshLauncher) Start(ctx context.Context, node schemas.Node, log func(string)) (*launch.Link, error) {
	l.slots <- struct{}{}
	defer func() { <-l.slots }()

	route, err := l.dialer.RouteContext(ctx, node.Host, node.Port)
	if err != nil {
		return nil, err
	}
	client, err := route.Dial(ctx)
	if err != nil {
		return nil, err
	}
	link, err := l.starter.Start(ctx, login{client}, log)
	if err == nil && link.Address == "" && l.nodeCount == 1 {
		link.Address = launch.Loopback
	}
	return link, err
}

func (*sshLauncher) Revoked() *launch.Revocation { return nil }

func (l *sshLauncher) Close() {
	if l.dialer != nil {
		l.dialer.Close()
	}
}

// A login is the shell of a node over SSH.
type login struct{ client *ssh.Client }

func (login) Name() string   { return "the login" }
func (login) Encrypts() bool { return true }
func (l login) Close()       { l.client.Close() }

// Prelude takes the node's end of the connection from SSH_CONNECTION, which is
// "client-address client-port server-address server-port".
func (login) Prelude() string { return `set -- $SSH_CONNECTION; address=$3` }

func (l login) Start(ctx context.Context, line string) (*bootstrap.Command, error) {
	c, err := l.client.Start(ctx, line)
	if err != nil {
		return nil, err
	}
	return &bootstrap.Command{Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Wait: c.Wait}, nil
}

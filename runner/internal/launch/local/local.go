// Package local starts a worker on the machine of the runner.
package local

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"syscall"
	"time"

	"muster/config"
	"muster/config/launcher"
	"muster/runner/internal/launch"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

type localLauncher struct{ heartbeat time.Duration }

// New returns the launcher for a run on this machine.
func New(setup *config.Setup, _ launch.Options) launch.Launcher {
	if setup.Container != nil {
		return &containerLauncher{setup: setup}
	}
	return localLauncher{heartbeat: time.Duration(setup.Config.Run.Timeouts.Heartbeat)}
}

func (localLauncher) Describe(record *schemas.ClusterRecord) {
	record.Launcher = launcher.Local.Name
}

func (localLauncher) Open(context.Context, []schemas.Node) error { return nil }
func (localLauncher) Revoked() *launch.Revocation                { return nil }
func (localLauncher) Close()                                     {}

func (l localLauncher) Start(_ context.Context, _ schemas.Node, log func(string)) (*launch.Link, error) {
	marker := rand.Text()
	cmd := reexec.Command(context.Background(), reexec.Worker, l.heartbeat.String(), ".")
	// A session of its own shields the worker from the terminal's Ctrl-C. It has no
	// parent-death signal, because it must outlive a killed runner long enough to clean up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(launch.Environ(), wire.MarkerVariable+"="+marker)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go wire.EachLine(stderr, log)
	return &launch.Link{
		Commands: stdin,
		Reports:  stdout,
		Address:  launch.Loopback,
		Wait:     cmd.Wait,
		Sweep: func(ctx context.Context) error {
			printed, err := reexec.Command(ctx, reexec.Sweep, marker, strconv.Itoa(cmd.Process.Pid)).CombinedOutput()
			return launch.WithOutput(err, string(printed))
		},
		Close: func() { _ = stdin.Close() },
	}, nil
}

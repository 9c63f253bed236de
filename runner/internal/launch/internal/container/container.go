// Package container starts a node's worker inside a container, through the shell that a launcher has on the node.
//
// A script outside the container runs the runtime's client, and passes its own streams on. The container ends when
// the worker does, so whatever ends a worker on a bare node also removes its container.
package container

import (
	"context"
	"time"

	"muster/config"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/internal/bootstrap"
	"muster/schemas"
)

// A Starter starts the worker in a shell. The shell is closed with the link, or at once on an error.
type Starter interface {
	Start(ctx context.Context, shell bootstrap.Shell, log func(string)) (*launch.Link, error)
}

// A Srun is a shell that can give flags to srun.
type Srun interface {
	StartWithFlags(flags []string, line string) (*bootstrap.Command, error)
}

// cacheDir is where Docker and Podman show the volume that keeps muster's binary between runs. A
// directory of the user's would not do, since root in the container would leave its files there.
const cacheDir = "/var/cache/muster"

// NewStarter returns the starter for a setup, whether or not that has a container.
func NewStarter(setup *config.Setup) (Starter, error) {
	inner, err := bootstrap.New(setup)
	if err != nil {
		return nil, err
	}
	if setup.Container == nil {
		return inner, nil
	}
	timeouts := setup.Config.Run.Timeouts
	s := &starter{Container: *setup.Container, bootstrap: inner, connect: time.Duration(timeouts.Connect), init: time.Duration(timeouts.Init)}
	if s.Runtime.IsEngine() && setup.Config.Artifacts.RemoteWorkDir == config.DefaultRemoteWorkDir {
		s.cache = cacheDir
		inner.DefaultTo(cacheDir)
	}
	return s, nil
}

type starter struct {
	schemas.Container
	bootstrap     *bootstrap.Bootstrap
	connect, init time.Duration
	// cache is empty unless the binary is kept in a volume.
	cache string
}

func (s *starter) Start(ctx context.Context, host bootstrap.Shell, log func(string)) (*launch.Link, error) {
	c, err := s.open(ctx, host, log)
	if err != nil {
		host.Close()
		return nil, &launch.Error{Phase: schemas.PhaseConnect, Err: err}
	}
	link, err := s.bootstrap.Start(ctx, c, log)
	if err != nil {
		return nil, err
	}
	c.linked.Store(true)
	link.Image = &schemas.Image{Name: string(s.Image), Digest: c.digest}
	link.Sweep = c.sweep
	return link, nil
}

// open starts a container that waits for its command line.
func (s *starter) open(ctx context.Context, host bootstrap.Shell, log func(string)) (*shell, error) {
	limits := s.limits()
	c := s.newShell(ctx, host, log)
	err := c.open(limits)
	if err == nil || len(limits) == 0 || !c.failedToStart() {
		return c, err
	}
	// A runtime without the right to raise a limit refuses the container. The check memlock judges the limit that remains.
	log("muster: the container did not start with raised limits, so it is started with the runtime's own")
	c = s.newShell(ctx, host, log)
	return c, c.open(nil)
}

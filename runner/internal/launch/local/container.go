package local

import (
	"context"
	"io"
	"os/exec"
	"sync"
	"time"

	"muster/config"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/internal/bootstrap"
	"muster/runner/internal/launch/internal/container"
	"muster/schemas"
)

// A containerLauncher treats this machine as a node, since a container cannot run the runner's own file.
type containerLauncher struct {
	localLauncher
	setup   *config.Setup
	starter container.Starter
}

func (l *containerLauncher) Open(context.Context, []schemas.Node) (err error) {
	l.starter, err = container.NewStarter(l.setup)
	return err
}

func (l *containerLauncher) Start(ctx context.Context, _ schemas.Node, log func(string)) (*launch.Link, error) {
	link, err := l.starter.Start(ctx, &shell{}, log)
	if err != nil {
		return nil, err
	}
	link.Address = launch.Loopback
	return link, nil
}

// A shell runs commands on this machine.
type shell struct {
	mutex   sync.Mutex
	started []*launch.Process
	closed  bool
}

func (*shell) Name() string    { return "the shell" }
func (*shell) Encrypts() bool  { return true }
func (*shell) Prelude() string { return "" }

func (s *shell) Start(_ context.Context, line string) (*bootstrap.Command, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return nil, io.ErrClosedPipe
	}
	cmd := exec.Command("/bin/sh", "-c", line)
	cmd.Env = launch.Environ()
	process, err := launch.StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	s.started = append(s.started, process)
	return &bootstrap.Command{Stdin: process.Stdin, Stdout: process.Stdout, Stderr: process.Stderr, Wait: process.Wait}, nil
}

// Close does not wait for a command that is still removing its container, which can go on without the runner.
func (s *shell) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed = true
	for _, process := range s.started {
		go process.Close(time.Minute)
	}
}

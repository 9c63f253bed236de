// Package slurm starts workers as steps of a Slurm job. It goes through scontrol
// and srun, since Slurm's own protocol changes with each release.
package slurm

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"muster/config"
	"muster/config/launcher"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/internal/bootstrap"
	"muster/runner/internal/launch/internal/container"
	"muster/runner/internal/reexec"
	"muster/schemas"
)

// maxSteps limits the steps that are being created at once, which spares the controller.
const maxSteps = 32

type slurmLauncher struct {
	setup   *config.Setup
	options launch.Options
	slots   chan struct{}

	starter container.Starter
	job     *job
	watch   *revocationWatch
	closer  *launch.Process
	// firstNode is the name of the run's first node.
	firstNode string
	// addresses are those of the first two nodes. They are nil in a run of one node.
	addresses []string
}

// New returns the launcher for the job that config.Load has found.
func New(setup *config.Setup, options launch.Options) launch.Launcher {
	return &slurmLauncher{setup: setup, options: options, slots: make(chan struct{}, maxSteps)}
}

func (l *slurmLauncher) Describe(record *schemas.ClusterRecord) {
	record.Launcher = launcher.Slurm.Name
	record.SlurmJob = l.setup.Launch.SlurmJob
}

func (l *slurmLauncher) Open(ctx context.Context, nodes []schemas.Node) error {
	var err error
	l.starter, err = container.NewStarter(l.setup)
	if err != nil {
		return err
	}
	if err := l.openJob(ctx, nodes); err != nil {
		return err
	}
	if err := l.startCloser(ctx); err != nil && ctx.Err() == nil {
		warning := fmt.Sprintf("if Slurm kills muster, nothing will mark run.json as interrupted (%v); start muster with `exec`", err)
		l.options.Log("runner", []string{warning})
	}
	return nil
}

func (l *slurmLauncher) withConnectTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, time.Duration(l.setup.Config.Run.Timeouts.Connect))
}

func (l *slurmLauncher) openJob(ctx context.Context, nodes []schemas.Node) error {
	ctx, cancel := l.withConnectTimeout(ctx)
	defer cancel()
	var err error
	l.job, err = openJob(ctx, l.setup.Launch.SlurmJob, launch.Environ())
	if err != nil {
		return err
	}
	l.watch = newRevocationWatch(l.job.id, len(nodes), l.job.ending)
	if len(nodes) > 1 {
		l.firstNode = nodes[0].Name
		l.addresses = []string{l.job.address(ctx, nodes[0].Host), l.job.address(ctx, nodes[1].Host)}
	}
	return nil
}

func (l *slurmLauncher) Start(ctx context.Context, node schemas.Node, log func(string)) (*launch.Link, error) {
	l.slots <- struct{}{}
	defer func() { <-l.slots }()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	noteSignal := sync.OnceFunc(l.watch.noteSignal)
	link, err := l.starter.Start(ctx, &shell{job: l.job, node: node.Host, run: ctx}, func(line string) {
		if line == reexec.Terminated {
			noteSignal()
		}
		log(line)
	})
	if err != nil {
		return nil, err
	}
	// The node's own name would not do, since many systems resolve it to a loopback address.
	switch {
	case l.addresses == nil:
		link.Address = launch.Loopback
	case node.Name == l.firstNode:
		link.Peer = l.addresses[1]
	default:
		link.Peer = l.addresses[0]
	}
	return link, nil
}

func (l *slurmLauncher) Revoked() *launch.Revocation {
	if l.watch == nil {
		return nil
	}
	reason := l.watch.reason()
	if reason == "" {
		return nil
	}
	return &launch.Revocation{Reason: reason, Cleanup: "Slurm has ended the job, and kills what is left of it"}
}

func (l *slurmLauncher) Close() { l.dismissCloser() }

// A shell runs each command on one node as a step of the job.
type shell struct {
	job  *job
	node string
	// run ends when the run is interrupted.
	run context.Context

	mutex   sync.Mutex
	started []*launch.Process
	closed  bool
}

func (*shell) Name() string    { return "srun" }
func (*shell) Encrypts() bool  { return false }
func (*shell) Prelude() string { return "" }

func (s *shell) Start(_ context.Context, line string) (*bootstrap.Command, error) {
	return s.StartWithFlags(nil, line)
}

// StartWithFlags implements [container.Srun].
func (s *shell) StartWithFlags(flags []string, line string) (*bootstrap.Command, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return nil, io.ErrClosedPipe
	}
	step, err := s.job.startStep(s.node, flags, "/bin/sh", "-c", line)
	if err != nil {
		return nil, err
	}
	s.started = append(s.started, step)
	return &bootstrap.Command{Stdin: step.Stdin, Stdout: step.Stdout, Stderr: step.Stderr, Wait: step.Wait}, nil
}

func (s *shell) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed = true
	// A worker that exited normally gets time for Slurm to record its step as completed.
	// A second step is a sweep, which shows that the worker did not exit normally.
	timeout := 5 * time.Second
	if s.run.Err() != nil || len(s.started) > 1 {
		timeout = 500 * time.Millisecond
	}
	for _, step := range s.started {
		step.Close(timeout)
	}
}

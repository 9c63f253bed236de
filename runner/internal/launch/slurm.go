package launch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"muster/runner/internal/reexec"
	"muster/runner/internal/slurm"
	"muster/schemas"
)

// mostSteps are created at once, which spares the controller.
const mostSteps = 32

// Slurm starts workers as steps of a job.
type Slurm struct {
	Job *slurm.Job

	remote *Remote
	slots  chan struct{}
	nodes  []string
	// peers are the addresses of the first two nodes, if there are two.
	peers []string
	// terminated gets a value for each worker that is sent SIGTERM or SIGINT.
	terminated chan struct{}

	mutex      sync.Mutex
	askedAt    time.Time
	revocation string
	// unansweredAt is when the controller last let a question time out.
	unansweredAt time.Time
}

// NewSlurm prepares to use some nodes of a job.
func NewSlurm(ctx context.Context, remote *Remote, jobID string, nodes []string) (*Slurm, error) {
	ctx, cancel := context.WithTimeout(ctx, remote.connect)
	defer cancel()
	job, err := slurm.Open(ctx, jobID, workerEnviron())
	if err != nil {
		return nil, err
	}
	s := &Slurm{Job: job, remote: remote, slots: make(chan struct{}, mostSteps), nodes: nodes, terminated: make(chan struct{}, len(nodes))}
	if len(nodes) > 1 {
		s.peers = []string{job.Address(ctx, nodes[0]), job.Address(ctx, nodes[1])}
	}
	return s, nil
}

// Launcher returns the launcher of the index'th node.
func (s *Slurm) Launcher(index int) Launcher {
	return func(ctx context.Context, log func(string)) (*Link, error) {
		s.slots <- struct{}{}
		defer func() { <-s.slots }()
		if err := ctx.Err(); err != nil {
			return nil, &Error{Phase: schemas.PhaseConnect, Err: err}
		}
		node := &steps{job: s.Job, node: s.nodes[index], run: ctx}
		if s.peers != nil {
			node.env = []string{reexec.PeerVariable + "=" + s.peers[1-min(index, 1)]}
		}
		noteSignal := sync.OnceFunc(func() { s.terminated <- struct{}{} })
		return s.remote.bootstrap(ctx, node, func(line string) {
			if line == reexec.Terminated {
				noteSignal()
			}
			log(line)
		})
	}
}

// Revocation says why the run has lost its nodes, or is empty if it has not.
func (s *Slurm) Revocation() string {
	called := time.Now()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// Callers that have queued up share the next answer.
	if s.revocation == "" && s.askedAt.Before(called) {
		s.askedAt = time.Now()
		s.revocation = cmp.Or(s.ending(), s.signalled())
	}
	return s.revocation
}

// ending relies on the controller to change a job's state before it signals anything.
func (s *Slurm) ending() string {
	// A silent controller must not cost the run this wait for each of a thousand nodes.
	const patience, pause = 2 * time.Second, 10 * time.Second
	if time.Since(s.unansweredAt) < pause {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if ending := s.Job.Ending(ctx); ending != "" {
		return fmt.Sprintf("Slurm is ending the job %s (%s)", s.Job.ID, ending)
	}
	if ctx.Err() != nil {
		s.unansweredAt = time.Now()
	}
	return ""
}

// signalled covers a controller that is too busy to answer, and the signals of
// preemption and of `scancel --signal`, which leave the job running. A signal to
// one worker of several is that node's own affair.
func (s *Slurm) signalled() string {
	const spread = time.Second // between the nodes' signals
	enough := min(2, len(s.nodes))
	if len(s.terminated) == 0 {
		return ""
	}
	timeout := time.After(spread)
	for range enough {
		select {
		case <-s.terminated:
		case <-timeout:
			return ""
		}
	}
	return fmt.Sprintf("the workers of the Slurm job %s were told to end by a signal", s.Job.ID)
}

// steps is the shell of a node under Slurm.
type steps struct {
	job  *slurm.Job
	node string
	env  []string
	// run ends when the run is interrupted.
	run context.Context

	mutex   sync.Mutex
	started []*slurm.Step
	closed  bool
}

func (*steps) String() string { return "srun" }
func (*steps) encrypts() bool { return false }

func (s *steps) start(_ context.Context, line string) (*command, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return nil, io.ErrClosedPipe
	}
	step, err := s.job.Start(s.node, s.env, "/bin/sh", "-c", line)
	if err != nil {
		return nil, err
	}
	s.started = append(s.started, step)
	return &command{step.Stdin, step.Stdout, step.Stderr, step.Wait}, nil
}

func (s *steps) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed = true
	// A step that has ended well should go into Slurm's books as such. A second one is a sweep, so this has not.
	patience := 5 * time.Second
	if s.run.Err() != nil || len(s.started) > 1 {
		patience = 500 * time.Millisecond
	}
	for _, step := range s.started {
		step.Close(patience)
	}
}

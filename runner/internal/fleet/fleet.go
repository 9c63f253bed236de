// Package fleet sends requests to the workers of a run, bounds every wait for them,
// and finds out which node caused a failure. It knows no kind of work.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"muster/runner/internal/launch"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A Fleet is a view of some or all of a run's workers. A node can take part in one call
// at a time, so views that share no node can be used from different goroutines at once.
type Fleet struct {
	// Nodes must not be changed. A node's index in it is its place in this view.
	Nodes []*Node
	*shared
}

// shared is what all views of one run have in common.
type shared struct {
	options Options
	clock   *clock
	// life ends with Shutdown, and with it every goroutine of the fleet.
	life context.Context
	end  context.CancelFunc

	lastID    atomic.Uint64
	lastFault atomic.Uint64
	// interruption is the first reason for which the fleet has ended the run.
	interruption atomic.Pointer[error]
	shuttingDown atomic.Bool
}

// Options say which workers to start.
type Options struct {
	// Launcher must have been opened for the nodes.
	Launcher launch.Launcher
	Nodes    []schemas.Node
	Timeouts schemas.Timeouts
	// Log receives what the nodes print. It is called from any goroutine.
	Log func(node string, lines []string)
	// Cancel ends the run's context. The fleet calls it with a [*Revoked] or a [*Suspended]
	// when it finds that the run cannot go on and that no node is to blame.
	Cancel context.CancelCauseFunc
}

// An Error is a failure on the nodes. Any other error of a call is the cause of an interruption.
type Error struct{ Failure *schemas.Failure }

func (e *Error) Error() string { return e.Failure.String() }

// FailureOf returns the failure in the error of a call. It is nil if the call succeeded or was interrupted.
func FailureOf(err error) *schemas.Failure {
	if failed, ok := errors.AsType[*Error](err); ok {
		return failed.Failure
	}
	return nil
}

// Revoked is the cause of an interruption when the nodes were taken from the run, as by a scheduler.
type Revoked struct{ launch.Revocation }

func (r *Revoked) Error() string { return r.Reason }

// Suspended is the cause of an interruption when the runner itself stood still
// for so long that the workers gave up on it. Such a run has no verdict.
type Suspended struct{ For time.Duration }

func (s *Suspended) Error() string {
	return fmt.Sprintf("the runner itself was suspended for %v, as by Ctrl-Z or a sleeping machine, and workers "+
		"end when they hear nothing from it (timeouts.heartbeat); no node is to blame", s.For.Round(100*time.Millisecond))
}

// Start launches all workers at once. A node that cannot be launched is part of
// the fleet too, and fails every call. The caller must call Shutdown in the end.
func Start(ctx context.Context, options Options) *Fleet {
	f := &Fleet{shared: &shared{options: options, clock: newClock(options.Timeouts)}}
	f.life, f.end = context.WithCancel(context.Background())
	for i, node := range options.Nodes {
		f.Nodes = append(f.Nodes, newNode(f.shared, node.Name, i))
	}
	go f.monitor()

	var launches sync.WaitGroup
	for i, n := range f.Nodes {
		launches.Go(func() { n.launch(ctx, options.Nodes[i]) })
	}
	launches.Wait()
	for _, n := range f.Nodes {
		if n.LaunchError != nil {
			_ = f.CheckInterrupted() // the caller learns of it through its context
			break
		}
	}
	return f
}

// monitor keeps the clock running, and gives up the nodes that have fallen silent.
func (f *Fleet) monitor() {
	ticks := time.NewTicker(f.clock.tick)
	defer ticks.Stop()
	for {
		select {
		case <-f.life.Done():
			return
		case <-ticks.C:
		}
		now := f.clock.now()
		for _, n := range f.Nodes {
			n.checkSilence(now)
		}
	}
}

func (s *shared) nextID() wire.ID { return wire.ID(s.lastID.Add(1)) }

func (s *shared) heartbeat() time.Duration { return time.Duration(s.options.Timeouts.Heartbeat) }

// interrupt ends the run for a reason that is no node's fault.
func (s *shared) interrupt(cause error) {
	if s.interruption.CompareAndSwap(nil, &cause) {
		s.options.Cancel(cause)
	}
}

// CheckInterrupted asks the launcher whether the nodes were taken away, which may take
// seconds, and ends the run's context if so. It returns the [*Revoked] or [*Suspended]
// with which the fleet has ended the run, or nil. Every call does this before it blames a node.
func (f *Fleet) CheckInterrupted() error {
	if f.interruption.Load() == nil {
		if revocation := f.options.Launcher.Revoked(); revocation != nil {
			f.interrupt(&Revoked{*revocation})
		}
	}
	if cause := f.interruption.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Loss describes how the first of the view's workers that is gone went away. See LossOf.
func (f *Fleet) Loss() *schemas.Failure {
	for _, n := range f.Nodes {
		if n.loss() != nil {
			return f.LossOf(n)
		}
	}
	return nil
}

// LossOf describes how a node's worker went away. It is nil if the worker is still there or
// never started. It is also nil if the node is not to blame, and the run's context has then ended.
func (f *Fleet) LossOf(n *Node) *schemas.Failure {
	loss := n.loss()
	if loss == nil {
		return nil
	}
	failure := f.explain(evidence{nodes: f.Nodes, faults: []nodeFault{*loss}})
	if f.CheckInterrupted() != nil {
		return nil
	}
	return failure
}

// explain finds the failure in the evidence, and adds what the cluster says of the workers that are
// lost. It ends the run if one of them was taken away, so the caller must call CheckInterrupted next.
func (f *Fleet) explain(e evidence) *schemas.Failure {
	failure := e.blame()
	for _, fault := range e.faults {
		n := fault.node
		if n.loss() == nil || n.link.Explain == nil || f.interruption.Load() != nil {
			continue
		}
		explanation := n.link.Explain()
		blamed := failure.Node != nil && *failure.Node == n.Name
		switch {
		case explanation.Revocation != nil:
			f.interrupt(&Revoked{*explanation.Revocation})
		case blamed && !strings.Contains(failure.Message, explanation.Text):
			failure.Message += "; " + explanation.Text
		}
	}
	return failure
}

// Package workload says what a kind of work is given on a node. Each kind has a
// package below this one, and a row in the table of package rank or package worker.
package workload

import (
	"context"
	"errors"
	"os/exec"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A Rank is the process in which work on ranks runs. The work runs on the main
// thread, to which the GPU is bound. It is never cancelled: the rank is killed instead.
type Rank struct {
	Setup lifecycle.RankSetup
	// Tracker shows the rank's progress. Work that leaves it alone for too long counts as hung.
	Tracker *rankstate.Tracker
	// GPU is nil unless the rank was started with [lifecycle.NeedsGPU].
	GPU *gpu.Device
	// Library is nil unless the rank was started with [lifecycle.NeedsLibrary].
	Library Library
}

// Library is the collective library of a rank.
type Library interface {
	backend.Backend
	backend.MultiComm
}

// OnRank is a kind of work that runs on ranks, with the state that it keeps in one of them.
type OnRank struct {
	wire.Handler[*Rank]
	// Needs is that with which the rank must have been started. Work that needs nothing runs on any rank.
	Needs lifecycle.Need
	// Joined, if set, is called once the rank has a communicator.
	Joined func(*Rank) error
	// Close, if set, is called before the rank ends. It is not called after an error.
	Close func() error
}

// A Node is what work in the worker itself is given. Such work must not load a
// native library, since the worker has to outlive whatever crashes.
type Node struct {
	// Context ends when the runner gives the work up, or the worker exits.
	Context context.Context
	// Env is the environment after the env script.
	Env wire.Variables
	// Command prepares a process with that environment; a bare name is looked for in the worker's
	// own PATH. The process and its group are killed if Context ends before it has exited.
	// Whatever it leaves behind is killed when the worker exits.
	Command func(name string, args ...string) *exec.Cmd
	// Log adds a line to the node's log.
	Log func(line string)
	// Advance tells the runner that the work makes progress. An update does so too.
	Advance func()
}

// OnNode is a kind of work that runs in the worker.
type OnNode = wire.Handler[*Node]

// A Finding is an error that knows its kind of failure, such as wrong data.
type Finding interface {
	error
	// Classify returns the kind, and whether another rank may be the cause.
	Classify() (kind schemas.FailureKind, secondary bool)
}

// FaultOf turns the error of some work into a fault. The worker adds the rank and its position.
func FaultOf(err error) *wire.Fault {
	fault := wire.NodeFault(schemas.FailureError, "", err.Error())
	fault.Secondary = errors.Is(err, backend.ErrPeer)
	if finding, ok := errors.AsType[Finding](err); ok {
		fault.Kind, fault.Secondary = finding.Classify()
	}
	return fault
}

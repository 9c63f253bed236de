// Package simulate has workers for tests. They speak the real protocol for a node with
// eight GPUs and NICs, make up their measurements, and fail as a test tells them to.
// Behind [Launcher] they use no file, socket or process, so they work under testing/synctest.
//
// Simulated nodes do not affect each other. If one hangs, the others still finish
// their part, and then stand waiting. If one is slow, only its own ranks are.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"muster/runner/internal/launch"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A Fault is a way in which a node fails a call. A fault of a rank is that of the node's last rank.
type Fault string

// The faults.
const (
	NoFault Fault = ""
	// Slow doubles the times that the call measures.
	Slow Fault = "slow"
	// WrongData has a rank find a wrong element.
	WrongData Fault = "wrong data"
	// Error is one that a rank or the env script reports, and PeerError one that another rank has caused.
	Error     Fault = "error"
	PeerError Fault = "peer error"
	// Crash is the death of a rank.
	Crash Fault = "crash"
	// Hang keeps a rank busy until it is halted.
	Hang Fault = "hang"
	// Stuck is a worker that beats, but never answers again.
	Stuck Fault = "stuck"
	// Silence is a link that is cut for good.
	Silence Fault = "silence"
	// Die is the death of the worker.
	Die Fault = "die"
)

// A Node says how one node differs from a healthy one, which the zero value is.
//
// A node's variables in the cluster file can say some of this too: SLOW (also as a
// rank's variable), SLOW_RAIL, LIBRARY, CHATTY, and NODE for the node's number.
type Node struct {
	// Faults are those of every call with a verb.
	Faults map[wire.Verb]Fault
	// SlowRail is the local rank that takes twice as long in a split.
	SlowRail *int
	// LaunchError is returned by Start. With DeadAtLaunch, Start succeeds and the worker has already ended.
	LaunchError  error
	DeadAtLaunch bool
	// Leftover describes a process that the worker cannot end.
	Leftover string
	// Kernel and Library are versions, and GPUSerial starts the UUID of the first GPU.
	Kernel, Library, GPUSerial string
	// Hardware, if set, changes what an audit and the preflight read of the node's parts.
	Hardware func(*schemas.Audit)
	// Ports has the RDMA ports that are not healthy, by rail. With ShowsPCI, the node tells which GPU is next to each.
	Ports    map[int]PortFault
	ShowsPCI bool
	// NoVerbs says that libibverbs is not installed.
	NoVerbs bool
	// Chatty is a line that the ranks log when they start.
	Chatty string
	// CommandExitCode is that of the command in a stage of that kind.
	CommandExitCode int
	// LeakPerCycle is the host memory that the last rank loses in each cycle of a collective.
	LeakPerCycle schemas.Size
	// Burn says what the tests of a burn stage find.
	Burn BurnFaults
}

// A Call is a command that has reached a node.
type Call struct {
	Node string
	wire.Command
	// Number counts the node's calls with this verb and kind, from 1.
	Number int
	// Ranks is how the node's latest ranks were started.
	Ranks lifecycle.RankSetup
}

// A Launcher starts simulated workers in memory. Its fields must not change once it is open.
type Launcher struct {
	// Heartbeat is the run's timeouts.heartbeat, by default 10 s. A worker that hears nothing for so long ends.
	Heartbeat time.Duration
	// WorkTime is how long each kind of work takes. A soak needs one, or time never passes under synctest.
	WorkTime time.Duration
	// Nodes has those that are not healthy, by name.
	Nodes map[string]Node
	// OnCall, if set, sees every call but Halt, Kill and Exit, and may choose its fault. All nodes call it at once.
	OnCall func(Call) Fault

	numbers    map[string]int
	revocation atomic.Pointer[launch.Revocation]
	workers    sync.WaitGroup
}

var _ launch.Launcher = (*Launcher)(nil)

// Describe implements [launch.Launcher].
func (l *Launcher) Describe(record *schemas.ClusterRecord) { record.Launcher = "simulated" }

// Open numbers the nodes in their order.
func (l *Launcher) Open(_ context.Context, nodes []schemas.Node) error {
	l.numbers = map[string]int{}
	for number, node := range nodes {
		l.numbers[node.Name] = number
	}
	return nil
}

// Start implements [launch.Launcher].
func (l *Launcher) Start(_ context.Context, node schemas.Node, _ func(string)) (*launch.Link, error) {
	settings := l.Nodes[node.Name]
	if settings.LaunchError != nil {
		return nil, settings.LaunchError
	}
	commandsIn, commandsOut := io.Pipe()
	reportsIn, reportsOut := io.Pipe()
	w := newWorker(l.numbers[node.Name], reportsOut)
	w.name, w.Node, w.onCall, w.workTime = node.Name, settings, l.OnCall, l.WorkTime
	w.heartbeat = cmp.Or(l.Heartbeat, w.heartbeat)
	w.givesUp = true
	l.workers.Go(func() {
		if settings.DeadAtLaunch {
			w.died.Store(true)
		} else {
			w.serve(commandsIn)
		}
		_ = reportsOut.Close()
		_ = commandsIn.Close()
	})
	return &launch.Link{
		Commands: commandsOut, Reports: reportsIn, Address: launch.Loopback, Wait: w.exitStatus, Sweep: w.sweep,
		Close: func() {
			_ = commandsOut.Close()
			_ = reportsIn.Close()
		},
	}, nil
}

// Revoke makes Revoked say that the nodes were taken away. It does not end the workers.
func (l *Launcher) Revoke(revocation launch.Revocation) { l.revocation.Store(&revocation) }

// Revoked implements [launch.Launcher].
func (l *Launcher) Revoked() *launch.Revocation { return l.revocation.Load() }

// Close waits for the workers, which end once their links are closed.
func (l *Launcher) Close() { l.workers.Wait() }

// Serve is a healthy worker on any stream, such as an SSH session. It returns when the worker ends.
func Serve(number int, commands io.Reader, reports io.Writer) {
	newWorker(number, reports).serve(commands)
}

func (w *worker) exitStatus() error {
	if w.died.Load() {
		return errors.New("signal: killed")
	}
	return nil
}

func (w *worker) sweep(context.Context) error {
	switch {
	case w.silent.Load():
		return errors.New("the node cannot be reached")
	case w.Leftover != "":
		return errors.New(w.Leftover)
	default:
		return nil
	}
}

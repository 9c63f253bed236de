package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"muster/runner/internal/launch"
	"muster/runner/internal/wire"
	"muster/schemas"
	"muster/schemas/words"
)

// A Node is one worker, as the runner sees it.
type Node struct {
	Name string
	// Index is the node's place in the whole run.
	Index int
	// LaunchError says why the worker never started.
	LaunchError *launch.Error

	run      *shared
	link     *launch.Link
	commands chan wire.Command
	// listeningSince is the running time since which the runner has waited for a report.
	listeningSince atomic.Int64
	// connecting says that one of the node's ranks was last seen in a first call.
	connecting atomic.Bool

	mutex sync.Mutex
	mailbox
}

// notListening is the value of listeningSince while the node's silence does not count.
const notListening = math.MaxInt64

// A mailbox keeps what a node has reported, whether or not a call is waiting for it.
type mailbox struct {
	// call is the one in which the node takes part, if any.
	call *call
	// faults are those that no call has dealt with yet.
	faults []nodeFault
	// lost is the fault with which a started worker went away.
	lost *nodeFault
	exit *wire.ExitReport
	tail []string

	// position is the best guess of where the node stands, should it be lost. Only during
	// work on ranks, which has phases of its own, does it follow the first rank.
	position    wire.Step
	followsRank bool
	// ignoreFaultsUntil is the Kill after an interrupted call. Earlier faults come from ranks that were given up.
	ignoreFaultsUntil wire.ID
	// lastAsked is the latest command, and lastAskedAt the running time at which it was sent.
	lastAsked   wire.ID
	lastAskedAt time.Duration
	// aliveAt is the running time at which the latest command that the node has answered was sent.
	aliveAt time.Duration
}

func newNode(run *shared, name string, index int) *Node {
	n := &Node{Name: name, Index: index, run: run, commands: make(chan wire.Command, 16)}
	n.position.Phase = schemas.PhaseUpload
	n.listeningSince.Store(notListening)
	return n
}

// Alive reports whether the worker is there to be asked.
func (n *Node) Alive() bool { return n.link != nil && n.loss() == nil }

// Address returns the Address and the Peer of a living node's link.
func (n *Node) Address() (address, peer string) { return n.link.Address, n.link.Peer }

// Image returns the image that the worker runs in. It is nil on a bare node, and if the worker never started.
func (n *Node) Image() *schemas.Image {
	if n.link == nil {
		return nil
	}
	return n.link.Image
}

func (n *Node) launch(ctx context.Context, node schemas.Node) {
	link, err := n.run.options.Launcher.Start(ctx, node, func(line string) { n.log([]string{line}) })
	if err != nil {
		n.LaunchError = launch.AsError(err)
		n.excuseIfSuspended(time.Duration(n.run.options.Timeouts.Connect))
		return
	}
	n.link = link
	go n.write()
	go n.read()
}

// send never blocks. If the link is so far behind that the command is dropped, the call times out.
func (n *Node) send(command wire.Command) {
	now := n.run.clock.now()
	n.mutex.Lock()
	n.lastAsked, n.lastAskedAt = command.ID, now
	n.mutex.Unlock()
	select {
	case n.commands <- command:
	default:
	}
}

// write passes on commands, with beats in between.
func (n *Node) write() {
	beats := time.NewTicker(wire.BeatInterval(n.run.heartbeat()))
	defer beats.Stop()
	for {
		var command wire.Command
		select {
		case <-n.run.life.Done():
			return
		case command = <-n.commands:
		case <-beats.C:
		}
		if wire.Write(n.link.Commands, command) != nil {
			return // read reports the loss
		}
	}
}

// read takes in reports until the worker ends.
func (n *Node) read() {
	reports := wire.NewReader[wire.Report](n.link.Reports)
	for {
		n.listeningSince.Store(int64(n.run.clock.now()))
		report, err := reports.Read()
		switch {
		case errors.Is(err, io.EOF):
			n.lose(schemas.FailureCrash, fmt.Sprintf("the worker or its connection ended (%v)", exitText(n.link.Wait())))
			return
		case err != nil:
			n.lose(schemas.FailureNodeLost, "the connection to the worker broke: "+err.Error())
			return
		}
		// The time that the runner spends on a report is not the node's silence.
		n.listeningSince.Store(notListening)
		if n.loss() == nil {
			n.receive(report)
		}
	}
}

func exitText(err error) string {
	if err == nil {
		return "it was told to stop, or heard nothing from the runner"
	}
	return err.Error()
}

func (n *Node) receive(report wire.Report) {
	n.log(report.Log)
	n.mutex.Lock()
	if n.followsRank && len(report.Steps) > 0 && report.Steps[0].Phase != "" {
		n.position = report.Steps[0]
	}
	if report.Exit != nil {
		n.exit = report.Exit
	}
	if report.Reply != 0 && report.Reply == n.lastAsked {
		n.aliveAt = n.lastAskedAt
	}
	if report.Reply >= n.ignoreFaultsUntil {
		n.ignoreFaultsUntil = 0
	}
	call := n.call
	n.mutex.Unlock()

	if report.Exit != nil {
		n.excuseIfSuspended(n.run.heartbeat())
	}
	if report.Fault != nil {
		n.addFault(*report.Fault)
	}
	if call != nil {
		call.receive(n, report)
	}
}

func (n *Node) addFault(fault wire.Fault) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.ignoreFaultsUntil != 0 {
		return
	}
	if fault.Phase == "" {
		fault.Phase = n.position.Phase
	}
	n.faults = append(n.faults, nodeFault{node: n, Fault: fault, order: n.run.lastFault.Add(1)})
}

func (n *Node) checkSilence(now time.Duration) {
	since := n.listeningSince.Load()
	heartbeat := n.run.heartbeat()
	if now-time.Duration(since) >= heartbeat && n.listeningSince.CompareAndSwap(since, notListening) {
		const format = "no sign of life for %v (timeouts.heartbeat): the link is cut, or the node or its worker is frozen"
		// A call may be slow to take the news, and the monitor must go on.
		go n.lose(schemas.FailureNodeLost, fmt.Sprintf(format, heartbeat))
	}
}

// lose records that the worker is gone, unless that is known already.
func (n *Node) lose(kind schemas.FailureKind, message string) {
	if n.loss() != nil {
		return
	}
	n.excuseIfSuspended(n.run.heartbeat())
	n.mutex.Lock()
	if n.lost == nil {
		fault := wire.Fault{Kind: kind, Step: wire.Step{Rank: wire.NoRank, Position: n.position.Position}, Message: message}
		n.lost = &nodeFault{node: n, Fault: fault, order: n.run.lastFault.Add(1)}
	}
	call := n.call
	n.mutex.Unlock()
	if call != nil {
		call.post(event{node: n, gone: true})
	}
}

// excuseIfSuspended ends the run if the runner has stood still for most of a timeout that the node
// has just run into. The last beat may be a fifth of the timeout old when a suspension begins.
func (n *Node) excuseIfSuspended(timeout time.Duration) {
	n.mutex.Lock()
	aliveAt := n.aliveAt
	n.mutex.Unlock()
	pause := n.run.clock.longestPause(aliveAt)
	if pause >= timeout*3/4 && !n.run.shuttingDown.Load() {
		n.run.interrupt(&Suspended{pause})
	}
}

func (n *Node) phase() schemas.Phase {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.position.Phase
}

func (n *Node) loss() *nodeFault {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.lost
}

// knownFaults returns the faults in the mailbox, and the reason for which the worker is not there, if any.
func (n *Node) knownFaults() []nodeFault {
	if err := n.LaunchError; err != nil {
		return []nodeFault{{node: n, Fault: *wire.NodeFault(schemas.FailureError, err.Phase, err.Error())}}
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	faults := slices.Clone(n.faults)
	if n.lost != nil {
		faults = append(faults, *n.lost)
	}
	return faults
}

// clearFaults empties the mailbox, and ignores further faults until the reply to a Kill, if one is given.
func (n *Node) clearFaults(until wire.ID) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.faults = nil
	n.ignoreFaultsUntil = until
}

func (n *Node) log(lines []string) {
	if len(lines) == 0 {
		return
	}
	const tailLines = 20
	n.mutex.Lock()
	n.tail = append(n.tail, words.WithoutRegisters(lines)...)
	n.tail = slices.Delete(n.tail, 0, max(0, len(n.tail)-tailLines))
	n.mutex.Unlock()
	n.run.options.Log(n.Name, lines)
}

func (n *Node) logTail() []string {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return slices.Clone(n.tail)
}

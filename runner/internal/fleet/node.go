package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"muster/runner/internal/launch"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A Node is one worker, as the runner sees it.
type Node struct {
	Name string
	// Index is the node's place in the run; in a team it has another, which [Fleet.Place] gives.
	Index int
	// LaunchError says why the worker never started.
	LaunchError *launch.Error
	// Unconfirmed says that Shutdown could not make sure that the node is clean.
	Unconfirmed bool

	link     *launch.Link
	commands chan wire.Command
	// lost is the fault by which a started worker went away.
	lost     *wire.Fault
	lastStep wire.Step
	// farewell is the reply to Exit, which a worker that is told to end by a signal sends unasked.
	farewell *wire.Report

	mutex sync.Mutex
	tail  []string
}

// Alive reports whether the worker is there to be asked.
func (n *Node) Alive() bool { return n.link != nil && n.lost == nil }

// Address returns the Address and the Peer of a living node's link.
func (n *Node) Address() (address, peer string) { return n.link.Address, n.link.Peer }

// An event is a report, or with gone set the last that is heard of a node.
type event struct {
	node *Node
	wire.Report
	gone bool
}

func (n *Node) remember(lines []string) {
	const tailLines = 20
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.tail = append(n.tail, lines...)
	n.tail = slices.Delete(n.tail, 0, max(0, len(n.tail)-tailLines))
}

func (n *Node) logTail() []string {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return slices.Clone(n.tail)
}

// write passes on commands, with beats in between, until ctx ends.
func (n *Node) write(ctx context.Context, heartbeat time.Duration) {
	beats := time.NewTicker(wire.BeatInterval(heartbeat))
	defer beats.Stop()
	for {
		var command wire.Command
		select {
		case <-ctx.Done():
			return
		case command = <-n.commands:
		case <-beats.C:
		}
		if wire.Write(n.link.Commands, command) != nil {
			return // read reports the loss
		}
	}
}

// read turns reports into events, until the worker ends or falls silent.
func (f *Fleet) read(n *Node) {
	var gone atomic.Bool
	lose := func(kind schemas.FailureKind, message string) {
		if !gone.Swap(true) {
			f.post(event{node: n, Report: wire.Report{Fault: wire.NodeFault(kind, "", message)}, gone: true})
		}
	}
	heartbeat := time.Duration(f.timeouts.Heartbeat)
	silence := time.AfterFunc(heartbeat, func() {
		lose(schemas.FailureNodeLost, fmt.Sprintf("no sign of life for %v (timeouts.heartbeat): the link is cut, or the node or its worker is frozen", heartbeat))
	})
	defer silence.Stop()

	reports := wire.NewReader[wire.Report](n.link.Reports)
	for {
		report, err := reports.Read()
		switch {
		case errors.Is(err, io.EOF):
			lose(schemas.FailureCrash, fmt.Sprintf("the worker or its connection ended (%v)", exitText(n.link.Wait())))
			return
		case err != nil:
			lose(schemas.FailureNodeLost, "the connection to the worker broke: "+err.Error())
			return
		}
		// Time that the runner itself spends is not the node's silence.
		silence.Stop()
		if !gone.Load() {
			f.log(n, report.Log)
			f.post(event{node: n, Report: report})
		}
		silence.Reset(heartbeat)
	}
}

func exitText(err error) string {
	if err == nil {
		return "it was told to stop, or heard nothing from the runner"
	}
	return err.Error()
}

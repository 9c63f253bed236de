package worker

import (
	"context"
	"encoding/json"
	"maps"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/workload"
	"muster/runner/internal/wire"
)

// cancelAllowance is how long cancelled work may take to end its processes. After that the
// worker goes on without it, since a read from a hung driver or file system never returns.
const cancelAllowance = time.Second

// runOnNode does a kind of work in the worker itself.
func (w *worker) runOnNode(r request) wire.Report {
	row := slices.IndexFunc(w.table, func(row workload.OnNode) bool { return row.Handles(r.Command) })
	if row < 0 {
		return faultReport("", wire.Unknown(r.Command))
	}
	if w.env == nil {
		return faultReport("", errNotConfigured)
	}
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	node := w.nodeFor(ctx)
	send := func(updates wire.Updates) {
		w.out.addUpdates(r.ID, updates)
		node.Advance()
	}

	done := make(chan wire.Report, 1)
	go func() {
		result, err := w.table[row].Do(node, r.Command, send)
		if err != nil {
			done <- wire.Report{Fault: workload.FaultOf(err)}
			return
		}
		done <- wire.Report{Results: []json.RawMessage{result}}
	}()
	select {
	case reply := <-done:
		return reply
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(cancelAllowance):
	}
	return wire.Report{}
}

func (w *worker) nodeFor(ctx context.Context) *workload.Node {
	variables := w.env.variables
	return &workload.Node{
		Context: ctx,
		Env:     maps.Clone(variables),
		Command: func(name string, args ...string) *exec.Cmd {
			return supervisedCommand(ctx, formatEnviron(variables), name, args...)
		},
		Log: w.out.log,
		Advance: func() {
			// Work that was given up must not keep the deadline of later work from passing.
			if ctx.Err() == nil {
				w.advanced.Store(true)
			}
		},
	}
}

// supervisedCommand prepares a process that dies with the worker, and whose whole group is killed when ctx ends.
func supervisedCommand(ctx context.Context, environ []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = environ
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	// Without a delay, Wait would last as long as a background job keeps the output open.
	cmd.WaitDelay = cancelAllowance / 2
	return cmd
}

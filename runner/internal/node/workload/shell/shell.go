// Package shell runs a site's or a vendor's own command on a node.
package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/workload"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Work runs a command in the worker, and streams the lines that it prints.
var Work = wire.Work[Request, string, Result]{Verb: wire.RunOnNode, Kind: "shell"}

// A Request is a command for one node.
type Request struct {
	Command schemas.ShellCommand
	Timeout time.Duration
	// Env is added to what the env script has left, as NAME=VALUE.
	Env []string
}

// Result is how the command ended.
type Result struct {
	schemas.CommandResult
	// LeftProcesses says that the command left some in the background, which were killed.
	LeftProcesses bool `json:",omitempty"`
}

const (
	// StopAllowance is how long a command has to end after SIGTERM, before it is killed.
	StopAllowance = 5 * time.Second
	// maxOutputBytes bounds what is sent of a command's output, and so the worker's memory on a slow link.
	maxOutputBytes = 16 << 20
	tailLines      = 20
)

// Workload returns the worker's side of [Work].
func Workload() workload.OnNode { return wire.Handle(Work, run) }

func run(node *workload.Node, request Request, send func(string)) (Result, error) {
	output, printing, err := os.Pipe()
	if err != nil {
		return Result{}, err
	}
	defer output.Close()
	// Without pipefail, `tool | tee log` would pass whatever the tool has found.
	cmd := node.Command("bash", "-o", "pipefail", "-c", string(request.Command))
	cmd.Env = append(cmd.Env, request.Env...)
	cmd.Stdout = printing
	cmd.Stderr = printing
	err = cmd.Start()
	_ = printing.Close()
	if err != nil {
		return Result{}, fmt.Errorf("cannot start bash: %w", err)
	}
	tail := make(chan []string, 1)
	go func() { tail <- forward(output, send) }()

	group := -cmd.Process.Pid
	deadline, cancel := context.WithTimeout(context.Background(), request.Timeout)
	defer cancel()
	exited := make(chan struct{})
	keepRunning := context.AfterFunc(deadline, func() { stop(group, exited) })
	_ = cmd.Wait() // The process's state tells how it ended.
	close(exited)

	var result Result
	result.TimedOut = !keepRunning()
	// What the command has left in the background would disturb the next stage.
	result.LeftProcesses = unix.Kill(group, unix.SIGKILL) == nil && !result.TimedOut
	// A daemon that has left the group may hold the pipe open for ever.
	_ = output.SetReadDeadline(time.Now().Add(time.Second))
	result.Tail = <-tail

	status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case !ok:
		return Result{}, errors.New("the command's exit status is not known")
	case status.Signaled():
		result.Signal = unix.SignalName(status.Signal())
	default:
		result.ExitCode = new(status.ExitStatus())
	}
	return result, nil
}

// stop gives a process group the chance to clean up before it is killed.
func stop(group int, exited <-chan struct{}) {
	_ = unix.Kill(group, unix.SIGTERM)
	select {
	case <-exited:
	case <-time.After(StopAllowance):
		_ = unix.Kill(group, unix.SIGKILL)
	}
}

// forward sends the lines of a command up to the limit, and returns the last ones.
func forward(output *os.File, send func(string)) (tail []string) {
	bytes := 0
	wire.EachLine(output, func(line string) {
		if bytes <= maxOutputBytes {
			send(line)
			bytes += len(line) + 1
			if bytes > maxOutputBytes {
				send(fmt.Sprintf("[muster keeps the first %d MiB of a command's output]", maxOutputBytes>>20))
			}
		}
		tail = append(tail[max(0, len(tail)+1-tailLines):], line)
	})
	return tail
}

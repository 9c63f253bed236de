// Package command is the stage that runs a site's or a vendor's own tool on each node.
package command

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"muster/artifacts"
	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/workload/shell"
	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/schemas"
)

type command struct{ entry schemas.StageConfig }

// New returns a stage of kind command.
func New(config config.Stage) stage.Stage { return command{config.Entry} }

func (command) Needs() stage.Needs    { return stage.Needs{} }
func (command) Cases() []schemas.Case { return nil }

func (c command) Run(ctx context.Context, unit *stage.Unit) error {
	node := unit.Nodes.Nodes[0].Name
	unit.Progress(stage.Progress{Activity: "running the command"})
	request := shell.Request{
		Command: c.entry.Command, Timeout: time.Duration(c.entry.Timeout),
		Env: []string{"MUSTER_NODE=" + node, "MUSTER_STAGE=" + c.entry.Name},
	}
	// The node keeps the time itself. This limit is for a command that cannot even be killed.
	limit := fleet.Limit{
		Phase: schemas.PhaseTimed, Timeout: c.entry.Timeout + schemas.Duration(3*shell.StopAllowance), Setting: "the stage's timeout, and the time to kill it",
	}
	log := &commandLog{record: unit.Record, name: c.entry.Name + "." + node}
	replies, err := cluster.Call(ctx, unit.Nodes, shell.Work, fleet.Same(request), limit, func(_ *fleet.Node, line string) { log.add(line) })
	logErr := log.flush()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	checks := unit.Nodes.Checks().AroundCase(unit.Nodes.Inspect(ctx, nil))
	result := schemas.CommandResult{}
	if err == nil {
		ended := replies[0].Result()
		result = ended.CommandResult
		checks = append([]schemas.Check{c.judge(node, *ended)}, checks...)
		if checks[0].Status == schemas.Passed {
			result.Tail = nil
		}
	}
	if log.written {
		result.Log = artifacts.LogFile(log.name)
	}
	unit.Record.Update(func(unit *schemas.Unit) {
		unit.Command = &result
		unit.Checks = checks
	})
	if failure := cmp.Or(fleet.FailureOf(err), unit.Nodes.Loss()); failure != nil {
		return &record.Fault{Message: failure.String(), Failure: failure}
	}
	return cmp.Or(err, logErr)
}

func (c command) judge(node string, result shell.Result) schemas.Check {
	var findings check.Findings
	lastLine := ""
	if len(result.Tail) > 0 {
		lastLine = "; its last line is: " + result.Tail[len(result.Tail)-1]
	}
	switch {
	case result.TimedOut:
		findings.Failf(node, "the command did not end within %v (timeout), and was stopped%s", c.entry.Timeout, lastLine)
	case result.ExitCode == nil:
		findings.Failf(node, "the command was ended by %s%s", result.Signal, lastLine)
	case *result.ExitCode != 0:
		findings.Failf(node, "the command exited with code %d%s", *result.ExitCode, lastLine)
	}
	if result.LeftProcesses {
		findings.Notef(node, "the command left processes in the background, which muster has killed")
	}
	return findings.Check(schemas.CheckCommand, "the command exited with code 0")
}

// A commandLog writes lines in batches, since each write opens the file.
type commandLog struct {
	record  *record.Unit
	name    string
	lines   []string
	flushed time.Time
	written bool
	err     error
}

func (l *commandLog) add(line string) {
	const maxWaiting = 256
	l.lines = append(l.lines, line)
	if len(l.lines) >= maxWaiting || time.Since(l.flushed) > 10*time.Millisecond {
		_ = l.flush() // The last flush reports it.
	}
}

// flush returns the first error of any write. The log is the evidence for a pass, so without it there is none.
func (l *commandLog) flush() error {
	if len(l.lines) > 0 {
		if err := l.record.AppendLog(l.name, l.lines); err != nil && l.err == nil {
			l.err = fmt.Errorf("cannot keep the command's log: %w", err)
		}
		l.written = true
	}
	l.lines = nil
	l.flushed = time.Now()
	return l.err
}

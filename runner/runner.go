// Package runner carries out a run, from starting the workers to the last write of run.json.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"muster/artifacts"
	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/launchers"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/plan"
	"muster/runner/verdict"
	"muster/schemas"
)

// Options say what to run.
type Options struct {
	Setup *config.Setup
	Tool  schemas.Tool
	// Task is what to do after the preflight; by default, the config's cases.
	Task Task
	// PreflightOnly stops before the first case.
	PreflightOnly bool
	// Passphrase asks for an SSH key's; nil where nobody can be asked.
	Passphrase func(keyFile string) (string, error)
	// Observe hears of the run's progress, from any goroutine. It must not be nil.
	Observe func(Event)
	// Ready, if set, is given the record once the preflight has passed, and Measured the rows of
	// the case with that index as they are complete. Neither may block, nor write to what it is given.
	Ready    func(schemas.Run)
	Measured func(index int, rows []schemas.Row)
}

// An Event is news of a run. One of its parts is set.
type Event struct {
	// Activity says what the run is doing, and Done what share of it is over.
	Activity string
	Done     float64
	// Case has ended, or in a soak has failed for the first time.
	Case *schemas.Case
	// Node has printed Lines.
	Node  string
	Lines []string
}

// Result is how a run ended.
type Result struct {
	Run *schemas.Run
	// Path is where run.json is; empty if it could be written nowhere.
	Path string
}

// A session is one run in progress.
type session struct {
	Options
	config  schemas.Config
	dir     *artifacts.Directory
	record  *recorder
	fleet   *fleet.Fleet
	cluster check.Cluster
	ranks   ranks
	// sides are those of `muster ab`, and side the one that the nodes are configured for.
	sides map[schemas.Side]*side
	side  *side
	// interrupt ends the run's context.
	interrupt context.CancelCauseFunc
	launcher  launch.Launcher
}

// Run carries out a run, which ending ctx interrupts. An error means that no
// run.json can be written, and that nothing was started.
func Run(ctx context.Context, options Options) (Result, error) {
	s := &session{Options: options, config: options.Setup.Config}
	s.Task = cmp.Or(s.Task, TaskRun)
	started := time.Now().UTC()
	var err error
	if s.dir, err = artifacts.Create(string(s.config.Artifacts.OutputDir), started); err == nil {
		s.launcher = launchers.New(s.Setup, launch.Options{RunFile: s.dir.RunFile(), Passphrase: s.Passphrase, Log: s.log})
		s.record, err = startRecorder(s.dir, s.newRun(started))
	}
	if err != nil {
		return Result{}, fmt.Errorf("cannot write run.json: %w; set artifacts.output_dir or --output-dir to a directory that can be written", err)
	}

	defer s.launcher.Close()
	ctx, s.interrupt = context.WithCancelCause(ctx)
	defer s.interrupt(nil)
	s.execute(ctx)
	interrupted := ctx.Err() != nil
	interrupted = s.shutDown(ctx) || interrupted
	if suspended, ok := errors.AsType[*fleet.Suspended](context.Cause(ctx)); ok {
		s.stop(suspended.Error(), nil)
		interrupted = false
	}
	return s.record.finish(func(run *schemas.Run) { s.conclude(run, interrupted) }), nil
}

func (s *session) execute(ctx context.Context) {
	// Even a bug must leave run.json, and no process.
	defer func() {
		if cause := recover(); cause != nil {
			s.stop(fmt.Sprintf("internal error: %v\n%s", cause, debug.Stack()), nil)
		}
	}()
	task := tasks[s.Task]
	if task.prepare != nil {
		if err := task.prepare(s, ctx); err != nil {
			if ctx.Err() == nil {
				s.stop(err.Error(), nil)
			}
			return
		}
	}
	if !s.preflight(ctx) || s.PreflightOnly {
		return
	}
	if s.Ready != nil {
		s.record.update(func(run *schemas.Run) { s.Ready(*run) })
	}
	task.perform(s, ctx)
}

// log keeps what a node or a build has printed.
func (s *session) log(source string, lines []string) {
	_ = s.dir.AppendLog(source, lines) // a failure's own lines are also in run.json
	s.Observe(Event{Node: source, Lines: lines})
}

// stop records why the run as a whole cannot go on.
func (s *session) stop(reason string, failure *schemas.Failure) {
	s.record.update(func(run *schemas.Run) {
		if run.Error == "" {
			run.Error, run.Failure = reason, failure
		}
	})
}

// A case is skipped with one of these until it ends. Any other reason is its task's own.
const (
	notRunYet      = "not run yet"
	notFinishedYet = "not finished yet"
)

func (s *session) newRun(started time.Time) *schemas.Run {
	run := &schemas.Run{
		SchemaVersion: schemas.RunSchemaVersion, Suite: "muster", Command: string(s.Task), RunID: s.dir.RunID(), Tool: s.Tool, StartedAt: started,
		Summary: schemas.Summary{OverallStatus: schemas.RunRunning}, Topology: plan.Topology(s.config.Run), Config: s.config,
		Preflight: []schemas.Check{}, Cases: tasks[s.Task].cases(s.Setup),
		Exclusion: s.Setup.Exclusion,
	}
	s.launcher.Describe(&run.Cluster)
	if s.PreflightOnly {
		run.Command = "preflight"
	}
	if s.config.Run.Backend != schemas.Auto {
		run.Backend = s.config.Run.Backend
	}
	for i := range run.Cases {
		c := &run.Cases[i]
		c.Status, c.Error, c.Validation = schemas.CaseSkipped, notRunYet, verdict.Validation(nil)
		c.Checks, c.Metrics.Rows = []schemas.Check{}, []schemas.Row{}
	}
	largest := slices.Max(s.Setup.Cases[0].Resolved.RequestedSizes())
	s.cluster = check.Cluster{Config: s.config, Needs: check.CollectiveNeeds(largest, bench.ArenaBytes(largest))}
	if cluster := s.Setup.Cluster; cluster != nil {
		run.Cluster.AllowSharedNodes, s.cluster.AllowSharedNodes = cluster.AllowSharedNodes, cluster.AllowSharedNodes
		run.Cluster.Env = cluster.Env
	}
	for _, node := range selectNodes(s.Setup) {
		s.cluster.Nodes = append(s.cluster.Nodes, check.Node{Node: node})
	}
	s.describeCluster(run)
	return run
}

// noteRevocation records why the nodes were taken away, if they were.
func (s *session) noteRevocation() *fleet.Revoked {
	revoked, _ := errors.AsType[*fleet.Revoked](s.fleet.CheckInterrupted())
	if revoked != nil {
		s.stop(revoked.Reason, nil)
	}
	return revoked
}

// shutDown ends the workers, and reports whether a scheduler has taken the nodes away meanwhile.
func (s *session) shutDown(ctx context.Context) (revoked bool) {
	if s.fleet == nil {
		return false
	}
	if ctx.Err() != nil {
		s.noteRevocation()
	}
	s.Observe(Event{Activity: "cleaning up", Done: 1})
	var findings check.Findings
	for _, unclean := range s.fleet.Shutdown(ctx) {
		if unclean.Unconfirmed && s.noteRevocation() != nil {
			findings.Unknownf(unclean.Node.Name, "%s", s.noteRevocation().Cleanup)
			revoked = true
		} else {
			findings.Failf(unclean.Node.Name, "%s", unclean.Reason)
		}
	}
	check := findings.Check(schemas.CheckCleanup, "every worker that started has left no process")
	s.record.update(func(run *schemas.Run) { run.Cleanup = &check })
	return revoked
}

// conclude gives the verdict on the run. It passes only if all that was planned has.
func (s *session) conclude(run *schemas.Run, interrupted bool) {
	status, skipReason := schemas.RunPassed, "only the preflight was asked for"
	switch {
	case interrupted:
		status, skipReason = schemas.RunInterrupted, "the run was interrupted"
	case run.Error != "":
		status, skipReason = schemas.RunError, "the run could not start; see its error"
		if s.ranks.used {
			skipReason = run.Error
		}
	case run.Cleanup.Status != schemas.Passed:
		status = schemas.RunFailed
	}
	for i := range run.Cases {
		switch c := &run.Cases[i]; {
		case c.Status == schemas.CaseFailed && !interrupted:
			status = schemas.RunFailed
		case c.Status == schemas.CaseSkipped && (c.Error == notRunYet || c.Error == notFinishedYet):
			c.Error = skipReason
			if status == schemas.RunPassed && !s.PreflightOnly {
				status = schemas.RunError
			}
		}
	}
	run.Summary.OverallStatus = status
	if conclude := tasks[s.Task].conclude; conclude != nil && !interrupted {
		conclude(run)
	}
}

// Package runner carries out a run: it starts the workers, goes through the
// stages of a plan, and ends with the last write of run.json.
package runner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"time"

	"muster/artifacts"
	"muster/config"
	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/launchers"
	"muster/runner/internal/record"
	"muster/runner/internal/resume"
	"muster/runner/internal/stage"
	"muster/schemas"
)

// Run carries out a run, which ending ctx interrupts. An error means that nothing was
// started, because the plan cannot be made or because no run.json can be written.
// The calling program must have called [Main].
func Run(ctx context.Context, options Options) (Result, error) {
	if options.Plan == nil {
		plan, err := options.Setup.Plan(config.Flags{Kind: options.Task.Kind()})
		if err != nil {
			return Result{}, err
		}
		options.Plan = plan
	}
	if needed := options.Plan.Config.Run.Topology().RequiredNodes; len(selectNodes(options.Setup, needed)) < needed {
		return Result{}, fmt.Errorf("the config needs %d nodes, and the setup does not name so many", needed)
	}
	started := time.Now().UTC()
	dir, err := artifacts.Create(string(options.Plan.Config.Artifacts.OutputDir), started)
	if err != nil {
		return Result{}, cannotWrite(err)
	}
	if options.Created != nil {
		options.Created(filepath.Dir(dir.RunFile()))
	}
	newLauncher := func(given launch.Options) launch.Launcher { return launchers.New(options.Setup, given) }
	r := newRun(options, dir, newLauncher)
	if options.Resume != nil {
		// The evidence for the results that carry over must be in this directory too, which may be archived alone.
		if err := dir.AdoptAttempt(options.Resume.path, options.Resume.run.AttemptNumber()); err != nil {
			r.log("runner", []string{fmt.Sprintf("the logs of the resumed run were not all copied: %v", err)})
		}
	}
	return r.execute(ctx, started)
}

func cannotWrite(err error) error {
	return fmt.Errorf("cannot write run.json: %w; set artifacts.output_dir or --output-dir to a directory that can be written", err)
}

// A run is one run in progress.
type run struct {
	Options
	store    record.Store
	launcher launch.Launcher
	record   *record.Recorder
	cluster  *cluster.Cluster
	nodes    *nodePool
	steps    []step
	progress *progress
	// hasEnvironment says that a stage has recorded the environment, with which the later ones compare theirs.
	hasEnvironment bool
}

func newRun(options Options, store record.Store, newLauncher func(launch.Options) launch.Launcher) *run {
	r := &run{Options: options, store: store, steps: stepsOf(options.Plan, options.PreflightOnly)}
	r.progress = newProgress(options, r.steps, r.log)
	r.launcher = newLauncher(launch.Options{RunFile: store.RunFile(), Passphrase: options.Passphrase, GPUs: gpuNeed(r.steps), Warn: r.progress.Warn, Log: r.log})
	site := cluster.Site{Run: nameOfRun(store.RunID()), Warn: r.progress.Warn}
	if named := options.Setup.Cluster; named != nil {
		site.Env = named.Env
		site.AllowSharedNodes = named.AllowSharedNodes
	}
	r.cluster = cluster.New(nodesToConnect(options.Setup, options.Plan), site)
	r.nodes = newNodePool(r.cluster.Nodes, options.Plan.Config.Run.Topology().RequiredNodes)
	return r
}

// log keeps what a node or a build has printed.
func (r *run) log(source string, lines []string) {
	_ = r.store.AppendLog(source, lines) // The lines that explain a failure are in run.json too.
	r.Observe(Event{Node: source, Lines: lines})
}

func (r *run) execute(ctx context.Context, started time.Time) (Result, error) {
	// The launcher closes first, since it hurries if ctx has ended.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer r.launcher.Close()
	var err error
	if r.record, err = r.startRecord(started); err != nil {
		return Result{}, cannotWrite(err)
	}
	r.Observe(Event{RunFile: r.store.RunFile()})

	r.runStages(ctx, cancel)
	interrupted := ctx.Err() != nil
	r.progress.cleanUp()
	cleanup := r.cluster.Shutdown(ctx)
	r.record.Update(func(run *schemas.Run) { run.Cleanup = cleanup })

	// A scheduler that takes the nodes away interrupts the run. A runner that stood still leaves it without a verdict.
	cause := context.Cause(ctx)
	if revoked := r.cluster.Revoked(ctx); revoked != nil {
		r.record.Stop(revoked.Error())
		interrupted = true
	} else if suspended, ok := errors.AsType[*fleet.Suspended](cause); ok {
		r.record.Stop(suspended.Error())
		interrupted = false
	}
	final, path := r.record.Finish(interrupted)
	return Result{Run: final, Path: path}, nil
}

func (r *run) startRecord(started time.Time) (*record.Recorder, error) {
	config := r.Plan.Config
	first := schemas.Run{
		SchemaVersion: schemas.RunSchemaVersion, Suite: "muster", Command: r.command(), RunID: r.store.RunID(), Tool: r.Tool,
		StartedAt: started, Summary: schemas.Summary{OverallStatus: schemas.RunRunning}, Note: r.Note,
		Topology: config.Run.Topology(), Config: config, Exclusion: r.Setup.Exclusion,
		Environment: schemas.Environment{EnvScript: string(config.Run.EnvScript + config.Run.EnvScriptLocal), CapturedVars: schemas.Env{}},
	}
	if config.Run.Backend != schemas.Auto {
		first.Backend = config.Run.Backend
	}
	r.describeCluster(&first)

	var stages []record.StageState
	for _, step := range r.steps {
		stages = append(stages, step.planned(cluster.Configured(r.cluster.Nodes[:step.NodeCount()])))
	}
	if r.Resume != nil {
		earlier := resume.From(r.Resume.run)
		first.Attempts = earlier.Attempts
		for i := range stages {
			stages[i] = earlier.Restore(stages[i])
		}
	}
	return record.Start(r.store, first, stages)
}

// describeCluster records what is known so far of the nodes that the stages have used.
func (r *run) describeCluster(run *schemas.Run) {
	r.launcher.Describe(&run.Cluster)
	run.Cluster.Container = r.Setup.Container.Shown()
	cluster.Describe(r.nodes.used(), &run.Cluster)
	for _, node := range run.Cluster.Nodes {
		if run.Backend == "" {
			run.Backend = node.Backend
		}
	}
	named := r.Setup.Cluster
	if named == nil {
		return
	}
	run.Cluster.AllowSharedNodes = named.AllowSharedNodes
	run.Cluster.Env = named.Env
	run.Cluster.UnusedNodes = nil
	used := map[string]bool{}
	for _, name := range run.Cluster.SelectedNodes {
		used[name] = true
	}
	for _, node := range named.Nodes {
		if !used[node.Name] {
			run.Cluster.UnusedNodes = append(run.Cluster.UnusedNodes, node.Name)
		}
	}
	run.Cluster.UnusedNodes = append(run.Cluster.UnusedNodes, r.Setup.NotPicked...)
}

func (r *run) runStages(ctx context.Context, cancel context.CancelCauseFunc) {
	// Even a bug must leave run.json, and no process.
	defer func() {
		if cause := recover(); cause != nil {
			r.record.Stop(fmt.Sprintf("internal error: %v\n%s", cause, debug.Stack()))
		}
	}()
	if !r.prepare(ctx) {
		return
	}
	r.progress.announce("starting the workers")
	options := fleet.Options{Launcher: r.launcher, Timeouts: r.Plan.Config.Run.Timeouts, Log: r.log, Cancel: cancel}
	if err := r.cluster.Connect(ctx, options); err != nil {
		if ctx.Err() == nil {
			r.record.Stop(err.Error())
		}
		return
	}
	r.Observe(Event{Connected: true})

	stoppedBy := ""
	for i, step := range r.steps {
		out := r.record.Stage(i)
		switch {
		case ctx.Err() != nil:
			return
		case step.Deselected:
			out.Skip("--stage names only other stages")
		case stoppedBy != "":
			out.Skip(fmt.Sprintf("stage %s did not pass, and its on_failure is stop", stoppedBy))
		default:
			r.progress.beginStage(i)
			passed := r.runStage(ctx, step, out, i+1 < len(r.steps))
			if !passed && ctx.Err() == nil && step.Entry.OnFailure == schemas.OnFailureStop {
				stoppedBy = step.Entry.Name
			}
		}
	}
}

// prepare reports whether every stage has done the work that it has on this machine.
func (r *run) prepare(ctx context.Context) bool {
	for i, step := range r.steps {
		preparer, ok := step.work.(stage.Preparer)
		if !ok || step.Deselected {
			continue
		}
		out := r.record.Stage(i)
		if err := preparer.Prepare(ctx, out, r.progress.observer(nil)); err != nil {
			if ctx.Err() == nil {
				out.Begin()
				out.Stop(err)
			}
			return false
		}
	}
	return true
}

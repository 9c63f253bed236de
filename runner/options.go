package runner

import (
	"cmp"
	"fmt"
	"time"

	"muster/artifacts"
	"muster/config"
	"muster/runner/internal/resume"
	"muster/schemas"
)

// Options say what to run.
type Options struct {
	Setup *config.Setup
	// Plan comes from Setup. If it is nil, Run makes the one that the task has without flags.
	Plan *config.Plan
	Tool schemas.Tool
	// Task names the command; by default it is run.
	Task Task
	// PreflightOnly checks the nodes for each stage, and runs none.
	PreflightOnly bool
	// Resume, if set, is the run whose passed results need not be made again.
	Resume *Resumed
	// Note is recorded with the run, to say what was repaired or changed.
	Note string
	// Passphrase asks for the passphrase of an SSH key. It is nil if nobody can be asked.
	Passphrase func(keyFile string) (string, error)
	// Created, if set, is given the run's directory before anything is written to it.
	Created func(dir string)
	// Observe hears of the run's progress, from any goroutine. It must not be nil, and must not block.
	Observe func(Event)
	// Ready, if set, is given the record once a stage's preflight has passed. Measured is given the new rows
	// of a case, by its index among the cases of its unit. Neither may block, nor write to what it is given.
	Ready    func(schemas.Run)
	Measured func(index int, rows []schemas.Row)
}

// A Task is the command that makes a run. One that is named after a kind of stage runs that kind alone.
type Task string

// The tasks of release 0.2.0. Every later kind of stage that has a command is the task of the same name.
const (
	TaskRun       Task = "run"
	TaskPerf      Task = "perf"
	TaskDiagnose  Task = "diagnose"
	TaskTransport Task = "transport"
	TaskAB        Task = "ab"
)

// Kind is the kind of stage that the task runs alone. It is empty if the task runs all stages of a config.
func (t Task) Kind() schemas.StageKind {
	if kinds[schemas.StageKind(t)] == nil {
		return ""
	}
	return schemas.StageKind(t)
}

func (o Options) command() string {
	if o.PreflightOnly {
		return string(schemas.KindPreflight)
	}
	return string(cmp.Or(o.Task, TaskRun))
}

// Resumed is an earlier run that a plan can resume.
type Resumed struct {
	run  *schemas.Run
	path string
}

// Resumable refuses an archived run that the plan cannot resume.
func Resumable(archive artifacts.Archive, plan *config.Plan) (*Resumed, error) {
	if err := resume.Check(archive.Run, plan); err != nil {
		return nil, fmt.Errorf("cannot resume %s: %w", archive.Path, err)
	}
	return &Resumed{run: archive.Run, path: archive.Path}, nil
}

// An Event is news of a run. One of its parts is set.
type Event struct {
	// RunFile is the path of run.json, once that exists.
	RunFile string
	// Connected says that the workers have been started, and Checked that a stage's preflight is over.
	Connected, Checked bool

	// Activity says what the run is doing, and Done what fraction of the current stage is over.
	Activity string
	Done     float64
	// Stage is the name of that stage, and StageNumber its place among all Stages, from 1. Unit and Ended come with these too.
	Stage               string
	StageNumber, Stages int
	// Left is the time that the config's durations still ask for, in this stage and the later ones.
	// Timed says that the duration of this stage is running, so that Left goes down with the clock.
	Left  time.Duration
	Timed bool
	// BusBW is the latest bus bandwidth at the largest size in GB/s, or 0.
	BusBW float64
	// Failures counts the cases, and the units and stages without a failed case, that have failed so far.
	Failures int

	// Case has ended, or in a soak has failed for the first time. OneOfMany says that its stage has several units.
	Case      *schemas.Case
	OneOfMany bool

	// Unit has ended without a pass, although none of its cases has failed. Ended is a stage that is over.
	Unit  *schemas.Unit
	Ended *schemas.Stage

	// Warning is something that the user should know at once.
	Warning string

	// Node has printed Lines.
	Node  string
	Lines []string
}

// Result is how a run ended.
type Result struct {
	Run *schemas.Run
	// Path is where run.json is. It is empty if the file could be written nowhere.
	Path string
}

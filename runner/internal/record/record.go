// Package record holds a run while it is being made, and keeps run.json up with it.
package record

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"muster/artifacts"
	"muster/schemas"
)

// saveInterval bounds what a killed runner loses.
const saveInterval = 500 * time.Millisecond

// A Store is where a run is kept: an [artifacts.Directory], or memory in a test.
type Store interface {
	RunID() string
	RunFile() string
	Save(*schemas.Run) error
	SaveIncremental(*schemas.Run) error
	AppendLog(source string, lines []string) error
	AppendRaw(caseID string, rows []schemas.RankRow) error
}

// A Recorder saves a run in the background, so that the run never waits for the disk. It is safe for concurrent use.
//
// A save shares slices, maps and pointers with the values that the recorder was given.
// So a caller may replace them or append to them, but must never write through them.
type Recorder struct {
	store      Store
	stop, done chan struct{}

	mutex sync.Mutex
	// run has all but the stages and their cases.
	run     schemas.Run
	stages  []*Stage
	changed bool
}

// Start writes the first run.json, and goes on saving until Finish.
func Start(store Store, run schemas.Run, stages []StageState) (*Recorder, error) {
	r := &Recorder{store: store, run: run, stop: make(chan struct{}), done: make(chan struct{})}
	for _, state := range stages {
		stage := &Stage{recorder: r}
		stage.set(state)
		r.stages = append(r.stages, stage)
	}
	if err := store.Save(r.Snapshot()); err != nil {
		return nil, err
	}
	go r.saveChanges()
	return r, nil
}

func (r *Recorder) saveChanges() {
	defer close(r.done)
	wait := saveInterval
	for {
		select {
		case <-r.stop:
			return
		case <-time.After(wait):
		}
		if !r.takeChange() {
			continue
		}
		start := time.Now()
		if r.store.SaveIncremental(r.Snapshot()) != nil {
			// A full disk is no reason to stop measuring, since the last save can go elsewhere.
			r.change(func() {})
		}
		// The record of a thousand nodes takes a second to save, and saving must not take the runner's processor.
		wait = max(saveInterval, 4*time.Since(start))
	}
}

// change runs edit under the lock, and has the run saved soon.
func (r *Recorder) change(edit func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	edit()
	r.changed = true
}

func (r *Recorder) takeChange() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	changed := r.changed
	r.changed = false
	return changed
}

// Update changes the fields of the run that belong to no stage.
func (r *Recorder) Update(edit func(*schemas.Run)) { r.change(func() { edit(&r.run) }) }

// Stop records why the run as a whole cannot go on. The first reason stays.
func (r *Recorder) Stop(reason string) {
	r.Update(func(run *schemas.Run) { run.Error = cmp.Or(run.Error, reason) })
}

// AttemptNumber counts this run and the ones that it resumes.
func (r *Recorder) AttemptNumber() int {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.run.AttemptNumber()
}

// Stage returns the record of the index'th stage.
func (r *Recorder) Stage(index int) *Stage { return r.stages[index] }

// Snapshot returns the run as run.json would hold it now.
func (r *Recorder) Snapshot() *schemas.Run {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	run := r.run
	run.Cases = []schemas.Case{}
	for _, stage := range r.stages {
		view := stage.state().View()
		run.Stages = append(run.Stages, view.Stage)
		run.Cases = append(run.Cases, view.Cases...)
	}
	if len(run.Stages) == 1 {
		moveToTopLevel(&run, &run.Stages[0].StageResult)
	}
	if run.Preflight == nil {
		run.Preflight = []schemas.Check{}
	}
	run.Summary = run.Recount()
	return &run
}

// moveToTopLevel puts the result of a run's only stage where releases without stages had it.
func moveToTopLevel(run *schemas.Run, result *schemas.StageResult) {
	run.Error = JoinLines(run.Error, result.Error)
	run.Failure = result.Failure
	run.Preflight = result.Preflight
	run.Diagnosis = result.Diagnosis
	run.Comparison = result.Comparison
	*result = schemas.StageResult{}
}

// Finish gives the run its verdict and saves it for the last time. If the run's directory cannot take
// that, the measurements go to a temporary one and the run does not pass. path is empty if that fails too.
func (r *Recorder) Finish(interrupted bool) (run *schemas.Run, path string) {
	close(r.stop)
	<-r.done
	run = r.Snapshot()
	Close(run, interrupted)
	err := r.store.Save(run)
	if err == nil {
		return run, r.store.RunFile()
	}

	r.Update(func(run *schemas.Run) {
		run.Error = JoinLines(run.Error, fmt.Sprintf("cannot write %s: %v", r.store.RunFile(), err))
	})
	run = r.Snapshot()
	Close(run, interrupted)
	for _, parent := range []string{os.TempDir(), "/var/tmp", "/dev/shm"} {
		rescue, err := artifacts.Create(filepath.Join(parent, fmt.Sprint("muster-rescue-", os.Getuid())), run.StartedAt)
		if err == nil && rescue.Save(run) == nil {
			return run, rescue.RunFile()
		}
	}
	return run, ""
}

// JoinLines puts two texts on lines of their own. Either may be empty.
func JoinLines(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n" + second
}

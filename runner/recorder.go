package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"muster/artifacts"
	"muster/schemas"
)

// saveInterval bounds what a killed runner loses.
const saveInterval = 500 * time.Millisecond

// A recorder keeps run.json up with the run, without making the run wait for the disk.
type recorder struct {
	dir        *artifacts.Directory
	stop, done chan struct{}

	mutex sync.Mutex
	run   *schemas.Run
	dirty bool
}

func startRecorder(dir *artifacts.Directory, run *schemas.Run) (*recorder, error) {
	r := &recorder{dir: dir, run: run, stop: make(chan struct{}), done: make(chan struct{})}
	if err := dir.Save(r.snapshot()); err != nil {
		return nil, err
	}
	go func() {
		defer close(r.done)
		for ticks := time.Tick(saveInterval); ; {
			select {
			case <-r.stop:
				return
			case <-ticks:
				// A full disk is no reason to stop measuring: the last save has another way.
				if r.takeChange() && dir.SaveAgain(r.snapshot()) != nil {
					r.update(func(*schemas.Run) {})
				}
			}
		}
	}()
	return r, nil
}

// update changes the run. It may set fields of the run and of its cases, and
// append to their slices, but not write through them: a snapshot shares them.
func (r *recorder) update(change func(*schemas.Run)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	change(r.run)
	r.dirty = true
}

// takeChange reports whether the run has changed since the last call.
func (r *recorder) takeChange() (changed bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	changed, r.dirty = r.dirty, false
	return changed
}

func (r *recorder) snapshot() *schemas.Run {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	run := *r.run
	run.Cases = slices.Clone(run.Cases)
	run.Summary = run.Recount()
	return &run
}

// finish makes the last change and the last save. If the run's directory cannot
// take that, the measurements go to a temporary one, and the run does not pass.
func (r *recorder) finish(conclude func(*schemas.Run)) Result {
	close(r.stop)
	<-r.done
	r.update(conclude)
	run := r.snapshot()
	run.FinishedAt = time.Now().UTC()
	err := r.dir.Save(run)
	if err == nil {
		return Result{run, r.dir.RunFile()}
	}

	run.Error = joinLines(run.Error, fmt.Sprintf("cannot write %s: %v", r.dir.RunFile(), err))
	if run.Summary.OverallStatus == schemas.RunPassed {
		run.Summary.OverallStatus = schemas.RunError
	}
	for _, parent := range []string{os.TempDir(), "/var/tmp", "/dev/shm"} {
		rescue, err := artifacts.Create(filepath.Join(parent, fmt.Sprint("muster-rescue-", os.Getuid())), run.StartedAt)
		if err == nil && rescue.Save(run) == nil {
			return Result{run, rescue.RunFile()}
		}
	}
	return Result{Run: run}
}

func joinLines(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n" + second
}

package presence

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

const (
	// listenTime is how long Look waits for a beat where the lock cannot tell.
	listenTime   = 6 * beatInterval
	pollInterval = 50 * time.Millisecond
	// Grace is how long a silent runner may still be alive, allowing for caches and clocks that differ.
	Grace = 2 * time.Minute
)

// A Sighting is what can be known of a directory's runner.
type Sighting struct {
	// State is [schemas.RunnerEnded] if the directory has no trace of a runner. Only run.json can tell whether it finished.
	State schemas.RunnerState
	// Report is the runner's last one, or nil.
	Report *Report
}

// MayBeAlive is false only if the runner is gone, or has been silent for longer than [Grace].
func (s Sighting) MayBeAlive() bool {
	return s.State == schemas.RunnerAlive || s.State == schemas.RunnerSilent && time.Since(s.Report.Progress.At) < Grace
}

// Look finds out whether a directory's runner lives. It changes nothing, and takes a few seconds at most.
//
// A lock that is held proves life. One that is free proves death only on the runner's own
// machine, since some shared file systems keep locks local. Elsewhere the beats must tell.
func Look(dir string) Sighting {
	first := readReport(dir)
	deadline := time.Now().Add(listenTime)
	for {
		held, free := probeLock(dir)
		report := readReport(dir)
		switch {
		case held:
			return Sighting{schemas.RunnerAlive, report}
		case report == nil:
			return Sighting{State: schemas.RunnerEnded}
		case free && report.Locked && report.Machine == thisMachine():
			return Sighting{schemas.RunnerKilled, report}
		case first == nil || !report.Progress.At.Equal(first.Progress.At):
			return Sighting{schemas.RunnerAlive, report}
		case time.Now().After(deadline):
			return Sighting{schemas.RunnerSilent, report}
		}
		time.Sleep(pollInterval)
	}
}

// probeLock returns neither held nor free if the lock cannot be tried.
func probeLock(dir string) (held, free bool) {
	lock, err := openExisting(filepath.Join(dir, lockFile), os.O_RDONLY)
	if err != nil {
		return false, false
	}
	defer lock.Close()
	err = unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	return errors.Is(err, unix.EWOULDBLOCK), err == nil
}

func readReport(dir string) *Report {
	text, err := readSmall(filepath.Join(dir, reportFile))
	var report Report
	if err != nil || json.Unmarshal(text, &report) != nil {
		return nil
	}
	return &report
}

// AskToStop asks a directory's runner to interrupt its run. It creates no file, so it cannot change a run that has just ended.
func AskToStop(dir string) error {
	lock, err := openExisting(filepath.Join(dir, lockFile), os.O_WRONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = lock.WriteString(stopNow)
	return errors.Join(err, lock.Close())
}

// Package presence lets other processes, also on other machines, see whether the runner
// of a run's directory lives, and ask it to stop. It does all this through two files in
// that directory, which the runner removes when it ends. No process is ever signalled.
package presence

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

const (
	// lockFile is locked for as long as the runner lives, and holds keepGoing or stopNow.
	lockFile = "runner.lock"
	// reportFile is replaced at every beat.
	reportFile = "runner.json"

	// The two are equally long, so that a request needs no room on a full disk.
	keepGoing = "keep\n"
	stopNow   = "stop\n"

	beatInterval   = 500 * time.Millisecond
	maxReportBytes = 64 << 10
)

// A Report is what a runner says of itself.
type Report struct {
	Machine Machine `json:"machine"`
	PID     int     `json:"pid"`
	// Locked is false on a file system without locks.
	Locked   bool                 `json:"locked"`
	Progress schemas.LiveProgress `json:"progress"`
}

// A Machine is one boot of one computer.
type Machine struct {
	Host   string `json:"host"`
	BootID string `json:"boot_id"`
}

func thisMachine() Machine {
	// Either may be missing, as the boot id is on macOS.
	host, _ := os.Hostname()
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return Machine{Host: host, BootID: strings.TrimSpace(string(bootID))}
}

// A Claim shows that this process is the runner of a directory.
type Claim struct {
	dir        string
	lock       *os.File
	report     Report
	progress   func() schemas.LiveProgress
	quit, done chan struct{}
}

// Hold claims a new run's directory, publishes the run's progress there, and calls stop when somebody asks for that.
func Hold(dir string, progress func() schemas.LiveProgress, stop func()) (*Claim, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	if _, err := lock.WriteString(keepGoing); err != nil {
		return nil, errors.Join(err, lock.Close(), os.Remove(lock.Name()))
	}
	// A lock that is held can only be somebody's look at it, which is over at once.
	locked := unix.Flock(int(lock.Fd()), unix.LOCK_EX) == nil
	c := &Claim{
		dir: dir, lock: lock, progress: progress, quit: make(chan struct{}), done: make(chan struct{}),
		report: Report{Machine: thisMachine(), PID: os.Getpid(), Locked: locked},
	}
	c.publish()
	go c.beat(stop)
	return c, nil
}

func (c *Claim) beat(stop func()) {
	defer close(c.done)
	for {
		select {
		case <-c.quit:
			return
		case <-time.After(beatInterval):
		}
		c.publish()
		// Over NFS, only opening the file again shows what another machine has written.
		if request, _ := readSmall(c.lock.Name()); string(request) == stopNow {
			stop()
		}
	}
}

// publish ignores errors, since a full disk is no reason to end a run, and the lock still shows that it lives.
func (c *Claim) publish() {
	c.report.Progress = c.progress()
	text, err := json.Marshal(c.report)
	if err != nil {
		return
	}
	final := filepath.Join(c.dir, reportFile)
	temporary := final + ".new"
	if os.WriteFile(temporary, text, 0o666) != nil || os.Rename(temporary, final) != nil {
		_ = os.Remove(temporary)
	}
}

// Release removes the claim's files. The run counts as ended from then on, so nothing may be written to its directory.
// It does nothing to a nil claim.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	close(c.quit)
	<-c.done
	// NFS keeps a removed file under another name until it is closed, so the report goes last.
	_ = os.Remove(c.lock.Name())
	_ = c.lock.Close()
	_ = os.Remove(filepath.Join(c.dir, reportFile))
}

// openExisting neither follows a link nor waits on a pipe that has the name of one of these files.
func openExisting(path string, access int) (*os.File, error) {
	return os.OpenFile(path, access|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

func readSmall(path string) ([]byte, error) {
	file, err := openExisting(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxReportBytes))
}

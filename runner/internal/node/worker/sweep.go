package worker

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/wire"
)

// adoptOrphans makes this process the parent of any descendant whose own has ended.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// markLimit is the limit on file locks, which Linux has ignored since 2.4.25. The worker sets it to a
// number of its own. Every descendant inherits that, even a daemon that clears its environment,
// closes its files and leaves the session, so a sweep can find it after the worker was killed.
const markLimit = unix.RLIMIT_LOCKS

// markOf is between 2^61 and 2^62, where no limit that anybody has chosen lies.
func markOf(marker string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(marker))
	return 1<<61 | hash.Sum64()>>3
}

func canMark(marker string) bool {
	var limit unix.Rlimit
	return unix.Getrlimit(markLimit, &limit) == nil && limit.Max >= markOf(marker)
}

// markDescendants does nothing under a lower hard limit. A sweep that needs the mark then says so.
func markDescendants(marker string) {
	var limit unix.Rlimit
	if unix.Getrlimit(markLimit, &limit) == nil {
		limit.Cur = markOf(marker)
		_ = unix.Setrlimit(markLimit, &limit)
	}
}

// isMarked reports whether a process has a worker's mark in its environment or in its limits.
func isMarked(pid int, marker string) bool {
	var limit unix.Rlimit
	if unix.Prlimit(pid, markLimit, nil, &limit) == nil && limit.Cur == markOf(marker) {
		return true
	}
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return bytes.Contains(environ, []byte(wire.MarkerVariable+"="+marker+"\x00"))
}

// sweepOwn is the worker's own sweep. A worker without children need not look at every process of the node.
func sweepOwn(marker string) []string {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return nil
		case pid <= 0:
			return sweep(marker, readProcess(os.Getpid()).session)
		}
	}
}

// A process is what /proc/PID/stat shows. It is the zero value if the process is gone.
type process struct {
	state                           string
	parent, session, flags, threads int
}

func readProcess(pid int) (p process) {
	// "pid (name) state parent group session terminal terminal-group flags", ten more, and "threads"
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 17 {
		p.state = fields[0]
		for index, number := range map[int]*int{1: &p.parent, 3: &p.session, 6: &p.flags, 17: &p.threads} {
			*number, _ = strconv.Atoi(fields[index])
		}
	}
	return p
}

// ended is false for a zombie whose other threads still hold what it had.
func (p process) ended() bool { return p.state == "" || p.state == "Z" && p.threads <= 1 }

// exiting reports whether a process has begun to end. It then shows no environment, but may be stuck in a driver.
func (p process) exiting() bool {
	const pfExiting = 4
	return p.flags&pfExiting != 0 && !p.ended()
}

// sweep kills this process's children, and every other that carries a worker's marker:
// what the env script or a library left in the background. It describes those that stay,
// and those of the worker's session that do not get to the end of their exit.
func sweep(marker string, session int) (left []string) {
	const timeout = 2 * time.Second
	for deadline := time.Now().Add(timeout); ; time.Sleep(5 * time.Millisecond) {
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return []string{"the processes cannot be listed: " + err.Error()}
		}
		left = nil
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || pid == os.Getpid() {
				continue
			}
			p := readProcess(pid)
			switch {
			case p.ended():
			case p.exiting() && p.session == session:
				left = append(left, fmt.Sprintf("process %d is stuck while it exits, perhaps in the GPU's driver", pid))
			case p.parent == os.Getpid() || isMarked(pid, marker):
				_ = unix.Kill(pid, unix.SIGKILL) // the next round shows whether it worked
				left = append(left, fmt.Sprintf("process %d does not end", pid))
			}
		}
		if len(left) == 0 || time.Now().After(deadline) {
			return left
		}
	}
}

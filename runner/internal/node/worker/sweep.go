package worker

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/wire"
)

// adoptOrphans makes this process the parent of any descendant whose own has ended.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// sweepOwn spares a worker without children the look at every process of the node.
func sweepOwn(marker string) []string {
	for {
		switch pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); {
		case errors.Is(err, unix.ECHILD):
			return nil
		case pid <= 0:
			return sweep(marker, readProcess(os.Getpid()).session)
		}
	}
}

// A process is what /proc shows of one. It is zero if that is gone.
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

// exiting tells a process that has begun to end. It may then show no environment, and still be stuck in a driver.
func (p process) exiting() bool {
	const pfExiting = 4
	return p.flags&pfExiting != 0 && !p.ended()
}

// sweep kills this process's children, and every other that carries a worker's marker:
// what the env script or a library left in the background. It describes those that stay,
// and those of the worker's session that do not get to the end of their exit.
func sweep(marker string, session int) (left []string) {
	const patience = 2 * time.Second
	setting := []byte(wire.MarkerVariable + "=" + marker + "\x00")
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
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
			environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
			switch p := readProcess(pid); {
			case p.exiting() && p.session == session:
				left = append(left, fmt.Sprintf("process %d is stuck while it exits, perhaps in the GPU's driver", pid))
			case bytes.Contains(environ, setting) || p.parent == os.Getpid() && !p.ended():
				_ = unix.Kill(pid, unix.SIGKILL) // the next round shows whether it worked
				left = append(left, fmt.Sprintf("process %d does not end", pid))
			}
		}
		if len(left) == 0 || time.Now().After(deadline) {
			return left
		}
	}
}

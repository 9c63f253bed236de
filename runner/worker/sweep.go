package worker

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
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
			return sweep(marker)
		}
	}
}

// status returns a process's state, such as "Z", and its parent; nothing if it is gone.
func status(pid int) (state string, parent int) {
	// "pid (name) state parent ..."
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return state, parent
}

// sweep kills this process's children, and every other that carries a worker's marker:
// what the env script or a library left in the background. It describes those that stay.
func sweep(marker string) (left []string) {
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
			if state, parent := status(pid); bytes.Contains(environ, setting) || parent == os.Getpid() && state != "Z" {
				_ = unix.Kill(pid, unix.SIGKILL) // the next round shows whether it worked
				left = append(left, fmt.Sprintf("process %d does not end", pid))
			}
		}
		if len(left) == 0 || time.Now().After(deadline) {
			return left
		}
	}
}

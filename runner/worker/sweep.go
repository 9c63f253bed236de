package worker

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/wire"
)

// sweep kills every other process that carries a worker's marker: what the env
// script or a library left in the background. It describes those that stay.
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
			if environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ"); bytes.Contains(environ, setting) {
				_ = unix.Kill(pid, unix.SIGKILL) // the next round shows whether it worked
				left = append(left, fmt.Sprintf("process %d does not end", pid))
			}
		}
		if len(left) == 0 || time.Now().After(deadline) {
			return left
		}
	}
}

package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// holdExit keeps a process from getting to the end of its exit, as a GPU's driver
// may, by tracing one of its threads and not collecting it.
func holdExit(t *testing.T, pid int) {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	testbed.Must(t, err)
	thread := pid
	for i := 0; thread == pid; i++ {
		thread, _ = strconv.Atoi(threads[i].Name())
	}
	seized := make(chan error)
	go func() {
		runtime.LockOSThread() // the tracer is this thread
		// If the thread ended, the kernel would kill the beds' servers that it has started.
		defer runtime.UnlockOSThread()
		seized <- unix.PtraceSeize(thread)
		<-t.Context().Done()
		_ = unix.Kill(pid, unix.SIGKILL)
		_, _ = unix.Wait4(thread, nil, unix.WALL, nil)
	}()
	if <-seized != nil {
		testbed.Lacking(t, "the right to trace a process")
	}
}

func TestALostWorkersRankThatIsStuckInItsExitIsNotClean(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"ssh", "local"} {
		t.Run(where, func(t *testing.T) {
			b := parallelBed(t)
			if where == "ssh" {
				b.overSSH(1)
			}
			p := b.start(spec{standIn: schemas.RCCL, script: "export STANDIN_FAULT=hang@timed@1"})
			p.awaitFault()
			worker := 0
			for pid, line := range testbed.Processes(p.tag) {
				if line == "muster rank 1" {
					holdExit(t, pid)
				} else if strings.HasPrefix(line, "muster worker ") {
					worker = pid
				}
			}
			if worker == 0 {
				t.Fatal("there is no worker")
			}
			testbed.Must(t, syscall.Kill(worker, syscall.SIGKILL))
			o := p.finish().exits(1)
			o.expect(o.Cleanup.Status == schemas.Failed, "got %s", asJSON(o.Cleanup))
		})
	}
}

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// pidIn reads a process id that an env script has written.
func (b *bed) pidIn(name string) int {
	pid, err := strconv.Atoi(strings.TrimSpace(testbed.Read(b, b.path(name))))
	testbed.Must(b, err)
	return pid
}

// hasEnded is true for a zombie too, which a stopped parent or a container's init may leave.
func hasEnded(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err != nil || strings.Contains(string(stat), ") Z ")
}

func TestASuspendedRunnerBlamesNoNode(t *testing.T) {
	b := parallelBed(t)
	p := b.start(spec{script: fmt.Sprintf("echo $PPID >%q; touch %q; sleep 600", b.path("worker"), b.path("reached")), run: "timeouts: {heartbeat: 4s}"})
	p.awaitFault()
	testbed.Must(t, p.cmd.Process.Signal(syscall.SIGSTOP))
	testbed.Eventually(t, "the worker to give up", func() bool { return hasEnded(b.pidIn("worker")) })
	testbed.Must(t, p.cmd.Process.Signal(syscall.SIGCONT))
	o := p.finish().exits(3).says("the runner itself was suspended")
	o.expect(o.Failure == nil && o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Run))
}

func TestADaemonWithoutEnvironmentIsFoundAfterItsWorkerWasKilled(t *testing.T) {
	b := parallelBed(t)
	const script = "echo $PPID >%q; env -i setsid sh -c 'echo $$ >%s; touch %s; exec sleep 60' & sleep 60"
	p := b.start(spec{script: fmt.Sprintf(script, b.path("worker"), b.path("daemon"), b.path("reached"))})
	p.awaitFault()
	testbed.Must(t, syscall.Kill(b.pidIn("worker"), syscall.SIGKILL))
	o := p.finish().exits(3)
	o.expect(o.Cleanup.Status == schemas.Passed && hasEnded(b.pidIn("daemon")), "the daemon is left, or the clean-up is %s", asJSON(o.Cleanup))
}

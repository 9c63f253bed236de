package builds

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/reexec"
)

// The supervisor is a process between the runner and a job. The kernel makes it the parent of
// every process that the job orphans, so it also finds a daemon that has left the job's
// session and cleared its environment, as the server of a compiler cache does.
const supervisorRole reexec.Role = "runner-build"

func supervised(ctx context.Context, argv []string) *exec.Cmd {
	return reexec.Command(ctx, supervisorRole, argv...)
}

// Main runs the supervisor if a program's arguments name it, and returns its exit code.
func Main(args []string) (code int, handled bool) {
	if len(args) < 2 || reexec.Role(args[0]) != supervisorRole {
		return 0, false
	}
	code, err := supervise(args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "muster: %v\n", err)
		return max(code, 1), true
	}
	return code, true
}

// supervise runs a program until it ends, the runner lets go, or a signal comes.
// It then kills all descendants, and returns the program's exit code as a shell would.
func supervise(argv []string) (int, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	// A write to the output of a killed runner must not end the clean-up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()

	watched := reexec.Inherited(0)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{watched}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		_, _ = watched.Read(make([]byte, 1))
		stop()
	}()
	exited := make(chan int, 1)
	childless := make(chan struct{})
	go func() {
		defer close(childless)
		reapChildren(cmd.Process.Pid, exited)
	}()

	code := 128 + int(syscall.SIGKILL)
	select {
	case code = <-exited:
	case <-ctx.Done():
	}
	return code, killDescendants(childless)
}

// reapChildren returns when there is no child left. It sends the exit code of one of them.
func reapChildren(pid int, exited chan<- int) {
	for {
		var status unix.WaitStatus
		reaped, err := unix.Wait4(-1, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case reaped == pid && status.Signaled():
			exited <- 128 + int(status.Signal())
			pid = 0
		case reaped == pid:
			exited <- status.ExitStatus()
			pid = 0
		}
	}
}

// killDescendants works one generation at a time, since a killed child's own children are adopted.
func killDescendants(childless <-chan struct{}) error {
	timeout := time.After(killTimeout)
	for {
		pids := children()
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		select {
		case <-childless:
			return nil
		case <-timeout:
			return fmt.Errorf("cannot end the processes %v that the command left behind; make it stop them itself", pids)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func children() []int {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The line is "pid (name) state parent ...", and the name may hold any text.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		line := string(stat)
		fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
		if len(fields) > 1 && fields[1] == self {
			pids = append(pids, pid)
		}
	}
	return pids
}

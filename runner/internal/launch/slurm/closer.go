package slurm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"muster/artifacts"
	"muster/runner/internal/record"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Slurm ends a job by sending SIGTERM to the batch script alone. Once that shell
// has died it sends SIGKILL to the rest, so a runner that the script has started
// gets no warning. The closer is a step on the runner's node. As a step it is given
// KillWait to exit, and uses that time to finish run.json for the runner.

// closerRole is the hidden first argument of the closer's process.
const closerRole = "runner-closer"

// startCloser does nothing unless the runner is itself in a step of the job.
func (l *slurmLauncher) startCloser(ctx context.Context) error {
	node := os.Getenv("SLURMD_NODENAME")
	if node == "" {
		return nil
	}
	binary, binaryErr := os.Executable()
	runFile, fileErr := filepath.Abs(l.options.RunFile)
	if err := errors.Join(binaryErr, fileErr); err != nil {
		return err
	}
	step, err := l.job.startStep(node, nil, binary, closerRole, strconv.Itoa(os.Getpid()), runFile)
	if err != nil {
		return err
	}
	l.closer = step
	go wire.EachLine(step.Stderr, func(line string) { l.options.Log(node, []string{line}) })

	ctx, cancel := l.withConnectTimeout(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = step.Stdout.SetReadDeadline(time.Now()) })()
	_, err = bufio.NewReader(step.Stdout).ReadString('\n')
	return err
}

func (l *slurmLauncher) dismissCloser() {
	if l.closer != nil {
		_, _ = io.WriteString(l.closer.Stdin, "dismissed\n")
		l.closer.Close(time.Second)
	}
}

// CloserMain runs the closer if a program's arguments name it, and returns its exit code.
func CloserMain(args []string) (code int, handled bool) {
	if len(args) != 3 || args[0] != closerRole {
		return 0, false
	}
	if err := watchRunner("/proc/"+args[1]+"/exe", args[2]); err != nil {
		fmt.Fprintf(os.Stderr, "muster %s: %v\n", args[0], err)
		return 1, true
	}
	return 0, true
}

// watchRunner waits until it is dismissed, or else finishes run.json once the runner is gone.
func watchRunner(runner, runFile string) error {
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2)
	own, _ := os.Stat("/proc/self/exe")
	alive := func() bool {
		theirs, err := os.Stat(runner)
		return err == nil && os.SameFile(own, theirs)
	}
	if !alive() {
		return errors.New("the runner cannot be seen from its node, as when it is in a container")
	}
	fmt.Println("ready")

	dismissed := make(chan struct{})
	go func() {
		if _, err := os.Stdin.Read(make([]byte, 1)); err == nil {
			close(dismissed)
		}
	}()
	for alive() {
		select {
		case <-dismissed:
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
	return closeRecord(runFile)
}

// closeRecord finishes a run.json that is still marked as running. It leaves an altered
// file alone, since saving would give it a fresh checksum.
func closeRecord(runFile string) error {
	run, err := artifacts.Read(runFile)
	if err != nil || run.Summary.OverallStatus != schemas.RunRunning {
		return err
	}
	if run.Altered() {
		return fmt.Errorf("%s was changed after muster wrote it", runFile)
	}
	const killed = "the runner was killed, as it is when Slurm cancels a batch script or its time is up; " +
		"the results of its last moments may be missing"
	run.Error = record.JoinLines(run.Error, killed)
	run.Cleanup = &schemas.Check{
		Name:   schemas.CheckCleanup,
		Status: schemas.NotChecked,
		Reason: "the runner was killed; the workers end by themselves, and Slurm kills what is left of a job",
	}
	record.Close(run, true)
	return artifacts.Reopen(runFile).Save(run)
}

package runner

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
	"muster/runner/internal/reexec"
	"muster/runner/internal/slurm"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Slurm ends a job by sending SIGTERM to the batch script alone. Once that shell
// has died it sends SIGKILL to the rest, so a runner that the script has started
// gets no warning. The closer is a step beside the runner, which therefore lives
// for KillWait, and ends run.json in its place.

// startCloser does nothing unless the runner is itself in a step of the job.
func (s *session) startCloser(ctx context.Context, job *slurm.Job) error {
	node := os.Getenv("SLURMD_NODENAME")
	if node == "" {
		return nil
	}
	binary, binaryErr := os.Executable()
	runFile, fileErr := filepath.Abs(s.dir.RunFile())
	if err := errors.Join(binaryErr, fileErr); err != nil {
		return err
	}
	step, err := job.Start(node, nil, binary, string(reexec.Closer), strconv.Itoa(os.Getpid()), runFile)
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() {
		_, _ = io.WriteString(step.Stdin, "dismissed\n")
		step.Close(time.Second)
	})
	go wire.EachLine(step.Stderr, func(line string) { s.log(node, []string{line}) })

	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.config.Run.Timeouts.Connect))
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = step.Stdout.SetReadDeadline(time.Now()) })()
	_, err = bufio.NewReader(step.Stdout).ReadString('\n')
	return err
}

// Main plays the closer if a program's arguments name that hidden role, and
// returns its exit code. If they do not, played is false.
func Main(args []string) (code int, played bool) {
	if len(args) != 3 || reexec.Role(args[0]) != reexec.Closer {
		return 0, false
	}
	if err := outlive("/proc/"+args[1]+"/exe", args[2]); err != nil {
		fmt.Fprintf(os.Stderr, "muster %s: %v\n", args[0], err)
		return 1, true
	}
	return 0, true
}

// outlive waits until it is dismissed, or else ends the record once the runner is gone.
func outlive(runner, runFile string) error {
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

func closeRecord(runFile string) error {
	run, err := artifacts.Read(runFile)
	if err != nil || run.Summary.OverallStatus != schemas.RunRunning {
		return err
	}
	(&session{}).conclude(run, true)
	run.Error = joinLines(run.Error, "the runner was killed, as it is when Slurm cancels a batch script or its time is up; up to half a second of results may be missing")
	run.Cleanup = &schemas.Check{Name: schemas.CheckCleanup, Status: schemas.NotChecked, Reason: "the runner was killed; the workers end by themselves, and Slurm kills what is left of a job"}
	run.FinishedAt = time.Now().UTC()
	return artifacts.Reopen(runFile).Save(run)
}

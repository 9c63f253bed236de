package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"muster/schemas/words"
)

// detachedVariable tells a muster that it is the one which --detach has started.
const detachedVariable = "MUSTER_DETACHED"

// addDetachFlag lets a command that reaches the nodes go on without the terminal. Its RunE must be set.
//
// The command starts itself again in a session of its own. That process reads the input, which
// may be a pipe that can be read only once, and reports mistakes through this one.
func addDetachFlag(cmd *cobra.Command, mode *outputMode) {
	detach := cmd.Flags().Bool("detach", false, "print the run's directory and continue in the background; follow it with muster status")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !*detach:
			return run(cmd, args)
		case os.Getenv(detachedVariable) == "":
			return startDetached(cmd, *mode)
		default:
			return runDetached(cmd, func() error { return run(cmd, args) })
		}
	}
}

// startDetached returns once the new process has a run's directory and needs the terminal no more, or has ended.
func startDetached(cmd *cobra.Command, mode outputMode) error {
	binary, err := os.Executable()
	if err != nil {
		return noVerdictError{err}
	}
	child := &exec.Cmd{
		Path: binary, Args: os.Args, Env: append(os.Environ(), detachedVariable+"=1"),
		Stdin: os.Stdin, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	stdout, outErr := child.StdoutPipe()
	stderr, errErr := child.StderrPipe()
	if err := errors.Join(outErr, errErr); err != nil {
		return noVerdictError{err}
	}
	if err := child.Start(); err != nil {
		return noVerdictError{fmt.Errorf("cannot detach: %w", err)}
	}
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		_, _ = io.Copy(cmd.ErrOrStderr(), stderr) // There is nowhere to report that standard error cannot be written.
	}()

	printed := bufio.NewReader(stdout)
	first := awaitFirstLine(cmd.Context(), child.Process, printed)
	dir, started := strings.CutPrefix(first, startedMark)
	if !started {
		_, _ = io.Copy(cmd.OutOrStdout(), io.MultiReader(strings.NewReader(first), printed))
		<-relayed
		return exitCodeOfChild(child)
	}
	dir = strings.TrimSuffix(dir, "\n")
	if mode != jsonOutput {
		fmt.Fprintln(cmd.OutOrStdout(), dir)
	}
	<-relayed
	if mode != silent {
		warnf(cmd, "The run continues in the background. `muster status %s` shows it, and `muster stop %[1]s` ends it.", dir)
	}
	if mode != jsonOutput {
		return nil
	}
	state, err := lookAtRun(dir)
	if err != nil {
		return noVerdictError{err}
	}
	return writeJSON(cmd.OutOrStdout(), state.summary())
}

// awaitFirstLine passes an interrupt on to the child, which has no terminal to get it from.
func awaitFirstLine(ctx context.Context, child *os.Process, printed *bufio.Reader) string {
	defer delayExit(ctx)()
	defer context.AfterFunc(ctx, func() { _ = child.Signal(os.Interrupt) })()
	line, _ := printed.ReadString('\n') // It is empty if the child has ended without a word.
	return line
}

func exitCodeOfChild(child *exec.Cmd) error {
	err := child.Wait()
	switch {
	case err == nil:
		return nil
	case child.ProcessState.Exited():
		return exitCode(child.ProcessState.ExitCode())
	default:
		return noVerdictError{fmt.Errorf("the detached muster ended before it had begun the run: %w", err)}
	}
}

// runDetached is the command in the new process.
func runDetached(cmd *cobra.Command, run func() error) error {
	// A muster that a stage's command starts must not take itself for this one.
	_ = os.Unsetenv(detachedVariable)
	d := &detachment{}
	cmd.SetContext(context.WithValue(cmd.Context(), detachmentKey{}, d))
	err := run()
	// All must be printed before the run counts as ended.
	code, unreported := classify(err)
	if unreported {
		cmd.PrintErrln(words.Printable(err.Error()))
	}
	d.end()
	return code
}

package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/cmd/muster/internal/presence"
	"muster/schemas"
	"muster/schemas/words"
)

func newStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop RUN",
		Short: "Interrupt a run, and wait until it has ended",
		Long: `Interrupt a run as Ctrl-C would, and wait until it has cleaned up and saved its results.
If RUN holds several runs, the one that is still running is stopped. You can do this from any
machine that shares the directory.

Exit codes:
  0  The run has ended.
  3  The run did not end in time, or its muster process cannot be reached.`,
		Args: arguments(1, 1),
	}
	timeout := cmd.Flags().Duration("timeout", 3*time.Minute, "the longest `time` to wait for the run to end")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return errors.New("--timeout must be above 0, such as 30s or 5m")
		}
		state, err := runToStop(cmd, args[0])
		if err != nil {
			return err
		}
		if state.runner.MayBeAlive() {
			if state, err = stopAndWait(state, *timeout); err != nil {
				return noVerdictError{err}
			}
		} else {
			warnf(cmd, "There is nothing to stop: %s.", state.describeRunner())
		}
		state.print(cmd.OutOrStdout(), state.summary())
		return nil
	}
	return cmd
}

// runToStop takes the one run under path that goes on, or else the newest.
func runToStop(cmd *cobra.Command, path string) (runState, error) {
	paths, err := artifacts.Find(path)
	if err != nil {
		return runState{}, err
	}
	var living []string
	for _, each := range paths {
		if len(paths) > 1 && presence.Look(directoryOf(each)).MayBeAlive() {
			living = append(living, each)
		}
	}
	switch len(living) {
	case 0:
		archive, err := openNewest(cmd, path, func(artifacts.Archive) error { return nil })
		if err != nil {
			return runState{}, err
		}
		return lookAgain(archive)
	case 1:
		return lookAtRun(living[0])
	default:
		return runState{}, fmt.Errorf("%s has %d runs in progress; name one of them: %s", path, len(living), strings.Join(living, ", "))
	}
}

func stopAndWait(state runState, timeout time.Duration) (runState, error) {
	dir := directoryOf(state.Path)
	if err := presence.AskToStop(dir); err != nil {
		return state, fmt.Errorf("cannot ask the runner to stop: %w; use the account that started the run", err)
	}
	deadline := time.Now().Add(timeout)
	for {
		state.runner = presence.Look(dir)
		if state.runner.State == schemas.RunnerEnded || state.runner.State == schemas.RunnerKilled {
			return lookAgain(state.Archive)
		}
		if time.Now().After(deadline) || !state.runner.MayBeAlive() {
			const format = "%s has not ended within %s: %s. It stops as soon as it sees the request"
			return state, fmt.Errorf(format, dir, words.Seconds(timeout.Seconds()), state.describeRunner())
		}
		time.Sleep(lookInterval)
	}
}

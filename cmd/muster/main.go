// Command muster accepts GPU clusters: it runs collectives on them, and leaves one run.json with the verdict.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"muster/cmd/muster/internal/perf"
	"muster/runner"
	"muster/schemas/words"
)

func main() {
	for _, hiddenRole := range []func([]string) (int, bool){workerMain, runner.Main} {
		if code, handled := hiddenRole(os.Args[1:]); handled {
			os.Exit(code)
		}
	}
	ctx, _ := interruptible() // The signals stay caught until the process ends.
	os.Exit(execute(ctx, perf.Arguments(os.Args), os.Stdout, os.Stderr))
}

// execute carries out a command line, which ending ctx interrupts, and returns the exit code.
// The command has a goroutine of its own, which is left behind if it is blocked on its input or output by then.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	guard := new(exitGuard)
	ctx = context.WithValue(ctx, exitGuardKey{}, guard)
	output := &checkedWriter{w: stdout}
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(output)
	root.SetErr(stderr)

	ended := make(chan exitCode, 1)
	go func() {
		err := executeAndRecover(ctx, root)
		// The result of a run is its run.json, so a lost summary does not change its verdict.
		if err == nil && !guard.ran.Load() {
			err = output.err
		}
		code, unreported := classify(err)
		if unreported {
			fmt.Fprintln(stderr, words.Printable(err.Error()))
		}
		ended <- code
	}()
	return int(guard.await(ctx, ended))
}

// executeAndRecover keeps a bug from ending in Go's exit code 2, which would mean bad input.
func executeAndRecover(ctx context.Context, root *cobra.Command) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = noVerdictError{fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())}
		}
	}()
	return root.ExecuteContext(ctx)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Accept a GPU cluster by running collectives on it",
		Long: `muster tells you whether a GPU cluster can be accepted. It audits the nodes, burns in
the GPUs, tests the RDMA links and runs collectives on RCCL or NCCL. Every run leaves
one run.json with the results and the verdict. Start with "muster init".

Exit codes:
  0    Everything passed.
  1    A check or a case failed.
  2    The input is wrong, and nothing was started.
  3    muster could not reach a verdict.
  130  The run was interrupted.`,
		SilenceUsage: true, SilenceErrors: true,
	}
	addVersionFlag(root)
	addCommands(root)
	root.SetFlagErrorFunc(withUsage)
	return root
}

func withUsage(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nusage: %s; see `%s --help`", err, cmd.UseLine(), cmd.CommandPath())
}

// arguments accepts from least to most arguments.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return withUsage(cmd, errors.New("an argument is missing"))
		case len(args) > most:
			return withUsage(cmd, fmt.Errorf("there are too many arguments, starting with %q", args[most]))
		default:
			return nil
		}
	}
}

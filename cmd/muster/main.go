// Command muster accepts GPU clusters: it runs collectives on them, and leaves one run.json with the verdict.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"muster/runner"
	"muster/schemas/words"
)

// An exitCode is an error that has been reported already.
type exitCode int

const (
	exitFailed      exitCode = 1
	exitBadInput    exitCode = 2
	exitNoVerdict   exitCode = 3
	exitInterrupted exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() {
	for _, hiddenRoles := range []func([]string) (int, bool){workerMain, runner.Main} {
		if code, played := hiddenRoles(os.Args[1:]); played {
			os.Exit(code)
		}
	}
	os.Exit(execute(perfArguments(os.Args), os.Stdout, os.Stderr))
}

func execute(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Accept a GPU cluster by running collectives on it",
		Long: `muster runs collectives on RCCL or NCCL across a cluster, checks their data and
speed, and leaves one run.json with the verdict. Start with "muster init".

Exit codes: 0 passed; 1 a check or case failed; 2 bad input, nothing started;
3 no verdict; 130 interrupted.`,
		SilenceUsage: true, SilenceErrors: true,
	}
	addCommands(root)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(withUsage)

	err := root.Execute()
	if code, reported := errors.AsType[exitCode](err); reported {
		return int(code)
	}
	if err != nil {
		fmt.Fprintln(stderr, words.Printable(err.Error()))
		return int(exitBadInput)
	}
	return 0
}

func withUsage(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nusage: %s; see `%s --help`", err, cmd.UseLine(), cmd.CommandPath())
}

// arguments accepts from least to most arguments.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return withUsage(cmd, errors.New("wrong number of arguments"))
		}
		return nil
	}
}

// interruptible returns a context that Ctrl-C and the like end. A reader that
// goes away, as in `muster run | head`, must not cost the run.
func interruptible() (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

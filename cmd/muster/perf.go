package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"muster/artifacts/report"
	"muster/cmd/muster/internal/perf"
	"muster/config"
	"muster/runner"
	"muster/schemas/words"
)

func newPerfCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "perf COLLECTIVE",
		Short: "Measure one collective, with the flags and the table of rccl-tests",
		Long: `Measure one collective without a config. The command takes the flags of rccl-tests
and nccl-tests, prints their table, and writes run.json.

Start it once, without mpirun. It runs -g ranks on every node of --hosts, --cluster or
the Slurm allocation. If there are no such nodes, it runs on this machine.

The tests' other flags are accepted when their value asks for what muster does anyway,
as -t 1 does. NCCL_TESTS_SPLIT and NCCL_TESTS_SPLIT_MASK divide the ranks into groups.
As with mpirun, -x NAME=VALUE sets a variable; it is the same as --env.

If you call muster through a link with a name such as all_reduce_perf, it acts as that program.`,
		Example: `  muster perf all_reduce -b 8 -e 8G -f 2 -g 8 --hosts 'gpu[01-16]'
  muster perf alltoall -b 1G -e 1G -g 8 --hosts 'gpu[01-16]' --env NCCL_ALGO=Ring
  muster perf all_gather -d all -g 8 --print-config > config.yaml`,
		Args: arguments(1, 1),
	}
	flags := perf.AddFlags(cmd.Flags(), func(value *string, choices []string) pflag.Value { return choice[string]{value, choices} })
	sources := config.Sources{Local: true}
	mode := compact
	addClusterFlags(cmd, &sources)
	cmd.Flags().Var(mode.flag(), "output", "choose how much to print; compact prints the table")
	printConfig := cmd.Flags().Bool("print-config", false, "print the equivalent config for muster run, and run nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Settle moves the names of files between the flags, so the empty ones are looked for first.
		err := errors.Join(
			refuseEmpty(cmd, "cluster", "hosts", "env-script", "env-script-local", "output_file", "rccl_output_file"),
			flags.Settle(cmd.Flags(), args[0], perf.Arguments(os.Args)))
		if err != nil {
			return err
		}
		text, setup, err := flags.Load(sources)
		if err != nil {
			return err
		}
		if *printConfig {
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		}
		// A script written for rccl-tests may well start it in a directory that cannot be written.
		if !cmd.Flag("output-dir").Changed && os.MkdirAll(flags.OutputDir, 0o777) != nil {
			flags.OutputDir = filepath.Join(os.TempDir(), fmt.Sprint("muster-runs-", os.Getuid()))
			_, setup, err = flags.Load(sources)
			if err != nil {
				return err
			}
		}
		return runPerf(cmd, flags, setup, mode)
	}
	addDetachFlag(cmd, &mode)
	return cmd
}

func runPerf(cmd *cobra.Command, flags *perf.Flags, setup *config.Setup, mode outputMode) error {
	files, err := perf.CreateFiles(flags)
	if err != nil {
		return noVerdictError{err}
	}
	defer files.Close()
	// This also keeps standard error from looking like a terminal. The table shows the progress, and a bar would be drawn into it.
	stdout, stderr := cmd.OutOrStdout(), perf.Rewording(cmd.ErrOrStderr())
	cmd.SetErr(stderr)
	if !mode.printsText() {
		stdout = io.Discard
	}
	table := perf.NewTable(stdout, flags)

	progress := mode
	if mode == compact && !flags.Endless() { // An endless run must tell of a failure when it happens.
		progress = warningsOnly
	}
	saved, err := runAndSave(cmd, runner.Options{Setup: setup, Task: runner.TaskPerf, Ready: table.Begin, Measured: table.Add}, progress)
	if err != nil {
		return noVerdictError{errors.New(perf.InTermsOfFlags(err.Error()))}
	}
	unwritten := files.Write(saved.Run)
	err = saved.print(cmd, func() {
		unwritten = errors.Join(unwritten, table.End(saved.Run))
		// The text goes out in one piece, so that no key is cut in two before it is reworded.
		var text strings.Builder
		_ = report.WriteFailures(&text, saved.Run)
		if mode != silent {
			_ = report.WriteCaveats(&text, saved.Run, flags.Caveats(saved.Run), saved.Path)
		}
		cmd.PrintErr(text.String())
	})
	if unwritten == nil {
		return err
	}
	cmd.PrintErrln("muster: " + words.Printable(unwritten.Error()))
	return cmp.Or(err, error(exitNoVerdict))
}

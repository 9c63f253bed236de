package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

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
		Long: `Measure one collective without a config, with the flags and the table of rccl-tests
and nccl-tests, and write run.json. Through a link named all_reduce_perf and so on,
muster acts as that program. Start it once, without mpirun.

It runs -g ranks on every node of --hosts, --cluster or the Slurm allocation,
or else on this machine.`,
		Example: "  muster perf all_reduce -b 8 -e 8G -f 2 -g 8 --hosts 'gpu[01-16]'\n  muster perf all_gather -d all -g 8 --print-config > config.yaml",
		Args:    arguments(1, 1),
	}
	flags := perf.AddFlags(cmd.Flags(), func(value *string, choices []string) pflag.Value { return choice[string]{value, choices} })
	sources := config.Sources{Local: true}
	mode := compact
	addClusterFlags(cmd, &sources)
	cmd.Flags().Var(mode.flag(), "output", "how much to print; compact is the table")
	printConfig := cmd.Flags().Bool("print-config", false, "print the equivalent config for muster run, and run nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Settle moves the names of files between the flags, so the empty ones are looked for first.
		err := errors.Join(
			refuseEmpty(cmd, "cluster", "hosts", "env-script", "env-script-local", "output_file", "rccl_output_file", "former_output_file"),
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
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	if !mode.printsText() {
		stdout = io.Discard
	}
	table := perf.NewTable(stdout, flags)

	// The table shows the progress. A bar would be drawn into it, so standard error must not look like a terminal.
	cmd.SetErr(struct{ io.Writer }{stderr})
	progress := mode
	if mode == compact && !flags.Endless() { // An endless run must tell of a failure when it happens.
		progress = warningsOnly
	}
	saved, err := runAndSave(cmd, runner.Options{Setup: setup, Task: runner.TaskPerf, Ready: table.Begin, Measured: table.Add}, progress)
	if err != nil {
		return err
	}
	unwritten := files.Write(saved.Run)
	err = saved.print(cmd, func() {
		unwritten = errors.Join(unwritten, table.End(saved.Run))
		// There is nowhere to report that standard error cannot be written.
		_ = report.WriteFailures(stderr, saved.Run)
		if mode != silent {
			_ = report.WriteCaveats(stderr, saved.Run, flags.Caveats(saved.Run), saved.Path)
		}
	})
	if unwritten == nil {
		return err
	}
	cmd.PrintErrln("muster: " + words.Printable(unwritten.Error()))
	return cmp.Or(err, error(exitNoVerdict))
}

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"muster/artifacts/report"
	"muster/config"
	"muster/runner"
	"muster/schemas"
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
	flags := addPerfFlags(cmd)
	sources, mode := config.Sources{Local: true}, compact
	addClusterFlags(cmd, &sources)
	cmd.Flags().Var(mode.flag(), "output", "how much to print; compact is the table")
	printConfig := cmd.Flags().Bool("print-config", false, "print the equivalent config for muster run, and run nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := errors.Join(refuseLaunchers(), flags.settle(cmd, args[0])); err != nil {
			return err
		}
		text, setup, err := flags.load(cmd, sources)
		if err != nil {
			return err
		}
		if *printConfig {
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		}
		return runPerf(cmd, flags, setup, mode)
	}
	return cmd
}

// perfArguments returns the command line without the program's name. A name such
// as all_reduce_perf stands for the command and its collective.
func perfArguments(argv []string) []string {
	if collective, _, linked := strings.Cut(filepath.Base(argv[0]), "_perf"); linked && !strings.HasPrefix(collective, "muster") {
		return slices.Concat([]string{"perf", collective}, argv[1:])
	}
	return argv[1:]
}

// refuseLaunchers stops a muster that is one of several: each would run by itself, and pass.
func refuseLaunchers() error {
	// A launcher that gives no count of its processes still gives all but one away by their rank.
	for _, sign := range []struct {
		variable string
		most     int
	}{
		{"OMPI_COMM_WORLD_SIZE", 1}, {"PMI_SIZE", 1}, {"MV2_COMM_WORLD_SIZE", 1}, {"SLURM_STEP_NUM_TASKS", 1}, {"PALS_LOCAL_SIZE", 1},
		{"PMIX_RANK", 0}, {"PMI_RANK", 0}, {"PALS_RANKID", 0},
	} {
		if value, _ := strconv.Atoi(os.Getenv(sign.variable)); value > sign.most {
			return fmt.Errorf("this is one of several processes of mpirun or srun (%s=%d), but muster starts the ranks itself.\n"+
				"Start it once, without the launcher: -g gives the ranks on each node, and --hosts, --cluster or the Slurm allocation the nodes", sign.variable, value)
		}
	}
	return nil
}

func runPerf(cmd *cobra.Command, flags *perfFlags, setup *config.Setup, mode outputMode) error {
	files, err := createPerfFiles(flags)
	if err != nil {
		return noVerdictError{err}
	}
	defer files.close()
	// A script written for rccl-tests may well start it in a directory that cannot be written.
	if outputDir := &setup.Config.Artifacts.OutputDir; !cmd.Flag("output-dir").Changed && os.MkdirAll(string(*outputDir), 0o777) != nil {
		*outputDir = schemas.Path(filepath.Join(os.TempDir(), fmt.Sprint("muster-runs-", os.Getuid())))
	}
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	if mode == silent {
		stdout = io.Discard
	}
	table := newPerfTable(stdout, flags, setup.Cases)
	defer func() { _ = table.close() }() // for a run that never starts

	// The table shows the progress, and a bar would be drawn into it; so hide
	// the terminal. An endless run must still tell of a failure when it happens.
	cmd.SetErr(struct{ io.Writer }{stderr})
	progress := mode
	if mode == compact && flags.cycles != 0 {
		progress = silent
	}
	result, err := runAndSave(cmd, runner.Options{Setup: setup, Task: runner.TaskPerf, Ready: table.begin, Measured: table.add}, progress)
	if err != nil {
		return err
	}
	outcome := perfOutcomeOf(result.Run)
	unwritten := files.write(result.Run, outcome)
	err = result.print(cmd, func() {
		table.end(outcome)
		unwritten = errors.Join(table.close(), unwritten)
		_ = report.WriteFailures(stderr, result.Run)
		if mode != silent {
			_ = report.WriteCaveats(stderr, result.Run, perfCaveats(flags, result.Run), result.Path)
		}
	})
	if unwritten != nil {
		cmd.PrintErrln("muster: " + words.Printable(unwritten.Error()))
		if err == nil {
			return exitNoVerdict
		}
	}
	return err
}

// printPerfCaveats says where the run was not what the same command gives with rccl-tests and mpirun.
func perfCaveats(flags *perfFlags, run *schemas.Run) (caveats []string) {
	if flags.op == perfAll && flags.collective.Reduces() {
		caveats = append(caveats, "Not run: mulsum, which muster does not have.")
	}
	var local []string
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		if onNodes := run.Environment.CapturedVars; onNodes != nil && (strings.HasPrefix(name, "NCCL_") || strings.HasPrefix(name, "RCCL_")) && onNodes[schemas.Variable(name)] != value {
			local = append(local, name)
		}
	}
	if len(local) > 0 {
		const format = "Set here, but not so on the nodes: %s. The env script sets the ranks' variables."
		caveats = append(caveats, fmt.Sprintf(format, strings.Join(local, ", ")))
	}
	return caveats
}

// A perfOutcome is a run's verdict in the terms of rccl-tests, whose footer can tell only of wrong data.
type perfOutcome struct {
	// failures are all that went wrong besides. If there is one, there is no footer.
	failures     []string
	wrongRows    int
	averageBusBW float64
}

func perfOutcomeOf(run *schemas.Run) (outcome perfOutcome) {
	rows, total := 0, 0.0
	for _, c := range run.Cases {
		before := outcome.wrongRows
		for _, row := range c.Metrics.Rows {
			rows, total = rows+1, total+row.BusBW
			if row.Wrong != nil && *row.Wrong != 0 {
				outcome.wrongRows++
			}
		}
		toldByFooter := c.Failure != nil && c.Failure.Kind == schemas.FailureWrongData && c.Validation.Parse == schemas.CasePassed && outcome.wrongRows > before
		if c.Status == schemas.CaseFailed && !toldByFooter {
			outcome.failures = append(outcome.failures, c.Name+": "+c.Error)
		}
	}
	outcome.averageBusBW = total / float64(max(1, rows))
	switch status := run.Summary.OverallStatus; {
	case run.Error != "":
		outcome.failures = append(outcome.failures, run.Error)
	case status == schemas.RunInterrupted:
		outcome.failures = append(outcome.failures, "the run was interrupted")
	case status != schemas.RunPassed && len(outcome.failures)+outcome.wrongRows == 0:
		outcome.failures = append(outcome.failures, "the run's verdict is "+string(status)+"; see its run.json")
	}
	return outcome
}

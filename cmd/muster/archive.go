package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

// openRun reads an archived run, or the newest in a directory of runs. An edited one opens too, but never silently.
func openRun(cmd *cobra.Command, path string) (*schemas.Run, error) {
	runs := artifacts.List(path)
	if path = runs[len(runs)-1]; len(runs) > 1 {
		cmd.PrintErrln(words.OneLine(fmt.Sprintf("Using the newest of %d runs, %s.", len(runs), path)))
	}
	run, err := artifacts.Read(path)
	if err == nil && run.Edited {
		cmd.PrintErrln(words.OneLine("warning: " + path + " does not fit its checksum, so it was changed after muster wrote it"))
	}
	return run, err
}

// openMeasurements opens a run, or all in a directory of runs, to work with their rows.
func openMeasurements(cmd *cobra.Command, path string) (runs []*schemas.Run, err error) {
	for _, path := range artifacts.List(path) {
		run, err := openRun(cmd, path)
		if err != nil {
			return nil, err
		}
		if run.Comparison != nil {
			return nil, fmt.Errorf("%s holds both sides of `muster ab`; `muster report` shows its comparison", path)
		}
		if err := refuseWithoutMeasurements(path, run); err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

func refuseWithoutMeasurements(path string, run *schemas.Run) error {
	if slices.Contains([]runner.Task{"preflight", runner.TaskDiagnose, runner.TaskTransport}, runner.Task(run.Command)) {
		return fmt.Errorf("%s: run %s is of `muster %s`, which times no case; name one of `muster run`", path, run.RunID, run.Command)
	}
	return nil
}

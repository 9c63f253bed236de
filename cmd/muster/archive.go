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

// openRun reads an archived run. An edited one opens too, but never silently.
func openRun(cmd *cobra.Command, path string) (*schemas.Run, error) {
	run, err := artifacts.Read(path)
	if err == nil {
		warnIfEdited(cmd, path, run)
	}
	return run, err
}

// openMeasurements opens a run, or a directory of runs, to work with their rows.
func openMeasurements(cmd *cobra.Command, path string) ([]*schemas.Run, error) {
	runs, err := artifacts.ReadAll(path)
	for _, run := range runs {
		warnIfEdited(cmd, path, run)
		if run.Comparison != nil {
			return nil, fmt.Errorf("%s: run %s holds both sides of `muster ab`; `muster report` shows its comparison", path, run.RunID)
		}
		if err := refuseWithoutMeasurements(path, run); err != nil {
			return nil, err
		}
	}
	return runs, err
}

func refuseWithoutMeasurements(path string, run *schemas.Run) error {
	if slices.Contains([]runner.Task{"preflight", runner.TaskDiagnose, runner.TaskTransport}, runner.Task(run.Command)) {
		return fmt.Errorf("%s: run %s is of `muster %s`, which times no case; name one of `muster run`", path, run.RunID, run.Command)
	}
	return nil
}

func warnIfEdited(cmd *cobra.Command, path string, run *schemas.Run) {
	if run.Edited {
		cmd.PrintErrln(words.OneLine("warning: " + path + ": run " + run.RunID + " does not fit its checksum, so it was changed after muster wrote it"))
	}
}

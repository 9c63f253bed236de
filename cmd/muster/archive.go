package main

import (
	"github.com/spf13/cobra"

	"muster/artifacts"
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

// openRuns is openRun for a path that may also be a directory of runs.
func openRuns(cmd *cobra.Command, path string) ([]*schemas.Run, error) {
	runs, err := artifacts.ReadAll(path)
	for _, run := range runs {
		warnIfEdited(cmd, path, run)
	}
	return runs, err
}

func warnIfEdited(cmd *cobra.Command, path string, run *schemas.Run) {
	if run.Edited {
		cmd.PrintErrln(words.OneLine("warning: " + path + ": run " + run.RunID + " does not fit its checksum, so it was changed after muster wrote it"))
	}
}

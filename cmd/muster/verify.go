package main

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/schemas"
	"muster/schemas/words"
)

func newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify RUN...",
		Short: "Check that archived runs are whole and unedited",
		Long: `Check runs against their checksums and the schema. RUN is a run.json, its directory,
or a directory of runs.

The checksum shows truncation and edits. It is no signature: whoever can change
the file can also compute a new one.

Exit codes: 0 all are intact, whatever their own verdicts; 1 one is damaged or edited;
2 missing, or of another format; 3 valid, but from before there were checksums.`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			var codes []exitCode
			for _, arg := range args {
				for _, path := range artifacts.List(arg) {
					if code := verify(cmd, path); code != 0 {
						codes = append(codes, code)
					}
				}
			}
			if len(codes) > 0 {
				return slices.Min(codes)
			}
			fmt.Fprintln(cmd.OutOrStdout(), "A checksum is no signature: it does not show who wrote the file.")
			return nil
		},
	}
}

func verify(cmd *cobra.Command, path string) exitCode {
	say := func(format string, args ...any) {
		fmt.Fprintln(cmd.OutOrStdout(), words.OneLine(fmt.Sprintf(format, args...)))
	}
	run, problems, err := artifacts.Verify(path)
	switch {
	case errors.Is(err, artifacts.ErrDamaged):
		say("%v", err)
		return exitFailed
	case err != nil:
		cmd.PrintErrln(words.OneLine(err.Error()))
		return exitBadInput
	case len(problems) > 0:
		say("%s is NOT intact:", path)
		for _, problem := range problems {
			say("  %s", problem)
		}
		if !run.Edited && run.Checksum != "" && run.Tool.Version != version {
			say("The checksum fits. If muster %s is newer than this one, verify it with that.", run.Tool.Version)
		}
		return exitFailed
	case run.Checksum == "":
		say("%s fits the schema, but muster %s wrote no checksum, so an edit would not show.", path, run.Tool.Version)
		return exitNoVerdict
	}
	status := string(run.Summary.OverallStatus)
	if run.Summary.OverallStatus == schemas.RunRunning {
		status += " (still going, or its runner was killed)"
	}
	say("%s is intact: %s, %s", path, status, run.Checksum)
	return 0
}

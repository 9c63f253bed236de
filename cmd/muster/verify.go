package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/schemas"
	"muster/schemas/words"
)

func newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify RUN",
		Short: "Check that an archived run is whole and unedited",
		Long: `Check a run.json, or the one in a directory, against its checksum and schema.

The checksum shows truncation and edits. It is no signature: whoever can change
the file can also compute a new one.

Exit codes: 0 intact, whatever the run's own verdict; 1 damaged or edited;
2 missing, or of another format; 3 valid, but from before there were checksums.`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			w, path := cmd.OutOrStdout(), words.OneLine(args[0])
			run, problems, err := artifacts.Verify(args[0])
			switch {
			case errors.Is(err, artifacts.ErrDamaged):
				fmt.Fprintln(w, words.OneLine(err.Error()))
				return exitFailed
			case err != nil:
				return err
			case len(problems) > 0:
				fmt.Fprintf(w, "%s is NOT intact:\n", path)
				for _, problem := range problems {
					fmt.Fprintln(w, "  "+words.OneLine(problem))
				}
				if !run.Edited && run.Checksum != "" && run.Tool.Version != tool().Version {
					fmt.Fprintf(w, "The checksum fits. If muster %s is newer than this one, verify it with that.\n", words.OneLine(run.Tool.Version))
				}
				return exitFailed
			case run.Checksum == "":
				fmt.Fprintf(w, "%s fits the schema, but muster %s wrote no checksum, so an edit would not show.\n", path, run.Tool.Version)
				return exitNoVerdict
			}
			status := string(run.Summary.OverallStatus)
			if run.Summary.OverallStatus == schemas.RunRunning {
				status += " (still going, or its runner was killed)"
			}
			fmt.Fprintf(w, "%s is intact: run %s, %s\n%s\nThe checksum is no signature: it does not show who wrote the file.\n", path, words.OneLine(run.RunID), status, run.Checksum)
			return nil
		},
	}
}

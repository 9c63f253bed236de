package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/artifacts/report"
	"muster/config"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

func newJudgeCommand() *cobra.Command {
	var given schemas.ValidationConfig
	var outputDir string
	cmd := &cobra.Command{
		Use:   "judge RUN --thresholds FILE",
		Short: "Hold an archived run to other thresholds",
		Long: `Hold an archived run to other thresholds. The file has the shape of a config's
validation.thresholds. The run is never changed, and what failed in it for another
reason than a threshold still fails.`,
		Example: "  muster judge runs/2026-04-03T10-15-00Z --thresholds contract.yaml --tolerance 0",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if given.ThresholdsFile == "" {
				return withUsage(cmd, errors.New("--thresholds is required"))
			}
			run, err := openRun(cmd, args[0])
			if err == nil {
				err = refuseWithoutMeasurements(args[0], run)
			}
			if err != nil {
				return err
			}
			validation := overrule(run.Config.Validation, given, cmd.Flag("tolerance").Changed)
			if validation.Thresholds, err = config.LoadThresholds(string(given.ThresholdsFile), run.Cases); err != nil {
				return err
			}
			return judge(cmd, run, validation, outputDir)
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&given.ThresholdsFile), "thresholds", "", "read the limits from this YAML or JSON `file`")
	flags.Var((*share)(&given.Tolerance), "tolerance", "how far a measurement may miss its limit")
	flags.Lookup("tolerance").DefValue = "the run's"
	flags.Var(choice[schemas.Placement]{&given.Placement, given.Placement.Choices()}, "placement", "which rows are gated (default the run's)")
	flags.Var(choice[schemas.Profile]{&given.Profile, []string{string(schemas.ProfileThresholds), string(schemas.ProfileStrict)}}, "profile", "strict also looks for dips (default strict if the run was)")
	flags.StringVar(&outputDir, "output-dir", "", "also write a copy with the new verdict into this `directory`, for a report")
	return cmd
}

// overrule keeps of a run's validation what the flags leave open.
func overrule(own, given schemas.ValidationConfig, toleranceGiven bool) schemas.ValidationConfig {
	if !toleranceGiven {
		given.Tolerance = own.Tolerance
	}
	if !own.Profile.Gated() {
		own.Profile = schemas.ProfileThresholds
	}
	given.Profile, given.Placement = cmp.Or(given.Profile, own.Profile), cmp.Or(given.Placement, own.Placement, schemas.PlacementAuto)
	return given
}

func judge(cmd *cobra.Command, run *schemas.Run, validation schemas.ValidationConfig, outputDir string) error {
	w, judged := cmd.OutOrStdout(), verdict.Rejudge(run, validation)
	if err := report.WriteJudged(w, judged, run); err != nil {
		return err
	}

	if outputDir != "" {
		path, err := saveJudged(judged, run, outputDir)
		if err != nil {
			cmd.PrintErrln(words.Printable("cannot write the copy: " + err.Error()))
			return exitNoVerdict
		}
		fmt.Fprintln(w, words.OneLine(path))
	}
	return exitCodeOf(judged.Summary.OverallStatus)
}

func saveJudged(judged, original *schemas.Run, outputDir string) (string, error) {
	if original.Edited {
		return "", errors.New("its checksum would vouch for an edited run")
	}
	now := time.Now().UTC()
	dir, err := artifacts.Create(outputDir, now)
	if err != nil {
		return "", err
	}
	judged.RunID, judged.Rejudged = dir.RunID(), &schemas.Rejudged{
		RunID: original.RunID, Checksum: original.Checksum, Status: original.Summary.OverallStatus, At: now, By: tool(),
	}
	return dir.RunFile(), dir.Save(judged)
}

package main

import (
	"cmp"
	"errors"
	"fmt"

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
			archive, err := openNewest(cmd, args[0], judgeable)
			if err != nil {
				return err
			}
			run := archive.Run
			validation := overrule(run.Config.Validation, given, cmd.Flag("tolerance").Changed)
			validation.Thresholds, err = config.LoadThresholds(string(given.ThresholdsFile), timedCases(run))
			if err != nil {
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

func timedCases(run *schemas.Run) []schemas.Case {
	var cases []schemas.Case
	for _, view := range run.StageViews() {
		if verdict.TimesCollectives(view.Kind) {
			cases = append(cases, view.Cases...)
		}
	}
	return cases
}

// overrule fills in from the run's own validation what the flags do not give.
func overrule(own, given schemas.ValidationConfig, toleranceGiven bool) schemas.ValidationConfig {
	if !toleranceGiven {
		given.Tolerance = own.Tolerance
	}
	if !own.Profile.Gated() {
		own.Profile = schemas.ProfileThresholds
	}
	given.Profile = cmp.Or(given.Profile, own.Profile)
	given.Placement = cmp.Or(given.Placement, own.Placement, schemas.PlacementAuto)
	return given
}

func judge(cmd *cobra.Command, run *schemas.Run, validation schemas.ValidationConfig, outputDir string) error {
	w, judged := cmd.OutOrStdout(), verdict.Rejudge(run, validation)
	if err := report.WriteJudged(w, judged, run); err != nil {
		return err
	}

	if outputDir != "" {
		path, err := artifacts.SaveJudged(judged, outputDir, tool())
		if err != nil {
			return noVerdictError{fmt.Errorf("cannot write the copy: %w", err)}
		}
		fmt.Fprintln(w, words.OneLine(path))
	}
	return exitCodeOf(verdict.Conclude(judged).Status)
}

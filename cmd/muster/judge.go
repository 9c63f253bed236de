package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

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
		Short: "Judge an archived run against other thresholds",
		Long: `Judge an archived run against other thresholds. The file has the same form as
validation.thresholds in a config. The run itself is never changed. Anything that
failed for a reason other than a threshold still fails.`,
		Example: "  muster judge runs/2026-04-03T10-15-00Z --thresholds contract.yaml --tolerance 0",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if given.ThresholdsFile == "" {
				return withUsage(cmd, errors.New("--thresholds is required"))
			}
			if outputDir != "" {
				if err := refuseSigned(outputDir); err != nil {
					return err
				}
			}
			archive, err := openNewest(cmd, args[0], judgeable)
			if err != nil {
				return err
			}
			run := archive.Run
			timed := slices.DeleteFunc(run.StageViews(), func(view schemas.StageView) bool { return !verdict.TimesCollectives(view.Kind) })
			given.Thresholds, err = config.LoadStageThresholds(string(given.ThresholdsFile), timed)
			if err != nil {
				return err
			}
			judged, kept := verdict.RejudgeStages(run, func(view schemas.StageView) schemas.ValidationConfig {
				return overrule(view.Config.Validation, given, cmd.Flag("tolerance").Changed)
			})
			describeJudgedStages(cmd.OutOrStdout(), judged, kept)
			return printJudged(cmd, judged, run, outputDir)
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&given.ThresholdsFile), "thresholds", "", "read the limits from this YAML or JSON `file`")
	flags.Var((*share)(&given.Tolerance), "tolerance", "how far a measurement may miss its limit")
	flags.Lookup("tolerance").DefValue = "the run's"
	flags.Var(choice[schemas.Placement]{&given.Placement, given.Placement.Choices()}, "placement", "which rows are compared with the limits (default the run's)")
	flags.Var(choice[schemas.Profile]{&given.Profile, []string{string(schemas.ProfileThresholds), string(schemas.ProfileStrict)}}, "profile", "strict also fails a drop from one size to the next (default strict if the run was)")
	flags.StringVar(&outputDir, "output-dir", "", "also write a copy with the new verdict into this `directory`, for a report")
	return cmd
}

// describeJudgedStages names the stages that were not judged as the summary says of the whole run.
func describeJudgedStages(w io.Writer, judged *schemas.Run, kept []string) {
	for _, view := range judged.StageViews() {
		name := words.OneLine(view.Name)
		tolerance := view.Config.Validation.Tolerance
		switch {
		case slices.Contains(kept, view.Name):
			fmt.Fprintf(w, "Stage %s keeps its own limits and verdict, since the file has no limit for it.\n", name)
		case verdict.TimesCollectives(view.Kind) && tolerance != judged.Config.Validation.Tolerance:
			fmt.Fprintf(w, "Stage %s is judged with its own tolerance of %.6g%%.\n", name, 100*tolerance)
		}
	}
}

// overrule fills in from a stage's own validation what the flags do not give.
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

func printJudged(cmd *cobra.Command, judged, run *schemas.Run, outputDir string) error {
	w := cmd.OutOrStdout()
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

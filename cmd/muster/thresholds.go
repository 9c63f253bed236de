package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

func newThresholdsCommand() *cobra.Command {
	derivation := verdict.Derivation{Margin: 0.05}
	var sizes []string
	var outputFile string
	cmd := &cobra.Command{
		Use:   "thresholds RUN...",
		Short: "Derive a thresholds file from good runs",
		Long: `Derive a thresholds file from runs that have passed. Each limit is the worst
measurement in those runs, with the margin taken off a bandwidth or added to a latency.
Each stage, data type, operation and set of variables gets its own limits. A RUN may
also be a directory of runs.`,
		Example: "  muster thresholds golden-runs/ --margin 5% -o thresholds.yaml",
		Args:    arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, text := range sizes {
				size, err := config.ParseScalar[schemas.Size](text)
				if err != nil {
					return fmt.Errorf("--sizes: %w", err)
				}
				derivation.Sizes = append(derivation.Sizes, size)
			}
			var runs []*schemas.Run
			for _, path := range args {
				more, err := openMeasurements(cmd, path)
				if err != nil {
					return err
				}
				runs = append(runs, more...)
			}
			runs, resumed := verdict.WithoutResumed(runs)
			for _, run := range resumed {
				warnf(cmd, "Skipping run %s, which a later run resumes.", run.RunID)
			}
			thresholds, err := derivation.Derive(runs)
			if err != nil {
				return err
			}
			return deliver(cmd, outputFile, func(w io.Writer) error {
				_, err := io.WriteString(w, provenance(derivation, runs)+config.MarshalThresholds(thresholds))
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.Var((*share)(&derivation.Margin), "margin", "how much room each limit leaves beyond the worst measurement")
	flags.StringSliceVar(&sizes, "sizes", nil, "write limits for this `list` of sizes, such as 8,1G,16G, instead of the three largest")
	flags.Var(choice[schemas.Placement]{&derivation.Placement, derivation.Placement.Choices()}, "placement", "which rows the limits are for (default the first run's)")
	flags.StringVarP(&outputFile, "output", "o", "", "write to this `file` instead of standard output")
	return cmd
}

func provenance(derivation verdict.Derivation, runs []*schemas.Run) string {
	lines := []string{
		fmt.Sprintf("The worst measurement of these runs, with a margin of %s:", (*share)(&derivation.Margin)),
	}
	for _, run := range runs {
		lines = append(lines, strings.TrimRight("  "+run.RunID+" "+run.Checksum, " "))
	}
	described := map[string]bool{}
	for _, run := range runs {
		for _, view := range verdict.PoolableStages(run) {
			// Derive has made sure that all runs agree on a stage.
			name := verdict.ListedName(run, view)
			if !described[name] {
				lines = append(lines, describeConditions(name, view, run.Backend, derivation.PlacementOf(view)))
			}
			described[name] = true
		}
	}
	lines = append(lines, "validation.tolerance comes on top of the margin; set it to 0 to have the margin alone.")
	var comment strings.Builder
	for _, line := range lines {
		comment.WriteString("# " + words.OneLine(line) + "\n")
	}
	return comment.String()
}

// describeConditions says what the limits of a stage hold for. name is empty for a run without stages.
func describeConditions(name string, view schemas.StageView, backend schemas.Backend, placement schemas.Placement) string {
	text := words.Topology(view.Topology)
	if view.Scope != schemas.ScopeCluster {
		text = fmt.Sprintf("each %s alone, with %s a node", view.Scope, words.Count(view.Topology.RanksPerNode, "rank"))
	}
	if name != "" {
		text = "stage " + name + ": " + text
	}
	if split := view.Cases[0].Resolved.Split; split != "" {
		text += ", split " + string(split)
	}
	return fmt.Sprintf("For %s, backend %s, placement %s.", text, cmp.Or(backend, "unknown"), placement)
}

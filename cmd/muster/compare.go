package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/artifacts/report"
	"muster/runner/regression"
	"muster/runner/verdict"
	"muster/schemas"
)

// comparisonFormats gives the format that a file's name asks for.
var comparisonFormats = map[string]string{".md": "markdown", ".html": "html", ".json": "json"}

func newCompareCommand() *cobra.Command {
	sensitivity := schemas.DefaultSensitivity()
	var format, outputFile string
	cmd := &cobra.Command{
		Use:   "compare BASE CANDIDATE",
		Short: "Say whether an archived run is slower than another",
		Long: `Say whether an archived run is slower than another, for each collective, type,
set of variables, size and placement. Each side is a run, or a directory of runs
that are pooled. Every cycle is one sample. If both sides have audited their
nodes, it also lists the parts that were swapped and the firmware that changed.

Exit codes:
  0  The candidate is not slower in any measurement.
  1  There is a regression.
  3  The runs have too few samples, or vary too much, to tell.`,
		Example: "  muster compare runs/2026-04-03T10-15-00Z runs/2026-10-01T08-00-00Z\n  muster compare before/ after/ -o ticket.md",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if sensitivity.Large.Flag > sensitivity.Large.RuleOut || sensitivity.Small.Flag > sensitivity.Small.RuleOut {
				return withUsage(cmd, errors.New("a change to flag is larger than the one to rule out; raise --rule-out or --small-rule-out too"))
			}
			comparison, err := compareRuns(cmd, args[0], args[1], sensitivity)
			if err != nil {
				return err
			}
			format = cmp.Or(format, comparisonFormats[strings.ToLower(filepath.Ext(outputFile))], "text")
			if err := deliver(cmd, outputFile, func(w io.Writer) error { return writeComparison(w, comparison, format) }); err != nil {
				return err
			}
			return exitCodeOf(comparison.Status)
		},
	}
	flags := cmd.Flags()
	flags.Var(choice[string]{&format, []string{"text", "markdown", "html", "json"}}, "format", "the format; by default, the extension of the -o file decides, and otherwise it is text")
	flags.StringVarP(&outputFile, "output", "o", "", "write to this `file` instead of standard output")
	flags.Var((*share)(&sensitivity.Large.Flag), "flag", "the smallest significant change that counts as a regression or an improvement")
	flags.Var((*share)(&sensitivity.Large.RuleOut), "rule-out", "a measurement counts as unchanged only if a slowdown of this size is ruled out")
	flags.Var((*share)(&sensitivity.Small.Flag), "small-flag", "like --flag, for small sizes")
	flags.Var((*share)(&sensitivity.Small.RuleOut), "small-rule-out", "like --rule-out, for small sizes")
	flags.Var((*size)(&sensitivity.SmallUpTo), "small-up-to", "the largest size that counts as small")
	return cmd
}

// compareRuns compares the times of two sides, their audits, or both.
func compareRuns(cmd *cobra.Command, basePath, candidatePath string, sensitivity schemas.Sensitivity) (*schemas.Comparison, error) {
	timedOrAudited := func(archive artifacts.Archive) error {
		if audited(archive) == nil {
			return nil
		}
		return poolable(archive)
	}
	var all, timed [2][]*schemas.Run
	for i, path := range []string{basePath, candidatePath} {
		var err error
		all[i], err = openAll(cmd, path, timedOrAudited)
		if err != nil {
			return nil, err
		}
		timed[i] = slices.DeleteFunc(slices.Clone(all[i]), func(run *schemas.Run) bool {
			return len(verdict.PoolableStages(run)) == 0 && !run.Altered()
		})
	}
	hasTimes := func(runs []*schemas.Run) bool {
		return slices.ContainsFunc(runs, func(run *schemas.Run) bool { return len(verdict.PoolableStages(run)) > 0 })
	}
	audits := regression.CompareAudits(all[0], all[1])
	switch {
	case hasTimes(all[0]) && hasTimes(all[1]):
		comparison := regression.Compare(timed[0], timed[1], sensitivity)
		comparison.Audits = audits
		return comparison, nil
	case audits == nil:
		return nil, errors.New("one side has only an audit and the other only times; name two runs that have the same kind of stage")
	default:
		return regression.OnlyAudits(all[0], all[1], audits, hasTimes(all[0]) || hasTimes(all[1])), nil
	}
}

func writeComparison(w io.Writer, comparison *schemas.Comparison, format string) error {
	switch format {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(comparison)
	default:
		return report.WriteComparison(w, comparison, schemas.ReportFormat(format))
	}
}

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

func warnf(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(words.OneLine(fmt.Sprintf(format, args...)))
}

func sayf(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.OutOrStdout(), words.OneLine(fmt.Sprintf(format, args...)))
}

// warnOfIntegrity sees to it that a run which is not intact is never used silently.
func warnOfIntegrity(cmd *cobra.Command, archive artifacts.Archive) {
	switch archive.Run.Integrity {
	case schemas.IntegrityAltered:
		warnf(cmd, "warning: %s is altered: %s", archive.Path, strings.Join(archive.Problems, "; "))
	case schemas.IntegrityUnsealed:
		warnf(cmd, "warning: %s is from muster %s, which wrote no checksum, so an edit would not show",
			archive.Path, archive.Run.Tool.Version)
	}
}

// openRun opens a run, or the newest in a directory of runs.
func openRun(cmd *cobra.Command, path string) (*schemas.Run, error) {
	newest, err := openNewest(cmd, path, func(artifacts.Archive) error { return nil })
	return newest.Run, err
}

// openNewest opens the newest run under path, which must be usable. It passes
// over a run that is not usable only if that run has passed.
func openNewest(cmd *cobra.Command, path string, usable func(artifacts.Archive) error) (artifacts.Archive, error) {
	paths, err := artifacts.Find(path)
	if err != nil {
		return artifacts.Archive{}, err
	}
	var newest artifacts.Archive
	var unusable error
	for _, each := range paths {
		archive, err := artifacts.Open(each)
		if err != nil {
			return artifacts.Archive{}, err
		}
		// An altered run is named even if it is not taken, since its time may be what was changed.
		if archive.Run.Altered() {
			warnOfIntegrity(cmd, archive)
		}
		if err := usable(archive); err != nil && verdict.Conclude(archive.Run).Status == schemas.RunPassed {
			unusable = err
			if len(paths) > 1 {
				warnPassedOver(cmd, archive)
			}
		} else if newest.Run == nil || artifacts.CompareAge(archive.Run, newest.Run) >= 0 {
			newest = archive
		}
	}
	if newest.Run == nil {
		return newest, unusable
	}
	if len(paths) > 1 {
		warnf(cmd, "Using the newest of %d runs, %s.", len(paths), newest.Path)
	}
	if !newest.Run.Altered() {
		warnOfIntegrity(cmd, newest)
	}
	return newest, usable(newest)
}

// openMeasurements opens a run, or all in a directory of runs, to work with their rows.
// In a directory it passes over the runs that have no such rows, unless they are altered.
func openMeasurements(cmd *cobra.Command, path string) ([]*schemas.Run, error) {
	return openAll(cmd, path, poolable)
}

// openAll opens a run, or all in a directory of runs that are usable, oldest first.
func openAll(cmd *cobra.Command, path string, usable func(artifacts.Archive) error) ([]*schemas.Run, error) {
	paths, err := artifacts.Find(path)
	if err != nil {
		return nil, err
	}
	var runs []*schemas.Run
	for _, each := range paths {
		archive, err := artifacts.Open(each)
		if err != nil {
			return nil, err
		}
		warnOfIntegrity(cmd, archive)
		switch err := usable(archive); {
		case err == nil:
			runs = append(runs, archive.Run)
		case len(paths) == 1 || archive.Run.Altered():
			return nil, err
		default:
			warnPassedOver(cmd, archive)
		}
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s: none of its %d runs is of `muster run`, `perf` or `import`", path, len(paths))
	}
	slices.SortStableFunc(runs, artifacts.CompareAge)
	return runs, nil
}

func warnPassedOver(cmd *cobra.Command, archive artifacts.Archive) {
	status := verdict.Conclude(archive.Run).Status
	warnf(cmd, "Skipping %s, a run of `muster %s` (%s).", archive.Path, archive.Run.Command, status)
}

// judgeable refuses a run without a stage that thresholds apply to.
func judgeable(archive artifacts.Archive) error {
	run := archive.Run
	timed := func(view schemas.StageView) bool { return verdict.TimesCollectives(view.Kind) }
	if !slices.ContainsFunc(run.StageViews(), timed) {
		return fmt.Errorf("%s: run %s is of `muster %s`, which times no case; name one of `muster run`", archive.Path, run.RunID, run.Command)
	}
	return nil
}

// poolable refuses a run without rows that can be pooled with those of other runs.
func poolable(archive artifacts.Archive) error {
	if err := judgeable(archive); err != nil {
		return err
	}
	if len(verdict.PoolableStages(archive.Run)) == 0 {
		return fmt.Errorf("%s holds both sides of `muster ab`; `muster report` shows its comparison", archive.Path)
	}
	return nil
}

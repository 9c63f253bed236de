package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/artifacts/importer"
	"muster/config"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

const importGCPercent = 15

func newImportCommand() *cobra.Command {
	var outputDir string
	var collectives []string
	cmd := &cobra.Command{
		Use:   "import FILE... --output-dir DIR",
		Short: "Turn results of nccl-tests, rccl-tests or CVS into a run",
		Long: `Turn results of nccl-tests, rccl-tests or CVS into one run, which you can then
report, judge and compare.

A FILE is a log of what the tests printed, a file that they wrote for -J or -Z,
or a run.json of CVS. It may be compressed with gzip. A FILE of - is standard input.

The exit code is 0 if every test ran to its end with correct data. It is 1 if a test
failed, could not start or was cut short, and 2 if a file cannot be used.`,
		Example: "  muster import all_reduce.log all_gather.log --output-dir runs\n  muster import old.log --collective all_reduce --output-dir runs",
		Args:    arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if outputDir == "" {
				return withUsage(cmd, errors.New("--output-dir is required"))
			}
			// By default, Go lets the heap grow to twice what is in use. A large import would feel that.
			debug.SetGCPercent(importGCPercent)
			run, err := importFiles(cmd.InOrStdin(), args, collectives)
			if err != nil {
				return err
			}
			path, err := artifacts.SaveImported(run, outputDir, tool())
			if err != nil {
				return noVerdictError{fmt.Errorf("cannot write run.json: %w; set --output-dir to a directory that can be written", err)}
			}
			for _, note := range run.Imported.Notes {
				cmd.PrintErrln("note: " + words.OneLine(note))
			}
			printImported(cmd, &savedRun{Result: runner.Result{Run: run, Path: path}})
			return exitCodeOf(run.Summary.OverallStatus)
		},
	}
	cmd.Flags().StringVar(&outputDir, "output-dir", "", "put the run in this `directory`")
	cmd.Flags().StringSliceVar(&collectives, "collective", nil, "the `name` of the collective, for tests that do not print it; a list gives one name for each such test")
	return cmd
}

func printImported(cmd *cobra.Command, saved *savedRun) {
	// Nobody reads a longer table on a terminal, and making it takes more memory than the import did.
	const mostListed = 2000
	if summary := saved.Run.Summary; summary.CasesTotal > mostListed {
		sayf(cmd, "%s: %d of %d cases passed. They are too many to list here; muster report shows them.",
			strings.ToUpper(string(summary.OverallStatus)), summary.CasesPassed, summary.CasesTotal)
		sayf(cmd, "%s", saved.Path)
	} else {
		keepSummarizedRows(saved.Run)
		saved.printSummary(cmd, compact)
	}
	saved.printError(cmd.ErrOrStderr())
}

// keepSummarizedRows drops from a saved run the rows that its summary does not show. The summary
// would make two more copies of each, and a large import has a million.
func keepSummarizedRows(run *schemas.Run) {
	for i := range run.Cases {
		metrics := &run.Cases[i].Metrics
		var largest schemas.Size
		for _, row := range metrics.Rows {
			largest = max(largest, row.RequestedSize)
		}
		shown := slices.DeleteFunc(metrics.Rows, func(row schemas.Row) bool {
			return row.RequestedSize < largest && (row.Wrong == nil || *row.Wrong == 0)
		})
		if len(shown) < len(metrics.Rows)/2 {
			shown = slices.Clone(shown) // This frees the memory of the others.
		}
		metrics.Rows = shown
	}
}

func importFiles(stdin io.Reader, paths, collectiveFlags []string) (*schemas.Run, error) {
	var collectives []schemas.CollectiveName
	for _, text := range collectiveFlags {
		name, err := config.ParseScalar[schemas.CollectiveName](text)
		if err != nil {
			return nil, fmt.Errorf("--collective: %w", err)
		}
		collectives = append(collectives, name)
	}
	var sources []importer.Source
	for _, path := range paths {
		sources = append(sources, importer.Source{Name: path, Open: func() (io.ReadCloser, error) { return openResults(stdin, path) }})
	}
	return importer.ImportSources(sources, collectives)
}

// openResults refuses a file that is too large before it reads any of it. The importer stops a pipe at the same limit.
func openResults(stdin io.Reader, path string) (io.ReadCloser, error) {
	if path == "-" {
		file, _ := stdin.(*os.File)
		return io.NopCloser(stdin), refuseTooLarge(file)
	}
	file, err := os.Open(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if err := refuseTooLarge(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func refuseTooLarge(file *os.File) error {
	if info, err := file.Stat(); err == nil && info.Size() > importer.MaxFileBytes {
		return importer.ErrTooLarge
	}
	return nil
}

package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/artifacts/importer"
	"muster/config"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

func newImportCommand() *cobra.Command {
	var outputDir string
	var collectives []string
	cmd := &cobra.Command{
		Use:   "import FILE... --output-dir DIR",
		Short: "Turn results of nccl-tests, rccl-tests or CVS into a run",
		Long: `Turn results of nccl-tests, rccl-tests or CVS into one run, for report, judge and compare.
A FILE is what the tests printed, a file of their -J or -Z, or a run.json of CVS; - is standard input.

Exit codes: 0 every case is sound; 1 some test failed or is cut short; 2 a file is no such output.`,
		Example: "  muster import all_reduce.log all_gather.log --output-dir runs\n  muster import old.log --collective all_reduce --output-dir runs",
		Args:    arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if outputDir == "" {
				return withUsage(cmd, errors.New("--output-dir is required"))
			}
			run, err := importFiles(cmd.InOrStdin(), args, collectives)
			if err != nil {
				return err
			}
			path, err := archiveImport(run, outputDir)
			if err != nil {
				return fmt.Errorf("cannot write run.json: %w; set --output-dir to a directory that can be written", err)
			}
			for _, note := range run.Imported.Notes {
				cmd.PrintErrln("note: " + words.OneLine(note))
			}
			result := runner.Result{Run: run, Path: path}
			printSummary(cmd, result, nil, compact)
			printRunError(cmd.ErrOrStderr(), result)
			return exitCodeOf(run.Summary.OverallStatus)
		},
	}
	cmd.Flags().StringVar(&outputDir, "output-dir", "", "put the run in this `directory`")
	cmd.Flags().StringSliceVar(&collectives, "collective", nil, "the collective of tests that do not name theirs: one `name` for all, or one for each in order")
	return cmd
}

func importFiles(stdin io.Reader, paths, collectiveFlags []string) (*schemas.Run, error) {
	var collectives []schemas.CollectiveName
	for _, text := range collectiveFlags {
		name, err := config.ParseValue[schemas.CollectiveName](text)
		if err != nil {
			return nil, fmt.Errorf("--collective: %w", err)
		}
		collectives = append(collectives, name)
	}
	var files []importer.File
	for _, path := range paths {
		content, err := readResults(stdin, path)
		if err != nil {
			return nil, err
		}
		files = append(files, importer.File{Name: path, Content: content})
	}
	return importer.Import(files, collectives)
}

func readResults(stdin io.Reader, path string) ([]byte, error) {
	const largest = 1 << 30
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, largest+1))
	if len(content) > largest {
		return nil, fmt.Errorf("%s: is over %v; take out the library's messages first, as with grep -v 'NCCL INFO'", path, schemas.Size(largest))
	}
	return content, err
}

func archiveImport(run *schemas.Run, outputDir string) (path string, err error) {
	now := time.Now().UTC()
	dir, err := artifacts.Create(outputDir, now)
	if err != nil {
		return "", err
	}
	run.RunID, run.Tool, run.StartedAt, run.FinishedAt = dir.RunID(), tool(), now, now
	run.Config.Artifacts.OutputDir = schemas.Path(outputDir)
	return dir.RunFile(), dir.Save(run)
}

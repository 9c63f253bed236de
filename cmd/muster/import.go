package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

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
			path, err := artifacts.SaveImported(run, outputDir, tool())
			if err != nil {
				return noVerdictError{fmt.Errorf("cannot write run.json: %w; set --output-dir to a directory that can be written", err)}
			}
			for _, note := range run.Imported.Notes {
				cmd.PrintErrln("note: " + words.OneLine(note))
			}
			saved := &savedRun{Result: runner.Result{Run: run, Path: path}}
			saved.printSummary(cmd, compact)
			saved.printError(cmd.ErrOrStderr())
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

// maxImportedFile bounds each file that is imported.
const maxImportedFile = 1 << 30

func readResults(stdin io.Reader, path string) ([]byte, error) {
	tooLarge := fmt.Errorf("%s: is over %v; take out the library's messages first, as with grep -v 'NCCL INFO'",
		path, schemas.Size(maxImportedFile))
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > maxImportedFile {
			return nil, tooLarge
		}
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, maxImportedFile+1))
	if len(content) > maxImportedFile {
		return nil, tooLarge
	}
	return content, err
}

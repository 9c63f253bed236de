package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"muster/artifacts/report"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

// reportFiles names the reports that stand beside run.json.
var reportFiles = map[schemas.ReportFormat]string{
	schemas.HTML: "report.html", schemas.JUnit: "junit.xml", schemas.Markdown: "report.md", schemas.CSV: "report.csv",
}

func newReportCommand() *cobra.Command {
	var name, output string
	choices := strings.Join(schemas.HTML.Choices(), ", ")
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Render a run as HTML, JUnit XML, Markdown or CSV",
		Long: `Render a run as HTML, JUnit XML, Markdown or CSV. RUN is a run.json or its directory;
of a directory of runs, the newest is taken.
The exit code is 0 once the report is written, whatever the run's verdict.`,
		Example: "  muster report runs/2026-04-03T10-15-00Z -o report.html\n  muster report run.json --format markdown",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			format := cmp.Or(schemas.ReportFormat(name), formatOfFile(output))
			switch {
			case format == "":
				return withUsage(cmd, fmt.Errorf("give --format, one of %s", choices))
			case reportFiles[format] == "":
				return fmt.Errorf("--format %q is not known; use one of %s", format, choices)
			}
			run, err := openRun(cmd, args[0])
			if err != nil {
				return err
			}
			return deliver(cmd, output, func(w io.Writer) error { return report.Write(w, run, format) })
		},
	}
	cmd.Flags().StringVar(&name, "format", "", "the report's `format`: "+choices+"; by default, as -o's file name ends")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `file` instead of standard output")
	return cmd
}

func formatOfFile(path string) schemas.ReportFormat {
	for format, name := range reportFiles {
		if strings.EqualFold(filepath.Ext(path), filepath.Ext(name)) {
			return format
		}
	}
	return ""
}

// writeReports writes those that the config asks for beside run.json. That is
// the record and is saved by now, so a report that fails changes no verdict.
func writeReports(cmd *cobra.Command, result runner.Result) {
	for _, format := range slices.Compact(slices.Sorted(slices.Values(result.Run.Config.Artifacts.Reports))) {
		err := errors.New("there is no directory for it")
		if result.Path != "" {
			path := filepath.Join(filepath.Dir(result.Path), reportFiles[format])
			err = deliver(cmd, path, func(w io.Writer) error { return report.Write(w, result.Run, format) })
		}
		if err != nil {
			cmd.PrintErrln(words.OneLine(fmt.Sprintf("muster: there is no %s report: %v", format, err)))
		}
	}
}

// deliver has render write to standard output if path is empty. Otherwise it
// replaces the file whole or not at all, and never if it is a run.
func deliver(cmd *cobra.Command, path string, render func(io.Writer) error) error {
	if path == "" || path == "-" {
		return render(cmd.OutOrStdout())
	}
	if err := replaceFile(path, render); err != nil {
		if pathError, ok := errors.AsType[*os.PathError](err); ok {
			err = pathError.Err // its path may be the temporary file's
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func replaceFile(path string, render func(io.Writer) error) error {
	// A rename would put a file in the place of a device or a pipe.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(render(file), file.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if filepath.Base(path) == "run.json" || holdsRun(path) {
		return errors.New("that is a run's record, which is never overwritten; give another file")
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := render(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// holdsRun knows a run.json under any name, even one that is damaged or of a later format.
func holdsRun(path string) bool {
	text, _ := os.ReadFile(path)
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && bytes.Contains(text, []byte(`"muster.run.`))
}

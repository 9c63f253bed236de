package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/artifacts/report"
	"muster/schemas"
)

func newReportCommand() *cobra.Command {
	var name, output string
	choices := strings.Join(schemas.HTML.Choices(), ", ")
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Render a run as HTML, JUnit XML, Markdown or CSV",
		Long: `Render a run as HTML, JUnit XML, Markdown or CSV. RUN is a run.json or its directory.
If RUN holds several runs, the newest is used. For a PDF, print the HTML report from a browser.

The exit code is 0 once the report is written, whatever the run's verdict.`,
		Example: "  muster report runs/2026-04-03T10-15-00Z -o report.html\n  muster report run.json --format markdown",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			format := cmp.Or(schemas.ReportFormat(name), report.FormatOfFile(output))
			switch {
			case isPDF(output):
				return errNoPDF
			case format == "":
				return withUsage(cmd, fmt.Errorf("give -o a file name that ends in .html, .xml, .md or .csv, or give --format with one of %s", choices))
			case strings.EqualFold(name, "pdf"):
				return errNoPDF
			case !slices.Contains(format.Choices(), string(format)):
				return fmt.Errorf("--format %q is not known; use one of %s", format, choices)
			}
			run, err := openRun(cmd, args[0])
			if err != nil {
				return err
			}
			return deliver(cmd, output, func(w io.Writer) error { return report.Write(w, run, format) })
		},
	}
	cmd.Flags().StringVar(&name, "format", "", "the report's `format`: "+choices+"; by default, the extension of the -o file decides")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `file` instead of standard output")
	return cmd
}

var errNoPDF = errors.New("muster does not write PDF; write an HTML report with `-o report.html`, then open it in a browser and print it to PDF")

func isPDF(path string) bool { return strings.EqualFold(filepath.Ext(path), ".pdf") }

// deliver has render write to standard output if path is empty. Otherwise it
// replaces the file whole or not at all, and never if it is a run.
func deliver(cmd *cobra.Command, path string, render func(io.Writer) error) error {
	if path == "" || path == "-" {
		return render(cmd.OutOrStdout())
	}
	if isPDF(path) {
		return errNoPDF
	}
	if err := refuseSigned(path); err != nil {
		return err
	}
	err := report.ReplaceFile(path, render)
	if err != nil && !errors.Is(err, report.ErrIsRun) {
		return noVerdictError{err}
	}
	return err
}

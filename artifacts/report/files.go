package report

import (
	"bufio"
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

	"muster/schemas"
)

// fileNames names the reports that stand beside run.json.
var fileNames = map[schemas.ReportFormat]string{
	schemas.HTML: "report.html", schemas.JUnit: "junit.xml", schemas.Markdown: "report.md", schemas.CSV: "report.csv",
}

// ErrIsRun is the refusal of [ReplaceFile] to overwrite a run.
var ErrIsRun = errors.New("that is a run's record, which is never overwritten; give another file")

// FormatOfFile gives the format that the ending of a file's name stands for, or "".
func FormatOfFile(path string) schemas.ReportFormat {
	for format, name := range fileNames {
		if strings.EqualFold(filepath.Ext(path), filepath.Ext(name)) {
			return format
		}
	}
	return ""
}

// WriteConfigured writes the reports that the run's config asks for beside
// runFile, which is empty if the run could not be saved. It returns an error for each that is missing.
func WriteConfigured(run *schemas.Run, runFile string) (errs []error) {
	for _, format := range slices.Compact(slices.Sorted(slices.Values(run.Config.Artifacts.Reports))) {
		err := errors.New("there is no directory for it")
		if runFile != "" {
			path := filepath.Join(filepath.Dir(runFile), fileNames[format])
			err = ReplaceFile(path, func(w io.Writer) error { return Write(w, run, format) })
		}
		if err == nil && format == schemas.CSV && len(schemas.LatestAudits(run)) > 0 {
			path := filepath.Join(filepath.Dir(runFile), registerFile)
			err = ReplaceFile(path, func(w io.Writer) error { return WriteRegister(w, run) })
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("there is no %s report: %w", format, err))
		}
	}
	return errs
}

// ReplaceFile replaces a file whole or not at all with what render writes, and never if it is a run.
func ReplaceFile(path string, render func(io.Writer) error) error {
	err := replaceFile(path, render)
	if err == nil {
		return nil
	}
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err // Its path may be that of the temporary file.
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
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
		return ErrIsRun
	}
	file, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := render(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// searchWindow is how much of a file holdsRun has in memory at a time.
const searchWindow = 1 << 16

// holdsRun recognizes a run.json under any name, even one that is damaged or of a later format.
func holdsRun(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	reader := bufio.NewReaderSize(file, searchWindow)
	window, _ := reader.Peek(searchWindow)
	if !bytes.HasPrefix(bytes.TrimSpace(window), []byte("{")) {
		return false
	}
	marker := []byte(`"muster.run.`)
	for !bytes.Contains(window, marker) {
		if len(window) < searchWindow {
			return false
		}
		// The windows overlap, since the marker may lie across the end of one.
		_, _ = reader.Discard(searchWindow - len(marker))
		window, _ = reader.Peek(searchWindow)
	}
	return true
}

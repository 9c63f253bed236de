package artifacts

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"

	"github.com/google/renameio/v2"

	"muster/schemas"
)

// Save replaces run.json, so that a reader sees either the old or the new one, whole.
func (d *Directory) Save(run *schemas.Run) error {
	d.saved = nil
	return d.SaveAgain(run)
}

// SaveAgain is Save for a run that is still growing: it does not encode again the
// cases that are as they were. What they point to must not have been written to since.
func (d *Directory) SaveAgain(run *schemas.Run) error {
	if len(d.saved) != len(run.Cases) {
		d.saved = make([]savedCase, len(run.Cases))
	}
	frame := *run
	frame.Cases = nil
	text, err := encode(frame, "")
	if err != nil {
		return err
	}
	// A line break cannot stand inside a string, and only the top level is indented by one.
	before, after, _ := bytes.Cut(text, []byte("\n \"cases\": null"))

	file, err := renameio.NewPendingFile(d.RunFile(), renameio.WithTempDir(d.path), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	out := bufio.NewWriterSize(file, 1<<18) // keeps its first error for Flush
	fmt.Fprintf(out, "%s\n \"cases\": [", before)
	for i, c := range run.Cases {
		if d.saved[i].text == nil || !reflect.DeepEqual(d.saved[i].Case, c) {
			if text, err = encode(c, "  "); err != nil {
				return err
			}
			d.saved[i] = savedCase{c, text}
		}
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.WriteString("\n  ")
		_, _ = out.Write(d.saved[i].text)
	}
	fmt.Fprintf(out, "\n ]%s\n", after)
	if err := out.Flush(); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

type savedCase struct {
	schemas.Case
	text []byte
}

func encode[T schemas.Run | schemas.Case](value T, margin string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(margin, " ")
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// Read opens a run.json, or the one in a directory.
func Read(path string) (*schemas.Run, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, runFile)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var run schemas.Run
	err = json.Unmarshal(text, &run)
	if _, garbled := errors.AsType[*json.SyntaxError](err); !garbled && run.SchemaVersion != schemas.RunSchemaVersion {
		err = fmt.Errorf("its format is %q, and this release reads %s", run.SchemaVersion, schemas.RunSchemaVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &run, nil
}

package artifacts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"muster/schemas"
)

// ErrDamaged marks a run.json that is cut short or garbled.
var ErrDamaged = errors.New("the file is damaged")

// Read opens a run.json, or the one in a directory. If the content does not fit
// the checksum, the run is marked as edited.
func Read(path string) (*schemas.Run, error) {
	run, _, err := read(path)
	return run, err
}

// List returns the runs in a directory of runs, the oldest first. Any other path stands for itself.
func List(path string) []string {
	var runs []string
	if _, err := os.Stat(filepath.Join(path, runFile)); err != nil {
		files, _ := fs.Glob(os.DirFS(path), "*/"+runFile)
		for _, file := range files {
			runs = append(runs, filepath.Join(path, filepath.Dir(file)))
		}
	}
	if len(runs) == 0 {
		return []string{path}
	}
	return runs
}

func read(path string) (*schemas.Run, []byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, runFile)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; name a run.json, or the directory that holds it", err)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	run, err := decode(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return run, text, nil
}

func decode(text []byte) (*schemas.Run, error) {
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	// The format is read first, since another one may give any field another type.
	var head struct {
		SchemaVersion string `json:"schema_version"`
	}
	if garbled, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &head)); ok {
		if garbled.Offset == int64(len(text)) {
			return nil, fmt.Errorf("%w: it is truncated at line %d; copy it again from where the run wrote it", ErrDamaged, lineAt(garbled.Offset))
		}
		return nil, fmt.Errorf("%w, or is no run.json: line %d: %w", ErrDamaged, lineAt(garbled.Offset), garbled)
	}
	switch format := head.SchemaVersion; {
	case format == schemas.RunSchemaVersion:
	case strings.HasPrefix(format, "muster.run."):
		return nil, fmt.Errorf("its format is %q, and this release reads %s; open it with a newer muster", format, schemas.RunSchemaVersion)
	default:
		return nil, fmt.Errorf("this is no run.json of muster: its schema_version is %q; `muster import` reads other tools' results", format)
	}

	var run schemas.Run
	if err := json.Unmarshal(text, &run); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%w: line %d: %s cannot be %s", ErrDamaged, lineAt(wrong.Offset), wrong.Field, wrong.Value)
		}
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if run.Checksum != "" {
		// A key that stands twice is an error here, since readers differ on which one counts.
		sum, err := contentChecksum(text)
		run.Edited = err != nil || sum != run.Checksum
	}
	return &run, nil
}

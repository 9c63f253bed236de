package artifacts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"muster/schemas"
)

// ErrDamaged marks a run.json that is cut short or garbled.
var ErrDamaged = errors.New("the file is damaged")

// maxRunFile bounds what is read as a run. Opening one takes several times its size in memory.
const maxRunFile = 512 << 20

// An Archive is a run.json that has been opened.
type Archive struct {
	// Path is the file, or its directory, as it was given.
	Path string
	// Run.Integrity says how far the file can be trusted.
	Run *schemas.Run
	// Problems say why the run is altered. There is none if it is not.
	Problems []string
}

// Open reads a run.json, or the one in a directory, and finds out how far it can be trusted.
// An altered run opens too, so that it can be shown, but it never passes and cannot be saved again.
func Open(path string) (Archive, error) {
	archive, _, err := open(path)
	return archive, err
}

// Read is [Open] for a caller that needs only the run.
func Read(path string) (*schemas.Run, error) {
	archive, err := Open(path)
	return archive.Run, err
}

func open(path string) (Archive, []byte, error) {
	file := runFileOf(path)
	text, err := readRunFile(file)
	if errors.Is(err, fs.ErrNotExist) && file != path {
		const format = "%s has no run.json; if it is a run's directory, restore the file or move the directory away: %w"
		return Archive{}, nil, fmt.Errorf(format, path, fs.ErrNotExist)
	}
	if err != nil {
		return Archive{}, nil, err
	}
	run, err := decode(text)
	if err != nil {
		return Archive{}, nil, fmt.Errorf("%s: %w", file, err)
	}
	problems, err := assess(run, text)
	if err != nil {
		return Archive{}, nil, fmt.Errorf("%s: %w", file, err)
	}
	return Archive{Path: path, Run: run, Problems: problems}, text, nil
}

func runFileOf(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, runFile)
	}
	return path
}

func readRunFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name a run.json, or the directory that holds it", err)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	tooLarge := fmt.Errorf("%s: is over %v, the most that muster reads as a run; name a run.json", path, schemas.Size(maxRunFile))
	if info.Size() > maxRunFile {
		return nil, tooLarge
	}
	// A pipe or a device tells no size, so the reading has the same limit.
	text := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := text.ReadFrom(io.LimitReader(file, maxRunFile+1)); err != nil {
		return nil, err
	}
	if text.Len() > maxRunFile {
		return nil, tooLarge
	}
	return bytes.TrimPrefix(text.Bytes(), []byte("\ufeff")), nil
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
	return &run, nil
}

package artifacts

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"muster/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDirectory(t *testing.T) *Directory {
	dir, err := Create(t.TempDir(), time.Now())
	must(t, err)
	return dir
}

func readJSON[T any](t *testing.T, path string) (value T) {
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(text, &value))
	return value
}

// holds reports whether later has all that is in earlier.
func holds(later, earlier any) bool {
	switch earlier := earlier.(type) {
	case map[string]any:
		object, _ := later.(map[string]any)
		for key, value := range earlier {
			if kept, ok := object[key]; !ok || !holds(kept, value) {
				return false
			}
		}
		return true
	case []any:
		list, _ := later.([]any)
		for i, value := range earlier {
			if len(list) != len(earlier) || !holds(list[i], value) {
				return false
			}
		}
		return true
	default:
		return later == earlier
	}
}

// The files in testdata are as released formats wrote them. Never change them.
func TestFrozenRunsOpenWhole(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("../schemas/run.schema.json")
	must(t, err)
	paths, err := filepath.Glob("testdata/v*.json")
	must(t, err)
	for _, path := range paths {
		frozen := readJSON[map[string]any](t, path)
		must(t, schema.Validate(frozen))
		run, problems, err := Verify(path)
		if must(t, err); len(problems) > 0 {
			t.Errorf("%s: %q", path, problems)
		}
		delete(frozen, "checksum") // a later release may write further fields
		dir := newDirectory(t)
		must(t, dir.Save(run))
		if !holds(readJSON[any](t, dir.RunFile()), frozen) {
			t.Errorf("reading %s loses something", path)
		}
	}
}

func TestSavingAgainPicksUpChangedCases(t *testing.T) {
	run, err := Read("testdata/v1-ab.json")
	must(t, err)
	dir := newDirectory(t)
	must(t, dir.Save(run))
	run.Error, run.Cases[1].Metrics.Rows = "\n \"cases\": null", append(run.Cases[1].Metrics.Rows, schemas.Row{Name: "new"})
	must(t, dir.SaveIncremental(run))
	saved, err := Read(filepath.Dir(dir.RunFile()))
	if must(t, err); !reflect.DeepEqual(saved, run) {
		t.Errorf("got %+v", saved)
	}
}

func TestAnotherFormatIsRefusedByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), runFile)
	must(t, os.WriteFile(path, []byte(`{"schema_version": "muster.run.v9", "cases": 1}`), 0o600))
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "muster.run.v9") {
		t.Errorf("got %v", err)
	}
}

func TestRunsOfOneSecondGetTheirOwnDirectories(t *testing.T) {
	parent, now := t.TempDir(), time.Date(2026, 4, 3, 10, 15, 0, 0, time.UTC)
	for _, want := range []string{"2026-04-03T10-15-00Z", "2026-04-03T10-15-00Z-2", "2026-04-03T10-15-00Z-3"} {
		dir, err := Create(parent, now)
		if must(t, err); dir.RunID() != want {
			t.Errorf("got %s, want %s", dir.RunID(), want)
		}
	}
}

func TestAnyNameGetsAFileOfItsOwnInsideTheRun(t *testing.T) {
	dir := newDirectory(t)
	names := []string{"../../out", ".._.._out", strings.Repeat("long", 100), strings.Repeat("long", 101)}
	for _, name := range append(names, names...) {
		must(t, dir.AppendRaw(name, []schemas.RankRow{{Node: name}}))
	}
	files, _ := filepath.Glob(filepath.Join(dir.path, "raw", "*"))
	for _, file := range files {
		if rows := readJSON[[]schemas.RankRow](t, file); len(rows) != 2 || rows[0].Node != rows[1].Node {
			t.Errorf("%s has %+v", file, rows)
		}
	}
	if len(files) != len(names) {
		t.Errorf("got %q", files)
	}
}

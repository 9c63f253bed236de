package artifacts

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestFindListsEveryRunOnceAndThoseThatAreLost(t *testing.T) {
	t.Chdir(t.TempDir())
	runs := []string{"a/golden", "a/pairs/2026-04-03T10-15-00Z"}
	lost := []string{"a/pairs/2026-04-03T10-15-00Z-2", "a/renamed"}
	for _, dir := range slices.Concat(runs, lost, []string{"a/renamed/logs", "a/golden/logs", "a/notes", "a/.snapshot/golden"}) {
		must(t, os.MkdirAll(dir, 0o777))
	}
	for _, dir := range append(slices.Clone(runs), "a/.snapshot/golden") {
		must(t, os.WriteFile(filepath.Join(dir, runFile), nil, 0o600))
	}
	must(t, os.Symlink("golden", "a/best"))
	must(t, os.Symlink("..", "a/pairs/up"))
	must(t, os.Symlink("nowhere", "a/2026-05-03T10-15-00Z"))

	found, err := Find("a")
	must(t, err)
	if want := slices.Concat([]string{"a/2026-05-03T10-15-00Z"}, runs, lost); !slices.Equal(found, want) {
		t.Errorf("got %q, want %q", found, want)
	}
	for _, path := range []string{"a/golden", "a/golden/run.json", "a/notes", "nowhere"} {
		if found, _ := Find(path); !slices.Equal(found, []string{path}) {
			t.Errorf("%s stands for %q", path, found)
		}
	}
}

func TestListGoesByTheRecordedTime(t *testing.T) {
	run := frozen(t, "ab")
	t.Chdir(t.TempDir())
	for _, name := range []string{"golden", "2026-04-03T10-15-00Z"} {
		must(t, os.Mkdir(name, 0o777))
		run.StartedAt = run.StartedAt.AddDate(0, 0, 1)
		must(t, Reopen(filepath.Join(name, runFile)).Save(run))
	}
	must(t, os.Mkdir("2020-01-01T00-00-00Z", 0o777))
	if got, want := List("."), []string{"golden", "2026-04-03T10-15-00Z", "2020-01-01T00-00-00Z"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

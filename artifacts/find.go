package artifacts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"muster/schemas"
)

// maxDirectories bounds the search for runs, so that naming / by mistake ends soon.
const maxDirectories = 100_000

// Find lists the directories of the runs under path, at any depth, in the order of their names. It
// includes a directory that should hold a run.json but does not, or that cannot be read, so
// that opening it fails and no run is passed over. Any other path stands for itself.
func Find(path string) ([]string, error) {
	finder := runFinder{visited: map[string]bool{}, runID: regexp.MustCompile(runIDPattern)}
	runs := finder.search(path)
	if len(finder.visited) > maxDirectories {
		return nil, fmt.Errorf("%s: has over %d directories; name one that is nearer to the runs", path, maxDirectories)
	}
	if len(runs) == 0 {
		return []string{path}, nil
	}
	slices.Sort(runs)
	return runs, nil
}

type runFinder struct {
	// visited has the real paths, so that a link neither counts a run twice nor leads in a circle.
	visited map[string]bool
	runID   *regexp.Regexp
}

func (f *runFinder) search(dir string) []string {
	resolved, err := filepath.EvalSymlinks(dir)
	if err == nil {
		resolved, err = filepath.Abs(resolved)
	}
	if err != nil {
		return []string{dir}
	}
	if f.visited[resolved] || len(f.visited) > maxDirectories {
		return nil
	}
	f.visited[resolved] = true

	if _, err := os.Lstat(filepath.Join(dir, runFile)); !errors.Is(err, fs.ErrNotExist) {
		return []string{dir}
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return []string{dir}
	}
	wasRun := f.wasRun(dir, entries)
	var runs []string
	for _, name := range f.subdirectories(dir, entries) {
		// The logs of a resumed run's earlier attempts would look like runs that have lost their run.json.
		if !wasRun || name != attemptsFolder {
			runs = append(runs, f.search(filepath.Join(dir, name))...)
		}
	}
	if len(runs) == 0 && wasRun {
		return []string{dir}
	}
	return runs
}

// subdirectories lists links last, so that a run goes by its own name and not by one such as "latest".
func (f *runFinder) subdirectories(dir string, entries []fs.DirEntry) []string {
	var directories, links []string
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case strings.HasPrefix(name, ".") || name == "lost+found":
			// These belong to git or to the file system, which keeps its snapshots there.
		case entry.IsDir():
			directories = append(directories, name)
		case entry.Type()&fs.ModeSymlink != 0:
			target, err := os.Stat(filepath.Join(dir, name))
			if err == nil && target.IsDir() || err != nil && f.runID.MatchString(name) {
				links = append(links, name)
			}
		}
	}
	return append(directories, links...)
}

// wasRun recognizes a run's directory without its run.json, by its name or by the folders that muster puts there.
func (f *runFinder) wasRun(dir string, entries []fs.DirEntry) bool {
	return f.runID.MatchString(filepath.Base(dir)) || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.IsDir() && (entry.Name() == logsFolder || entry.Name() == rawFolder)
	})
}

// List is [Find] in the order of [CompareAge]. Runs that cannot be opened come last,
// so that a caller who takes the newest meets their error.
func List(path string) []string {
	paths, err := Find(path)
	if err != nil {
		return []string{path}
	}
	if len(paths) == 1 {
		return paths
	}
	ages := map[string]age{}
	var opened, unreadable []string
	for _, path := range paths {
		run, err := Read(path)
		if err != nil {
			unreadable = append(unreadable, path)
			continue
		}
		ages[path] = ageOf(run)
		opened = append(opened, path)
	}
	slices.SortStableFunc(opened, func(a, b string) int { return ages[a].compare(ages[b]) })
	return append(opened, unreadable...)
}

// CompareAge orders runs by the times on record, the oldest first. A judged copy
// comes right after its original, since its measurements are no newer.
// A resumed run always comes after the run that it resumes.
func CompareAge(a, b *schemas.Run) int { return ageOf(a).compare(ageOf(b)) }

type age struct {
	started, finished, judged time.Time
	attempt                   int
}

func ageOf(run *schemas.Run) age {
	times := age{started: run.StartedAt, finished: run.FinishedAt, attempt: run.AttemptNumber()}
	for _, earlier := range run.Attempts {
		// The run may have been resumed on a machine whose clock is behind.
		if earlier.StartedAt.After(times.started) {
			times.started = earlier.StartedAt
		}
	}
	if run.Rejudged != nil {
		times.judged = run.Rejudged.At
	}
	return times
}

func (a age) compare(b age) int {
	return cmp.Or(a.started.Compare(b.started), a.attempt-b.attempt, a.finished.Compare(b.finished), a.judged.Compare(b.judged))
}

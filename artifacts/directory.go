// Package artifacts writes and reads a run's directory.
package artifacts

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"muster/schemas"
)

// These name what a run's directory holds.
const (
	runFile    = "run.json"
	logsFolder = "logs"
	rawFolder  = "raw"
)

// A run's id is its start time in runIDLayout, with a suffix if that is taken. runIDPattern matches any such id.
const (
	runIDLayout  = "2006-01-02T15-04-05Z"
	runIDPattern = `^\d{4}-\d\d-\d\dT\d\d-\d\d-\d\dZ(-\d+)?$`
)

// A Directory holds the artifacts of one run.
type Directory struct {
	path  string
	saved []savedCase

	mutex  sync.Mutex
	logged map[string]int
}

// Create makes a directory named after the time, with a suffix if another run has that name.
func Create(outputDir string, now time.Time) (*Directory, error) {
	if err := os.MkdirAll(outputDir, 0o777); err != nil {
		return nil, err
	}
	base := filepath.Join(outputDir, now.UTC().Format(runIDLayout))
	for attempt, path := 1, base; ; attempt++ {
		err := os.Mkdir(path, 0o777)
		if !errors.Is(err, fs.ErrExist) {
			return &Directory{path: path, logged: map[string]int{}}, err
		}
		path = fmt.Sprintf("%s-%d", base, attempt+1)
	}
}

// Reopen returns the directory of a run.json, so that another process than its creator can save to it.
func Reopen(runFile string) *Directory {
	return &Directory{path: filepath.Dir(runFile), logged: map[string]int{}}
}

// removeIfEmpty takes back a directory into which nothing could be saved. Left there, it would read as a lost run.
func (d *Directory) removeIfEmpty() { _ = os.Remove(d.path) }

// RunID is the directory's name.
func (d *Directory) RunID() string { return filepath.Base(d.path) }

// RunFile is the path of run.json.
func (d *Directory) RunFile() string { return filepath.Join(d.path, runFile) }

// AppendLog adds to logs/<node>.log, up to a limit that keeps a chatty library
// from filling the disk. It is safe for concurrent use.
func (d *Directory) AppendLog(node string, lines []string) error {
	const limit = 32 << 20
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.logged[node] > limit {
		return nil
	}
	text := strings.Join(lines, "\n") + "\n"
	d.logged[node] += len(text)
	if d.logged[node] > limit {
		text += "[muster keeps no more of this node's output]\n"
	}
	return d.update(logsFolder, fileName(node)+".log", func(int64) (string, int64) { return text, 0 })
}

// LogFile is the path, within a run's directory, of the log that AppendLog keeps under a name.
func LogFile(name string) string { return "logs/" + fileName(name) + ".log" }

// AppendRaw adds to the JSON array in raw/<case_id>.json.
func (d *Directory) AppendRaw(caseID string, rows []schemas.RankRow) error {
	if len(rows) == 0 {
		return nil
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		line, err := json.Marshal(row)
		if err != nil {
			return err
		}
		lines[i] = string(line)
	}
	const closing = "\n]\n"
	text := strings.Join(lines, ",\n") + closing
	return d.update(rawFolder, fileName(caseID)+".json", func(size int64) (string, int64) {
		if size == 0 {
			return "[\n" + text, 0
		}
		return ",\n" + text, int64(len(closing))
	})
}

// update writes text over the last few bytes of a file, given its size.
func (d *Directory) update(folder, name string, change func(size int64) (text string, replaces int64)) error {
	if err := os.MkdirAll(filepath.Join(d.path, folder), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(d.path, folder, name), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		text, replaces := change(size)
		_, err = file.WriteAt([]byte(text), size-replaces)
	}
	return errors.Join(err, file.Close())
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._=-]`)

// fileName makes a name safe for a file. If it has to change the name, it adds a hash, so that different names stay different.
func fileName(name string) string {
	const longest = 240
	safe := unsafeInName.ReplaceAllString(name, "_")
	if safe == name && len(name) <= longest {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.*s-%x", longest-9, safe, digest[:4])
}

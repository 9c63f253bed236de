package artifacts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// AdoptAttempt copies the logs and raw figures of a run that this one resumes to attempts/NUMBER,
// and those of that run's own earlier attempts beside them. path is its run.json or its directory.
func (d *Directory) AdoptAttempt(path string, number int) error {
	earlier := filepath.Dir(runFileOf(path))
	own := filepath.Join(d.path, "attempts", strconv.Itoa(number))
	return errors.Join(
		copyFolder(filepath.Join(earlier, "attempts"), filepath.Join(d.path, "attempts")),
		copyFolder(filepath.Join(earlier, "logs"), filepath.Join(own, "logs")),
		copyFolder(filepath.Join(earlier, "raw"), filepath.Join(own, "raw")),
	)
}

func copyFolder(from, to string) error {
	if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.CopyFS(to, os.DirFS(from))
}

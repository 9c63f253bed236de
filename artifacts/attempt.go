package artifacts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

const attemptsFolder = "attempts"

// AdoptAttempt copies the logs and raw figures of a run that this one resumes to attempts/NUMBER,
// and those of that run's own earlier attempts beside them. path is its run.json or its directory.
func (d *Directory) AdoptAttempt(path string, number int) error {
	earlier := filepath.Dir(runFileOf(path))
	own := filepath.Join(d.path, attemptsFolder, strconv.Itoa(number))
	return errors.Join(
		copyFolder(filepath.Join(earlier, attemptsFolder), filepath.Join(d.path, attemptsFolder)),
		copyFolder(filepath.Join(earlier, logsFolder), filepath.Join(own, logsFolder)),
		copyFolder(filepath.Join(earlier, rawFolder), filepath.Join(own, rawFolder)),
	)
}

func copyFolder(from, to string) error {
	if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.CopyFS(to, os.DirFS(from))
}

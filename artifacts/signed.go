package artifacts

import (
	"os"
	"path/filepath"

	"muster/artifacts/signature"
)

// DirectoryOf gives the directory of the run at path. It reports false for a run.json that goes by another name.
func DirectoryOf(path string) (string, bool) {
	file := runFileOf(path)
	return filepath.Dir(file), filepath.Base(file) == runFile
}

// SignedAncestor finds the signed run's directory that a path lies in. The path need not exist.
func SignedAncestor(path string) (string, bool) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", false
	}
	for {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if _, err := os.Stat(filepath.Join(path, runFile)); err == nil && signature.Present(path) {
			return path, true
		}
		if path == filepath.Dir(path) {
			return "", false
		}
		path = filepath.Dir(path)
	}
}

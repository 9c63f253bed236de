package artifacts

import "path/filepath"

// Reopen returns the directory of a run.json, for another process than its creator to save to.
func Reopen(runFile string) *Directory {
	return &Directory{path: filepath.Dir(runFile), logged: map[string]int{}}
}

package runner

import (
	"muster/runner/internal/launch/launchers"
	"muster/runner/internal/stage/ab/builds"
)

// Main runs one of the runner's helper processes if a program's arguments name one, and
// returns its exit code. If they do not, handled is false.
//
// [Run] starts the calling program again for these processes, and for the workers. The
// program's main function must therefore begin by calling this function and worker.Main.
func Main(args []string) (code int, handled bool) {
	if code, handled := builds.Main(args); handled {
		return code, true
	}
	return launchers.Main(args)
}

// Package worker is muster's side on a node: the worker that supervises it, the
// ranks, and their helpers. They are all muster's own binary, in hidden roles.
package worker

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"muster/runner/internal/node/gpu"
	"muster/runner/internal/reexec"
)

// Main plays the hidden role that a program's arguments name, and returns its
// exit code. If they name none, played is false.
func Main(args []string) (code int, played bool) {
	if len(args) == 0 {
		return 0, false
	}
	play, ok := map[reexec.Role]func(args []string) error{
		reexec.Worker: serveNode, reexec.Rank: serveRank, reexec.Environ: reportEnviron, reexec.Sweep: sweepForRunner, reexec.Compile: compileKernel,
	}[reexec.Role(args[0])]
	if !ok {
		return 0, false
	}
	// Started through /proc/self/exe, the process would show as "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("muster"), 0)
	if err := play(args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "muster %s: %v\n", args[0], err)
		return 1, true
	}
	return 0, true
}

var errNotForUsers = errors.New("muster starts this itself; see `muster --help`")

func compileKernel(args []string) error {
	if len(args) != 2 {
		return errNotForUsers
	}
	return gpu.ServeCompile(args[0], args[1])
}

func sweepForRunner(args []string) error {
	if len(args) != 2 {
		return errNotForUsers
	}
	session, err := strconv.Atoi(args[1])
	if err != nil {
		return errNotForUsers
	}
	if left := sweep(args[0], session); len(left) > 0 {
		return errors.New(strings.Join(left, ", "))
	}
	return nil
}

// Package worker is the process that supervises a node: it sources the env script,
// starts and watches the ranks, and cleans up. The worker, the ranks and their
// helpers are all muster's own binary, started in hidden roles.
package worker

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"muster/runner/internal/node/backend/ccl"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/rank"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Main runs the hidden role that a program's arguments name, and returns its
// exit code. If they name none, handled is false.
func Main(args []string) (code int, handled bool) {
	if len(args) == 0 {
		return 0, false
	}
	roles := map[reexec.Role]func(args []string) error{
		reexec.Worker:   runWorker,
		reexec.Rank:     runRank,
		reexec.Environ:  reportEnviron,
		reexec.Sweep:    sweepForRunner,
		reexec.Hardware: readHardware,
		reexec.Compile:  compileKernel,
		reexec.Network:  logNetwork,
	}
	run, ok := roles[reexec.Role(args[0])]
	if !ok {
		return 0, false
	}
	// Started through /proc/self/exe, the process would show as "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("muster"), 0)
	if err := run(args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "muster %s: %v\n", args[0], err)
		return 1, true
	}
	return 0, true
}

var errNotForUsers = errors.New("muster starts this itself; see `muster --help`")

func runRank([]string) error {
	if os.Getenv(wire.MarkerVariable) == "" {
		return errNotForUsers
	}
	return rank.Main()
}

func compileKernel(args []string) error {
	if len(args) != 2 {
		return errNotForUsers
	}
	return gpu.ServeCompile(args[0], args[1])
}

func logNetwork(args []string) error {
	if len(args) != 2 {
		return errNotForUsers
	}
	localRank, err := strconv.Atoi(args[1])
	if err != nil {
		return errNotForUsers
	}
	return ccl.LogNetwork(schemas.Backend(args[0]), localRank)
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
	// This process has the limits that the worker had, so it can tell whether the worker could set its mark.
	if !canMark(args[0]) {
		return errors.New("with a hard limit on file locks (ulimit -Hx), a process that has cleared its environment cannot be found")
	}
	return nil
}

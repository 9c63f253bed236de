//go:build !linux

package builds

import (
	"context"
	"os/exec"
)

// supervised runs the program directly. Only Linux lets a process adopt its orphaned
// descendants, so elsewhere a daemon that leaves the job's process group stays.
func supervised(ctx context.Context, argv []string) *exec.Cmd {
	return exec.CommandContext(ctx, argv[0], argv[1:]...)
}

// Main handles no arguments on this system.
func Main([]string) (code int, handled bool) { return 0, false }

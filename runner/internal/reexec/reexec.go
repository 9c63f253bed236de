// Package reexec starts further processes of muster's own binary.
package reexec

import (
	"context"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// Role is the hidden first argument that says what such a process is for.
type Role string

// The roles.
const (
	Worker   Role = "worker"          // supervises a node
	Rank     Role = "rank"            // drives one GPU
	Environ  Role = "worker-environ"  // reports what the env script left behind
	Sweep    Role = "worker-sweep"    // ends what a lost worker left behind
	Hardware Role = "worker-hardware" // reads the GPUs, or the whole node for an audit
	Compile  Role = "rank-compile"    // compiles the data check for an AMD GPU
	Network  Role = "rank-network"    // has an older library log which network it chooses
)

// Terminated is the line that a worker prints when a signal tells it to end.
const Terminated = "muster worker: told to end by a signal"

// Command prepares a child that the kernel kills when this process ends. It is
// this very build, even if the file has been replaced since.
func Command(ctx context.Context, role Role, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", append([]string{string(role)}, args...)...)
	cmd.Args[0] = "muster"
	cmd.SysProcAttr = dyingWithParent()
	return cmd
}

// Inherited returns the index'th of the command's ExtraFiles in the child, and
// keeps it from being passed on further.
func Inherited(index int) *os.File {
	const firstExtra = 3
	unix.CloseOnExec(firstExtra + index)
	return os.NewFile(uintptr(firstExtra+index), "inherited")
}

// Package self starts further processes of muster's own binary.
package self

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// Role is the hidden first argument that says what such a process is for.
type Role string

// The roles.
const (
	Worker  Role = "worker"         // supervises a node
	Rank    Role = "rank"           // drives one GPU
	Environ Role = "worker-environ" // reports what the env script left behind
	Sweep   Role = "worker-sweep"   // ends what a lost worker left behind
	Compile Role = "rank-compile"   // compiles the data check for an AMD GPU
)

// Command prepares a child that the kernel kills when this process ends. It is
// this very build, even if the file has been replaced since.
func Command(ctx context.Context, role Role, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", append([]string{string(role)}, args...)...)
	cmd.Args[0] = "muster"
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// MemoryFile makes a file to share with a child. It needs no disk, and unlike
// a pipe it cannot be held open by the child's own children.
func MemoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Inherited returns the index'th of the command's ExtraFiles in the child, and
// keeps it from being passed on further.
func Inherited(index int) *os.File {
	const firstExtra = 3
	unix.CloseOnExec(firstExtra + index)
	return os.NewFile(uintptr(firstExtra+index), "inherited")
}

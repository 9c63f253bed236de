package reexec

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func dyingWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// MemoryFile makes a file to share with a child. It needs no disk, and unlike
// a pipe it cannot be held open by the child's own children.
func MemoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

//go:build !linux

package reexec

import (
	"errors"
	"os"
	"syscall"
)

// Elsewhere muster is only a runner of remote nodes, and starts no such child.
func dyingWithParent() *syscall.SysProcAttr { return nil }

// MemoryFile is for nodes, which run Linux.
func MemoryFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }

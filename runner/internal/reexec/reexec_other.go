//go:build !linux

package reexec

import "syscall"

// Elsewhere muster is only a runner of remote nodes, and starts no such child.
func dyingWithParent() *syscall.SysProcAttr { return nil }

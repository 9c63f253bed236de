package worker

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A deadman ends the worker when the runner falls silent: first in good order,
// then by a kernel timer that sends SIGKILL, which also works on a worker that
// has been stopped or is stuck. The ranks die with it.
type deadman struct {
	timeout time.Duration
	orderly *time.Timer
	// timer is the id of the kernel's timer, or -1 if the kernel has refused one.
	timer int32
}

const cleanupAllowance = 3 * time.Second

func newDeadman(timeout time.Duration, exit func()) *deadman {
	d := &deadman{timeout: timeout, orderly: time.AfterFunc(timeout, exit)}
	// struct sigevent; a notify of 0 is SIGEV_SIGNAL.
	event := struct {
		value          uintptr
		signal, notify int32
		_              [48]byte
	}{signal: int32(unix.SIGKILL)}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&d.timer)))
	if errno != 0 {
		d.timer = -1
	}
	d.postpone()
	return d
}

func (d *deadman) postpone() {
	d.orderly.Reset(d.timeout)
	due := unix.ItimerSpec{Value: unix.NsecToTimespec((d.timeout + cleanupAllowance).Nanoseconds())}
	_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(d.timer), 0, uintptr(unsafe.Pointer(&due)), 0, 0, 0)
}

package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// printTimeout is how long an interrupted run may take to print its summary.
const printTimeout = 2 * time.Second

// interruptible returns a context that Ctrl-C and the like end.
func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // It is ignored under nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

// An exitGuard keeps muster alive after a signal until a run has stopped its
// workers and saved its files. At any other time a signal ends muster at once.
type exitGuard struct {
	mutex sync.Mutex
	// ran is set once the command has begun a run.
	ran atomic.Bool
}

type exitGuardKey struct{}

// delayExit holds the guard of a command's context until release is called.
// Meanwhile the caller must not write to an output that can block.
func delayExit(ctx context.Context) (release func()) {
	guard := ctx.Value(exitGuardKey{}).(*exitGuard)
	guard.mutex.Lock()
	guard.ran.Store(true)
	// A reader that goes away, as in `muster run | head`, must not cost the run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return guard.mutex.Unlock
}

// await returns the command's exit code, or exitInterrupted if ctx ends and the command does not follow in time.
func (g *exitGuard) await(ctx context.Context, ended <-chan exitCode) exitCode {
	select {
	case code := <-ended:
		return code
	case <-ctx.Done():
	}
	// The guard is never released, so that no run can begin from now on.
	g.mutex.Lock()
	if !g.ran.Load() {
		return exitInterrupted
	}
	select {
	case code := <-ended:
		return code
	case <-time.After(printTimeout):
		return exitInterrupted
	}
}

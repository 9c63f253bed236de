package ccl

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/reexec"
	"muster/schemas"
)

// The library tells which network it chose only in its INFO log, and some releases write
// that log inside every call. So the log is on only until the first timed call. A library
// that cannot be made to read its variables again is asked in a process of its own.

const (
	levelVariable      = "NCCL_DEBUG"
	subsystemsVariable = "NCCL_DEBUG_SUBSYS"
)

// beginStartupLog must come before the library is used, and before this process has a context on the GPU.
func (b *Backend) beginStartupLog() error {
	subsystems := b.options.StartupLog
	if subsystems == "" {
		return nil
	}
	if b.api.resetDebug == nil {
		if err := b.logInChild(subsystems); err != nil {
			// The real communicator will meet the same fault, if it is one, and report it better.
			fmt.Fprintf(os.Stderr, "muster: the process that asks the library for its network failed: %v\n", err)
		}
		return nil
	}
	level, before := os.Getenv(levelVariable), os.Getenv(subsystemsVariable)
	b.restoreLog = func() error { return b.api.setLog(level, before) }
	return b.api.setLog("INFO", subsystems)
}

// EndStartupLog implements [backend.Backend].
func (b *Backend) EndStartupLog() error {
	if b.restoreLog == nil {
		return nil
	}
	return b.restoreLog()
}

// setLog only replaces variables that exist, which is safe while the library's threads read others.
func (l *library) setLog(level, subsystems string) error {
	if err := os.Setenv(levelVariable, level); err != nil {
		return err
	}
	if err := os.Setenv(subsystemsVariable, subsystems); err != nil {
		return err
	}
	l.resetDebug()
	return nil
}

// logInChild prints the INFO lines of a communicator of one rank on this rank's GPU.
// A process chooses its network without regard to its peers.
func (b *Backend) logInChild(subsystems string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := reexec.Command(ctx, reexec.Network, string(b.info.Backend), strconv.Itoa(b.options.LocalRank))
	// NCCL_COMM_ID would have the child listen at the address that is meant for the real rank 0.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "NCCL_COMM_ID=") })
	cmd.Env = append(cmd.Env, levelVariable+"=INFO", subsystemsVariable+"="+subsystems)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// Closing the pipe ends the reading even if something that the child started still holds it.
	defer context.AfterFunc(ctx, func() { _ = output.Close() })()
	lines := bufio.NewScanner(output)
	for lines.Scan() && lines.Text() != endOfLog {
		if strings.Contains(lines.Text(), "CCL INFO ") {
			fmt.Println(lines.Text())
		}
	}
	_ = output.Close()
	return cmd.Wait()
}

// endOfLog is the child's last line.
const endOfLog = "muster: the communicator is formed"

// LogNetwork is the child's side of the start-up log: it forms a communicator of one rank.
func LogNetwork(library schemas.Backend, localRank int) error {
	runtime.LockOSThread()
	b, err := Open(backend.Options{Backend: library, Ranks: 1, LocalRank: localRank}, nil, new(rankstate.Tracker))
	if err != nil {
		return err
	}
	if err := b.joinAll(backend.Rendezvous{Contacts: [][]byte{b.info.Contact}}); err != nil {
		return err
	}
	if err := b.Close(); err != nil {
		return err
	}
	_, err = fmt.Println("\n" + endOfLog)
	return err
}

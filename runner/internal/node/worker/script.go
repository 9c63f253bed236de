package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
)

// shellState is what a sourced script leaves for the processes after it.
type shellState struct {
	Environ []string
	Dir     string
	Umask   int
	Limits  map[int]unix.Rlimit
}

func currentState() shellState {
	state := shellState{Environ: os.Environ(), Umask: unix.Umask(0), Limits: map[int]unix.Rlimit{}}
	unix.Umask(state.Umask)
	state.Dir, _ = os.Getwd()
	for resource := range unix.RLIMIT_RTTIME + 1 {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			state.Limits[resource] = limit
		}
	}
	return state
}

// reportEnviron is exec'd by the shell that has sourced the env script.
func reportEnviron([]string) error {
	return json.NewEncoder(reexec.Inherited(0)).Encode(currentState())
}

// adopt gives the worker, and so the ranks, all of the state but the variables.
func (s shellState) adopt() error {
	unix.Umask(s.Umask)
	_ = os.Chdir(s.Dir) // it may have removed its own
	for resource, limit := range s.Limits {
		var now unix.Rlimit
		err := unix.Setrlimit(resource, &limit)
		// A hard limit that an earlier script has lowered stays so.
		if err != nil && unix.Getrlimit(resource, &now) == nil && now.Max < limit.Max {
			err = unix.Setrlimit(resource, &unix.Rlimit{Cur: min(limit.Cur, now.Max), Max: now.Max})
		}
		if err != nil {
			return fmt.Errorf("cannot take over its resource limit %d: %w", resource, err)
		}
	}
	return nil
}

// sourceLine keeps its own state where a script will not trample on it. The
// script's status is tested apart, since `. script || exit` would turn off its `set -e`.
const sourceLine = `readonly _muster_binary=$1 _muster_script=$2
exec 217>&3 3>&-
set --
. "$_muster_script"
_muster_status=$?
if [ "$_muster_status" != 0 ]; then exit "$_muster_status"; fi
exec "$_muster_binary" ` + string(reexec.Environ) + ` 3>&217`

// source runs a script in bash without input, and returns what it printed, even
// on failure. A script that is sent as text is read from memory, not from path.
func source(ctx context.Context, path string, text *string, environ []string) (state shellState, printed []string, err error) {
	var files [3]*os.File
	for i := range files {
		if files[i], err = reexec.MemoryFile("env-script"); err != nil {
			return state, nil, err
		}
		defer files[i].Close()
	}
	result, output, sent := files[0], files[1], files[2]
	readFrom := path
	if text != nil {
		readFrom = "/dev/fd/4"
		if _, err := sent.WriteAt([]byte(*text), 0); err != nil {
			return state, nil, err
		}
	}

	// Under an emulator, /proc/PID/exe is muster only to this process itself.
	binary, err := os.Open("/proc/self/exe")
	if err != nil {
		return state, nil, err
	}
	defer binary.Close()

	cmd := exec.CommandContext(ctx, "bash", "--noprofile", "--norc", "-c", sourceLine, "bash", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), binary.Fd()), readFrom)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = environ, output, output, []*os.File{result, sent}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	err = cmd.Run()

	const mostPrinted = 1 << 20
	end, _ := output.Seek(0, io.SeekEnd)
	wire.EachLine(io.NewSectionReader(output, max(0, end-mostPrinted), mostPrinted), func(line string) {
		printed = append(printed, strings.ReplaceAll(line, readFrom, path))
	})
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return state, printed, fmt.Errorf("it failed (%w); its status is that of its last command", err)
	}
	if err != nil {
		return state, printed, err
	}
	if json.NewDecoder(io.NewSectionReader(result, 0, 1<<30)).Decode(&state) != nil {
		return state, printed, errors.New("it ended the shell with `exit` or `exec`; it is sourced, so use `return`")
	}
	return state, printed, nil
}

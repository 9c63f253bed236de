package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"muster/runner/internal/reexec"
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
		if resource != markLimit && unix.Getrlimit(resource, &limit) == nil {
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
	_ = os.Chdir(s.Dir) // the script may have removed its own directory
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

// sentScriptFile is where bash finds a script that was sent as text.
const sentScriptFile = "/dev/fd/4"

// source runs a script in bash, without input. A script that is given as text is read from memory, not from path.
func source(ctx context.Context, path string, text *string, environ []string, output *os.File) (shellState, error) {
	var state shellState
	result, err := reexec.MemoryFile("env-state")
	if err != nil {
		return state, err
	}
	defer result.Close()
	sent, err := reexec.MemoryFile("env-script")
	if err != nil {
		return state, err
	}
	defer sent.Close()
	if text != nil {
		path = sentScriptFile
		if _, err := sent.WriteAt([]byte(*text), 0); err != nil {
			return state, err
		}
	}

	// Under an emulator, /proc/PID/exe is muster only to this process itself.
	binary, err := os.Open("/proc/self/exe")
	if err != nil {
		return state, err
	}
	defer binary.Close()
	binaryPath := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), binary.Fd())

	cmd := supervisedCommand(ctx, environ, "bash", "--noprofile", "--norc", "-c", sourceLine, "bash", binaryPath, path)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.ExtraFiles = []*os.File{result, sent}
	err = cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return state, fmt.Errorf("it failed (%w); its status is that of its last command", err)
	}
	if err != nil {
		return state, err
	}
	const maxStateBytes = 1 << 30
	if json.NewDecoder(io.NewSectionReader(result, 0, maxStateBytes)).Decode(&state) != nil {
		return state, errors.New("it ended the shell with `exit` or `exec`; it is sourced, so use `return`")
	}
	return state, nil
}

package builds

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A job is a program to run on this machine.
type job struct {
	argv, env      []string
	dir            string
	stdout, stderr io.Writer
}

// leash runs a program beside a watcher, which kills their whole process group
// once nobody holds the pipe on descriptor 3. So even a killed runner leaves no compiler.
const leash = `{ read -r <&3; kill -KILL 0; } >/dev/null 2>&1 & exec "$@" 3<&-`

// contained runs a job without input or terminal, and leaves nothing of it running.
func contained(ctx context.Context, j job) error {
	watched, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer watched.Close()
	defer held.Close()

	cmd := exec.CommandContext(ctx, "bash", append([]string{"--noprofile", "--norc", "-c", leash, "bash"}, j.argv...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = j.dir, j.env, j.stdout, j.stderr, []*os.File{watched}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// What the job left in the background may still hold its output.
	cmd.WaitDelay = time.Second
	if err = cmd.Run(); cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

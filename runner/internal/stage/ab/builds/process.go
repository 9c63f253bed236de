package builds

import (
	"cmp"
	"context"
	"io"
	"os"
	"syscall"
	"time"
)

// A job is a program to run on this machine.
type job struct {
	argv, env      []string
	dir            string
	stdout, stderr io.Writer
}

// killGroupScript runs a program beside a watcher, which kills their whole process group
// once nobody holds the pipe on descriptor 3. So even a killed runner leaves no compiler.
const killGroupScript = `{ read -r <&3; kill -KILL 0; } >/dev/null 2>&1 & exec "$@" 3<&-`

// killTimeout bounds the wait for killed processes to end.
const killTimeout = 3 * time.Second

// contained runs a job without input or terminal, and leaves nothing of it running.
func contained(ctx context.Context, j job) error {
	watched, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer watched.Close()
	defer held.Close()

	cmd := supervised(ctx, append([]string{"bash", "--noprofile", "--norc", "-c", killGroupScript, "bash"}, j.argv...))
	cmd.Dir = j.dir
	cmd.Env = j.env
	cmd.Stdout = j.stdout
	cmd.Stderr = j.stderr
	cmd.ExtraFiles = []*os.File{watched}
	// This drops the parent-death signal: the supervisor must outlive a killed runner to clean up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = held.Close
	// A process that cannot be killed may hold the job's output open.
	cmd.WaitDelay = killTimeout + time.Second
	err = cmd.Run()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

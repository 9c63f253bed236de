// Package launch starts the worker on a node, here, over SSH or through Slurm.
package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A Launcher starts the worker of one node. log gets what the node prints
// outside the protocol. An error is an [*Error].
type Launcher func(ctx context.Context, log func(line string)) (*Link, error)

// Error says at which point a launch failed.
type Error struct {
	Phase schemas.Phase
	// WrongArchitecture tells that the node cannot run this binary.
	WrongArchitecture bool
	Err               error
}

func (e *Error) Error() string { return e.Err.Error() }

// A Link is a running worker.
type Link struct {
	Commands io.Writer
	Reports  io.Reader
	// Wait returns how the worker ended, once Reports has.
	Wait func() error
	// Sweep kills all that is left of the worker and its ranks. Only nil confirms that nothing is.
	Sweep func(ctx context.Context) error
	// Close lets go of the worker, which then ends itself.
	Close func()
}

// Local starts a worker on this machine.
func Local(heartbeat time.Duration) Launcher {
	return func(_ context.Context, log func(string)) (*Link, error) {
		marker := rand.Text()
		cmd := reexec.Command(context.Background(), reexec.Worker, heartbeat.String(), ".")
		// In a session of its own it misses the terminal's Ctrl-C, and it must
		// outlive a killed runner long enough to clean up.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Env = append(workerEnviron(), wire.MarkerVariable+"="+marker)
		stdin, inErr := cmd.StdinPipe()
		stdout, outErr := cmd.StdoutPipe()
		stderr, errErr := cmd.StderrPipe()
		if err := errors.Join(inErr, outErr, errErr, cmd.Start()); err != nil {
			return nil, &Error{Phase: schemas.PhaseConnect, Err: err}
		}
		go wire.EachLine(stderr, log)
		return &Link{
			Commands: stdin, Reports: stdout, Wait: cmd.Wait,
			Sweep: func(ctx context.Context) error {
				printed, err := reexec.Command(ctx, reexec.Sweep, marker, strconv.Itoa(cmd.Process.Pid)).CombinedOutput()
				return withOutput(err, string(printed))
			},
			Close: func() { _ = stdin.Close() },
		}, nil
	}
}

// workerEnviron is what a worker inherits of the runner's variables. The key
// travels as data, and the runner's own SSH login says nothing of a worker's link.
func workerEnviron() []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, schemas.TLSKeyVariable+"=") || strings.HasPrefix(setting, "SSH_CONNECTION=")
	})
}

func withOutput(err error, printed string) error {
	if printed = strings.TrimSpace(printed); err != nil && printed != "" {
		return errors.New(printed)
	}
	return err
}

package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"muster/schemas/words"
)

// watchedCommand runs its arguments beside a watcher, which kills the whole process group when descriptor 3
// ends. That happens however the runner dies, and it reaches the command's children too, on macOS as on Linux.
// The watcher is forked twice, so that a command that waits for all its children does not wait for it.
const watchedCommand = `( (trap '' HUP INT TERM; read -r _ <&3; kill -s KILL 0) & ) </dev/null >/dev/null 2>&1; exec "$@" 3<&-`

// exitTimeout bounds each wait for a process that should be ending.
const exitTimeout = time.Second

// A process is a program that the SSH config makes the runner start. It cannot outlive the runner.
type process struct {
	cmd *exec.Cmd
	// lifeline is the other end of the watcher's descriptor.
	lifeline *os.File
	stderr   tail
	ended    chan struct{}
}

// startProcess closes stdin and stdout, which then belong to the process. stdin may be nil.
func startProcess(args []string, stdin, stdout *os.File) (*process, error) {
	defer stdin.Close()
	defer stdout.Close()
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()

	p := &process{lifeline: lifeline, ended: make(chan struct{})}
	p.cmd = exec.Command("/bin/sh", append([]string{"-c", watchedCommand, "sh"}, args...)...)
	if stdin != nil {
		p.cmd.Stdin = stdin
	}
	p.cmd.Stdout = stdout
	p.cmd.Stderr = &p.stderr
	p.cmd.ExtraFiles = []*os.File{watched}
	p.cmd.WaitDelay = exitTimeout
	// Without a terminal, a program that wants to ask a question fails at once and says why.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := p.cmd.Start(); err != nil {
		_ = lifeline.Close()
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState tells how it ended.
		close(p.ended)
	}()
	return p, nil
}

// awaitEnd gives the process a moment to end.
func (p *process) awaitEnd() {
	select {
	case <-p.ended:
	case <-time.After(exitTimeout):
	}
}

// kill ends the process, and all that it has started.
func (p *process) kill() {
	select {
	case <-p.ended:
		// Its id may belong to another process by now, so the rest is left to the watcher.
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	}
	_ = p.lifeline.Close()
	p.awaitEnd()
}

// failure returns nil unless the process has ended by itself with an error.
func (p *process) failure() error {
	select {
	case <-p.ended:
	default:
		return nil
	}
	state := p.cmd.ProcessState
	if state == nil || state.ExitCode() <= 0 {
		return nil
	}
	if printed := p.stderr.String(); printed != "" {
		return fmt.Errorf("%v: %s", state, printed)
	}
	return errors.New(state.String())
}

// output runs a program to its end, and returns what it has printed.
func output(ctx context.Context, args []string) (string, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer reader.Close()
	p, err := startProcess(args, nil, writer)
	if err != nil {
		return "", err
	}
	defer p.kill()
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })()

	text, err := io.ReadAll(io.LimitReader(reader, maxOutputBytes+1))
	if len(text) > maxOutputBytes {
		return "", fmt.Errorf("it has printed more than the limit of %d MiB", maxOutputBytes>>20)
	}
	select {
	case <-ctx.Done():
	case <-p.ended:
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", err
	case p.failure() != nil:
		return "", p.failure()
	case !p.cmd.ProcessState.Success():
		return "", errors.New(p.cmd.ProcessState.String())
	}
	return string(text), nil
}

// A tail keeps the end of what a process prints.
type tail struct {
	mutex sync.Mutex
	text  []byte
}

func (t *tail) Write(text []byte) (int, error) {
	const kept = 1024
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.text = append(t.text, text...)
	t.text = t.text[max(0, len(t.text)-kept):]
	return len(text), nil
}

// String gives the text as one line.
func (t *tail) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	lines := strings.FieldsFunc(string(t.text), func(r rune) bool { return r == '\n' || r == '\r' })
	return words.OneLine(strings.Join(lines, "; "))
}

package launch

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"muster/schemas"
)

// Environ returns the runner's variables that a worker may inherit. The TLS key
// is sent in a request instead, and the runner's own SSH login is not the worker's.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return name == schemas.TLSKeyVariable || name == "SSH_CONNECTION"
	})
}

// WithOutput replaces the error of a failed command by what the command printed, if anything.
func WithOutput(err error, printed string) error {
	printed = strings.TrimSpace(printed)
	if err != nil && printed != "" {
		return errors.New(printed)
	}
	return err
}

// A Process is a program on the runner's machine that carries a node's streams, such as srun.
type Process struct {
	Stdin, Stdout, Stderr *os.File
	// Wait returns how the program ended. It may be called more than once.
	Wait func() error

	process *os.Process
}

// StartProcess starts a program in a session of its own, which shields it from the terminal's Ctrl-C.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	// Unlike the command's own pipes, these can be read after Wait.
	input, stdin, inErr := os.Pipe()
	stdout, output, outErr := os.Pipe()
	stderr, errOutput, errErr := os.Pipe()
	defer closeAll(input, output, errOutput)
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, errOutput
		err = cmd.Start()
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, err
	}
	return &Process{Stdin: stdin, Stdout: stdout, Stderr: stderr, Wait: sync.OnceValue(cmd.Wait), process: cmd.Process}, nil
}

// Close ends the program's input, and kills the program if it is still there after the timeout.
func (p *Process) Close(timeout time.Duration) {
	closeAll(p.Stdin)
	kill := time.AfterFunc(timeout, func() { _ = p.process.Kill() })
	defer kill.Stop()
	_ = p.Wait()
	closeAll(p.Stdout, p.Stderr)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

package audit

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"muster/runner/internal/reexec"
)

// A Question is a line that the worker sends to the child process.
type Question string

// The questions, and the types of their answers.
const (
	AskParts         Question = "parts"      // []probe.GPUPart
	AskCounters      Question = "counters"   // []probe.GPUReading
	AskAudit         Question = "audit"      // Result
	AskAuditWithSudo Question = "audit sudo" // Result
)

// A Command prepares a supervised process with the node's environment.
type Command func(name string, args ...string) *exec.Cmd

// A reader is the child process.
type reader struct {
	cmd       *exec.Cmd
	questions io.WriteCloser
	answers   chan []byte
	// ended is closed once the process has ended.
	ended chan struct{}
}

func startReader(command Command) (*reader, error) {
	const maxAnswerBytes = 4 << 20
	cmd := command("/proc/self/exe", string(reexec.Hardware))
	cmd.Args[0] = "muster"
	// What the env script preloads is meant for the ranks.
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, "LD_PRELOAD=") })
	questions, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the process that reads the hardware: %w", err)
	}
	r := &reader{cmd: cmd, questions: questions, answers: make(chan []byte, 1), ended: make(chan struct{})}
	go func() {
		lines := bufio.NewScanner(output)
		lines.Buffer(nil, maxAnswerBytes)
		for lines.Scan() {
			// A library may print lines of its own.
			if json.Valid(lines.Bytes()) && len(r.answers) == 0 {
				r.answers <- slices.Clone(lines.Bytes())
			}
		}
		_ = cmd.Process.Kill() // It has usually ended already.
		_ = cmd.Wait()         // ProcessState has the result.
		close(r.ended)
	}()
	return r, nil
}

// ask waits for an answer until ctx ends. After an error the reader is of no more use.
func ask[T any](ctx context.Context, r *reader, question Question) (answer T, err error) {
	_, _ = fmt.Fprintln(r.questions, question) // If the process is gone, its exit says more.
	select {
	case line := <-r.answers:
		err = json.Unmarshal(line, &answer)
		return answer, err
	case <-r.ended:
		return answer, fmt.Errorf("the process that reads the hardware has ended early: %v", r.cmd.ProcessState)
	case <-ctx.Done():
		return answer, context.Cause(ctx)
	}
}

// stop kills the process. It waits only briefly, since one that hangs in a driver cannot die.
func (r *reader) stop() {
	_ = r.cmd.Process.Kill()
	select {
	case <-r.ended:
	case <-time.After(time.Second):
	}
}

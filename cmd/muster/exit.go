package main

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"muster/schemas"
)

// An exitCode, when it is returned as an error, stands for one that has been reported already.
type exitCode int

const (
	exitPassed      exitCode = 0
	exitFailed      exitCode = 1
	exitBadInput    exitCode = 2
	exitNoVerdict   exitCode = 3
	exitInterrupted exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// A noVerdictError says that the input was sound but the work could not be done, as when its result cannot be written.
type noVerdictError struct{ error }

func (e noVerdictError) Unwrap() error { return e.error }

// exitCodeOf gives the error with which a command ends after it has printed a verdict.
func exitCodeOf(status schemas.RunStatus) error {
	switch status {
	case schemas.RunPassed:
		return nil
	case schemas.RunFailed:
		return exitFailed
	case schemas.RunInterrupted:
		return exitInterrupted
	default:
		return exitNoVerdict
	}
}

// classify picks the exit code for a command's error, and says whether the error is still to be printed.
func classify(err error) (code exitCode, unreported bool) {
	switch {
	case err == nil:
		return exitPassed, false
	case errors.As(err, &code):
		return code, false
	case errors.As(err, new(noVerdictError)), errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return exitNoVerdict, true
	default:
		return exitBadInput, true
	}
}

// A checkedWriter remembers its first error, so that no command succeeds whose output was lost.
type checkedWriter struct {
	w   io.Writer
	err error
}

func (c *checkedWriter) Write(text []byte) (int, error) {
	n, err := c.w.Write(text)
	if err != nil {
		err = noVerdictError{err}
	}
	if c.err == nil {
		c.err = err
	}
	return n, err
}

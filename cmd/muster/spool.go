package main

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
)

// A spool writes from a goroutine of its own, so that a paused terminal or a full pipe cannot stall the run.
type spool struct {
	mutex   sync.Mutex
	pending []byte
	wake    chan struct{}
	// close waits until all is written, and returns the first error. It may be called again.
	close func() error
}

func newSpool(w io.Writer) *spool {
	s := &spool{wake: make(chan struct{}, 1)}
	done := make(chan error)
	go func() {
		var first error
		for range s.wake {
			s.mutex.Lock()
			text := s.pending
			s.pending = nil
			s.mutex.Unlock()
			// A reader that has gone away, as head does, has all that it wanted.
			if _, err := w.Write(text); first == nil && !errors.Is(err, syscall.EPIPE) {
				first = err
			}
		}
		done <- first
	}()
	s.close = sync.OnceValue(func() error {
		close(s.wake)
		return <-done
	})
	return s
}

func (s *spool) printf(format string, args ...any) {
	s.mutex.Lock()
	s.pending = fmt.Appendf(s.pending, format, args...)
	s.mutex.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Package spool has the writer for all that muster prints while a run goes on.
package spool

import (
	"errors"
	"io"
	"sync"
	"syscall"
)

// A Writer passes text on from a goroutine of its own, so that a paused
// terminal or a full pipe cannot stall the caller. It is safe for concurrent use.
type Writer struct {
	limit int

	mutex   sync.Mutex
	changed *sync.Cond
	pending []byte
	// unwritten counts the pending bytes and those that are being written.
	unwritten int
	dropped   int
	closed    bool
	err       error
}

// New returns a writer that holds at most limit bytes which w has not taken yet.
func New(w io.Writer, limit int) *Writer {
	s := &Writer{limit: limit}
	s.changed = sync.NewCond(&s.mutex)
	go s.forward(w)
	return s
}

// Write never blocks and never fails. It drops a text whole if there is no room for it, or after Close.
func (s *Writer) Write(text []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed || s.unwritten+len(text) > s.limit {
		s.dropped += len(text)
		return len(text), nil
	}
	s.pending = append(s.pending, text...)
	s.unwritten += len(text)
	s.changed.Broadcast()
	return len(text), nil
}

// Close waits until all that was kept has been written. It returns the number
// of bytes that were dropped, and the first error. It may be called again.
func (s *Writer) Close() (dropped int, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed = true
	s.changed.Broadcast()
	for s.unwritten > 0 {
		s.changed.Wait()
	}
	return s.dropped, s.err
}

func (s *Writer) forward(w io.Writer) {
	for text := s.take(); len(text) > 0; text = s.take() {
		_, err := w.Write(text)
		s.mutex.Lock()
		// A reader that has gone away, as head does, has all that it wanted.
		if s.err == nil && !errors.Is(err, syscall.EPIPE) {
			s.err = err
		}
		s.unwritten -= len(text)
		s.changed.Broadcast()
		s.mutex.Unlock()
	}
}

// take waits for text, and returns none once the writer is closed and empty.
func (s *Writer) take() []byte {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for len(s.pending) == 0 && !s.closed {
		s.changed.Wait()
	}
	text := s.pending
	s.pending = nil
	return text
}

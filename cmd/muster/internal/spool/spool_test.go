package spool

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
)

func TestABlockedReaderCostsTextButNoTimeOrMemory(t *testing.T) {
	reader, pipe := io.Pipe()
	s := New(pipe, 50)
	for i := range 1000 {
		fmt.Fprintf(s, "%04d\n", i)
	}
	read := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(reader)
		read <- text
	}()
	dropped, err := s.Close()
	pipe.Close()
	text := string(<-read)
	if dropped != 4950 || err != nil {
		t.Errorf("dropped %d bytes with the error %v; want 4950 and none", dropped, err)
	}
	if want := "0000 0001 0002 0003 0004 0005 0006 0007 0008 0009 "; strings.ReplaceAll(text, "\n", " ") != want {
		t.Errorf("the reader got %q", text)
	}
}

func TestOnlyAReaderThatLeftIsNoError(t *testing.T) {
	for cause, want := range map[error]error{syscall.EPIPE: nil, syscall.ENOSPC: syscall.ENOSPC} {
		reader, pipe := io.Pipe()
		reader.CloseWithError(cause)
		s := New(pipe, 50)
		fmt.Fprintln(s, "text")
		if _, err := s.Close(); !errors.Is(err, want) {
			t.Errorf("after %v the error is %v", cause, err)
		}
	}
}

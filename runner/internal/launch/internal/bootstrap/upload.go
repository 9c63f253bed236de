package bootstrap

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

const (
	// The node confirms each chunk within the connect timeout, before the next is sent. That
	// also keeps sshd from buffering megabytes, which costs it more than all else in a login.
	uploadChunk = 768 << 10
	// The node's own deadline is this many connect timeouts. It needs one only to avoid waiting forever.
	nodeTimeouts = 4
)

// upload answers a node that has asked for the binary, as in "gzip Linux x86_64".
func (s *session) upload(ctx context.Context, stdin io.Writer, request string, received <-chan struct{}, moved func()) {
	format, machine, _ := strings.Cut(request, " ")
	encode := s.binaries[machine].encodings[format]
	if encode == nil {
		return
	}
	// The first node to ask for a format waits while the binary is compressed.
	ready := make(chan struct{})
	go func() {
		defer close(ready)
		encode()
	}()
	if !s.keepWaiting(ctx, stdin, ready, moved) {
		return
	}
	if _, err := fmt.Fprintln(stdin, len(encode())); err != nil {
		return
	}
	for chunk := range slices.Chunk(encode(), uploadChunk) {
		if _, err := stdin.Write(chunk); err != nil {
			return
		}
		select {
		case <-received:
			moved()
		case <-ctx.Done():
			return
		}
	}
}

// awaitOtherNode answers a node whose directory another node has claimed. Once that node has
// started or failed, this one looks for the binary again, and asks for it if it is not there.
func (s *session) awaitOtherNode(ctx context.Context, stdin io.Writer, marker string, moved func()) {
	ended, known := s.ended.Load(marker)
	if !known || marker == s.marker || s.keepWaiting(ctx, stdin, ended.(chan struct{}), moved) {
		_, _ = fmt.Fprintln(stdin, "look again") // A node that is gone ends its session by itself.
	}
}

// keepWaiting keeps the timeouts of the node and of its session from passing until ready is closed.
func (s *session) keepWaiting(ctx context.Context, stdin io.Writer, ready <-chan struct{}, moved func()) bool {
	ticks := time.NewTicker(s.connect / 4)
	defer ticks.Stop()
	for {
		moved()
		select {
		case <-ready:
			moved()
			return true
		case <-ctx.Done():
			return false
		case <-ticks.C:
			if _, err := fmt.Fprintln(stdin, "wait"); err != nil {
				return false
			}
		}
	}
}

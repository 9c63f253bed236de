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
	// Each chunk of the upload must be sent within the connect timeout.
	uploadChunk = 1 << 20
	// The node applies one deadline to several chunks, because each deadline costs it
	// processes. It needs the deadline only to avoid waiting forever.
	chunksAtOnce = 4
)

// upload answers a node that has asked for the binary, as in "gzip Linux x86_64".
func (s *session) upload(ctx context.Context, stdin io.Writer, request string, moved func()) {
	format, machine, _ := strings.Cut(request, " ")
	binary, known := s.binaries[machine]
	if !known {
		return
	}
	data := binary.content
	if format == "gzip" {
		// A muster without an appended worker must compress itself first.
		ready := make(chan struct{})
		go func() {
			defer close(ready)
			binary.compressed()
		}()
		if !s.keepWaiting(ctx, stdin, ready, moved) {
			return
		}
		data = binary.compressed()
	}
	if _, err := fmt.Fprintln(stdin, len(data)); err != nil {
		return
	}
	for chunk := range slices.Chunk(data, uploadChunk) {
		if _, err := stdin.Write(chunk); err != nil {
			return
		}
		moved()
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

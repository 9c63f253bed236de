package container

import (
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"muster/runner/internal/wire"
)

// maxReasonLines is how many of a runtime's last lines are quoted in an error.
const maxReasonLines = 4

// A stderrRelay logs what a node prints while its container starts, and keeps the last
// lines for an error. Afterwards it passes the lines to whoever has run a command there.
type stderrRelay struct {
	log func(string)
	// ended is closed when the stream has ended.
	ended chan struct{}

	handedOver atomic.Bool
	reader     *io.PipeReader
	writer     *io.PipeWriter

	mutex sync.Mutex
	last  []string
}

func newStderrRelay(log func(string)) *stderrRelay {
	r := &stderrRelay{log: log, ended: make(chan struct{})}
	r.reader, r.writer = io.Pipe()
	return r
}

func (r *stderrRelay) read(stderr io.Reader) {
	defer close(r.ended)
	defer r.writer.Close()
	wire.EachLine(stderr, func(line string) {
		if r.handedOver.Load() {
			_, _ = io.WriteString(r.writer, line+"\n") // The reader is never closed.
			return
		}
		r.log(line)
		r.keep(strings.TrimSpace(line))
	})
}

func (r *stderrRelay) keep(line string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if line != "" {
		r.last = append(r.last[max(0, len(r.last)-maxReasonLines+1):], line)
	}
}

func (r *stderrRelay) lastLines() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return strings.Join(r.last, " ")
}

// handOver returns all further lines. They must be read.
func (r *stderrRelay) handOver() io.Reader {
	r.handedOver.Store(true)
	return r.reader
}

package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
)

// Messages are framed as in RFC 7464: a record separator, JSON and a newline.
// What a login script prints in between is not mistaken for one.
const (
	separator       = 0x1e
	maxMessageBytes = 64 << 20
)

// Write sends a message in one write.
func Write[M Command | Report](w io.Writer, message M) error {
	text, err := json.Marshal(message)
	if err == nil {
		_, err = w.Write(append(append([]byte{separator}, text...), '\n'))
	}
	return err
}

// A Reader receives messages.
type Reader[M Command | Report] struct{ lines *bufio.Scanner }

// NewReader returns a reader that passes over all that is not a message.
func NewReader[M Command | Report](r io.Reader) *Reader[M] {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessageBytes)
	return &Reader[M]{lines}
}

// Read returns the next message, or io.EOF at the end.
func (r *Reader[M]) Read() (message M, err error) {
	for r.lines.Scan() {
		line := r.lines.Bytes()
		if start := bytes.LastIndexByte(line, separator); start >= 0 {
			if err := json.Unmarshal(line[start+1:], &message); err != nil {
				return *new(M), fmt.Errorf("garbled message: %w", err)
			}
			return message, nil
		}
	}
	return message, cmp.Or(r.lines.Err(), io.EOF)
}

// EachLine hands over the lines that a process prints, cutting overlong ones, until the end.
func EachLine(r io.Reader, handle func(line string)) {
	const longest = 4096
	lines := bufio.NewReaderSize(r, longest)
	for cut := false; ; {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if !cut {
			handle(string(line))
		}
		cut = more
	}
}

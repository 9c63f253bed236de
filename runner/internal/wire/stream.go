package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
)

// Messages are framed as in RFC 7464: a record separator, JSON and a newline.
// What a login script prints in between is not mistaken for one.
//
// The updates of a report are an array in a record of their own, just before the
// report. They are most of the traffic, and this way only their user parses them.
const (
	separator       = 0x1e
	maxMessageBytes = 64 << 20
)

// Write sends a message in one write.
func Write[M Command | Report](w io.Writer, message M) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var records []byte
	if report, ok := any(&message).(*Report); ok && len(report.Updates) > 0 {
		records = appendRecord(records, report.Updates)
	}
	_, err = w.Write(appendRecord(records, text))
	return err
}

func appendRecord(records, text []byte) []byte {
	records = slices.Grow(records, len(text)+2)
	records = append(records, separator)
	records = append(records, text...)
	return append(records, '\n')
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
func (r *Reader[M]) Read() (M, error) {
	var message M
	report, isReport := any(&message).(*Report)
	for r.lines.Scan() {
		line := r.lines.Bytes()
		start := bytes.LastIndexByte(line, separator)
		if start < 0 {
			continue
		}
		record := line[start+1:]
		if isReport && len(record) > len("[]") && record[0] == '[' && record[len(record)-1] == ']' {
			report.Updates = bytes.Clone(record)
			continue
		}
		if err := json.Unmarshal(record, &message); err != nil {
			return *new(M), fmt.Errorf("garbled message: %w", err)
		}
		return message, nil
	}
	return *new(M), cmp.Or(r.lines.Err(), io.EOF)
}

// MaxLineBytes is the length at which a process's line is cut.
const MaxLineBytes = 4096

// EachLine calls handle for each line that a process prints, cut to MaxLineBytes.
func EachLine(r io.Reader, handle func(line string)) {
	for line := range Lines(bufio.NewReaderSize(r, MaxLineBytes)) {
		handle(line)
	}
}

// Lines yields the lines of a reader, cut to the size of its buffer. The reader can be used further after a break.
func Lines(r *bufio.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		for cut := false; ; {
			line, more, err := r.ReadLine()
			if err != nil || !cut && !yield(string(line)) {
				return
			}
			cut = more
		}
	}
}

package artifacts

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"github.com/google/renameio/v2"

	"muster/schemas"
)

// saveOnce is Save for a new run that is never saved again. It keeps no encoded case, and
// encodes a few rows at a time, so that it needs little memory beside the run itself.
func (d *Directory) saveOnce(run *schemas.Run) error {
	run.Checksum = ""
	hash := sha256.New()
	if err := (runWriter{hash, compact, true}).write(run); err != nil {
		return err
	}
	run.Checksum = checksumText(hash)

	file, err := renameio.NewPendingFile(d.RunFile(), renameio.WithTempDir(d.path), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	out := bufio.NewWriterSize(file, 1<<18)
	if err := errors.Join((runWriter{out, layoutOf(run), false}).write(run), out.Flush()); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// A runWriter writes a run in pieces, as run.json has it or in its canonical form.
// Its writer is one that cannot fail, or that keeps its first error.
type runWriter struct {
	w         io.Writer
	style     layout
	canonical bool
}

func (r runWriter) put(pieces ...[]byte) {
	for _, piece := range pieces {
		_, _ = r.w.Write(piece)
	}
}

// space starts a line, unless the form is canonical.
func (r runWriter) space(text string) {
	if !r.canonical {
		r.put([]byte(text))
	}
}

func (r runWriter) inForm(text []byte, err error) ([]byte, error) {
	if err != nil || !r.canonical {
		return text, err
	}
	return canonical(text)
}

func (r runWriter) write(run *schemas.Run) error {
	frame := *run
	frame.Cases = nil
	text, err := r.inForm(encode(frame, r.style, ""))
	if err != nil {
		return err
	}
	before, after, err := cutAtCases(text)
	if err != nil {
		return err
	}
	r.put(before, []byte("["))
	for i, c := range run.Cases {
		if i > 0 {
			r.put([]byte(","))
		}
		r.space("\n  ")
		if err := r.writeCase(c); err != nil {
			return err
		}
	}
	r.space("\n ")
	r.put([]byte("]"), after)
	r.space("\n")
	return nil
}

func (r runWriter) writeCase(c schemas.Case) error {
	const rowsAtOnce = 256
	rows := c.Metrics.Rows
	if len(rows) > rowsAtOnce {
		c.Metrics.Rows = []schemas.Row{}
	}
	text, err := r.inForm(encode(c, r.style, "  "))
	if err != nil || len(rows) <= rowsAtOnce {
		r.put(text)
		return err
	}
	start, end, err := findMember(text, "metrics")
	if err != nil {
		return err
	}
	// The rows are the first list among the metrics.
	inside := int(start) + bytes.IndexByte(text[start:end], '[') + 1
	r.put(text[:inside])
	var separator []byte
	for some := range slices.Chunk(rows, rowsAtOnce) {
		list, err := r.inForm(encode(some, r.style, "    "))
		if err != nil {
			return err
		}
		r.put(separator, bytes.TrimRight(list[1:], "] \n"))
		separator = []byte(",")
	}
	if r.style == indented {
		r.space("\n    ")
	}
	r.put(text[inside:])
	return nil
}

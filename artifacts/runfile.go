package artifacts

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/google/renameio/v2"

	"muster/schemas"
)

// ErrAltered is the refusal to save a run that was read from an altered file.
var ErrAltered = errors.New("a new checksum would vouch for an edited run")

// Save seals the run with its checksum and replaces run.json, so that a reader sees either
// the old or the new one, whole. Saving never makes a run more trustworthy than it was
// when it was read: an altered run is refused, and an unsealed one gets no checksum.
func (d *Directory) Save(run *schemas.Run) error {
	d.saved = nil
	return d.SaveIncremental(run)
}

// SaveAgain is the former name of [Directory.SaveIncremental].
func (d *Directory) SaveAgain(run *schemas.Run) error { return d.SaveIncremental(run) }

// SaveIncremental is Save for a run that is still growing. It does not encode a case again that
// equals the one last saved, so the caller must not have written into a saved case's slices or maps.
func (d *Directory) SaveIncremental(run *schemas.Run) error {
	if run.Altered() {
		return ErrAltered
	}
	style := layoutOf(run)
	if err := d.encodeCases(run.Cases, style); err != nil {
		return err
	}
	frame := *run
	frame.Cases = nil
	frame.Checksum = ""
	if !staysUnsealed(run) {
		sum, err := d.checksum(frame)
		if err != nil {
			return err
		}
		frame.Checksum = sum
	}
	run.Checksum = frame.Checksum
	text, err := encode(frame, style, "")
	if err != nil {
		return err
	}
	before, after, err := cutAtCases(text)
	if err != nil {
		return err
	}

	file, err := renameio.NewPendingFile(d.RunFile(), renameio.WithTempDir(d.path), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	out := bufio.NewWriterSize(file, 1<<18) // keeps its first error for Flush
	fmt.Fprintf(out, "%s[", before)
	for i, c := range d.saved {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.WriteString("\n  ")
		_, _ = out.Write(c.text)
	}
	fmt.Fprintf(out, "\n ]%s\n", after)
	if err := out.Flush(); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

type savedCase struct {
	schemas.Case
	text, canonical []byte
}

func (d *Directory) encodeCases(cases []schemas.Case, style layout) error {
	if len(d.saved) != len(cases) {
		d.saved = make([]savedCase, len(cases))
	}
	for i, c := range cases {
		if d.saved[i].text != nil && reflect.DeepEqual(d.saved[i].Case, c) {
			continue
		}
		text, err := encode(c, style, "  ")
		if err != nil {
			return err
		}
		hashed, err := canonical(text)
		if err != nil {
			return err
		}
		d.saved[i] = savedCase{c, text, bytes.Clone(hashed)}
	}
	return nil
}

func staysUnsealed(run *schemas.Run) bool {
	return run.Integrity == schemas.IntegrityUnsealed && run.Tool.Version == releaseWithoutChecksum
}

// checksum hashes a run that has neither cases nor a checksum, with the saved cases put in.
func (d *Directory) checksum(frame schemas.Run) (string, error) {
	text, err := encode(frame, compact, "")
	if err != nil {
		return "", err
	}
	text, err = canonical(text)
	if err != nil {
		return "", err
	}
	before, after, err := cutAtCases(text)
	if err != nil {
		return "", err
	}
	pieces := [][]byte{before, []byte("[")}
	for i, c := range d.saved {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, c.canonical)
	}
	return checksumOf(append(pieces, []byte("]"), after)...), nil
}

// A layout says how run.json is spaced. It has no bearing on the checksum.
type layout int

const (
	indented layout = iota
	// compact has each case on one line, which makes the file a third smaller.
	compact
)

// layoutOf indents a run unless it is too large for anybody to read as text.
func layoutOf(run *schemas.Run) layout {
	const maxIndented = 256
	if len(run.Cases) > maxIndented || len(run.Cluster.Nodes) > maxIndented {
		return compact
	}
	return indented
}

func encode[T schemas.Run | schemas.Case | []schemas.Row](value T, style layout, margin string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if style == indented {
		encoder.SetIndent(margin, " ")
	}
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

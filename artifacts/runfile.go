package artifacts

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/google/renameio/v2"

	"muster/schemas"
)

// Save sets the run's checksum and replaces run.json, so that a reader sees either the old or the new one, whole.
func (d *Directory) Save(run *schemas.Run) error {
	d.saved = nil
	return d.SaveAgain(run)
}

// SaveAgain is Save for a run that is still growing: it does not encode again the
// cases that are as they were. What they point to must not have been written to since.
func (d *Directory) SaveAgain(run *schemas.Run) error {
	if err := d.encodeCases(run.Cases); err != nil {
		return err
	}
	frame := *run
	frame.Cases = nil
	var err error
	if run.Checksum, err = d.checksum(frame); err != nil {
		return err
	}
	frame.Checksum = run.Checksum
	text, err := encode(frame, "")
	if err != nil {
		return err
	}
	// A line break cannot stand inside a string, and only the top level is indented by one.
	before, after, _ := bytes.Cut(text, []byte("\n \"cases\": null"))

	file, err := renameio.NewPendingFile(d.RunFile(), renameio.WithTempDir(d.path), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	out := bufio.NewWriterSize(file, 1<<18) // keeps its first error for Flush
	fmt.Fprintf(out, "%s\n \"cases\": [", before)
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

func (d *Directory) encodeCases(cases []schemas.Case) error {
	if len(d.saved) != len(cases) {
		d.saved = make([]savedCase, len(cases))
	}
	for i, c := range cases {
		if d.saved[i].text != nil && reflect.DeepEqual(d.saved[i].Case, c) {
			continue
		}
		text, err := encode(c, "  ")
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

// checksum is that of the saved cases in a run without any.
func (d *Directory) checksum(frame schemas.Run) (string, error) {
	frame.Checksum = ""
	text, err := encode(frame, "")
	if err == nil {
		text, err = canonical(text)
	}
	// The keys are sorted, and no text of the user's comes before this one.
	before, after, _ := bytes.Cut(text, []byte(`"cases":null`))
	pieces := [][]byte{before, []byte(`"cases":[`)}
	for i, c := range d.saved {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, c.canonical)
	}
	return checksumOf(append(pieces, []byte("]"), after)...), err
}

func encode[T schemas.Run | schemas.Case](value T, margin string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(margin, " ")
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

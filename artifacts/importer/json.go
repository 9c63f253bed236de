package importer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"muster/schemas"
)

// A scalar is a JSON value as text, since these formats quote numbers at will. null is "".
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if text[0] == '"' || text[0] == 'n' {
		err := json.Unmarshal(text, (*string)(s))
		*s = scalar(strings.TrimSpace(string(*s)))
		return err
	}
	*s = scalar(text)
	return nil
}

func (s scalar) whole() int { return whole(string(s)) }

// is reports whether s is that number, which a program that has saved the file again may write as 1.0.
func (s scalar) is(number float64) bool {
	f, ok := parseFigure(string(s))
	return ok && f.value == number
}

// newDecoder reads values in place, without a copy.
func newDecoder(content []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(content), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// readJSON reads one document or several in a row. Where they break off, the last test fails.
func (in *input) readJSON(text io.Reader) (tests []*test, err error) {
	content, err := io.ReadAll(text)
	if err != nil {
		return nil, err
	}
	decoder := newDecoder(content)
	records := recordList{input: in}
	line, counted := 1, 0
	for broken := false; !broken; {
		start := len(content) - len(bytes.TrimLeft(content[decoder.InputOffset():], " \t\r\n"))
		line, counted = line+bytes.Count(content[counted:start], []byte("\n")), start
		document, cause := decoder.ReadValue()
		if errors.Is(cause, io.EOF) {
			break
		}
		if broken = cause != nil; broken {
			document = salvage(content[start:])
		}
		own, err := in.readDocument(document, line, &records)
		if tooMuch := in.totals.check(); tooMuch != nil {
			return nil, tooMuch
		}
		// Of a broken document, too little may be left to tell what it is.
		if tests = append(tests, own...); err != nil && !broken {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if !broken {
			continue
		}
		all := slices.Concat(tests, records.tests)
		if len(all) == 0 {
			return nil, fmt.Errorf("line %d: the JSON breaks off before any result: %w", line, cause)
		}
		all[len(all)-1].failf(line, "the JSON that starts here breaks off: %v", cause)
	}
	return append(tests, records.tests...), nil
}

// present says that an object has a member, whatever its value.
type present bool

func (p *present) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

func (in *input) readDocument(document jsontext.Value, line int, records *recordList) ([]*test, error) {
	if document.Kind() == '[' {
		decoder := newDecoder(document)
		_, err := decoder.ReadToken()
		for err == nil && decoder.PeekKind() != ']' && in.totals.check() == nil {
			var element jsontext.Value
			if element, err = decoder.ReadValue(); err == nil {
				err = in.readRecord(element, line, records)
			}
		}
		return nil, err
	}
	var top struct {
		Format        scalar `json:"schema_version"`
		Version, Args present
	}
	switch err := json.Unmarshal(document, &top); {
	case err != nil:
		return nil, errNoResults
	case top.Format == scalar(schemas.ImportCVS):
		return in.readCVS(document)
	case strings.HasPrefix(string(top.Format), "muster."):
		return nil, errors.New("this is a run of muster's already; give it to report, judge or compare as it is")
	case top.Format != "":
		return nil, fmt.Errorf("its format is %.40q, and muster imports only %s", top.Format, schemas.ImportCVS)
	case bool(top.Version && top.Args):
		return in.readReport(document)
	}
	return nil, in.readRecord(document, line, records)
}

func (in *input) readRecord(object []byte, line int, records *recordList) error {
	var r struct {
		record
		// OtherWrong is the name that the CSV has, for records that were converted from one.
		OtherWrong scalar `json:"#wrong"`
	}
	if json.Unmarshal(object, &r) != nil || r.BusBW == "" && r.InPlace == "" {
		return errNoResults
	}
	r.Wrong = cmp.Or(r.Wrong, r.OtherWrong)
	in.record.Format = schemas.ImportJSONRecords
	records.add(line, &r.record)
	return nil
}

var errNoResults = errors.New("this JSON is not what nccl-tests or rccl-tests write for -J or -Z, nor a run.json of CVS")

// salvage closes a broken document after the last object or array that is whole.
func salvage(text []byte) []byte {
	const deepest = 16
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var open, closing string
	var end int64
	for len(open) < deepest {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		switch token {
		case json.Delim('{'):
			open = "}" + open
		case json.Delim('['):
			open = "]" + open
		case json.Delim('}'), json.Delim(']'):
			open = open[1:]
			end, closing = decoder.InputOffset(), open
		}
		if open == "" {
			break
		}
	}
	return append(text[:end:end], closing...)
}

package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"muster/schemas"
)

// A scalar is a JSON value as text, since these formats quote numbers at will. null is "".
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if text[0] == '"' || text[0] == 'n' {
		return json.Unmarshal(text, (*string)(s))
	}
	*s = scalar(text)
	return nil
}

func (s scalar) whole() int { return whole(string(s)) }

// readJSON reads one document or several in a row. Where they break off, the last test fails.
func readJSON(content []byte, file *schemas.ImportedFile) (tests []*test, err error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	var records recordList
	line, counted := 1, 0
	for broken := false; !broken; {
		start := len(content) - len(bytes.TrimLeft(content[decoder.InputOffset():], " \t\r\n"))
		line, counted = line+bytes.Count(content[counted:start], []byte("\n")), start
		var document json.RawMessage
		cause := decoder.Decode(&document)
		if errors.Is(cause, io.EOF) {
			break
		}
		if broken = cause != nil; broken {
			document = salvage(content[start:])
		}
		own, err := readDocument(document, line, &records, file)
		// Of a broken document, too little may be left to tell what it is.
		if tests = append(tests, own...); err != nil && !broken {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if all := slices.Concat(tests, records.tests); broken && len(all) == 0 {
			return nil, fmt.Errorf("line %d: the JSON breaks off before any result: %w", line, cause)
		} else if broken {
			all[len(all)-1].failf(line, "the JSON that starts here breaks off: %v", cause)
		}
	}
	return append(tests, records.tests...), nil
}

func readDocument(document []byte, line int, records *recordList, file *schemas.ImportedFile) ([]*test, error) {
	var list []record
	if json.Unmarshal(document, &list) != nil {
		list = make([]record, 1)
		if json.Unmarshal(document, &list[0]) != nil {
			return nil, errNoResults
		}
		switch version := list[0]["schema_version"]; {
		case version == scalar(schemas.ImportCVS):
			return readCVS(document, file)
		case strings.HasPrefix(string(version), "muster."):
			return nil, errors.New("this is a run of muster's already; give it to report, judge or compare as it is")
		case version != "":
			return nil, fmt.Errorf("its format is %.40q, and muster imports only %s", version, schemas.ImportCVS)
		case list[0]["version"] != "" && list[0]["args"] != "":
			return readReport(document, file)
		}
	}
	file.Format = schemas.ImportJSONRecords
	for _, r := range list {
		if !records.add(line, r) {
			return nil, errNoResults
		}
	}
	return nil, nil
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

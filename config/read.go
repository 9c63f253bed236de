package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// readText returns a file's text without its byte order mark and with Unix line ends.
func readText(path string) (string, error) {
	raw, err := readBounded(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return "", err
	}
	text, _, err := transform.Bytes(textunicode.BOMOverride(encoding.Nop.NewDecoder()), raw)
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(raw) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	return raw, err
}

func readDocument(path string) *document {
	d := newDocument(path)
	text, err := readText(path)
	if err != nil {
		d.failf("", "cannot read the file: %v", err)
		return d
	}
	d.parse(text)
	return d
}

// ReadTree reads a YAML or JSON file in another tool's layout, with the same limits and messages as a config.
func ReadTree(path string) (*yaml.Node, error) {
	d := readDocument(path)
	return d.root, report([]*document{d})
}

func (d *document) parse(text string) {
	for i, line := range strings.Split(text, "\n") {
		switch {
		case strings.ContainsRune(line, 0):
			d.failAt(i+1, "", "the file has NUL bytes, like UTF-16 without a byte order mark; save it as UTF-8")
			return
		case !utf8.ValidString(line):
			d.failAt(i+1, "", "this line is not valid UTF-8; save the file as UTF-8")
			return
		case strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\r' }):
			d.failAt(i+1, "", "this line has a control character; remove it")
			return
		}
	}
	// yaml.v3 refuses some valid JSON, such as "\/" and leading tabs.
	if json.Valid([]byte(text)) {
		d.root = parseJSON([]byte(text))
		return
	}

	var first, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&first)
	if err == nil {
		if err = decoder.Decode(&second); errors.Is(err, io.EOF) || (err == nil && isNull(second.Content[0])) {
			d.root = first.Content[0]
			return
		}
	}
	switch {
	case err == nil:
		d.failAt(second.Line, "", "a second YAML document starts here; keep one in each file")
	case errors.Is(err, io.EOF):
		d.failAt(1, "", "the file is empty; `muster init` writes one to start from")
	default:
		d.failSyntax(text, err)
	}
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func (d *document) failSyntax(text string, err error) {
	line, message := 1, err.Error()
	if parts := yamlError.FindStringSubmatch(message); parts != nil {
		message = parts[2]
		if number, err := strconv.Atoi(parts[1]); err == nil {
			line = number
		}
	}
	for i, content := range strings.Split(text, "\n") {
		if cause := usualCause(content, strings.HasPrefix(strings.TrimSpace(text), "{")); cause != "" {
			d.failAt(i+1, "", "not valid YAML or JSON; %s", cause)
			return
		}
	}
	const remedy = "from this line on, check the indentation, commas and brackets, and quote values that hold {, [, : or #"
	d.failAt(line, "", "not valid YAML or JSON: %s; %s", message, remedy)
}

var startsWithPlaceholder = regexp.MustCompile(`^\s*\w+: +\{[a-z-]+\}/`)

// usualCause gives the remedy for a line that pasting or another format's habits have spoilt.
func usualCause(line string, inJSON bool) string {
	switch content := strings.TrimSpace(line); {
	case strings.HasPrefix(content, "#"):
	case strings.HasPrefix(content, "```"):
		return "remove the Markdown fence"
	case strings.HasPrefix(content, "//"), strings.HasPrefix(content, "/*"):
		return "write a comment with #, or as a key that starts with _"
	case strings.Contains(line, "\u00a0"):
		return "this line has a no-break space; use a plain one"
	case startsWithPlaceholder.MatchString(line):
		return "put quotes around a path that starts with a placeholder such as {home}"
	case strings.HasPrefix(line, "\t") && !inJSON:
		return "indent with spaces, not tabs"
	}
	return ""
}

// parseJSON turns valid JSON into the tree that the same YAML would give.
func parseJSON(text []byte) *yaml.Node {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	line, counted := 1, int64(0)
	for {
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content[0]
		}
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()

		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: fmt.Sprint(token), Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			node = &yaml.Node{Kind: yaml.MappingNode, Line: line}
		case json.Delim('['):
			node = &yaml.Node{Kind: yaml.SequenceNode, Line: line}
		case nil:
			node.Tag = "!!null"
		}
		holder := open[len(open)-1]
		holder.Content = append(holder.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// lookup returns the value of a key in a mapping, or nil.
func lookup(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

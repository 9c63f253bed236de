package convert

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/config"
)

// maxListLength bounds every list, since the rules that pair two lists grow with its square.
const maxListLength = 100

// A reader reads one file, and collects its mistakes and notes.
type reader struct {
	file     string
	sections []*section
	mistakes config.Mistakes
	notes    []note
}

// A field is a key of the file with its value. The zero field stands for a key that the file lacks.
type field struct {
	key, path string
	line      int
	node      *yaml.Node
}

// given is false for a missing key and for null, which CVS takes for the same.
func (f field) given() bool { return f.node != nil && f.node.Tag != "!!null" }

func (f field) holdsPlaceholder() bool {
	return f.given() && strings.Contains(strings.ToLower(f.node.Value), "<changeme>")
}

// A section is a set of keys that remembers which of them have been read.
type section struct {
	field
	fields []field
	index  map[string]int
	read   map[string]bool
}

// section leaves out the keys that start with "_", which are comments.
func (r *reader) section(f field) *section {
	s := &section{field: f, index: map[string]int{}, read: map[string]bool{}}
	if !f.given() {
		return s
	}
	if f.node.Kind != yaml.MappingNode {
		r.failf(f, `must hold keys and values, such as {"key": "value"}`)
		return s
	}
	for pair := range slices.Chunk(f.node.Content, 2) {
		key := pair[0].Value
		inner := field{key: key, path: strings.TrimPrefix(f.path+"."+key, "."), line: pair[0].Line, node: pair[1]}
		switch {
		case strings.HasPrefix(key, "_"):
		case s.has(key):
			r.failf(inner, "is already set on line %d; remove one", s.fields[s.index[key]].line)
		default:
			s.index[key] = len(s.fields)
			s.fields = append(s.fields, inner)
		}
	}
	r.sections = append(r.sections, s)
	return s
}

func (s *section) has(key string) bool {
	_, found := s.index[key]
	return found
}

func (s *section) take(key string) field {
	if !s.has(key) {
		return field{}
	}
	s.read[key] = true
	return s.fields[s.index[key]]
}

func (s *section) takeAll() []field {
	for _, f := range s.fields {
		s.read[f.key] = true
	}
	return s.fields
}

func (r *reader) failf(f field, format string, args ...any) {
	r.mistakes = append(r.mistakes, config.Mistake{File: r.file, Line: f.line, Path: f.path, Message: fmt.Sprintf(format, args...)})
}

// text is empty if the field is not given.
func (r *reader) text(f field) string {
	if !f.given() {
		return ""
	}
	if f.node.Kind != yaml.ScalarNode {
		r.failf(f, "must be a single value")
		return ""
	}
	return f.node.Value
}

// textToFillIn is text that may go into the config with a template's placeholder, which muster refuses as CVS does.
func (r *reader) textToFillIn(f field) string {
	if f.holdsPlaceholder() {
		r.note(toDo, f, "Replace <changeme> in the converted config with your site's value.")
	}
	return r.text(f)
}

// items gives the entries of a list.
func (r *reader) items(f field) (items []field) {
	switch {
	case !f.given():
		return nil
	case f.node.Kind != yaml.SequenceNode:
		r.failf(f, `must be a list, such as ["a", "b"]`)
		return nil
	case len(f.node.Content) > maxListLength:
		r.failf(f, "has %d entries; list at most %d", len(f.node.Content), maxListLength)
		return nil
	}
	for i, node := range f.node.Content {
		item := field{path: fmt.Sprintf("%s[%d]", f.path, i), line: node.Line, node: node}
		if !item.given() {
			r.failf(item, "has no value; give one, or remove it")
		}
		items = append(items, item)
	}
	return items
}

// value reads a field as muster's own config would, and gives fallback if it is missing or wrong.
func value[T config.Scalar](r *reader, f field, fallback T) T {
	text := r.text(f)
	if !f.given() || f.node.Kind != yaml.ScalarNode {
		return fallback
	}
	parsed, err := config.ParseScalar[T](text)
	if err != nil {
		r.failf(f, "%v", err)
		return fallback
	}
	return parsed
}

// count reads a whole number of at least least.
func (r *reader) count(f field, fallback, least int) int {
	count := value(r, f, fallback)
	if count < least {
		r.failf(f, "is %d, but must be at least %d", count, least)
		return fallback
	}
	return count
}

// distinct keeps the first of equal values.
func distinct[T comparable](values []T) (kept []T) {
	for _, v := range values {
		if !slices.Contains(kept, v) {
			kept = append(kept, v)
		}
	}
	return kept
}

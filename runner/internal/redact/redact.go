// Package redact keeps the values of secret variables out of text. The worker uses
// it on everything that leaves a node, and the runner on the logs that it writes itself.
package redact

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"muster/schemas"
)

const (
	// A secret of at least minAnywhere bytes is replaced wherever it occurs. A shorter one
	// could be a part of any word, so it is replaced only where it is a word of its own.
	minAnywhere = 6
	// Replacing a value shorter than minWord, such as "1", would garble every line.
	minWord = 3
)

// switchWords are values that turn something on or off, as in USE_AUTH=true. They are no secrets.
var switchWords = []string{"true", "false", "yes", "off", "none", "null"}

// A Redactor replaces the secrets that it has been told of with [schemas.Redacted].
// The zero value is ready to use, and is safe for concurrent use.
type Redactor struct {
	mutex sync.RWMutex
	// secrets is sorted longest first, so that one which contains another is replaced whole.
	secrets []secret
}

type secret struct {
	text string
	// encoded is the text as it looks inside a JSON string.
	encoded []byte
}

// Add hides the values of those variables whose names suggest a secret, in all later text.
func (r *Redactor) Add(variables map[schemas.Variable]string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for name, value := range variables {
		if !name.Secret() {
			continue
		}
		// Logs are redacted line by line, so each line of a value is a secret of its own.
		for line := range strings.SplitSeq(value, "\n") {
			r.add(strings.TrimSpace(line))
		}
	}
	slices.SortFunc(r.secrets, func(a, b secret) int { return len(b.text) - len(a.text) })
}

// AddEnviron is Add for settings of the form NAME=value, as os.Environ returns them.
func (r *Redactor) AddEnviron(environ []string) {
	variables := map[schemas.Variable]string{}
	for _, setting := range environ {
		name, value, _ := strings.Cut(setting, "=")
		variables[schemas.Variable(name)] += value + "\n"
	}
	r.Add(variables)
}

func (r *Redactor) add(text string) {
	known := slices.ContainsFunc(r.secrets, func(s secret) bool { return s.text == text })
	if known || len(text) < minWord || slices.Contains(switchWords, strings.ToLower(text)) {
		return
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	r.secrets = append(r.secrets, secret{text, quoted[1 : len(quoted)-1]})
}

// Text redacts free text, such as a log line or an error message. It also cuts a line at
// the assignment of a secret variable, since the value may be unknown or too short to look
// for. That happens when a script under `set -x` fails halfway.
func (r *Redactor) Text(text string) string {
	r.mutex.RLock()
	text = r.replace(text, minWord)
	r.mutex.RUnlock()
	if !strings.Contains(text, "=") {
		return text
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = cutAtAssignment(line)
	}
	return strings.Join(lines, "\n")
}

// Lines returns a copy of the lines, each redacted as by Text.
func (r *Redactor) Lines(lines []string) []string {
	redacted := slices.Clone(lines)
	for i, line := range lines {
		redacted[i] = r.Text(line)
	}
	return redacted
}

var assignment = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Za-z_][A-Za-z0-9_]*=`) })

func cutAtAssignment(line string) string {
	for _, at := range assignment().FindAllStringIndex(line, -1) {
		if schemas.Variable(line[at[0] : at[1]-1]).Secret() {
			return line[:at[1]] + schemas.Redacted
		}
	}
	return line
}

// JSON redacts every string value of a compact document from encoding/json, whatever its type.
// Keys and numbers stay. A string without a blank may be an enum or encoded bytes, which a
// chance match would break, so short secrets are looked for only in the other strings.
func (r *Redactor) JSON(document []byte) []byte {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	if !slices.ContainsFunc(r.secrets, func(s secret) bool { return bytes.Contains(document, s.encoded) }) {
		return document
	}
	var redacted []byte
	for {
		before, literal, after := cutString(document)
		redacted = append(redacted, before...)
		if literal == nil {
			return redacted
		}
		if !bytes.HasPrefix(after, []byte(":")) {
			literal = r.replaceInLiteral(literal)
		}
		redacted = append(redacted, literal...)
		document = after
	}
}

// cutString cuts JSON text around its first string, whose literal is nil if there is none.
func cutString(text []byte) (before, literal, after []byte) {
	start := bytes.IndexByte(text, '"')
	if start < 0 {
		return text, nil, nil
	}
	for end := start + 1; end < len(text); end++ {
		switch text[end] {
		case '\\':
			end++
		case '"':
			return text[:start], text[start : end+1], text[end+1:]
		}
	}
	return text, nil, nil
}

func (r *Redactor) replaceInLiteral(literal []byte) []byte {
	var value string
	if json.Unmarshal(literal, &value) != nil {
		return literal // its receiver refuses the whole document
	}
	shortest := minAnywhere
	if strings.Contains(value, " ") {
		shortest = minWord
	}
	literal, _ = json.Marshal(r.replace(value, shortest)) // a string always encodes
	return literal
}

func (r *Redactor) replace(text string, shortest int) string {
	for _, s := range r.secrets {
		switch {
		case len(s.text) >= minAnywhere:
			text = strings.ReplaceAll(text, s.text, schemas.Redacted)
		case len(s.text) >= shortest:
			text = replaceWord(text, s.text)
		}
	}
	return text
}

func replaceWord(text, word string) string {
	for from := 0; ; {
		found := strings.Index(text[from:], word)
		if found < 0 {
			return text
		}
		start := from + found
		end := start + len(word)
		if inWord(text, start-1) || inWord(text, end) {
			from = start + 1
			continue
		}
		text = text[:start] + schemas.Redacted + text[end:]
		from = start + len(schemas.Redacted)
	}
}

func inWord(text string, at int) bool {
	if at < 0 || at >= len(text) {
		return false
	}
	c := text[at]
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

package config

import (
	"strconv"
	"strings"

	"muster/schemas/words"
)

// A Mistake is one thing that is wrong with an input.
type Mistake struct {
	File string
	// Line is 0 if the mistake has none.
	Line int
	// Path names the key, as in "rccl.run.collectives[1]". It is empty for a mistake of the whole file.
	Path string
	// Message says what is wrong, and the remedy.
	Message string
}

// Key is the last name in the path, without an index.
func (m Mistake) Key() string {
	key, _, _ := strings.Cut(m.Path[strings.LastIndex(m.Path, ".")+1:], "[")
	return key
}

func (m Mistake) String() string {
	where := m.File
	if m.Line > 0 {
		where += ":" + strconv.Itoa(m.Line)
	}
	if m.Path != "" {
		where += ": " + m.Path
	}
	return strings.ReplaceAll(where+": "+m.Message, "\n", `\n`)
}

// Mistakes is the error of inputs that are wrong, in the order of their files and lines.
type Mistakes []Mistake

// Error has a line for each mistake, up to a limit.
func (mistakes Mistakes) Error() string {
	var lines []string
	for _, mistake := range mistakes[:min(len(mistakes), maxShown)] {
		lines = append(lines, mistake.String())
	}
	if len(mistakes) > maxShown {
		lines = append(lines, "and "+words.Count(len(mistakes)-maxShown, "more mistake"))
	}
	return strings.Join(lines, "\n")
}

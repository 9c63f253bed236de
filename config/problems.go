package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"gopkg.in/yaml.v3"
)

// maxShown keeps a mistake that an alias multiplies from flooding the terminal.
const maxShown = 200

// A document is one input file: its tree, the line of each key path, and the
// mistakes found so far. Paths look like "rccl.run.collectives[1]".
type document struct {
	file string
	root *yaml.Node // nil if the file could not be parsed

	lines map[string]int
	// spellings maps a map entry's path with the parsed key to its path as written.
	spellings map[string]string
	// order numbers the paths of map entries as they stand in the file.
	order map[string]int
	// shares holds the paths of the values that may be written as a percentage.
	shares map[string]bool
	// broken holds the paths that have a mistake; tainted, also their ancestors.
	broken, tainted map[string]bool
	problems        []problem

	// waived lists the paths of required keys that may be missing.
	waived []string
	// partial says that the config has stages, so that a section run or validation may be incomplete.
	partial bool
	// inherited has the sections that a stage's merged document took from the top level.
	inherited map[string]bool
	// saysAllNodes records that num_ranks is `all`.
	saysAllNodes bool
}

// mayOmit reports whether a required key may be missing from this document.
func (d *document) mayOmit(path string) bool {
	inRun := strings.HasSuffix(parent(path), ".run")
	return slices.Contains(d.waived, path) || d.partial && (inRun || path == runPath || path == validationPath)
}

type problem struct {
	line          int
	path, message string
}

func newDocument(file string) *document {
	return &document{
		file: file, lines: map[string]int{}, spellings: map[string]string{}, order: map[string]int{},
		broken: map[string]bool{}, tainted: map[string]bool{}, shares: map[string]bool{},
	}
}

// failf records a mistake at path, or at its nearest ancestor that the file has.
func (d *document) failf(path, format string, args ...any) {
	at := path
	for at != "" && !d.has(at) {
		at = parent(at)
	}
	d.failAt(d.lines[at], path, format, args...)
}

func (d *document) failAt(line int, path, format string, args ...any) {
	d.problems = append(d.problems, problem{line, path, fmt.Sprintf(format, args...)})
	d.broken[path] = true
	for ; path != ""; path = parent(path) {
		d.tainted[path] = true
	}
}

// hasProblems is false for a nil document.
func (d *document) hasProblems() bool { return d != nil && len(d.problems) > 0 }

func (d *document) has(path string) bool { return d.lines[path] != 0 }

// sound reports whether the values at paths were read without a mistake, so
// that rules which build on them do not report its echoes.
func (d *document) sound(paths ...string) bool {
	for _, path := range paths {
		if d.tainted[path] {
			return false
		}
		for ; path != ""; path = parent(path) {
			if d.broken[path] {
				return false
			}
		}
	}
	return !d.broken[""]
}

// entry is the path, as written, of the entry of a map with the parsed key.
func entry[K comparable](d *document, mapPath string, key K) string {
	return d.spellings[child(mapPath, fmt.Sprint(key))]
}

func child(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func item(path string, index int) string { return path + "[" + strconv.Itoa(index) + "]" }

func parent(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

func report(documents []*document) error {
	var mistakes Mistakes
	seen := map[Mistake]bool{} // Several stages may read one file.
	for _, d := range documents {
		if d == nil {
			continue
		}
		slices.SortStableFunc(d.problems, func(a, b problem) int {
			return cmp.Or(a.line-b.line, strings.Compare(a.path, b.path))
		})
		for _, p := range d.problems {
			mistake := Mistake{File: d.file, Line: p.line, Path: p.path, Message: p.message}
			if !seen[mistake] {
				mistakes = append(mistakes, mistake)
			}
			seen[mistake] = true
		}
	}
	if len(mistakes) == 0 {
		return nil
	}
	return mistakes
}

// nearest returns the choice that a misspelt word most likely meant, or "".
func nearest(word string, choices []string) string {
	const longestPlausible = 64
	if len(word) > longestPlausible {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, choice); distance < min(bestDistance, len(choice)) {
			best, bestDistance = choice, distance
		}
	}
	return best
}

// suggest words the remedy for a word that is none of the choices.
func suggest(word string, choices []string) string {
	if best := nearest(word, choices); best != "" {
		return "did you mean `" + best + "`?"
	}
	return "use one of: " + strings.Join(choices, ", ")
}

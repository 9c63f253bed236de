// Package goldenfile compares what muster prints and writes with files that record it. Only tests import it.
// It is under testdata so that the tests of both runner and cmd/muster can, without its being part of the API.
//
// The files are in testdata/golden beside the test. `go test PACKAGE -run Golden -update` rewrites those that differ.
package goldenfile

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden files that differ")

// A Mask replaces text that changes from run to run.
type Mask struct {
	pattern     *regexp.Regexp
	replacement string
}

// Pattern masks the matches of a regular expression.
func Pattern(expression, replacement string) Mask {
	return Mask{regexp.MustCompile(expression), replacement}
}

// Literal masks a fixed text, such as a temporary directory.
func Literal(text, replacement string) Mask { return Pattern(regexp.QuoteMeta(text), replacement) }

// Times masks run ids and time stamps.
func Times() Mask {
	return Pattern(`\d{4}-\d\d-\d\d[T ]\d\d[-:]\d\d[-:]\d\d(\.\d+)?(Z| UTC)?(-\d+)?`, "TIME")
}

func masked(text string, masks []Mask) string {
	for _, mask := range masks {
		text = mask.pattern.ReplaceAllString(text, mask.replacement)
	}
	return text
}

// Output lays out how one command ended, for [Text].
func Output(args []string, exitCode int, stdout, stderr string) string {
	return fmt.Sprintf("$ muster %s\n-- exit code --\n%d\n-- stdout --\n%s-- stderr --\n%s\n",
		strings.Join(args, " "), exitCode, stdout, stderr)
}

// Text wants the masked text to equal the named file.
func Text(t testing.TB, name, text string, masks ...Mask) {
	t.Helper()
	text = masked(text, masks)
	compare(t, name, text, func(recorded string) []string { return firstDifference(recorded, text) })
}

func compare(t testing.TB, name, text string, differences func(recorded string) []string) {
	t.Helper()
	path := filepath.Join("testdata", "golden", name)
	var problems []string
	recorded, err := os.ReadFile(path)
	if err != nil {
		problems = []string{err.Error()}
	} else {
		problems = differences(string(recorded))
	}
	if len(problems) == 0 {
		return
	}
	if !*update {
		const mostShown = 20
		shown := strings.Join(problems[:min(len(problems), mostShown)], "\n")
		t.Errorf("%s differs; if that is meant, run the test with -update and read the diff:\n%s", path, shown)
		return
	}
	err = os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func firstDifference(want, got string) []string {
	if want == got {
		return nil
	}
	wantLines := strings.Split(want, "\n")
	gotLines := strings.Split(got, "\n")
	same := 0
	for same < min(len(wantLines), len(gotLines)) && wantLines[same] == gotLines[same] {
		same++
	}
	excerpt := func(lines []string) string { return strings.Join(lines[same:min(len(lines), same+4)], "\n") }
	return []string{fmt.Sprintf("from line %d, want:\n%s\ngot:\n%s", same+1, excerpt(wantLines), excerpt(gotLines))}
}

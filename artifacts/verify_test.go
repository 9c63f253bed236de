package artifacts

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// sealed returns the text of a run as this release writes it.
func sealed(t *testing.T) []byte {
	run, err := Read("testdata/v1-failed.json")
	must(t, err)
	run.Tool.Version = "0.2.0"
	// Text that looks like the places where the document is cut.
	run.Error = `"cases":null, "checksum":"x" <é> ` + "\u2028\x01\xff"
	dir := newDirectory(t)
	must(t, dir.Save(run))
	text, err := os.ReadFile(dir.RunFile())
	must(t, err)
	return text
}

func verifyText(t *testing.T, text []byte) (problems string, err error) {
	path := filepath.Join(t.TempDir(), runFile)
	must(t, os.WriteFile(path, text, 0o600))
	_, found, err := Verify(path)
	return strings.Join(found, "\n"), err
}

func TestReformattingKeepsTheChecksum(t *testing.T) {
	text := sealed(t)
	var document any
	must(t, json.Unmarshal(text, &document))
	sortedAndEscaped, err := json.Marshal(document)
	must(t, err)
	for name, variant := range map[string][]byte{
		"as written": text, "sorted and escaped": sortedAndEscaped,
		"saved on Windows": append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...),
	} {
		if problems, err := verifyText(t, variant); problems != "" || err != nil {
			t.Errorf("%s: %s, %v", name, problems, err)
		}
	}
}

func TestEditsAreFound(t *testing.T) {
	text := string(sealed(t))
	withoutChecksum := regexp.MustCompile(`\n "checksum": ".*",`).ReplaceAllString(text, "")
	asOldRelease := strings.Replace(withoutChecksum, `"0.2.0"`, `"0.1.0"`, 1)
	replace := func(text, old, with string) string { return strings.Replace(text, old, with, 1) }
	for _, c := range []struct{ name, text, want string }{
		{"the verdict", replace(text, `"overall_status": "failed"`, `"overall_status": "passed"`), "does not fit the checksum"},
		{"a new field", replace(text, `"suite"`, `"unheard_of": 1, "suite"`), "does not fit the checksum"},
		{"a key twice", replace(text, `"suite"`, `"suite": "other", "suite"`), "does not fit the checksum"},
		{"no checksum", withoutChecksum, "the checksum was removed"},
		{"an old run's verdict", replace(asOldRelease, `"overall_status": "failed"`, `"overall_status": "passed"`), "but a case failed"},
		{"an old run's count", replace(asOldRelease, `"cases_total": `, `"cases_total": 1`), "the summary does not fit"},
		{"an old run's schema", replace(asOldRelease, `"status": "passed"`, `"status": "fine"`), "against the schema, Check.status"},
	} {
		if problems, err := verifyText(t, []byte(c.text)); !strings.Contains(problems, c.want) {
			t.Errorf("%s: got %q, %v", c.name, problems, err)
		}
	}
}

func TestAnyCutOrChangedLetterIsFound(t *testing.T) {
	text := bytes.TrimSpace(sealed(t))
	letters := regexp.MustCompile(`[a-df-z]`).FindAllIndex(text, -1)
	rapid.Check(t, func(r *rapid.T) {
		if _, err := decode(text[:rapid.IntRange(0, len(text)-1).Draw(r, "cut")]); !errors.Is(err, ErrDamaged) {
			r.Fatalf("a cut file gives %v", err)
		}
		changed := bytes.Clone(text)
		changed[rapid.SampledFrom(letters).Draw(r, "letter")[0]] = '7'
		run, err := decode(changed)
		if err != nil {
			return
		}
		if problems, _ := assess(run, changed); len(problems) == 0 || !run.Altered() {
			r.Fatalf("a changed letter goes unseen")
		}
	})
}

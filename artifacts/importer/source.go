package importer

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"muster/schemas"
)

// A Source is another tool's output that has yet to be read.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// MaxFileBytes bounds each file, both as it is given and after decompression.
const MaxFileBytes = 1 << 30

// ErrTooLarge is the refusal of a file that is over [MaxFileBytes].
var ErrTooLarge = fmt.Errorf("is over %v, the most that muster imports; take out the library's messages first, as with grep -v 'NCCL INFO'",
	schemas.Size(MaxFileBytes))

// limits bound an import. With more rows or tests, its run.json could be too large for muster to open.
type limits struct {
	fileBytes   int64
	rows, tests int
}

var usualLimits = limits{fileBytes: MaxFileBytes, rows: 1_000_000, tests: 50_000}

// totals count what all the files of an import have given so far.
type totals struct {
	limits      limits
	rows, tests int
}

func (t *totals) check() error {
	switch {
	case t.rows > t.limits.rows:
		return fmt.Errorf("takes the import over %d rows, the most that a run may have; import fewer files at a time, or a part of this one", t.limits.rows)
	case t.tests > t.limits.tests:
		return fmt.Errorf("takes the import over %d tests, the most that a run may have; import fewer files at a time, or a part of this one", t.limits.tests)
	}
	return nil
}

// releaseGarbage returns unused memory to the system between the steps of a large import, which
// lowers its peak. A small import skips this, because it would take longer than the step itself.
func (t *totals) releaseGarbage() {
	const manyRows, manyTests = 100_000, 5_000
	if t.rows > manyRows || t.tests > manyTests {
		debug.FreeOSMemory()
	}
}

// An input is one file while it is read.
type input struct {
	// record has what the file says of itself.
	record schemas.ImportedFile
	totals *totals
	// textSum is the hash of the text, which is the same for a compressed or re-encoded copy.
	textSum string
}

func (in *input) newTest(line int) *test {
	in.totals.tests++
	return &test{source: schemas.CaseSource{File: in.record.Path, Line: line}, totals: in.totals}
}

// A limitedReader fails once more than its bytes have come.
type limitedReader struct {
	r    io.Reader
	left int64
}

func (l *limitedReader) Read(buffer []byte) (int, error) {
	n, err := l.r.Read(buffer)
	l.left -= int64(n)
	if l.left < 0 {
		return 0, ErrTooLarge
	}
	return n, err
}

// read turns a source into text as it goes, and reads the tests in it.
func (in *input) read(source Source) ([]*test, error) {
	file, err := source.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	fileHash, textHash := sha256.New(), sha256.New()
	raw := bufio.NewReader(io.TeeReader(&limitedReader{file, in.totals.limits.fileBytes}, fileHash))
	var content io.Reader = raw
	magic, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(magic) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(raw)
		if err != nil {
			return nil, explainDamage(err)
		}
		content = &limitedReader{unpacked, in.totals.limits.fileBytes}
	}
	text := transform.NewReader(content, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	tests, err := in.readText(io.TeeReader(text, textHash))
	in.record.SHA256 = fmt.Sprintf("%x", fileHash.Sum(nil))
	in.textSum = string(textHash.Sum(nil))
	return tests, explainDamage(err)
}

func explainDamage(err error) error {
	if errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) || err == io.ErrUnexpectedEOF { //nolint:errorlint // JSON that breaks off wraps the same error.
		return fmt.Errorf("cannot be decompressed to its end (%w); copy it again, or import what zcat gets out of it", err)
	}
	return err
}

var (
	jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	laterJSON = regexp.MustCompile(`\n\s*(\[\s*)?\{\s*"`)
)

// readText tells the format by the start of the text.
func (in *input) readText(r io.Reader) (tests []*test, err error) {
	const startBytes = 16 << 10
	text := bufio.NewReaderSize(r, startBytes)
	start, err := text.Peek(startBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	advice := adviceFor(start)
	if separator := csvSeparator(start); jsonStart.Match(start) {
		tests, err = in.readJSON(text)
	} else if separator != 0 {
		tests, err = in.readCSV(text, separator)
	} else {
		tests, err = in.readTable(text)
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(tests, func(t *test) bool { return !t.stray }) {
		if slices.ContainsFunc(tests, func(t *test) bool { return len(t.problems) > 0 }) {
			advice = "it has parts of a table but no header, so give the whole output, with the lines that start with #"
		}
		return nil, errors.New("holds no test; " + advice)
	}
	return tests, nil
}

// adviceFor says what to do about a file that starts like this, should it hold no test.
func adviceFor(start []byte) string {
	if bytes.ContainsRune(start, 0) {
		return "it has NUL bytes, like an archive, a workbook or UTF-16 without a byte order mark, so unpack it or save it as UTF-8"
	}
	if laterJSON.Match(start) {
		return "if it is JSON, remove what stands before and after that, such as a comment or a Markdown fence"
	}
	return "give what nccl-tests or rccl-tests printed, a file of their -J or -Z, or a run.json of CVS"
}

package signature

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"muster/schemas"
)

// Limits on what is read, far above real use.
const (
	maxFiles          = 1_000_000
	maxSumsBytes      = 256 << 20
	maxSignatureBytes = 1 << 20
	maxSignersBytes   = 16 << 20
)

// sums has the SHA-256 of each file, in hex, by its path in the directory.
type sums map[string]string

// A listing is what a directory holds.
type listing struct {
	// sums leaves out SHA256SUMS and the signatures.
	sums       sums
	signatures []string
	// irregular says of each symbolic link, pipe or device what it is.
	irregular map[string]string
}

func list(dir string) (listing, error) {
	found := listing{sums: sums{}, irregular: map[string]string{}}
	// The directory itself may be named through a link, such as "latest".
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return found, err
	}
	count := 0
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		count++
		if count > maxFiles {
			return fmt.Errorf("%s has over %d files; name a run's own directory", dir, maxFiles)
		}
		if err != nil || entry.IsDir() {
			return err
		}
		name, err := filepath.Rel(root, path)
		switch {
		case err != nil:
		case entry.Type()&fs.ModeSymlink != 0:
			found.irregular[name] = "a symbolic link"
		case !entry.Type().IsRegular():
			found.irregular[name] = "not a regular file"
		case isSignatureFile(name):
			found.signatures = append(found.signatures, name)
		case name != SumsFile:
			found.sums[name], err = hashFile(path)
		}
		return err
	})
	slices.SortFunc(found.signatures, func(a, b string) int { return signatureNumber(a) - signatureNumber(b) })
	return found, err
}

// openRegular neither follows a link nor waits for a pipe that has taken a file's place since it was listed.
func openRegular(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

func hashFile(path string) (string, error) {
	file, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func readRegular(path string, limit int64) ([]byte, error) {
	file, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readLimited(file, limit)
}

func readLimited(file *os.File, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is over %v, the most that muster reads of such a file", file.Name(), schemas.Size(limit))
	}
	return text, err
}

// marshal writes the list as GNU sha256sum does: a line whose name has an escape starts with a backslash.
func (s sums) marshal() []byte {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	var text bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(s)) {
		written := escape.Replace(name)
		if written != name {
			text.WriteByte('\\')
		}
		if name == "-" {
			written = "./-" // sha256sum would read standard input.
		}
		fmt.Fprintf(&text, "%s  %s\n", s[name], written)
	}
	return text.Bytes()
}

// parseSums reads what marshal or sha256sum has written.
func parseSums(text []byte) (sums, error) {
	const digits = 2 * sha256.Size
	unescape := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
	listed := sums{}
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		line, escaped := strings.CutPrefix(strings.TrimSuffix(line, "\n"), `\`)
		if len(line) <= digits+2 || line[digits:digits+2] != "  " && line[digits:digits+2] != " *" {
			return nil, fmt.Errorf("%s:%d: is not a SHA-256, two spaces and a file's name", SumsFile, number)
		}
		sum, err := hex.DecodeString(line[:digits])
		if err != nil {
			return nil, fmt.Errorf("%s:%d: does not start with a SHA-256", SumsFile, number)
		}
		name := line[digits+2:]
		if escaped {
			name = unescape.Replace(name)
		}
		name = strings.TrimPrefix(name, "./")
		if _, twice := listed[name]; twice {
			return nil, fmt.Errorf("%s:%d: lists %q a second time", SumsFile, number, name)
		}
		listed[name] = hex.EncodeToString(sum)
	}
	return listed, nil
}

// differences holds a directory to a list. Only files that the directory has were opened, whatever paths the list names.
func (found listing) differences(listed sums) (problems []string) {
	added := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(found.sums)) {
		if _, known := listed[name]; !known {
			added[found.sums[name]] = append(added[found.sums[name]], name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		sum, present := found.sums[name]
		twins := added[listed[name]]
		switch {
		case present && sum != listed[name]:
			problems = append(problems, fmt.Sprintf("%q was changed", name))
		case present || found.irregular[name] != "":
		case len(twins) > 0:
			problems = append(problems, fmt.Sprintf("%q was renamed to %q", name, twins[0]))
			added[listed[name]] = twins[1:]
		default:
			problems = append(problems, fmt.Sprintf("%q is missing", name))
		}
	}
	for _, name := range slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(added))...))) {
		problems = append(problems, fmt.Sprintf("%q was added", name))
	}
	return append(problems, found.irregularities()...)
}

func (found listing) irregularities() (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(found.irregular)) {
		problems = append(problems, fmt.Sprintf("%q is %s", name, found.irregular[name]))
	}
	return problems
}

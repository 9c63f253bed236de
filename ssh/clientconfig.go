package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kevinburke/ssh_config"
)

// clientConfig is OpenSSH's ~/.ssh/config.
type clientConfig struct{ parsed *ssh_config.Config }

func readClientConfig(file string) (clientConfig, error) {
	path := cmp.Or(file, expandHome("~/.ssh/config"))
	text, err := readLimited(path, maxConfigBytes)
	if file == "" && errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil {
		budget := maxConfigBytes - len(text)
		err = checkIncludes(text, 1, &budget)
	}
	var parsed *ssh_config.Config
	if err == nil {
		parsed, err = ssh_config.DecodeBytes(disableComplexMatches(text))
	}
	if err != nil {
		return clientConfig{}, fmt.Errorf("cannot use %s: %w; correct it, or set ssh.config_file to another file or /dev/null", path, err)
	}
	return clientConfig{parsed}, nil
}

// disableComplexMatches keeps only the Match lines for all hosts or for one pattern.
// Other criteria run commands or need OpenSSH's own state.
func disableComplexMatches(text []byte) []byte {
	match := regexp.MustCompile(`(?im)^[ \t]*match[ \t=].*$`)
	simple := regexp.MustCompile(`(?i)^\s*match[\s=]+(all|host\s+[^\s,]+)\s*$`)
	return match.ReplaceAllFunc(text, func(line []byte) []byte {
		if simple.Match(line) {
			return line
		}
		return []byte("Host never-matches.invalid")
	})
}

// checkIncludes looks at the files that a config includes before the parser does,
// which reads them without a limit. It takes their sizes from budget.
func checkIncludes(text []byte, depth int, budget *int) error {
	// The parser refuses to go deeper than this.
	const maxDepth = 5
	// Small files cost something too, since those that include each other multiply.
	const minCost = 256
	if depth > maxDepth {
		return nil
	}
	for _, path := range includedFiles(text) {
		if err := checkFile(path, maxConfigBytes); err != nil {
			return fmt.Errorf("it includes %s: %w", path, err)
		}
		included, err := readLimited(path, maxConfigBytes)
		if err != nil {
			return fmt.Errorf("it includes %s: %w", path, err)
		}
		*budget -= max(len(included), minCost)
		if *budget < 0 {
			return fmt.Errorf("with the files that it includes, %w", tooLargeError(maxConfigBytes))
		}
		if err := checkIncludes(included, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

// includedFiles resolves Include lines as the parser does, which takes the home
// directory from the user's account and not from HOME.
func includedFiles(text []byte) []string {
	const keyword = "include"
	var files []string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		key, patterns := strings.TrimSpace(line), ""
		if end := strings.IndexAny(key, " \t="); end >= 0 {
			key, patterns = key[:end], strings.TrimLeft(key[end:], " \t=")
		}
		if !strings.EqualFold(key, keyword) {
			continue
		}
		for pattern := range strings.FieldsSeq(strings.Trim(patterns, `"`)) {
			if rest, inHome := strings.CutPrefix(pattern, "~/"); inHome {
				pattern = filepath.Join(accountHome(), rest)
			} else if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(accountHome(), ".ssh", pattern)
			}
			matches, _ := filepath.Glob(pattern) // the parser reports a bad pattern
			files = append(files, matches...)
		}
	}
	return files
}

func accountHome() string {
	if current, err := user.Current(); err == nil {
		return current.HomeDir
	}
	return os.Getenv("HOME")
}

func (c clientConfig) all(host, key string) []string {
	values, _ := c.parsed.GetAll(host, key) // fails only on a kind of line that the parser never makes
	return values
}

func (c clientConfig) get(host, key string) string { return cmp.Or(c.all(host, key)...) }

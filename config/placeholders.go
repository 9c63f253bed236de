package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"muster/schemas"
)

// placeholders are the values of CVS's placeholders. {home} is not among them:
// it stands for another directory on each machine, and is filled in where used.
type placeholders struct {
	user, homeMountDir, nodeDir string
}

func defaultPlaceholders() placeholders {
	names := placeholders{user: os.Getenv("USER"), homeMountDir: "home", nodeDir: "root"}
	if current, err := user.Current(); err == nil {
		names.user = cmp.Or(current.Username, names.user)
	}
	return names
}

func (p placeholders) fill(text string) string {
	if !strings.Contains(text, "{") {
		return text
	}
	return strings.NewReplacer(
		"{user-id}", p.user, "{user}", p.user, "{home-mount-dir}", p.homeMountDir, "{node-dir-name}", p.nodeDir,
	).Replace(text)
}

var placeholder = regexp.MustCompile(`\{[A-Za-z][A-Za-z_-]*\}`)

func (p placeholders) fillPath(text string) (schemas.Path, error) {
	if text == "" {
		return "", errors.New("is empty; give a path, or remove the key")
	}
	text = p.fill(text)
	if text == "~" || strings.HasPrefix(text, "~/") {
		text = "{home}" + text[1:]
	}
	for _, left := range placeholder.FindAllString(text, -1) {
		if left != "{home}" {
			known := []string{"{user}", "{user-id}", "{home}", "{home-mount-dir}", "{node-dir-name}"}
			return "", fmt.Errorf("%s is not a placeholder; %s", left, suggest(left, known))
		}
	}
	return schemas.Path(text), nil
}

// localize turns the value at path into a path on this machine, taking a
// relative one from dir.
func (d *document) localize(path string, value *schemas.Path, dir string) {
	local := string(*value)
	if local == "" {
		return
	}
	if strings.Contains(local, "{home}") {
		home, err := os.UserHomeDir()
		if err != nil {
			d.failf(path, "refers to the home directory, but %v; give the full path", err)
		}
		local = strings.ReplaceAll(local, "{home}", home)
	}
	if !filepath.IsAbs(local) {
		local = filepath.Join(dir, local)
	}
	*value = schemas.Path(local)
}

func (d *document) dir() string { return filepath.Dir(d.file) }

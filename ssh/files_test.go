package ssh

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	cryptossh "golang.org/x/crypto/ssh"

	"muster/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// findRoute reads all of the settings' files, and connects to nothing.
func findRoute(settings schemas.SSH) error {
	dialer, err := NewDialer(settings, nil)
	if err != nil {
		return err
	}
	defer dialer.Close()
	_, err = dialer.Route("127.0.0.1", 0)
	return err
}

func TestEveryFileHasALimit(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("needs ssh")
	}
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("SSH_AUTH_SOCK", "")
	write := func(name, text string) schemas.Path {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return schemas.Path(filepath.Join(dir, name))
	}
	block, err := cryptossh.MarshalPrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), "")
	must(t, err)
	key := write("key", string(pem.EncodeToMemory(block)))
	huge := write("huge", "")
	must(t, os.Truncate(string(huge), maxKnownHostsBytes+1))
	pipe := schemas.Path(filepath.Join(dir, "pipe"))
	must(t, syscall.Mkfifo(string(pipe), 0o600))
	including := func(name string, path schemas.Path) schemas.Path { return write(name, "Include "+string(path)+"\n") }
	including("loop", schemas.Path(dir+"/loop"))

	for name, c := range map[string]struct {
		settings schemas.SSH
		problem  string
	}{
		"good files":          {schemas.SSH{ConfigFile: including("good", write("part", "Port 2\n"))}, ""},
		"the null device":     {schemas.SSH{ConfigFile: os.DevNull, KnownHosts: os.DevNull}, ""},
		"a huge key":          {schemas.SSH{KeyFile: huge}, "huge: it is larger than the limit of 1 MiB"},
		"an endless key":      {schemas.SSH{KeyFile: "/dev/zero"}, "limit of 1 MiB"},
		"a key without input": {schemas.SSH{KeyFile: pipe}, "no key found"},
		"a huge config":       {schemas.SSH{ConfigFile: huge}, "huge: it is larger than the limit of 4 MiB"},
		"a config, a pipe":    {schemas.SSH{ConfigFile: pipe}, "pipe: it is not a regular file"},
		"an endless include":  {schemas.SSH{ConfigFile: schemas.Path(dir + "/loop")}, "Too many recursive"},
		"endless certificate": {schemas.SSH{ConfigFile: write("certified", "CertificateFile /dev/zero\n")}, ""},
		"huge known hosts":    {schemas.SSH{KnownHosts: huge}, "huge: it is larger than the limit of 128 MiB"},
		"known hosts, a key":  {schemas.SSH{KnownHosts: key}, "no valid entries"},
		"known hosts, a pipe": {schemas.SSH{KnownHosts: pipe}, "pipe: it is not a regular file"},
	} {
		if c.settings.KeyFile == "" {
			c.settings.KeyFile = key
		}
		c.settings.ConfigFile = cmp.Or(c.settings.ConfigFile, os.DevNull)
		err := findRoute(c.settings)
		if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: got %v, want %q", name, err, c.problem)
		}
	}
}

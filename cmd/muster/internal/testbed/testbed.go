// Package testbed gives the tests real parts to run muster against: OpenSSH
// servers, links that can be cut, network namespaces, and virtual machines with soft RoCE.
package testbed

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Lacking skips a test for want of something, or fails it if MUSTER_TEST_NO_SKIP is set.
func Lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("MUSTER_TEST_NO_SKIP") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Lacking(t, name)
	return ""
}

// NeedRoot skips a test that makes namespaces or mounts, where it may not.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "--net", "true").Run() != nil {
		Lacking(t, "root, with the right to make namespaces")
	}
}

// RaceSettings returns the test's own GORACE, if it has one. Every process of a binary with
// the race detector needs it, or a race in a worker or rank would go unnoticed.
func RaceSettings() []string {
	if options := os.Getenv("GORACE"); options != "" {
		return []string{"GORACE=" + options}
	}
	return nil
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Command runs a program that must succeed.
func Command(t testing.TB, name string, args ...string) {
	t.Helper()
	if output, err := exec.Command(Program(t, name), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
}

// Write makes a file and its directory, and returns the path.
func Write(t testing.TB, path, text string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Read returns a file's text.
func Read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}

// Eventually waits for a condition. The patience only keeps a broken test from hanging.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Processes returns the command lines of the processes whose environment has a setting, by id.
func Processes(setting string) map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if pid, err := strconv.Atoi(entry.Name()); err == nil && bytes.Contains(environ, []byte(setting+"\x00")) {
			line, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
			found[pid] = strings.TrimSpace(strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return found
}

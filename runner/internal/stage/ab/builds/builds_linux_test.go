package builds

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"muster/schemas"
)

const runnerVariable = "MUSTER_TEST_BUILD_COMMAND"

func TestMain(m *testing.M) {
	if code, handled := Main(os.Args[1:]); handled {
		os.Exit(code)
	}
	// The test binary also stands in for a runner that is about to be killed.
	if command := os.Getenv(runnerVariable); command != "" {
		fmt.Println(runCommand(context.Background(), command, ".", "", func(string) {}))
		return
	}
	os.Exit(m.Run())
}

// startDaemon is bash code that leaves a process with its own session and an empty environment.
const startDaemon = `(env -i setsid /bin/sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 600' >/dev/null 2>&1 &)
until [ -e pid ]; do sleep 0.01; done
`

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitDaemon returns a function that tells whether the daemon is gone.
func awaitDaemon(t *testing.T, dir string) (gone func() bool) {
	var pid int
	eventually(t, "the daemon", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	daemon, _ := os.FindProcess(pid)
	t.Cleanup(func() { _ = daemon.Kill() })
	return func() bool { return daemon.Signal(syscall.Signal(0)) != nil }
}

func TestADaemonEndsWithItsBuild(t *testing.T) {
	for ending, want := range map[string]string{"true": "<nil>", "exit 7": "exit status 7", "kill -KILL 0": "exit status 137"} {
		dir := t.TempDir()
		err := runCommand(t.Context(), startDaemon+ending, dir, "", func(string) {})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", ending, err, want)
		}
		if gone := awaitDaemon(t, dir); !gone() {
			t.Errorf("%s: the daemon still runs", ending)
		}
	}
}

func TestADaemonEndsWithAnInterruptedBuild(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- runCommand(ctx, startDaemon+"sleep 600", dir, "", func(string) {}) }()
	gone := awaitDaemon(t, dir)
	cancel()
	if err := <-ended; err == nil {
		t.Error("the build succeeded")
	}
	if !gone() {
		t.Error("the daemon still runs")
	}
}

func TestADaemonEndsWithAKilledRunner(t *testing.T) {
	runner := exec.Command("/proc/self/exe")
	runner.Dir = t.TempDir()
	runner.Env = append(os.Environ(), runnerVariable+"="+startDaemon+"sleep 600")
	if err := runner.Start(); err != nil {
		t.Fatal(err)
	}
	gone := awaitDaemon(t, runner.Dir)
	_ = runner.Process.Kill()
	_ = runner.Wait()
	eventually(t, "the daemon to end", gone)
}

func TestSecretsStayOutOfTheLogAndOfErrors(t *testing.T) {
	const inherited, assigned = "glcbt-1234567890", "hunter2hunter2"
	t.Setenv("CI_JOB_TOKEN", inherited)
	var log []string
	command := "set -x; export API_TOKEN=" + assigned + `; echo "fetching with $CI_JOB_TOKEN"; false`
	buildErr := runCommand(t.Context(), command, t.TempDir(), "", func(line string) { log = append(log, line) })
	_, gitErr := Repository(filepath.Join(t.TempDir(), inherited)).git(t.Context(), "status")
	for name, text := range map[string]string{
		"the log": strings.Join(log, "\n"), "the build's error": fmt.Sprint(buildErr), "git's error": fmt.Sprint(gitErr),
	} {
		if strings.Contains(text, inherited) || strings.Contains(text, assigned) || !strings.Contains(text, schemas.Redacted) {
			t.Errorf("%s is %q", name, text)
		}
	}
}

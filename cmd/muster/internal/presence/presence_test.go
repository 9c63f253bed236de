package presence

import (
	"encoding/json"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantState(t *testing.T, dir string, state schemas.RunnerState, mayBeAlive bool) {
	t.Helper()
	if got := Look(dir); got.State != state || got.MayBeAlive() != mayBeAlive {
		t.Errorf("got %s (may be alive: %v), want %s (%v)", got.State, got.MayBeAlive(), state, mayBeAlive)
	}
}

func now() schemas.LiveProgress { return schemas.LiveProgress{At: time.Now()} }

func TestAClaimIsSeenStoppedAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var stopped atomic.Bool
		claim, err := Hold(dir, now, func() { stopped.Store(true) })
		must(t, err)
		time.Sleep(time.Minute)
		wantState(t, dir, schemas.RunnerAlive, true)
		unasked := stopped.Load()
		must(t, AskToStop(dir))
		time.Sleep(2 * beatInterval)
		if unasked || !stopped.Load() {
			t.Errorf("stopped before the request: %v; after it: %v", unasked, stopped.Load())
		}
		claim.Release()
		must(t, AskToStop(dir))
		wantState(t, dir, schemas.RunnerEnded, false)
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	})
}

// Here the lock is free although the runner lives, as on a shared file system whose locks are local.
func TestARunnerOnAnotherMachineIsKnownByItsBeats(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, lockFile), []byte(keepGoing), 0o600))
	synctest.Test(t, func(t *testing.T) {
		report := func(machine Machine, locked bool, skew time.Duration) {
			text, err := json.Marshal(Report{Machine: machine, Locked: locked, Progress: schemas.LiveProgress{At: time.Now().Add(skew)}})
			must(t, err)
			must(t, os.WriteFile(filepath.Join(dir, reportFile), text, 0o600))
		}
		other := Machine{Host: "another"}
		report(other, true, -time.Hour)
		time.AfterFunc(beatInterval+time.Millisecond, func() { report(other, true, -time.Hour) })
		wantState(t, dir, schemas.RunnerAlive, true)

		report(other, true, 0)
		wantState(t, dir, schemas.RunnerSilent, true)
		time.Sleep(Grace)
		wantState(t, dir, schemas.RunnerSilent, false)

		report(thisMachine(), false, 0)
		wantState(t, dir, schemas.RunnerSilent, true)
		report(thisMachine(), true, 0)
		wantState(t, dir, schemas.RunnerKilled, false)
	})
}

func TestOtherFilesUnderTheseNamesDoNoHarm(t *testing.T) {
	dir := t.TempDir()
	target := filepath.Join(dir, "notes")
	must(t, os.WriteFile(target, []byte("precious"), 0o600))
	must(t, os.Symlink(target, filepath.Join(dir, lockFile)))
	must(t, unix.Mkfifo(filepath.Join(dir, reportFile), 0o600))
	wantState(t, dir, schemas.RunnerEnded, false)
	err := AskToStop(dir)
	if text, _ := os.ReadFile(target); err == nil || string(text) != "precious" {
		t.Errorf("got %v, and the link's target has %q", err, text)
	}
}

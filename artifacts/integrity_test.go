package artifacts

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"muster/runner/verdict"
	"muster/schemas"
)

func frozen(t *testing.T, name string) *schemas.Run {
	run, err := Read("testdata/v1-" + name + ".json")
	must(t, err)
	return run
}

func TestFrozenRunsKeepTheirVerdictsAndIntegrity(t *testing.T) {
	for name, want := range map[string]schemas.Integrity{
		"failed": schemas.IntegrityUnsealed, "soak": schemas.IntegrityUnsealed, "ab": schemas.IntegrityIntact,
		"diagnosis": schemas.IntegrityIntact, "imported-rejudged": schemas.IntegrityIntact, "transport": schemas.IntegrityIntact,
	} {
		run := frozen(t, name)
		recorded := run.Summary.OverallStatus
		concluded := verdict.Conclude(run).Status
		verdict.Finish(run, false)
		if run.Integrity != want || concluded != recorded || run.Summary.OverallStatus != recorded {
			t.Errorf("%s is %s and %s, and is %s when finished anew", name, run.Integrity, concluded, run.Summary.OverallStatus)
		}
	}
}

func TestSavingNeverRaisesTheIntegrity(t *testing.T) {
	path, err := SaveJudged(verdict.Rejudge(frozen(t, "soak"), frozen(t, "soak").Config.Validation), t.TempDir(), schemas.Tool{})
	must(t, err)
	copied, err := Read(path)
	must(t, err)
	if copied.Checksum != "" || copied.Integrity != schemas.IntegrityUnsealed {
		t.Errorf("the copy of an unsealed run is %s, with the checksum %q", copied.Integrity, copied.Checksum)
	}
	copied.Integrity = schemas.IntegrityAltered
	if err := newDirectory(t).Save(copied); !errors.Is(err, ErrAltered) {
		t.Errorf("saving an altered run gives %v", err)
	}
}

// Release 0.2.0 sealed these, although they do not deserve it.
func TestAChecksumDoesNotMakeUpForAFlawedOriginal(t *testing.T) {
	for _, c := range []struct {
		name, run string
		change    func(*schemas.Run)
		want      schemas.Integrity
	}{
		{"a copy of a stripped run", "imported-rejudged", func(r *schemas.Run) { r.Rejudged.Checksum = "" }, schemas.IntegrityAltered},
		{"a pass with a suspect", "diagnosis", func(r *schemas.Run) { r.Summary.OverallStatus = schemas.RunPassed }, schemas.IntegrityAltered},
		{"a copy of a run of 0.1.0", "soak", func(r *schemas.Run) {
			r.Rejudged = &schemas.Rejudged{Status: schemas.RunPassed}
		}, schemas.IntegrityUnsealed},
	} {
		run := frozen(t, c.run)
		run.Integrity = ""
		c.change(run)
		dir := newDirectory(t)
		must(t, dir.Save(run))
		archive, err := Open(dir.RunFile())
		must(t, err)
		if archive.Run.Checksum == "" || archive.Run.Integrity != c.want {
			t.Errorf("%s is %s: %q", c.name, archive.Run.Integrity, archive.Problems)
		}
	}
}

func TestOnlyTheTopLevelCasesAreSpliced(t *testing.T) {
	before, after, err := cutAtCases([]byte(`{"burn":{"cases":null},"cases":null,"z":1}`))
	if string(before) != `{"burn":{"cases":null},"cases":` || string(after) != `,"z":1}` || err != nil {
		t.Errorf("got %s and %s, %v", before, after, err)
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), runFile)
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Truncate(path, 6<<30))
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "is over 512 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestTheFrozenResumedRunPassesWithItsHistory(t *testing.T) {
	run := frozen(t, "staged-resumed")
	if status := verdict.Conclude(run).Status; status != schemas.RunPassed || run.Integrity != schemas.IntegrityIntact {
		t.Errorf("the run is %s and %s", status, run.Integrity)
	}
	history := run.Stages[0].Attempts
	if run.AttemptNumber() != 2 || len(history) != 1 || history[0].Unit.Status != schemas.StageFailed {
		t.Errorf("attempt %d has the history %+v", run.AttemptNumber(), history)
	}
}

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"muster/artifacts"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func TestTwoRunsOnTheSameNodesTellOfEachOther(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	s := longSoak
	s.perNode = 1
	dir := b.detach("run", b.config(s))
	b.awaitBandwidth(dir)
	if output := testbed.Read(t, dir+"/output.log"); strings.Contains(output, "another muster") {
		t.Errorf("two nodes of one run have taken each other for another run:\n%s", output)
	}

	first := "run " + filepath.Base(dir) + " of "
	o := b.start(spec{perNode: 1}).wait().exits(0).says("warning: another muster is using n[1-2]: " + first)
	notes := o.check(schemas.CheckOtherRuns, schemas.Passed).Notes
	o.expect(len(notes) == 1 && strings.Contains(notes[0], first) && strings.Count(o.stderr, "warning") == 1, "got the notes %q", notes)
	b.start(spec{checks: "require: [other_runs]"}).wait().exits(3).says(first)

	// The first run learns of one that comes later.
	o = b.muster(append([]string{"run", b.config(s), "--detach", "--output-dir", "later"}, b.cluster...)...).exits(0)
	later := "run " + filepath.Base(strings.TrimSpace(o.stdout)) + " of "
	testbed.Eventually(t, "a note in the first run", func() bool {
		run, err := artifacts.Read(dir)
		return err == nil && strings.Contains(asJSON(run.Cases[0].Checks), later) && strings.Contains(testbed.Read(t, dir+"/output.log"), later)
	})
	b.muster("stop", "later").exits(0)
	b.muster("stop", dir).exits(0)
	o = b.run(spec{checks: "require: [other_runs]"}).exits(0)
	o.expect(o.check(schemas.CheckOtherRuns, schemas.Passed).Notes == nil, "a run that has ended is still seen")
}

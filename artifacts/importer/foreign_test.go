package importer

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/schemas"
)

// Messages of the libraries that share a test's output.
var foreignMessages = []string{
	"[1760000000.123456] [alpha1:400  :0]     ucp_worker.c:100  UCX  WARN  some warning of the transport\n",
	"libfabric:400:1760000000::efa:cq:efa_cq_poll():412<warn> 2 entries were dropped, error 5\n",
	"[alpha1:00400] 7 more processes have sent help message help-mpi-btl.txt / no device\n",
	"2026-01-02 03:04:05 WARN slow link: 8 2 float sum 1.00 2.00 3.00 4\n",
	"1-gpu:17:23 [0] NCCL INFO Channel 00 : 8 16 float 3 4\n",
}

// foreignTexts end in a word or a line end, as any message does. Bare digits put into a number would only be another number.
func foreignTexts(t *rapid.T) string {
	if rapid.Bool().Draw(t, "known") {
		return rapid.SampledFrom(foreignMessages).Draw(t, "message")
	}
	pieces := rapid.SampledFrom([]string{"7", "0", "12", "-1", "3.25", ".5", "e+03", "N/A", "max", "half", "retries", "[x]", "#", ":", " ", " ", " ", "\n"})
	end := rapid.SampledFrom([]string{"\n", " x\n", "x", " x ", " 7 x "})
	return strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "pieces"), "") + end.Draw(t, "end")
}

// figuresOf is what a row says, without its cycle, which a lost row before it changes.
func figuresOf(row schemas.Row) string {
	row.NumCycle, row.RequestedSize = 0, 0
	return asJSON(row)
}

func TestForeignTextAnywhereInARowNeverGivesAnotherFigure(t *testing.T) {
	passes, tries := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		s := script{
			vintage:    vintage(rapid.IntRange(0, int(withMoreColumns)).Draw(t, "vintage")),
			collective: rapid.SampledFrom([]schemas.Collective{schemas.AllReduce, schemas.AllGather, schemas.Reduce, schemas.SendRecv}).Draw(t, "collective"),
			nodes:      1, gpus: 2, least: 1 << 20, most: 2 << 20, cycles: 1,
		}
		table := s.table()
		// Without the range of sizes, a lost row does not show as a gap.
		if rapid.Bool().Draw(t, "unplanned") {
			table = edit(table, lineWith(table, "nGpus"), "")
		}
		named := []schemas.CollectiveName{schemas.CollectiveName(s.collective)}
		want := mustImport(t, table, named...).Cases[0]
		var right []string
		for _, row := range want.Metrics.Rows {
			right = append(right, figuresOf(row))
		}
		row, foreign := lineWith(table, rapid.SampledFrom([]string{"     1048576  ", "     2097152  "}).Draw(t, "row")), foreignTexts(t)
		for at := range len(row) {
			text := edit(table, row, row[:at]+foreign+row[at:])
			run, err := Import([]File{{"in", []byte(text)}}, named)
			if err != nil || len(run.Cases) != 1 || run.Cases[0].Key != want.Key && len(run.Cases[0].Metrics.Rows) > 0 {
				t.Fatalf("got %v and %s from\n%s", err, asJSON(run), text)
			}
			got := run.Cases[0].Metrics.Rows
			if i := slices.IndexFunc(got, func(row schemas.Row) bool { return !slices.Contains(right, figuresOf(row)) }); i >= 0 && !isUnjudged(got[i], right) {
				t.Fatalf("got the row %s from\n%s", asJSON(got[i]), text)
			}
			tries++
			if run.Summary.OverallStatus == schemas.RunPassed {
				passes++
				if asJSON(got) != asJSON(want.Metrics.Rows) {
					t.Fatalf("passes with %s from\n%s", asJSON(got), text)
				}
			}
		}
	})
	if passes == 0 || passes == tries {
		t.Errorf("%d of %d pass", passes, tries)
	}
}

// isUnjudged finds a right row whose data counts as not checked.
func isUnjudged(row schemas.Row, right []string) bool {
	unchecked := row.Wrong == nil
	row.Wrong = new(int64(0))
	return unchecked && slices.Contains(right, figuresOf(row))
}

func TestAMessageWhereTheTestPausesDoesNoHarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := scripts(t)
		// Further columns at the end of a row cannot be told from the words of a message.
		s.vintage = min(s.vintage, of2026)
		messages := rapid.SampledFrom(append([]string{"", "", ""}, foreignMessages[:3]...))
		if !s.collective.Rooted() && s.vintage < of2023 { // A word stuck to the type or the operation would be another name.
			messages = rapid.SampledFrom([]string{"", foreignMessages[0]})
		}
		s.check(t, s.tableWith(func() string { return messages.Draw(t, "message") }))
	})
}

func TestWrongDataBesideAMessageNeverPasses(t *testing.T) {
	table := edit(plain.table(), firstFigures, "40.00   26.21   25.12      12")
	row := lineWith(table, "25.12      12")
	for _, message := range append(foreignMessages, "0\n", "0 errors\n", "0 errors ") {
		for at := range len(row) {
			text := edit(table, row, row[:at]+message+row[at:])
			run, err := Import([]File{{"in", []byte(text)}}, nil)
			if err != nil || run.Summary.OverallStatus == schemas.RunPassed {
				t.Fatalf("got %v from\n%s", err, text)
			}
		}
	}
}

func TestWhoseFailureALineReports(t *testing.T) {
	const (
		exit2    = "srun: error: n1: task 1: Exited with exit code 2\n"
		nextStep = "\n=== step 2: storage check ===\n"
	)
	type verdict int
	const (
		sound verdict = iota
		soundWithNote
		testFails
		anotherTestFails
	)
	for after, want := range map[string]verdict{
		nextStep + "All disks are fine. No Test failure was found.\n":            sound,
		"+ grep -q '# Out of bounds values : 0 OK' out.log\n":                    sound,
		"expected Out of bounds values : 0 OK, not 1 FAILED\n":                   sound,
		"+ grep 'Out of bounds values : 1 FAILED' out.log\n+ grep 'Killed  x'\n": sound,
		"Building nccl-tests version 2.17\nUsing devices: cuda:0\n":              sound,
		"Loaded 8 16 float tensors\n":                                            sound,
		footer:                                                                   soundWithNote,
		nextStep + exit2:                                                         soundWithNote,
		"all_gather done" + nextStep + exit2:                                     soundWithNote,
		"./fio: error while loading shared libraries: libaio.so.1\n":             soundWithNote,
		"job.sh: line 9: 411 Killed                  python3 train.py\n":         soundWithNote,
		"job.sh: line 3: module: command not found\n":                            soundWithNote,

		exit2:                     testFails,
		"Aborted (core dumped)\n": testFails,
		"Killed\n":                testFails,
		"slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks have been OOM Killed.\n":            testFails,
		"[1.2] [n1:4:0] UCX WARN an endpoint was not closed\n-----\nPrimary job  terminated normally, but 1 process returned\n": testFails,

		"./alltoall_perf: error while loading shared libraries: librccl.so.1: cannot open shared object file\n": anotherTestFails,
		"mpirun was unable to launch the specified application as it could not access\n":                        anotherTestFails,
		"ORTE was unable to reliably start one or more daemons.\n":                                              anotherTestFails,
		"There are not enough slots available in the system to satisfy the 16\n":                                anotherTestFails,
		"job.sh: line 4: ./alltoall_perf: No such file or directory\n":                                          anotherTestFails,
		"job.sh: line 4: mpirun: command not found\n":                                                           anotherTestFails,
		"slurmstepd: error: execve(): /opt/alltoall_perf: No such file or directory\n":                          anotherTestFails,
		"srun: error: Unable to create step for job 7: More processors requested than permitted\n":              anotherTestFails,
		"Running alltoall\nFri Jan  2 03:04:05\n" + exit2:                                                       anotherTestFails,
		nextStep + "job.sh: line 9: 411 Aborted                 (core dumped) $BIN -b 8\n":                      anotherTestFails,
		nextStep + "srun: error: n1: task 1: Exited with exit code 137\n":                                       anotherTestFails,
		nextStep + "srun: error: n1: tasks 0-7: Killed\n":                                                       anotherTestFails,
		nextStep + "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-02 DUE TO TIME LIMIT ***\n":         anotherTestFails,
		nextStep + "n1: Test HIP failure common.cu:1 'no device'\n":                                             anotherTestFails,
		"# Out of bounds values : 2 FAILED\n":                                                                   anotherTestFails,
	} {
		run := mustImport(t, plain.table()+after)
		got := sound
		switch {
		case run.Cases[0].Status != schemas.CasePassed:
			got = testFails
		case run.Summary.OverallStatus == schemas.RunFailed && run.Error != "":
			got = anotherTestFails
		case len(run.Imported.Notes) > 0:
			got = soundWithNote
		}
		if got != want || len(run.Cases) != 1 {
			t.Errorf("%q gives %d, want %d: %s %s %s", after, got, want, run.Cases[0].Error, run.Error, run.Imported.Notes)
		}
		if want == anotherTestFails && mustImport(t, after+plain.table()).Summary.OverallStatus != schemas.RunFailed {
			t.Errorf("%q does no harm before a test", after)
		}
	}
}

func TestAQuotedFooterEndsNoTest(t *testing.T) {
	for _, quote := range []string{"+ grep '# Out of bounds values : 0 OK' log\n", "waiting for # Out of bounds values : 0 OK\n", "Out of bounds values : 0 OK is missing\n"} {
		if c := mustImport(t, edit(plain.table(), footer, quote)).Cases[0]; !strings.Contains(c.Error, "stops before the test's footer") {
			t.Errorf("%q gives %s", quote, asJSON(c))
		}
	}
}

func TestALogOfATestThatNeverStartedIsAFailedCase(t *testing.T) {
	c := mustImport(t, "./alltoall_perf: error while loading shared libraries: librccl.so.1\n").Cases[0]
	if c.Key != "alltoall" || c.Status != schemas.CaseFailed || !strings.Contains(c.Error, "librccl.so.1") {
		t.Errorf("got %s", asJSON(c))
	}
	run, err := ImportSources([]Source{sourceOf("a", plain.table()), sourceOf("b", "ORTE was unable to reliably start one or more daemons.\n")}, nil)
	if err != nil || run.Summary.OverallStatus != schemas.RunFailed || !strings.Contains(run.Error, "b: ") {
		t.Errorf("got %v, %s", err, asJSON(run))
	}
}

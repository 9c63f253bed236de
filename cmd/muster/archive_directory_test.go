package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"muster/artifacts"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// saveMade archives a run of one stage that started at that hour, and returns its run.json.
func (b *bed) saveMade(outputDir string, kind schemas.StageKind, hour int, fault stageFault) string {
	template, err := artifacts.Read("../../artifacts/testdata/v1-ab.json")
	testbed.Must(b, err)
	started := time.Date(2026, 4, 3, hour, 0, 0, 0, time.UTC)
	dir, err := artifacts.Create(b.path(outputDir), started)
	testbed.Must(b, err)
	run := recipe{kinds: []schemas.StageKind{kind}, fault: fault, ending: endedItself}.build(template, started)
	run.RunID = dir.RunID()
	testbed.Must(b, dir.Save(run))
	return dir.RunFile()
}

func TestADirectoryOfMixedRunsServesEveryCommand(t *testing.T) {
	b := parallelBed(t)
	sound := stageFaults()[0]
	b.saveMade("runs/full", schemas.KindCollective, 1, sound)
	b.saveMade("later", schemas.KindCollective, 9, sound)
	preflight := b.saveMade("runs", schemas.KindPreflight, 2, sound)
	b.saveMade("runs/net", schemas.KindTransport, 3, sound)
	b.saveMade("runs", schemas.KindAB, 0, sound)
	limits := b.write("limits.yaml", "all_reduce: {bus_bw: {1M: 1}}")
	passedOver := []string{"Skipping runs/2026-04-03T02-00-00Z, a run of `muster preflight` (passed)", "`muster transport`"}

	b.muster("thresholds", "runs").exits(0).says(passedOver...).says("`muster ab`", "bus_bw")
	b.muster("compare", "runs", "later").exits(0).says(passedOver...)
	b.muster("judge", "runs", "--thresholds", limits).exits(0).says(passedOver...).says("runs/full/2026-04-03T01-00-00Z")
	b.muster("verify", "runs").exits(0).says("run.json in runs/net/", "Intact: 4 of the 4 runs", "reports, logs and raw figures")

	// An edit must not hide a run by making it look like one that is passed over.
	text := testbed.Read(t, preflight)
	testbed.Write(t, preflight, strings.Replace(text, `"suite": "muster"`, `"suite": "mine"`, 1))
	b.muster("thresholds", "runs").exits(2).says("is altered")
	b.muster("judge", "runs", "--thresholds", limits).exits(2).says("is altered")

	testbed.Must(t, os.Remove(preflight))
	for _, args := range [][]string{
		{"thresholds", "runs"}, {"compare", "later", "runs"}, {"verify", "runs"},
		{"judge", "runs", "--thresholds", limits}, {"report", "runs", "--format", "junit"},
	} {
		b.muster(args...).exits(2).says("runs/2026-04-03T02-00-00Z has no run.json")
	}
}

func TestJudgeDoesNotPassOverANewerRunThatFailed(t *testing.T) {
	b := parallelBed(t)
	b.saveMade("runs", schemas.KindCollective, 1, stageFaults()[0])
	b.saveMade("runs", schemas.KindDiagnose, 2, stageFault{apply: func(s *madeStage) { s.Diagnosis.Outcome = schemas.DiagnosisSuspects }})
	b.muster("judge", "runs", "--thresholds", b.write("limits.yaml", "all_reduce: {bus_bw: {1M: 1}}")).exits(2).says("times no case")
}

func TestARunThatCannotBeWrittenIsNoVerdict(t *testing.T) {
	b := parallelBed(t)
	blocked := b.write("file", "") + "/runs"
	b.muster("import", b.write("a.log", unnamedLog), "--collective", "all_gather", "--output-dir", blocked).exits(3).says("cannot write run.json")
	run := b.saveMade("runs", schemas.KindCollective, 1, stageFaults()[0])
	limits := b.write("limits.yaml", "all_reduce: {bus_bw: {1M: 1}}")
	b.muster("judge", run, "--thresholds", limits, "--output-dir", blocked).exits(3).says("cannot write the copy")
}

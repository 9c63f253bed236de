package verdict

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/schemas"
)

// archivedRun has passed one all_reduce, with a cycle for each of the bandwidths at 1 GiB and 2 GiB.
func archivedRun(bandwidths ...float64) *schemas.Run {
	c := schemas.Case{Resolved: schemas.Resolved{Collective: "all_reduce"}, Status: schemas.CasePassed}
	for cycle, bandwidth := range bandwidths {
		for _, size := range []schemas.Size{1 << 30, 2 << 30} {
			c.Metrics.Rows = append(c.Metrics.Rows, schemas.Row{NumCycle: cycle, RequestedSize: size, Size: size, InPlace: 1, BusBW: bandwidth, Time: float64(size) / bandwidth / 1e3})
		}
	}
	return &schemas.Run{
		Summary: schemas.Summary{OverallStatus: schemas.RunPassed}, Cases: []schemas.Case{c},
		Topology: schemas.Topology{NumRanks: 2, RanksPerNode: 2, RequiredNodes: 1},
	}
}

func atLeast(limit float64) schemas.ValidationConfig {
	return schemas.ValidationConfig{Profile: schemas.ProfileStrict, Thresholds: schemas.Thresholds{
		"all_reduce": {BusBW: map[schemas.Size]float64{1 << 30: limit, 2 << 30: limit}},
	}}
}

func TestRejudgingChangesOnlyTheGates(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*schemas.Run, *schemas.Case)
		want   schemas.RunStatus
	}{
		{"only a gate had failed", func(*schemas.Run, *schemas.Case) {}, schemas.RunPassed},
		{"wrong data", func(_ *schemas.Run, c *schemas.Case) {
			c.Checks = append(c.Checks, schemas.Check{Name: schemas.CheckData, Status: schemas.Failed})
		}, schemas.RunFailed},
		{"a crash", func(_ *schemas.Run, c *schemas.Case) { c.Failure = &schemas.Failure{} }, schemas.RunFailed},
		{"no reason on record", func(_ *schemas.Run, c *schemas.Case) { c.Checks = nil }, schemas.RunFailed},
		{"no rows", func(_ *schemas.Run, c *schemas.Case) { c.Metrics.Rows = nil }, schemas.RunFailed},
		{"processes left", func(r *schemas.Run, _ *schemas.Case) { r.Cleanup = &schemas.Check{Status: schemas.Failed} }, schemas.RunFailed},
		{"a regression", func(r *schemas.Run, _ *schemas.Case) { r.Comparison = &schemas.Comparison{Status: schemas.RunFailed} }, schemas.RunFailed},
		{"an undecided comparison", func(r *schemas.Run, _ *schemas.Case) {
			r.Comparison = &schemas.Comparison{Status: schemas.RunInconclusive}
		}, schemas.RunInconclusive},
		{"an error", func(r *schemas.Run, _ *schemas.Case) { r.Error = "the disk is full" }, schemas.RunInconclusive},
		{"an import's error", func(r *schemas.Run, _ *schemas.Case) {
			r.Error, r.Imported = "mpirun failed", &schemas.Import{}
		}, schemas.RunFailed},
		{"a suspect", func(r *schemas.Run, _ *schemas.Case) {
			r.Diagnosis = &schemas.Diagnosis{Outcome: schemas.DiagnosisSuspects}
		}, schemas.RunFailed},
		{"a limit of the diagnosis", func(r *schemas.Run, _ *schemas.Case) {
			r.Diagnosis = &schemas.Diagnosis{Outcome: schemas.DiagnosisBelowLimit}
		}, schemas.RunFailed},
		{"a healthy diagnosis", func(r *schemas.Run, _ *schemas.Case) {
			r.Diagnosis = &schemas.Diagnosis{Outcome: schemas.DiagnosisHealthy}
		}, schemas.RunPassed},
		{"an edit", func(r *schemas.Run, _ *schemas.Case) { r.Integrity = schemas.IntegrityAltered }, schemas.RunFailed},
		{"cycles left", func(_ *schemas.Run, c *schemas.Case) { c.Progress = schemas.ProgressPartial }, schemas.RunInconclusive},
		{"a copy of an interrupted run", func(r *schemas.Run, _ *schemas.Case) {
			r.Rejudged = &schemas.Rejudged{Status: schemas.RunInterrupted}
		}, schemas.RunInconclusive},
		{"interrupted", func(r *schemas.Run, _ *schemas.Case) { r.Summary.OverallStatus = schemas.RunInterrupted }, schemas.RunInconclusive},
		{"a skipped case", func(r *schemas.Run, _ *schemas.Case) {
			r.Cases = append(r.Cases, schemas.Case{Status: schemas.CaseSkipped})
		}, schemas.RunInconclusive},
		{"dips in a soak", func(_ *schemas.Run, c *schemas.Case) { c.Metrics.Soak = &schemas.Soak{} }, schemas.RunInconclusive},
	} {
		// The slow cycle is neither the first nor the last.
		failed := Rejudge(archivedRun(300, 250, 300), atLeast(260))
		if failed.Summary.OverallStatus != schemas.RunFailed || *failed.Cases[0].Checks[0].Cycle != 1 {
			t.Fatalf("got %+v", failed)
		}
		failed.Rejudged = nil
		c.change(failed, &failed.Cases[0])
		if got := Rejudge(failed, atLeast(250)).Summary.OverallStatus; got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestRejudgingKeepsWhatCutARunShort(t *testing.T) {
	run := archivedRun(300)
	run.Summary.OverallStatus = schemas.RunRunning // killed before its clean-up was confirmed
	if got := Rejudge(run, atLeast(1)).Summary.OverallStatus; got != schemas.RunInconclusive {
		t.Errorf("got %s", got)
	}
	run.Cases[0] = schemas.Case{Resolved: run.Cases[0].Resolved, Status: schemas.CaseFailed, Error: "rank 3 crashed", Failure: &schemas.Failure{}}
	if got := Rejudge(run, atLeast(1)).Cases[0].Error; got != "rank 3 crashed" {
		t.Errorf("the missing rows hide their cause: %s", got)
	}
}

func TestALaunchTimeIsNoLatency(t *testing.T) {
	run := archivedRun(300)
	run.Cases[0].Resolved.CPUTime = true
	limit := schemas.Thresholds{"all_reduce": {LatencyUS: map[schemas.Size]float64{1 << 30: 1e9}}}
	if got := Rejudge(run, schemas.ValidationConfig{Profile: schemas.ProfileThresholds, Thresholds: limit}); !strings.Contains(got.Cases[0].Error, "to launch a call") {
		t.Errorf("got %+v", got.Cases[0])
	}
}

func TestDerivedLimitsPassTheirRunsAndFailJustBeyondTheMargin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bandwidths := rapid.SliceOfN(rapid.Float64Range(1e-3, 1e4), 2, 6).Draw(t, "bandwidths")
		margin := rapid.SampledFrom([]float64{0, 0.05, 0.5}).Draw(t, "margin")
		runs := []*schemas.Run{archivedRun(bandwidths[0]), archivedRun(bandwidths[1:]...)}
		thresholds, err := Derivation{Margin: margin}.Derive(runs)
		if err != nil {
			t.Fatal(err)
		}
		passes := func(run *schemas.Run) bool {
			return Rejudge(run, schemas.ValidationConfig{Profile: schemas.ProfileThresholds, Thresholds: thresholds}).Summary.OverallStatus == schemas.RunPassed
		}
		worst := bandwidths[0]
		for _, bandwidth := range bandwidths {
			worst = min(worst, bandwidth)
		}
		if !passes(runs[0]) || !passes(runs[1]) || !passes(archivedRun(worst*(1-margin))) || passes(archivedRun(worst*(1-margin)*0.998)) {
			t.Fatalf("got %v", thresholds)
		}
		if !reflect.DeepEqual(runs[0], archivedRun(bandwidths[0])) {
			t.Fatal("judging changed the run")
		}
	})
}

func TestLimitsComeOnlyFromGoodRunsOfOneTopology(t *testing.T) {
	for want, change := range map[string]func(*schemas.Run){
		"has not passed":       func(r *schemas.Run) { r.Summary.OverallStatus = schemas.RunFailed },
		"was changed":          func(r *schemas.Run) { r.Edited = true },
		"to launch":            func(r *schemas.Run) { r.Cases[0].Resolved.CPUTime = true },
		"records no topology":  func(r *schemas.Run) { r.Topology = schemas.Topology{} },
		"one topology":         func(r *schemas.Run) { r.Topology.NumRanks = 8 },
		"1 GiB was not measur": func(r *schemas.Run) { r.Cases[0].Metrics.Rows = r.Cases[0].Metrics.Rows[1:] },
	} {
		other := archivedRun(300)
		change(other)
		if _, err := (Derivation{Sizes: []schemas.Size{1 << 30}}).Derive([]*schemas.Run{archivedRun(300), other}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

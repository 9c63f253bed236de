package regression

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"muster/schemas"
)

func importOf(run *schemas.Run, id string) *schemas.Run {
	imported := *run
	imported.RunID = id
	imported.StartedAt = run.StartedAt.AddDate(0, 0, len(id))
	imported.Imported = &schemas.Import{Files: []schemas.ImportedFile{{Path: id + ".log", SHA256: "the same"}}}
	imported.Cases = slices.Clone(run.Cases)
	for i := range imported.Cases {
		imported.Cases[i].Source = &schemas.CaseSource{File: id + ".log", Line: i}
	}
	return &imported
}

func TestAMeasurementCountsOnce(t *testing.T) {
	m := newModel(6)
	m.repeats = 3
	base, run, other := m.run(0)[0], m.run(0)[0], m.run(0)[0]
	judged := *run
	judged.RunID = "judged"
	for _, c := range []struct {
		name      string
		candidate []*schemas.Run
		samples   int
		warning   string
	}{
		{"two runs", []*schemas.Run{run, other}, 6, ""},
		{"a copied file", []*schemas.Run{run, run}, 3, "more than once"},
		{"a judged copy", []*schemas.Run{run, &judged}, 3, "run judged repeats measurements"},
		{"one log imported twice", []*schemas.Run{importOf(run, "a"), importOf(run, "bb")}, 3, "run bb repeats measurements of run a"},
		{"the baseline among the candidates", []*schemas.Run{base, run}, 3, "on both sides"},
	} {
		got := compare([]*schemas.Run{base}, c.candidate)
		if count := got.Groups[0].Keys[0].Candidate.Count; count != c.samples {
			t.Errorf("%s: %d samples, want %d", c.name, count, c.samples)
		}
		if text := strings.Join(got.Warnings, "\n"); !strings.Contains(text, c.warning) || c.warning == "" && text != "" {
			t.Errorf("%s: the warnings are %q", c.name, text)
		}
	}
}

func TestUncheckedDataIsNamedAndShowsNoImprovement(t *testing.T) {
	for slowdown, want := range map[float64]schemas.RunStatus{0: schemas.RunPassed, -0.9: schemas.RunInconclusive, 0.5: schemas.RunFailed} {
		m := newModel(7)
		candidate := m.run(slowdown)
		candidate[0].Cases[0].Checks = []schemas.Check{{Name: schemas.CheckData, Status: schemas.NotChecked}}
		got := compare(m.run(0), candidate)
		if got.Status != want || !slices.Contains(got.Warnings, "the data was not checked in 1 case of the candidate") {
			t.Errorf("%v: got %s, %q", slowdown, got.Status, got.Warnings)
		}
	}
}

func TestUnitsGiveOneSampleACycleAndASlowOneIsFound(t *testing.T) {
	m := newModel(8)
	eachNode := func(prefix string, lastSlowdown float64) []*schemas.Run {
		run := m.run(0)[0]
		run.Cases = nil
		run.Stages = []schemas.Stage{{Name: "alone", Kind: schemas.KindCollective, Scope: schemas.ScopeNode}}
		for i, slowdown := range []float64{0, 0, 0, lastSlowdown} {
			c := m.run(slowdown)[0].Cases[0]
			c.Nodes = []string{fmt.Sprint(prefix, i+1)}
			run.Cases = append(run.Cases, c)
			run.Stages[0].Units = append(run.Stages[0].Units, schemas.Unit{Nodes: c.Nodes})
		}
		return []*schemas.Run{run}
	}
	got := compare(eachNode("old", 0), eachNode("n", 0.2))
	if len(got.Groups) != 1 || got.Groups[0].Regressions < 22 || got.Groups[0].Keys[0].Candidate.Count != m.repeats {
		t.Errorf("got %s with the groups %+v", got.Status, got.Groups)
	}
	if !strings.Contains(strings.Join(got.Warnings, "\n"), "the candidate is slowest on n4") {
		t.Errorf("the warnings are %q", got.Warnings)
	}
}

func TestASoakGivesOneSampleHoweverManyGroupsItHas(t *testing.T) {
	run := newModel(9).run(0)[0]
	for i := range run.Cases {
		run.Cases[i].Metrics.Soak = &schemas.Soak{}
	}
	if count := compare(newModel(10).run(0), []*schemas.Run{run}).Groups[0].Keys[0].Candidate.Count; count != 1 {
		t.Errorf("%d samples", count)
	}
}

func TestASoakDoesNotKeepTwoAcceptancesFromBeingCompared(t *testing.T) {
	acceptance := func(seed uint64, slowdown float64) []*schemas.Run {
		m := newModel(seed)
		run := m.run(slowdown)[0]
		soak := m.run(0)[0].Cases[0]
		soak.Stage = "soak"
		soak.Metrics.Soak = &schemas.Soak{}
		for i := range run.Cases {
			run.Cases[i].Stage = "whole"
		}
		run.Cases = append(run.Cases, soak)
		for _, name := range []string{"whole", "soak"} {
			run.Stages = append(run.Stages, schemas.Stage{
				Name: name, Kind: schemas.KindCollective, Scope: schemas.ScopeCluster, Status: schemas.StagePassed,
				StageResult: schemas.StageResult{Topology: run.Topology},
			})
		}
		return []*schemas.Run{run}
	}
	same := compare(acceptance(11, 0), acceptance(12, 0))
	if same.Total().Inconclusive != 0 || !strings.Contains(strings.Join(same.Warnings, "\n"), "soaks are not compared") {
		t.Errorf("got %s for %q, with the warnings %q", same.Status, same.Reasons, same.Warnings)
	}
	if slower := compare(acceptance(11, 0), acceptance(12, 0.2)); slower.Status != schemas.RunFailed {
		t.Errorf("a slowdown gives %s for %q", slower.Status, slower.Reasons)
	}
}

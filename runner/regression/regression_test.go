package regression

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/schemas"
)

var trials = flag.Int("trials", 100, "comparisons in each simulation")

const defaultRepeats = 12

// A model makes runs of 5 collectives, 20 sizes from 4 KiB and 2 placements: 200 keys.
type model struct {
	random                 *rand.Rand
	repeats                int
	smallNoise, largeNoise float64
}

func newModel(seed uint64) model {
	return model{rand.New(rand.NewPCG(seed, 0)), defaultRepeats, 0.10, 0.01}
}

// run has the first collective's large sizes take so much longer.
func (m model) run(slowdown float64) []*schemas.Run {
	run := &schemas.Run{RunID: "simulated", Topology: schemas.Topology{NumRanks: 16, RanksPerNode: 8, RequiredNodes: 2}}
	for collective := range 5 {
		c := schemas.Case{Resolved: schemas.Resolved{Collective: schemas.CollectiveName(fmt.Sprint("collective ", collective))}, Status: schemas.CasePassed}
		for cycle := range m.repeats {
			for key := range 40 {
				size := schemas.Size(4096) << (key / 2)
				time, noise := 20+float64(size)/1e5, m.smallNoise
				if size > 1<<20 {
					if noise = m.largeNoise; collective == 0 {
						time *= 1 + slowdown
					}
				}
				c.Metrics.Rows = append(c.Metrics.Rows, schemas.Row{
					NumCycle: cycle, RequestedSize: size, Size: size, InPlace: key % 2, Time: time * (1 + noise*m.random.NormFloat64()),
				})
			}
		}
		run.Cases = append(run.Cases, c)
	}
	return []*schemas.Run{run}
}

func compare(baseline, candidate []*schemas.Run) *schemas.Comparison {
	return Compare(baseline, candidate, schemas.DefaultSensitivity())
}

// An alarm is anything but a pass with every key unchanged.
func TestEqualSidesRarelyRaiseAnAlarm(t *testing.T) {
	t.Parallel()
	m, alarms := newModel(1), 0
	statuses := map[schemas.RunStatus]int{}
	for range *trials {
		c := compare(m.run(0), m.run(0))
		statuses[c.Status]++
		if c.Status != schemas.RunPassed || slices.ContainsFunc(c.Groups, func(g schemas.ComparedGroup) bool { return g.Improvements > 0 }) {
			alarms++
		}
	}
	t.Logf("%d alarms in %d trials: %v", alarms, *trials, statuses)
	if alarms*100 > *trials {
		t.Fail()
	}
}

func TestASlowdownOfFivePercentIsCaught(t *testing.T) {
	t.Parallel()
	m, caught, keys := newModel(2), 0, 0
	for range *trials {
		c := compare(m.run(0), m.run(0.05))
		if keys += c.Groups[0].Regressions; c.Status == schemas.RunFailed && c.Groups[0].Regressions > 0 {
			caught++
		}
	}
	t.Logf("caught in %d of %d trials, with %.2f of the 22 slow keys", caught, *trials, float64(keys)/float64(*trials))
	if caught*100 < *trials*95 {
		t.Fail()
	}
}

func TestWhatWasNotShownIsNeverGreen(t *testing.T) {
	for _, c := range []struct {
		name   string
		model  func(*model)
		change func(*schemas.Run)
		reason string
	}{
		{name: "few samples", model: func(m *model) { m.repeats = 8 }, reason: "each side needs 9"},
		{name: "noise", model: func(m *model) { m.largeNoise = 0.1 }, reason: "noise hides"},
		{name: "a missing case", change: func(r *schemas.Run) { r.Cases = r.Cases[1:] }, reason: "the candidate lacks 40 keys"},
		{name: "a new size", change: func(r *schemas.Run) { r.Cases[0].Metrics.Rows[0].RequestedSize++ }, reason: "the baseline lacks 1 key"},
		{name: "no case", change: func(r *schemas.Run) { r.Cases = nil }, reason: "no key in common"},
		{name: "topology", change: func(r *schemas.Run) { r.Topology.RequiredNodes = 4 }, reason: "another topology"},
		{name: "no topology", change: func(r *schemas.Run) { r.Topology = schemas.Topology{} }, reason: "records no topology"},
		{name: "an error", change: func(r *schemas.Run) { r.Error = "mpirun failed" }, reason: "had an error"},
		{name: "wrong data", change: func(r *schemas.Run) { r.Cases[1].Status = schemas.CaseFailed }, reason: "1 case of the candidate failed"},
	} {
		m := newModel(3)
		if c.model != nil {
			c.model(&m)
		}
		candidate := m.run(0)
		if c.change != nil {
			c.change(candidate[0])
		}
		got := compare(m.run(0), candidate)
		if got.Status != schemas.RunInconclusive || !strings.Contains(strings.Join(got.Reasons, "\n"), c.reason) {
			t.Errorf("%s: %s, %q", c.name, got.Status, got.Reasons)
		}
	}
}

func TestAnotherTopologyShowsDifferencesWithoutBlame(t *testing.T) {
	m := newModel(4)
	candidate := m.run(0.5)
	candidate[0].Topology.NumRanks = 32
	if got := compare(m.run(0), candidate); got.Status != schemas.RunInconclusive || got.Groups[0].Regressions != 22 {
		t.Errorf("%s with %d regressions", got.Status, got.Groups[0].Regressions)
	}
}

func TestTheSizeOfTheEffectCounts(t *testing.T) {
	m := newModel(5)
	m.largeNoise, m.smallNoise = 0.001, 0.001
	for slowdown, want := range map[float64]schemas.KeyVerdict{0.02: schemas.Unchanged, 0.04: schemas.Regression, -0.04: schemas.Improvement} {
		key := compare(m.run(0), m.run(slowdown)).Groups[0].Keys[39]
		if key.Verdict != want || math.Abs(*key.Change-slowdown) > 0.002 || *key.Low > *key.Change || *key.High < *key.Change {
			t.Errorf("%v is %s, by %v (%v to %v)", slowdown, key.Verdict, *key.Change, *key.Low, *key.High)
		}
	}
}

func TestRunsAndRepeatedCasesArePooledButGroupsAreNot(t *testing.T) {
	rows := []schemas.Row{{Size: 8, RequestedSize: 8, Time: 1, Group: new(0)}, {Size: 8, RequestedSize: 8, Time: 3, Group: new(1)}, {RequestedSize: 1, Time: 1}}
	run := &schemas.Run{Cases: []schemas.Case{{Key: "k", Metrics: schemas.Metrics{Rows: rows}}, {Key: "k again", Metrics: schemas.Metrics{Rows: rows}}}}
	later := *run
	later.StartedAt = run.StartedAt.Add(1)
	last := *run
	last.StartedAt = run.StartedAt.Add(2)
	groups := compare([]*schemas.Run{run, &later}, []*schemas.Run{&last}).Groups
	if len(groups) != 1 || len(groups[0].Keys) != 1 || groups[0].Keys[0].Baseline != (schemas.Samples{Count: 4, MedianUS: 3}) {
		t.Errorf("got %+v", groups)
	}
}

// The figures are from the published tables of U, for 5% on one side.
func TestTheIntervalHasTheTabulatedWidth(t *testing.T) {
	for sizes, want := range map[[2]int]int{{5, 5}: 4, {8, 10}: 20, {12, 12}: 42, {20, 20}: 138, {30, 30}: 338} {
		if got := criticalPairs(sizes[0], sizes[1]); got != want {
			t.Errorf("%v: got %d, want %d", sizes, got, want)
		}
	}
}

func TestSwappingTheSidesNeverBlamesBoth(t *testing.T) {
	// Few values, so that there are ties, as in figures that another tool has rounded.
	times := rapid.SliceOfN(rapid.SampledFrom([]float64{1, 1.01, 1.2, 2, 1e9}), 1, 30)
	rapid.Check(t, func(t *rapid.T) {
		a, b := times.Draw(t, "a"), times.Draw(t, "b")
		j := judge{schemas.DefaultSensitivity(), 1, trimmer{}}
		forth, back := j.key(schemas.RowKey{RequestedSize: 1 << 30}, a, b), j.key(schemas.RowKey{RequestedSize: 1 << 30}, b, a)
		if forth.Verdict == back.Verdict && (forth.Verdict == schemas.Regression || forth.Verdict == schemas.Improvement) {
			t.Fatalf("both are a %s", forth.Verdict)
		}
		if same := j.key(schemas.RowKey{}, a, a); same.Verdict == schemas.Regression || same.Verdict == schemas.Improvement {
			t.Fatalf("a side is a %s on itself", same.Verdict)
		}
	})
}

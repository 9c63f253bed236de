package verdict

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"muster/schemas"
)

// A trial is an all_gather on 24 ranks, where no size stays as requested, with rows that pass.
type trial struct {
	Criteria
	rows []schemas.Row
}

const small, large = 1 << 20, 2 << 20

func newTrial(profile schemas.Profile) *trial {
	t := &trial{Criteria: Criteria{
		Case:     schemas.Resolved{Collective: "all_gather_perf", DataType: schemas.Float, StartSize: small, EndSize: large, StepFactor: 2},
		Topology: schemas.Topology{NumRanks: 24},
		Validation: schemas.ValidationConfig{Profile: profile, Tolerance: 0.05, Placement: schemas.PlacementAuto, Thresholds: schemas.Thresholds{
			"all_gather": {BusBW: map[schemas.Size]float64{small: 100, large: 100}, LatencyUS: map[schemas.Size]float64{}},
		}},
	}}
	for i := range 4 {
		row := schemas.Row{Name: "AllGather", Type: schemas.Float, Ranks: 24, RequestedSize: small << (i / 2), InPlace: i % 2, Wrong: new(int64)}
		row.Size, _ = schemas.AllGather.Extent(row.RequestedSize, schemas.Float, 24)
		t.rows = append(t.rows, row)
		t.setBusBW(i, 200)
	}
	return t
}

func (t *trial) setBusBW(i int, busBW float64) {
	row := &t.rows[i]
	row.BusBW, row.AlgBW = busBW, busBW*24/23
	row.Time = float64(row.Size) / row.AlgBW / 1e3
}

func (t *trial) limits() schemas.Limits { return t.Validation.Thresholds["all_gather"] }

func failures(checks []schemas.Check) (names []schemas.CheckName) {
	for _, check := range checks {
		if check.Status == schemas.Failed {
			names = append(names, check.Name)
		}
	}
	return names
}

func TestVerdicts(t *testing.T) {
	const none, smoke, gated, strict = schemas.ProfileNone, schemas.ProfileSmoke, schemas.ProfileThresholds, schemas.ProfileStrict
	for name, test := range map[string]struct {
		profile schemas.Profile
		change  func(*trial)
		fails   schemas.CheckName
	}{
		// These pass in CVS.
		"an empty result":                   {none, func(t *trial) { t.rows = nil }, schemas.CheckResults},
		"a limit on a size never measured":  {gated, func(t *trial) { t.limits().BusBW[4<<20] = 1 }, schemas.CheckBusBW},
		"a missed limit on a rounded size":  {gated, func(t *trial) { t.setBusBW(3, 94.9) }, schemas.CheckBusBW},
		"a wrong count that is null":        {smoke, func(t *trial) { t.rows[1].Wrong = nil }, schemas.CheckData},
		"a wrong count of a million":        {smoke, func(t *trial) { *t.rows[0].Wrong = 1e6 }, schemas.CheckData},
		"wrong data under profile none":     {none, func(t *trial) { *t.rows[2].Wrong = 1 }, schemas.CheckData},
		"a limit that is not a number":      {gated, func(t *trial) { t.limits().BusBW[small] = math.NaN() }, schemas.CheckBusBW},
		"a negative limit":                  {gated, func(t *trial) { t.limits().BusBW[small] = -1 }, schemas.CheckBusBW},
		"rows of another collective":        {none, func(t *trial) { t.rows[0].Name = "AllReduce" }, schemas.CheckResults},
		"rows of another count of ranks":    {none, func(t *trial) { t.rows[0].Ranks = 8 }, schemas.CheckResults},
		"a missing row":                     {none, func(t *trial) { t.rows = t.rows[1:] }, schemas.CheckResults},
		"a row twice":                       {none, func(t *trial) { t.rows = append(t.rows, t.rows[0]) }, schemas.CheckResults},
		"a time of zero":                    {smoke, func(t *trial) { t.rows[0].Time = 0 }, schemas.CheckSanity},
		"a bandwidth that is not a number":  {smoke, func(t *trial) { t.rows[0].BusBW = math.NaN() }, schemas.CheckSanity},
		"a latency over its limit":          {gated, func(t *trial) { t.limits().LatencyUS[small] = t.rows[1].Time / 1.06 }, schemas.CheckLatency},
		"a dip in bandwidth":                {strict, func(t *trial) { t.setBusBW(3, 189) }, schemas.CheckBWDip},
		"a dip in time":                     {strict, func(t *trial) { t.setBusBW(3, 430) }, schemas.CheckLatencyDip},
		"slow out of place, both judged":    {gated, func(t *trial) { t.setBusBW(0, 1); t.Validation.Placement = schemas.PlacementBoth }, schemas.CheckBusBW},
		"slow out of place, not judged":     {gated, func(t *trial) { t.setBusBW(0, 1) }, ""},
		"a dip under profile thresholds":    {gated, func(t *trial) { t.setBusBW(3, 189) }, ""},
		"a miss of exactly the tolerance":   {gated, func(t *trial) { t.setBusBW(3, 95) }, ""},
		"a latency within the tolerance":    {gated, func(t *trial) { t.limits().LatencyUS[small] = t.rows[1].Time / 1.04 }, ""},
		"a limit near the smallest float":   {gated, func(t *trial) { t.limits().BusBW[small] = 1e-320 }, ""},
		"nothing wrong under every profile": {strict, func(*trial) {}, ""},
	} {
		trial := newTrial(test.profile)
		test.change(trial)
		checks := trial.Judge(trial.rows)
		if got := failures(checks); (test.fails == "") != (len(got) == 0) || test.fails != "" && !slices.Equal(got, []schemas.CheckName{test.fails}) {
			t.Errorf("%s: %v failed, want %q", name, got, test.fails)
		}
		if _, err := json.Marshal(checks); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAllToAllIsJudgedOutOfPlace(t *testing.T) {
	s := newTrial(schemas.ProfileThresholds).Criteria
	s.Case.Collective, s.Validation.Thresholds["alltoallv"] = "alltoallv_perf", s.Validation.Thresholds["all_gather"]
	if gates := s.Gates(); len(gates) != 2 || *gates[0].InPlace != 0 {
		t.Errorf("got %+v", gates)
	}
}

func TestEveryGroupOfASplitMustPass(t *testing.T) {
	for slow, want := range map[string]schemas.CheckName{"no group": "", "second group": schemas.CheckBusBW, "missing group": schemas.CheckResults} {
		whole, other := newTrial(schemas.ProfileThresholds), newTrial(schemas.ProfileThresholds)
		whole.Case.Split, whole.Topology = schemas.SplitNode, schemas.Topology{NumRanks: 48, RanksPerNode: 24}
		for i := range whole.rows {
			whole.rows[i].Group, other.rows[i].Group = new(0), new(1)
		}
		switch want {
		case schemas.CheckBusBW:
			other.setBusBW(1, 50)
		case schemas.CheckResults:
			other.rows = nil
		}
		checks := whole.Judge(append(whole.rows, other.rows...))
		i := slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Status == schemas.Failed })
		if (i < 0) != (want == "") || i >= 0 && (checks[i].Name != want || want == schemas.CheckBusBW && *checks[i].Group != 1) {
			t.Errorf("%s: got %+v", slow, checks)
		}
	}
}

func TestTheWorstCycleCounts(t *testing.T) {
	var checks []schemas.Check
	for cycle, busBW := range []float64{150, 90, 50, 300} {
		trial := newTrial(schemas.ProfileThresholds)
		trial.setBusBW(3, busBW)
		trial.rows[3].NumCycle = cycle
		checks = Worst(checks, trial.Judge(trial.rows))
	}
	want := schemas.Validation{Parse: "passed", Schema: "passed", ThresholdsBusBW: "failed", BWDip: "skipped", LatDip: "skipped"}
	if last := checks[len(checks)-1]; len(checks) != 5 || *last.Cycle != 2 || *last.Margin != -0.5 || Validation(checks) != want {
		t.Errorf("got %+v", checks)
	}
}

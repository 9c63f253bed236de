package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"muster/schemas"
)

// A metric is a figure of a row that a gate can bound.
type metric struct {
	unit string
	of   func(schemas.Row) float64
}

var (
	busBandwidth = metric{"GB/s", func(row schemas.Row) float64 { return row.BusBW }}
	callTime     = metric{"us", func(row schemas.Row) float64 { return row.Time }}
)

// placements lists the values of inPlace that gates apply to. Where the data cannot be checked in
// place, nothing shows that those calls did the work, so they never meet a limit by themselves.
func (s Criteria) placements() []int {
	placement := s.Validation.Placement
	checkable := s.Case.Collective.Collective().CheckableInPlace()
	switch {
	case placement == schemas.PlacementBoth, placement == schemas.PlacementInPlace && !checkable:
		return []int{0, 1}
	case placement == schemas.PlacementOutOfPlace, !checkable:
		return []int{0}
	default:
		return []int{1}
	}
}

// Gates lists the checks that thresholds add to the case, not yet measured.
func (s Criteria) Gates() []schemas.Check {
	gates := s.gates(nil)
	for i := range gates {
		gates[i].Status, gates[i].Reason = schemas.NotChecked, ""
	}
	return gates
}

func (s Criteria) gates(rows []schemas.Row) (checks []schemas.Check) {
	if !s.Validation.Profile.Gated() {
		return nil
	}
	byKey := map[schemas.RowKey]*schemas.Row{}
	for i, row := range rows {
		byKey[row.Key()] = &rows[i]
	}
	limited := schemas.LimitedCase{Resolved: s.Case, Ranks: cmp.Or(s.unitRanks, s.Topology.NumRanks)}
	limits, _ := s.Validation.Thresholds.Pick(limited)
	if s.Validation.Thresholds.OnlyForOtherRanks(limited) {
		// A unit can have a size that was not planned, when an earlier stage has excluded nodes.
		reason := fmt.Sprintf("the thresholds have no limit for a unit of %d ranks", limited.Ranks)
		return []schemas.Check{{Name: schemas.CheckBusBW, Status: schemas.NotChecked, InPlace: &s.placements()[0], Reason: reason}}
	}
	gated := slices.Sorted(maps.Keys(limits.BusBW))
	for _, inPlace := range s.placements() {
		gate := func(name schemas.CheckName, m metric, size schemas.Size, limit *float64) {
			key := schemas.RowKey{RequestedSize: size, InPlace: inPlace}
			checks = append(checks, s.gate(name, m, key, limit, byKey[key]))
		}
		for _, size := range gated {
			gate(schemas.CheckBusBW, busBandwidth, size, new(limits.BusBW[size]))
		}
		for _, size := range slices.Sorted(maps.Keys(limits.LatencyUS)) {
			gate(schemas.CheckLatency, callTime, size, new(limits.LatencyUS[size]))
		}
		for i := 1; i < len(gated) && s.Validation.Profile == schemas.ProfileStrict; i++ {
			var bandwidth, time *float64
			before := byKey[schemas.RowKey{RequestedSize: gated[i-1], InPlace: inPlace}]
			if before != nil {
				bandwidth, time = new(before.BusBW), new(before.Time)
			}
			gate(schemas.CheckBWDip, busBandwidth, gated[i], bandwidth)
			gate(schemas.CheckLatencyDip, callTime, gated[i], time)
		}
	}
	return checks
}

// gate holds a row to a limit: an upper one for latency, else a lower one.
func (s Criteria) gate(name schemas.CheckName, m metric, key schemas.RowKey, limit *float64, row *schemas.Row) schemas.Check {
	tolerance := s.Validation.Tolerance
	check := schemas.Check{Name: name, Status: schemas.Failed, RequestedSize: key.RequestedSize, InPlace: &key.InPlace, Unit: m.unit}
	if limit != nil && (!positive(*limit) || !(tolerance >= 0 && tolerance < 1)) {
		check.Reason = fmt.Sprintf("%v has a limit of %g with a tolerance of %g, which no measurement could miss", rowName(key), *limit, tolerance)
		return check
	}
	check.Limit, check.Tolerance = limit, &tolerance
	if row == nil || limit == nil || m.of(*row) < 0 || math.IsNaN(m.of(*row)) || math.IsInf(m.of(*row), 0) {
		check.Reason = fmt.Sprintf("%v, or the gated size before it, was not measured", rowName(key))
		return check
	}

	if s.Case.CPUTime && m.unit == callTime.unit {
		check.Reason = fmt.Sprintf("the time at %v is only what the CPU took to launch a call", rowName(key))
		return check
	}

	measured := m.of(*row)
	margin, met, relation := measured / *limit - 1, measured >= *limit*(1-tolerance), "below"
	if name == schemas.CheckLatency {
		margin, met, relation = -margin, measured <= *limit*(1+tolerance), "above"
	}
	// A limit near the smallest float would give a margin that JSON cannot hold.
	margin = max(-math.MaxFloat32, min(margin, math.MaxFloat32))
	check.Cycle, check.Measured, check.Margin = new(row.NumCycle), &measured, &margin
	if met {
		check.Status = schemas.Passed
		return check
	}
	against := "the limit of"
	if name == schemas.CheckBWDip || name == schemas.CheckLatencyDip {
		against = "the previous gated size's"
	}
	check.Reason = fmt.Sprintf("%.4g %s at %v in cycle %d is %.1f%% %s %s %.4g, with %.4g%% tolerated",
		measured, m.unit, rowName(key), row.NumCycle, -100*margin, relation, against, *limit, 100*tolerance)
	if m.unit == busBandwidth.unit && s.Case.Collective.Collective().BusFactor(s.Topology.NumRanks) == 0 {
		check.Reason += "; on one rank this collective's bus bandwidth is 0 by definition"
	}
	return check
}

package regression

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// A measurement is one case of one run.
type measurement struct {
	schemas.Case
	run *schemas.Run
	// group names the cases that this one is pooled and compared with.
	group  string
	origin origin
}

func measurementsOf(run *schemas.Run) []measurement {
	var all []measurement
	for _, view := range verdict.PoolableStages(run) {
		unitStarts := map[string]time.Time{}
		for _, unit := range view.Units {
			unitStarts[strings.Join(unit.Nodes, ",")] = unit.StartedAt
		}
		for _, c := range view.Cases {
			started := cmp.Or(unitStarts[strings.Join(c.Nodes, ",")], view.StartedAt)
			if len(view.Units) == 1 {
				started = cmp.Or(view.Units[0].StartedAt, view.StartedAt)
			}
			all = append(all, measurement{Case: c, run: run, group: groupOf(run, view, c), origin: originOf(run, c, started)})
		}
	}
	return all
}

// groupOf keeps stages apart, and units too, since pooling them would hide one that has become slow.
func groupOf(run *schemas.Run, view schemas.StageView, c schemas.Case) string {
	group := c.Resolved.Key()
	if len(view.Units) > 1 {
		group += " on " + strings.Join(c.Nodes, ",")
	}
	if len(run.Stages) > 1 {
		group = view.Name + ": " + group
	}
	return group
}

// samples holds one side's times by group and row.
type samples struct {
	// groups are in the order of the cases.
	groups []string
	times  map[string]map[schemas.RowKey][]float64
}

// gather takes one time from each cycle of each measurement.
func gather(measurements []measurement) samples {
	s := samples{times: map[string]map[schemas.RowKey][]float64{}}
	for _, m := range measurements {
		if s.times[m.group] == nil {
			s.groups = append(s.groups, m.group)
			s.times[m.group] = map[schemas.RowKey][]float64{}
		}
		for at, times := range cycleTimes(m.Metrics.Rows) {
			s.times[m.group][at] = append(s.times[m.group][at], times...)
		}
	}
	return s
}

// cycleTimes gives each cycle the time of its slowest group, since a split's groups
// run at once and are not independent samples. A row that moved no data is left out.
func cycleTimes(rows []schemas.Row) map[schemas.RowKey][]float64 {
	rows = slices.SortedStableFunc(slices.Values(rows), func(a, b schemas.Row) int { return a.NumCycle - b.NumCycle })
	times := map[schemas.RowKey][]float64{}
	lastCycle := map[schemas.RowKey]int{}
	for _, row := range rows {
		if row.Size == 0 || !(row.Time > 0) || math.IsInf(row.Time, 0) {
			continue
		}
		at := row.Key()
		last := len(times[at]) - 1
		if last >= 0 && lastCycle[at] == row.NumCycle {
			times[at][last] = max(times[at][last], row.Time)
			continue
		}
		times[at] = append(times[at], row.Time)
		lastCycle[at] = row.NumCycle
	}
	return times
}

func dataWasChecked(c schemas.Case) bool {
	return !slices.ContainsFunc(c.Checks, func(check schemas.Check) bool {
		return check.Name == schemas.CheckData && check.Status == schemas.NotChecked
	})
}

// uncheckedData warns of a side whose outputs were not all compared with the right result.
func uncheckedData(side schemas.Side, measurements []measurement) []string {
	unchecked := 0
	for _, m := range measurements {
		if len(m.Metrics.Rows) > 0 && !dataWasChecked(m.Case) {
			unchecked++
		}
	}
	if unchecked == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the data was not checked in %s of the %s", words.Count(unchecked, "case"), side)}
}

// uncheckedImprovements doubts a candidate that is faster with unchecked data, as a library that does no work would be.
func uncheckedImprovements(groups []schemas.ComparedGroup, candidate []measurement) []string {
	unchecked := map[string]bool{}
	for _, m := range candidate {
		unchecked[m.group] = unchecked[m.group] || !dataWasChecked(m.Case)
	}
	keys := 0
	for _, group := range groups {
		if unchecked[group.Name] {
			keys += group.Improvements
		}
	}
	if keys == 0 {
		return nil
	}
	const format = "the candidate is faster for %s whose data was not checked, so it may have skipped work; measure it with the data check on"
	return []string{fmt.Sprintf(format, words.Count(keys, "key"))}
}

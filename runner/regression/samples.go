package regression

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"muster/runner/internal/stats"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// A measurement is one case of one run, on all of a stage's units of one size.
type measurement struct {
	run *schemas.Run
	// group names the measurements that this one is pooled and compared with.
	group string
	units []unitCase
}

// A unitCase is a case as one unit ran it.
type unitCase struct {
	schemas.Case
	origin origin
}

// severalStages reports whether stages must be matched by name. Runs of one stage compare whatever it is called.
func severalStages(baseline, candidate []*schemas.Run) bool {
	return slices.ContainsFunc(slices.Concat(baseline, candidate), func(run *schemas.Run) bool { return len(run.Stages) > 1 })
}

func measurementsOf(run *schemas.Run, byStage bool) []measurement {
	var all []measurement
	for _, view := range verdict.PoolableStages(run) {
		unitStarts := map[string]time.Time{}
		for _, unit := range view.Units {
			unitStarts[strings.Join(unit.Nodes, ",")] = unit.StartedAt
		}
		// A unit may run one case several times, and each time is a measurement of its own.
		repeats := map[[2]string]int{}
		places := map[string][]int{}
		for _, c := range view.Cases {
			nodes := strings.Join(c.Nodes, ",")
			started := cmp.Or(unitStarts[nodes], view.StartedAt)
			if len(view.Units) == 1 {
				started = cmp.Or(view.Units[0].StartedAt, view.StartedAt)
			}
			group := groupOf(view, c, byStage)
			repeat := repeats[[2]string{group, nodes}]
			repeats[[2]string{group, nodes}]++
			if repeat == len(places[group]) {
				places[group] = append(places[group], len(all))
				all = append(all, measurement{run: run, group: group})
			}
			m := &all[places[group][repeat]]
			m.units = append(m.units, unitCase{Case: c, origin: originOf(run, c, started)})
		}
	}
	return all
}

// groupOf joins cases by stage, key, and the scope and size of their unit. It does not go by a
// unit's nodes, since pairs change with every resume, and nodes with every repair.
func groupOf(view schemas.StageView, c schemas.Case, byStage bool) string {
	group := c.Resolved.Key()
	if view.Scope != schemas.ScopeCluster && view.Scope != "" {
		group += fmt.Sprintf(" (slowest %s of %s)", view.Scope, words.Count(view.TopologyOf(c).NumRanks, "rank"))
	}
	if byStage {
		group = view.Name + ": " + group
	}
	return group
}

// rows lists the rows of all units. Those of a soak are each the worst of their own cycles, and so count as one cycle.
func (m measurement) rows() []schemas.Row {
	var rows []schemas.Row
	for _, unit := range m.units {
		for _, row := range unit.Metrics.Rows {
			if unit.Metrics.Soak != nil {
				row.NumCycle = 0
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (m measurement) isSoak() bool {
	return m.units[0].Metrics.Soak != nil
}

// withoutSoaks leaves out the soaks of a run that has stages with cycles too, and counts them. A soak gives one
// sample, which can never decide, so it would make every comparison of two whole acceptances inconclusive.
func withoutSoaks(all []measurement) (kept []measurement, soaks int) {
	hasCycles := map[*schemas.Run]bool{}
	for _, m := range all {
		if len(m.run.Stages) > 1 && !m.isSoak() {
			hasCycles[m.run] = true
		}
	}
	kept = slices.DeleteFunc(slices.Clone(all), func(m measurement) bool { return m.isSoak() && hasCycles[m.run] })
	return kept, len(all) - len(kept)
}

func leftOutSoaks(soaks int) (warnings []string) {
	if soaks == 0 {
		return nil
	}
	return []string{"the times of soaks are not compared, since each keeps only its worst cycle; those of the other stages are"}
}

// slowestUnits names, for each group that has regressed and has several units, the unit to look at first.
func slowestUnits(groups []schemas.ComparedGroup, candidate []measurement) (warnings []string) {
	for _, group := range groups {
		regressed := slices.IndexFunc(group.Keys, func(key schemas.ComparedKey) bool { return key.Verdict == schemas.Regression })
		if regressed < 0 {
			continue
		}
		at := schemas.RowKey{RequestedSize: group.Keys[regressed].RequestedSize, InPlace: group.Keys[regressed].InPlace}
		var nodes []string
		longest := 0.0
		for _, m := range candidate {
			if m.group != group.Name || len(m.units) == 1 {
				continue
			}
			for _, unit := range m.units {
				times := cycleTimes(unit.Metrics.Rows)[at]
				if len(times) > 0 && stats.Median(times) > longest {
					longest = stats.Median(times)
					nodes = unit.Nodes
				}
			}
		}
		if nodes != nil {
			warnings = append(warnings, fmt.Sprintf("%s: the candidate is slowest on %s", group.Name, words.Nodes(nodes)))
		}
	}
	return warnings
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
		for at, times := range cycleTimes(m.rows()) {
			s.times[m.group][at] = append(s.times[m.group][at], times...)
		}
	}
	return s
}

// cycleTimes gives each cycle the time of its slowest unit or group. Those run at once, over the same
// network, so they are not independent samples, and a median over them would hide one slow node.
// A row that moved no data is left out.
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
		for _, unit := range m.units {
			if len(unit.Metrics.Rows) > 0 && !dataWasChecked(unit.Case) {
				unchecked++
			}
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
		for _, unit := range m.units {
			unchecked[m.group] = unchecked[m.group] || !dataWasChecked(unit.Case)
		}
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

package regression

import (
	"cmp"
	"math"
	"slices"

	"muster/schemas"
)

// A point is a size and a placement; with a group it makes a key.
type point struct {
	size    schemas.Size
	inPlace int
}

func (p point) compare(other point) int {
	return cmp.Or(cmp.Compare(p.size, other.size), p.inPlace-other.inPlace)
}

// samples holds one side's times by group and point.
type samples struct {
	// groups are in the order of the cases.
	groups []string
	times  map[string]map[point][]float64
}

// gather takes one time from each cycle of each case. Cases with the same parameters are pooled.
func gather(runs []*schemas.Run) samples {
	s := samples{times: map[string]map[point][]float64{}}
	for _, run := range runs {
		for _, c := range run.Cases {
			group := c.Resolved.Key()
			if s.times[group] == nil {
				s.groups, s.times[group] = append(s.groups, group), map[point][]float64{}
			}
			for at, times := range cycleTimes(c.Metrics.Rows) {
				s.times[group][at] = append(s.times[group][at], times...)
			}
		}
	}
	return s
}

// cycleTimes gives a cycle the time of its slowest group, since a split's groups
// run at once and are no samples of their own. A row without data times nothing.
func cycleTimes(rows []schemas.Row) map[point][]float64 {
	rows = slices.SortedStableFunc(slices.Values(rows), func(a, b schemas.Row) int { return a.NumCycle - b.NumCycle })
	times, lastCycle := map[point][]float64{}, map[point]int{}
	for _, row := range rows {
		at := point{row.RequestedSize, row.InPlace}
		switch last := len(times[at]) - 1; {
		case row.Size == 0 || !(row.Time > 0) || math.IsInf(row.Time, 0):
		case last >= 0 && lastCycle[at] == row.NumCycle:
			times[at][last] = max(times[at][last], row.Time)
		default:
			times[at], lastCycle[at] = append(times[at], row.Time), row.NumCycle
		}
	}
	return times
}

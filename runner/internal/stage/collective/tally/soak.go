package tally

import (
	"maps"
	"math"
	"slices"
	"time"

	"muster/schemas"
)

const (
	maxPoints   = 256
	maxFailures = 50
	// Each bucket of a histogram is this much wider than the one before.
	bucketRatio = 1.005
)

// A Soak sums up any count of cycles of one case.
type Soak struct {
	// Largest and InPlace are the size and the placement that the series follows.
	Largest schemas.Size
	InPlace int

	sizes            map[key]*soakSize
	cycles, failures int
	counts           schemas.CallCounts
	failed           []schemas.SoakFailure
	series           []schemas.SoakPoint
	// Each point of the series stands for span cycles.
	span int
}

type soakSize struct {
	worst, fastest, slowest schemas.Row
	// times is a histogram, bounded by the range of the times rather than their count.
	times map[int]int
	count int
}

// Add takes in a cycle's rows, and what was wrong with it, if anything.
func (s *Soak) Add(rows []schemas.Row, elapsed time.Duration, problem string) {
	cycle := s.cycles
	s.cycles++
	if problem != "" {
		s.failures++
		if len(s.failed) < maxFailures {
			at := time.Now().UTC().Truncate(time.Millisecond)
			s.failed = append(s.failed, schemas.SoakFailure{Cycle: cycle, ElapsedSeconds: elapsed.Seconds(), Error: problem, At: at})
		}
	}
	if s.sizes == nil {
		s.sizes = map[key]*soakSize{}
	}
	point := schemas.SoakPoint{Cycle: cycle, ElapsedSeconds: elapsed.Seconds()}
	for _, row := range rows {
		k := keyOfRow(row)
		if s.sizes[k] == nil {
			s.sizes[k] = &soakSize{worst: row, fastest: row, slowest: row, times: map[int]int{}}
		}
		s.sizes[k].add(row)
		s.counts.AddCalls(row.CallCounts)
		if k.RequestedSize == s.Largest && k.InPlace == s.InPlace && row.Time > point.TimeUS {
			point.TimeUS, point.BusBW = row.Time, row.BusBW
		}
	}
	if point.TimeUS > 0 {
		s.plot(point)
	}
}

func corrupt(row schemas.Row) bool { return row.Wrong != nil && *row.Wrong != 0 }

func (s *soakSize) add(row schemas.Row) {
	s.count++
	s.times[int(math.Round(math.Log(max(row.Time, math.SmallestNonzeroFloat32))/math.Log(bucketRatio)))]++
	if row.Time < s.fastest.Time {
		s.fastest = row
	}
	if row.Time > s.slowest.Time {
		s.slowest = row
	}
	if !corrupt(s.worst) && (corrupt(row) || row.Time > s.worst.Time) {
		s.worst = row
	}
}

func (s *soakSize) medianTime() float64 {
	seen := 0
	for _, bucket := range slices.Sorted(maps.Keys(s.times)) {
		seen += s.times[bucket]
		if 2*seen >= s.count {
			return max(s.fastest.Time, min(math.Pow(bucketRatio, float64(bucket)), s.slowest.Time))
		}
	}
	return 0
}

// plot keeps the slowest point of each span, so that thinning never hides a dip.
func (s *Soak) plot(point schemas.SoakPoint) {
	s.span = max(s.span, 1)
	s.series = merge(s.series, point, s.span)
	for len(s.series) > maxPoints {
		s.span *= 2
		var thinned []schemas.SoakPoint
		for _, p := range s.series {
			thinned = merge(thinned, p, s.span)
		}
		s.series = thinned
	}
}

func merge(series []schemas.SoakPoint, point schemas.SoakPoint, span int) []schemas.SoakPoint {
	switch last := len(series) - 1; {
	case last < 0 || series[last].Cycle/span != point.Cycle/span:
		return append(series, point)
	case point.TimeUS > series[last].TimeUS:
		series[last] = point
	}
	return series
}

// Metrics returns the summary so far, which later cycles do not change.
func (s *Soak) Metrics() schemas.Metrics {
	metrics := schemas.Metrics{Rows: []schemas.Row{}, Soak: &schemas.Soak{
		Cycles: s.cycles, FailedCycles: s.failures, CallCounts: s.counts, Sizes: []schemas.SoakSize{}, SeriesInPlace: s.InPlace,
		Series: append([]schemas.SoakPoint{}, s.series...), Failures: append([]schemas.SoakFailure{}, s.failed...),
	}}
	for _, k := range slices.SortedFunc(maps.Keys(s.sizes), key.compare) {
		size := s.sizes[k]
		time := schemas.Spread{Min: size.fastest.Time, Median: size.medianTime(), Max: size.slowest.Time}
		bandwidth := schemas.Spread{Min: size.slowest.BusBW, Max: size.fastest.BusBW}
		if time.Median > 0 {
			bandwidth.Median = size.slowest.BusBW * time.Max / time.Median
		}
		metrics.Rows = append(metrics.Rows, size.worst)
		metrics.Soak.Sizes = append(metrics.Soak.Sizes, schemas.SoakSize{
			RequestedSize: size.worst.RequestedSize, InPlace: size.worst.InPlace, Group: size.worst.Group, TimeUS: time, BusBW: bandwidth, WorstCycle: size.worst.NumCycle,
		})
	}
	return metrics
}

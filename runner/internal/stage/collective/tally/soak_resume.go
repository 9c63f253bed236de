package tally

import (
	"maps"
	"slices"

	"muster/schemas"
)

// ResumableMetrics is Metrics, with what [ResumeSoak] needs to go on.
func (s *Soak) ResumableMetrics() schemas.Metrics {
	metrics := s.Metrics()
	for _, row := range metrics.Rows {
		metrics.Soak.Histograms = append(metrics.Soak.Histograms, maps.Clone(s.sizes[keyOfRow(row)].times))
	}
	return metrics
}

// ResumeSoak returns the soak that has given these metrics.
func ResumeSoak(largest schemas.Size, metrics schemas.Metrics) *Soak {
	summary := metrics.Soak
	s := &Soak{
		Largest: largest, InPlace: summary.SeriesInPlace, cycles: summary.Cycles, failures: summary.FailedCycles, counts: summary.CallCounts,
		failed: slices.Clone(summary.Failures), sizes: map[key]*soakSize{},
	}
	for i, size := range summary.Sizes {
		resumed := &soakSize{
			worst:   metrics.Rows[i],
			fastest: schemas.Row{Time: size.TimeUS.Min, BusBW: size.BusBW.Max},
			slowest: schemas.Row{Time: size.TimeUS.Max, BusBW: size.BusBW.Min},
			times:   map[int]int{},
		}
		for bucket, count := range summary.Histograms[i] {
			resumed.times[bucket] = count
			resumed.count += count
		}
		s.sizes[keyOfRow(resumed.worst)] = resumed
	}
	for _, point := range summary.Series {
		s.plot(point)
	}
	return s
}

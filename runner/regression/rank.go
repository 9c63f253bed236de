package regression

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/mathx"
	"github.com/aclements/go-moremath/stats"
)

const (
	// falseAlarms bounds the fraction of comparisons of equal sides in which any key
	// is flagged. It is divided among the keys, and between slower and faster.
	falseAlarms = 0.01
	// tail is the chance that the true change lies above a key's interval, and likewise below.
	// It needs no division, since every key must rule a slowdown out for itself.
	tail = 0.05
	// maxSamples bounds the samples of a side, because the estimate takes every pair of them.
	maxSamples = 200
)

// significance is the p-value that one of so many keys must reach.
func significance(keys int) float64 { return falseAlarms / 2 / float64(max(1, keys)) }

// decidable reports whether sides of these sizes could differ significantly at all.
func decidable(baseline, candidate, keys int) bool {
	return mathx.Choose(baseline+candidate, baseline)*significance(keys) >= 1
}

// SamplesNeeded is the least number of samples a side with which so many keys can be compared.
func SamplesNeeded(keys int) int {
	samples := 1
	for !decidable(samples, samples, keys) {
		samples++
	}
	return samples
}

// thin keeps evenly spaced samples.
func thin(samples []float64) []float64 {
	kept := make([]float64, min(len(samples), maxSamples))
	for i := range kept {
		kept[i] = samples[i*len(samples)/len(kept)]
	}
	return kept
}

// changes lists, ascending, how each of the candidate's times differs from each
// of the baseline's. Their median is the estimate of Hodges and Lehmann.
func changes(baseline, candidate []float64) []float64 {
	all := make([]float64, 0, len(baseline)*len(candidate))
	for _, before := range baseline {
		for _, after := range candidate {
			all = append(all, min(after/before-1, math.MaxFloat32))
		}
	}
	slices.Sort(all)
	return all
}

// pValue is the Mann-Whitney test's, for a change in the given direction.
func pValue(baseline, candidate []float64, slower bool) float64 {
	direction := stats.LocationLess
	if !slower {
		baseline, candidate = candidate, baseline
	}
	result, err := stats.MannWhitneyUTest(baseline, candidate, direction)
	if err != nil { // all times are equal
		return 1
	}
	return max(0, min(result.P, 1))
}

// A trimmer knows how many pairs lie beyond each end of the interval, by the sizes of the sides.
type trimmer map[[2]int]int

func (t trimmer) beyond(baseline, candidate int) int {
	sizes := [2]int{baseline, candidate}
	if _, known := t[sizes]; !known {
		t[sizes] = criticalPairs(baseline, candidate)
	}
	return t[sizes]
}

func criticalPairs(baseline, candidate int) int {
	if max(baseline, candidate) > stats.MannWhitneyTiesExactLimit {
		pairs := float64(baseline * candidate)
		spread := stats.NormalDist{Mu: pairs / 2, Sigma: math.Sqrt(pairs * float64(baseline+candidate+1) / 12)}
		return max(0, int(spread.InvCDF(tail)-0.5))
	}
	exact, pairs := stats.UDist{N1: baseline, N2: candidate}, 0
	for exact.CDF(float64(pairs+1)) <= tail {
		pairs++
	}
	return pairs
}

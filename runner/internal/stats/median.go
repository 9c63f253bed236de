// Package stats has the statistics that the diagnosis and the comparison share.
package stats

import "slices"

// Median sorts the values, and returns their median. It is 0 for no values.
func Median(values []float64) float64 {
	slices.Sort(values)
	return MedianOfSorted(values)
}

// MedianOfSorted is [Median] for values that are in ascending order.
func MedianOfSorted(sorted []float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	// Each is halved first, since their sum could overflow.
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}

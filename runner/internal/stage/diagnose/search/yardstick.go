package search

import (
	"math"
	"slices"
	"sort"

	"muster/runner/internal/stats"
)

// A yardstick is what the healthy part of the fleet reaches in one kind of test.
// The zero value stands for no tests.
type yardstick struct {
	figure float64
	// noise is the standard deviation of healthy tests, as a share of the figure.
	noise     float64
	slowBelow float64
}

const (
	// sigmas is how far outside the noise a test must lie to be slow.
	sigmas = 3
	// leastNoise is assumed where less is seen, and trusting that could accuse a part.
	leastNoise = 0.01
	// sigmaPerMedianDeviation holds for a normal distribution.
	sigmaPerMedianDeviation = 1.4826
)

// deviationOf estimates the standard deviation of results from the gaps between pairs of them.
func deviationOf(gaps []float64) float64 {
	return sigmaPerMedianDeviation * stats.Median(gaps) / math.Sqrt2
}

// newYardstick finds the fastest cluster of figures. The plain median would not do:
// with half the nodes slow, three pairs in four are. least is what a limit demands, or 0.
func newYardstick(readings []Reading, slowBy, least float64) yardstick {
	if len(readings) == 0 {
		return yardstick{}
	}
	figures, gaps := make([]float64, len(readings)), make([]float64, len(readings))
	for i, r := range readings {
		figures[i], gaps[i] = r.figure(), math.Abs(r[0]-r[1])/r.figure()
	}
	slices.Sort(figures)
	// A test's two loops differ by noise alone, whatever is wrong with its nodes.
	y := yardstick{noise: deviationOf(gaps)}

	// Start below the odd freak, and slide down until the figure is the median of those near it.
	const freaks = 20 // one test in so many
	y.figure = figures[len(figures)-1-len(figures)/freaks]
	var near []float64
	for from := -1; ; {
		next := sort.SearchFloat64s(figures, y.figure*(1-y.margin(slowBy)))
		if from >= 0 && next >= from {
			break
		}
		from, near = next, figures[next:]
		y.figure = stats.MedianOfSorted(near)
	}
	// No fault makes a test faster, so the upper half shows how healthy ones vary.
	const enough = 32
	if len(near) >= enough {
		y.noise = max(y.noise, sigmaPerMedianDeviation*(stats.MedianOfSorted(near[len(near)/2:])/y.figure-1))
	}

	y.slowBelow = y.figure * (1 - y.margin(slowBy))
	// A limit that the fleet meets may be the stricter, but it must not single out nodes by chance.
	if least <= y.figure {
		y.slowBelow = max(y.slowBelow, min(least, y.figure*(1-sigmas*max(y.noise, leastNoise))))
	}
	return y
}

// margin is the share by which a test must lag to be slow.
func (y yardstick) margin(slowBy float64) float64 { return min(1, max(slowBy, sigmas*y.noise)) }

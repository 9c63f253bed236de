package tally

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"muster/runner/internal/node/workload/bench"
	"muster/schemas"
)

func TestARowNeedsEveryRankAndACheckOfTheWholeMessage(t *testing.T) {
	c := NewCycle(schemas.Resolved{Collective: "all_reduce", DataType: schemas.Float, Op: schemas.Sum}, schemas.Topology{NumRanks: 2, RanksPerNode: 2}, 0)
	for _, rank := range []int{0, 0, 7, -1} {
		c.Add(bench.Sample{Rank: rank, Size: 4000, Microseconds: 1})
	}
	if len(c.Rows()) != 0 {
		t.Fatalf("one rank made the row %+v", c.Rows())
	}
	c.Add(bench.Sample{Rank: 1, Size: 4000, Microseconds: 3, Compared: 3999})
	if row := c.Rows()[0]; row.Time != 2 || row.AlgBW != 2 || row.BusBW != 2 || row.TimeMin != 1 || row.SlowestRank != 1 || row.Wrong != nil {
		t.Errorf("got %+v", row)
	}
}

func TestASizeIsMeasuredOnlyOnceEveryGroupHasIt(t *testing.T) {
	const ranks, points = 6, 8
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := NewCycle(schemas.Resolved{Collective: "all_reduce", DataType: schemas.Float, Split: schemas.SplitNode}, schemas.Topology{NumRanks: ranks, RanksPerNode: 2}, 0)
		// Each rank's samples arrive in their order, but at any time.
		arrivals := slices.Repeat([]int{0, 1, 2, 3, 4, 5}, points)
		random.Shuffle(len(arrivals), func(i, j int) { arrivals[i], arrivals[j] = arrivals[j], arrivals[i] })
		sent := make([]int, ranks)
		for _, rank := range arrivals {
			c.Add(bench.Sample{Rank: rank, Size: 1024 << (sent[rank] / 2), InPlace: sent[rank]%2 == 1, Microseconds: 1})
			sent[rank]++
			if c.Measured() != slices.Min(sent) {
				t.Fatalf("seed %d: %d are measured when the ranks have sent %v", seed, c.Measured(), sent)
			}
			for i, row := range c.Rows()[:c.Measured()*c.Groups()] {
				point := i / c.Groups()
				if row.RequestedSize != 1024<<(point/2) || row.InPlace != point%2 || *row.Group != i%c.Groups() {
					t.Fatalf("seed %d: row %d is %+v", seed, i, row)
				}
			}
		}
	}
}

func TestTheAverageGivesTheTimeAndTheBandwidth(t *testing.T) {
	for average, want := range map[schemas.Average]float64{"": 4, schemas.AverageRank0: 2, schemas.AverageMin: 1, schemas.AverageMax: 9} {
		c := NewCycle(schemas.Resolved{Collective: "broadcast", DataType: schemas.Float, Average: average}, schemas.Topology{NumRanks: 3, RanksPerNode: 3}, 0)
		for _, rank := range []int{2, 0, 1} {
			c.Add(bench.Sample{Rank: rank, Size: 18000, Microseconds: []float64{2, 9, 1}[rank]})
		}
		if row := c.Rows()[0]; row.Time != want || row.BusBW != 18/want {
			t.Errorf("%q gives %+v", average, row)
		}
	}
}

func TestEachGroupHasItsOwnRowAndPercentiles(t *testing.T) {
	c := NewCycle(schemas.Resolved{Collective: "broadcast", DataType: schemas.Float, Split: schemas.SplitRail}, schemas.Topology{NumRanks: 4, RanksPerNode: 2}, 0)
	for rank := 3; rank >= 0; rank-- {
		laps := make([]float64, 200)
		for i := rank / 2; i < len(laps); i += 2 {
			laps[i] = float64(200 - i) // each call is slowest on one of the two ranks
		}
		c.Add(bench.Sample{Rank: rank, Size: 8, Microseconds: float64(rank), Laps: laps})
	}
	row := c.Rows()[1]
	if *row.Group != 1 || row.Time != 2 || row.Ranks != 2 || row.Nodes != 2 || row.RanksPerNode != 1 || row.IterP50 != 100 || row.IterP99 != 198 || row.IterMax != 200 {
		t.Errorf("got %+v", row)
	}
}

func TestASoakStaysSmallAndKeepsItsWorstCycle(t *testing.T) {
	const cycles, dip = 200_001, 123_457
	var soak Soak
	var times []float64
	random := rand.New(rand.NewPCG(1, 1))
	for cycle := range cycles {
		row := schemas.Row{NumCycle: cycle, Time: 100 * math.Exp(random.NormFloat64()/5)}
		if cycle == dip {
			row.Time = 5000
		}
		row.BusBW, times = 1000/row.Time, append(times, row.Time)
		soak.Add([]schemas.Row{row}, time.Duration(cycle)*time.Second, []string{"bad", ""}[min(cycle%100, 1)])
	}
	slices.Sort(times)
	metrics := soak.Metrics()
	size, series := metrics.Soak.Sizes[0], metrics.Soak.Series
	if size.WorstCycle != dip || size.TimeUS.Min != times[0] || size.BusBW.Min != 0.2 || math.Abs(size.TimeUS.Median/times[cycles/2]-1) > 0.0025 {
		t.Errorf("got %+v", size)
	}
	if len(series) > maxPoints || len(series) < maxPoints/2 || !slices.ContainsFunc(series, func(p schemas.SoakPoint) bool { return p.Cycle == dip }) {
		t.Errorf("the series has %d points, or lacks the dip", len(series))
	}
	if metrics.Soak.FailedCycles != 2001 || len(metrics.Soak.Failures) != maxFailures || len(soak.sizes[key{}].times) > 1000 {
		t.Errorf("%d failed cycles, %d kept, %d buckets", metrics.Soak.FailedCycles, len(metrics.Soak.Failures), len(soak.sizes[key{}].times))
	}
}

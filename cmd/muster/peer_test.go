package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas/words"
)

// The benchmarks interleave muster with a peer, and print medians and their
// ratios. docs/performance.md has their commands.
var (
	peerRounds    = flag.Int("peer.rounds", 5, "how often each side runs")
	peerNCCLTests = flag.String("peer.nccl-tests", "", "directory of all_reduce_perf and the other programs of nccl-tests")
	peerMPIRun    = flag.String("peer.mpirun", "", "path of Open MPI's mpirun, with mpicc beside it")
	peerNodes     = flag.Int("peer.nodes", 128, "nodes for BenchmarkStart")
)

func needPeer(b *testing.B, path *string) string {
	if *path == "" {
		b.Skip("needs the path of a peer; see docs/performance.md")
	}
	hangLimit = 10 * time.Minute
	return *path
}

// figures are what one run of one side measured, by name.
type figures map[string]float64

// A comparison holds every round's figures for both sides. control, if measured,
// holds a second series of the peer's, and shows how far equal sides differ.
type comparison struct {
	names               []string
	ours, peer, control map[string][]float64
}

// interleave runs both sides in turn, and swaps which goes first.
func interleave(names []string, ours, peer func() figures) comparison {
	series := inRotation(ours, peer)
	return comparison{names: names, ours: series[0], peer: series[1]}
}

// interleaveWithControl also runs the peer against itself.
func interleaveWithControl(names []string, ours, peer func() figures) comparison {
	series := inRotation(ours, peer, peer)
	return comparison{names: names, ours: series[0], peer: series[1], control: series[2]}
}

// inRotation runs each side once a round, and has another go first in each round.
func inRotation(sides ...func() figures) []map[string][]float64 {
	series := make([]map[string][]float64, len(sides))
	for i := range series {
		series[i] = map[string][]float64{}
	}
	for round := range *peerRounds {
		for i := range sides {
			side := (round + i) % len(sides)
			for name, value := range sides[side]() {
				series[side][name] = append(series[side][name], value)
			}
		}
	}
	return series
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// lowerQuartile is steadier than the median on a machine that changes between a fast and a slow state.
func lowerQuartile(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/4]
}

func (c comparison) print(unit, peer string) {
	// A ratio holds a series to the peer's by one statistic.
	type ratio struct {
		series    map[string][]float64
		statistic func([]float64) float64
	}
	titles := []string{"", "muster " + unit, "range", peer + " " + unit, "range", "ratio"}
	ratios := []ratio{{c.ours, median}}
	if c.control != nil {
		titles = append(titles, "peer/peer", "lower quartiles", "peer/peer")
		ratios = append(ratios, ratio{c.control, median}, ratio{c.ours, lowerQuartile}, ratio{c.control, lowerQuartile})
	}
	t := newTable(os.Stdout, titles...)
	spread := func(values []float64) string {
		return words.Figure(slices.Min(values)) + "-" + words.Figure(slices.Max(values))
	}
	logSums := make([]float64, len(ratios))
	for _, name := range c.names {
		ours, theirs := c.ours[name], c.peer[name]
		row := []string{name, words.Figure(median(ours)), spread(ours), words.Figure(median(theirs)), spread(theirs)}
		for i, r := range ratios {
			value := r.statistic(r.series[name]) / r.statistic(theirs)
			logSums[i] += math.Log(value)
			row = append(row, fmt.Sprintf("%.3f", value))
		}
		t.row(row...)
	}
	row := []string{"geometric mean", "", "", "", ""}
	for _, sum := range logSums {
		row = append(row, fmt.Sprintf("%.3f", math.Exp(sum/float64(len(c.names)))))
	}
	t.row(row...)
	fmt.Println()
	t.end()
}

// runPeer returns what a peer printed, and the seconds that it took.
func runPeer(b *testing.B, line ...string) (output string, seconds float64) {
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = append(os.Environ(), "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
	start := time.Now()
	printed, err := cmd.CombinedOutput()
	if err != nil {
		testbed.Must(b, fmt.Errorf("%q: %w\n%s", line, err, printed))
	}
	return string(printed), time.Since(start).Seconds()
}

// timed runs a config that must pass, and returns the seconds from start to exit.
func (b *bed) timed(s spec) (*outcome, float64) {
	p := b.prepareRun("run", b.config(s))
	start := time.Now()
	o := p.start().finish().exits(0)
	return o, o.ended.Sub(start).Seconds()
}

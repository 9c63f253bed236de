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

// A comparison holds every round's figures for both sides.
type comparison struct {
	names      []string
	ours, peer map[string][]float64
}

// interleave runs both sides in turn, and swaps which goes first.
func interleave(names []string, ours, peer func() figures) comparison {
	c := comparison{names, map[string][]float64{}, map[string][]float64{}}
	for turn := range 2 * *peerRounds {
		side, into := ours, c.ours
		if turn%4 == 1 || turn%4 == 2 {
			side, into = peer, c.peer
		}
		for name, value := range side() {
			into[name] = append(into[name], value)
		}
	}
	return c
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func (c comparison) print(unit, peer string) {
	t := newTable(os.Stdout, "", "muster "+unit, "range", peer+" "+unit, "range", "ratio")
	spread := func(values []float64) string {
		return words.Figure(slices.Min(values)) + "-" + words.Figure(slices.Max(values))
	}
	var logRatios float64
	for _, name := range c.names {
		ours, theirs := median(c.ours[name]), median(c.peer[name])
		t.row(name, words.Figure(ours), spread(c.ours[name]), words.Figure(theirs), spread(c.peer[name]), fmt.Sprintf("%.3f", ours/theirs))
		logRatios += math.Log(ours / theirs)
	}
	t.row("geometric mean", "", "", "", "", fmt.Sprintf("%.3f", math.Exp(logRatios/float64(len(c.names)))))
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

//go:build gpu

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// A peerRow is one size in the JSON that nccl-tests writes.
type peerRow struct {
	Size       schemas.Size
	Count      int64
	Type       string
	OutOfPlace struct {
		Time  float64
		AlgBW float64 `json:"alg_bw"`
		BusBW float64 `json:"bus_bw"`
	} `json:"out_of_place"`
}

func ncclTest(collective schemas.Collective, flags string) []string {
	return append([]string{filepath.Join(*peerNCCLTests, string(collective)+"_perf")}, strings.Fields(flags)...)
}

// peerRows runs the command that line makes from the flags for a JSON file.
func peerRows(b *testing.B, line func(flags string) []string) []peerRow {
	file := filepath.Join(b.TempDir(), "rows.json")
	runPeer(b, line(" -J "+file)...)
	var result struct{ Results []peerRow }
	testbed.Must(b, json.Unmarshal([]byte(testbed.Read(b, file)), &result))
	return result.Results
}

func localGPUBed(b *testing.B) *bed {
	needPeer(b, peerNCCLTests)
	bed := newBed(b)
	bed.env = append(bed.env, "LD_LIBRARY_PATH="+os.Getenv("LD_LIBRARY_PATH"))
	return bed
}

func BenchmarkGPUCallTime(b *testing.B) {
	for _, sweep := range []struct {
		name        string
		first, last schemas.Size
		iterations  int
	}{{"small", 8, 1 << 20, 20}, {"sustained", 8, 1 << 20, 1000}, {"large", 2 << 20, 16 << 30, 20}} {
		b.Run(sweep.name, func(b *testing.B) {
			bed := localGPUBed(b)
			var names []string
			for size := sweep.first; size <= sweep.last; size *= 2 {
				names = append(names, size.String())
			}
			interleaveWithControl(names, func() figures {
				o, _ := bed.timed(spec{ranks: 1, run: fmt.Sprintf("backend: nccl, start_size: %d, end_size: %d, warmups: 10, iterations: %d", sweep.first, sweep.last, sweep.iterations)})
				times := figures{}
				for _, row := range o.Cases[0].Metrics.Rows {
					if row.InPlace == 0 {
						times[row.Size.String()] = row.Time
					}
				}
				return times
			}, func() figures {
				times := figures{}
				for _, row := range peerRows(b, func(flags string) []string {
					return ncclTest(schemas.AllReduce, fmt.Sprintf("-b %d -e %d -f 2 -w 10 -n %d", sweep.first, sweep.last, sweep.iterations)+flags)
				}) {
					times[row.Size.String()] = row.OutOfPlace.Time
				}
				return times
			}).print("us", "nccl-tests")
		})
	}
}

// BenchmarkGPUEveryCall gives the cost of check_every_call in a soak: the time that the
// rows report, and how long the soak takes for each iteration of both placements.
func BenchmarkGPUEveryCall(b *testing.B) {
	bed := newBed(b)
	bed.env = append(bed.env, "LD_LIBRARY_PATH="+os.Getenv("LD_LIBRARY_PATH"))
	t := newTable(os.Stdout, "SIZE", "EVERY CALL", "REPORTED us", "ELAPSED us")
	for _, size := range []struct {
		bytes      schemas.Size
		iterations int
	}{{1 << 10, 10_000}, {1 << 20, 2000}, {1 << 30, 100}} {
		for _, every := range []bool{false, true} {
			o, _ := bed.timed(spec{ranks: 1, run: fmt.Sprintf(
				"backend: nccl, start_size: %d, end_size: %[1]d, iterations: %d, duration: 3s, check_every_call: %v",
				size.bytes, size.iterations, every)})
			soak := o.Cases[0].Metrics.Soak
			// The first cycle includes the start of the ranks, so the time counts from its end.
			first, last := soak.Series[0], soak.Series[len(soak.Series)-1]
			elapsed := (last.ElapsedSeconds - first.ElapsedSeconds) * 1e6 / float64((last.Cycle-first.Cycle)*size.iterations)
			t.row(size.bytes.String(), fmt.Sprint(every), fmt.Sprintf("%.1f", soak.Sizes[0].TimeUS.Median), fmt.Sprintf("%.1f", elapsed))
		}
	}
	fmt.Println()
	t.end()
}

func BenchmarkGPUTimeToVerdict(b *testing.B) {
	bed := localGPUBed(b)
	nine := slices.DeleteFunc(schemas.Collectives(), func(c schemas.Collective) bool { return c == schemas.Reduce })
	const name = "nine collectives"
	interleave([]string{name}, func() figures {
		_, seconds := bed.timed(spec{ranks: 1, run: "backend: nccl, end_size: 1G, warmups: 10, iterations: 20, collectives: " + flowList(nine)})
		return figures{name: seconds}
	}, func() figures {
		total := figures{}
		for _, collective := range nine {
			_, seconds := runPeer(b, ncclTest(collective, "-b 1K -e 1G -f 2 -w 10 -n 20")...)
			total[name] += seconds
		}
		return total
	}).print("s", "nccl-tests")
}

// BenchmarkGPURounding compares sizes, counts and bus factors. It needs nccl-tests built with MPI.
func BenchmarkGPURounding(b *testing.B) {
	needPeer(b, peerNCCLTests)
	mpirun := needPeer(b, peerMPIRun)
	t := newTable(os.Stdout, "COLLECTIVE", "RANKS", "ROWS", "OTHER SIZE", "OTHER COUNT", "OTHER FACTOR")
	for ranks := 1; ranks <= 4; ranks++ {
		o, _ := gpuBed(b, ranks).timed(spec{
			ranks: ranks, perNode: 1, run: allCollectives + ", backend: nccl, start_size: 20, end_size: 1M, step_factor: 29, warmups: 0, iterations: 1",
			matrix: "kind: cartesian, dimensions: {datatype: " + flowList(schemas.DataTypes()) + "}",
		})
		for cases := range slices.Chunk(o.Cases, len(schemas.DataTypes())) {
			collective := cases[0].Resolved.Collective.Collective()
			theirs := peerRows(b, func(flags string) []string {
				line := []string{mpirun, "--oversubscribe", "--bind-to", "none"}
				for rank := range ranks {
					line = append(line, "-np", "1", "env", fmt.Sprint("NCCL_HOSTID=node", rank), "NCCL_SOCKET_IFNAME=lo", "NCCL_TESTS_DEVICE=0")
					line = append(append(line, ncclTest(collective, "-b 20 -e 1M -f 29 -w 0 -n 1 -c 0 -d all"+flags)...), ":")
				}
				return line[:len(line)-1]
			})
			t.row(append([]string{string(collective), fmt.Sprint(ranks)}, countDifferences(b, cases, theirs)...)...)
		}
	}
	fmt.Println()
	t.end()
}

func countDifferences(b *testing.B, cases []schemas.Case, theirs []peerRow) []string {
	var rows, sizes, counts, factors int
	for _, c := range cases {
		name := strings.Replace(string(c.Resolved.DataType), "fp8_", "f8", 1)
		same := slices.DeleteFunc(slices.Clone(theirs), func(row peerRow) bool { return row.Type != name })
		if 2*len(same) != len(c.Metrics.Rows) {
			b.Fatalf("%s: the peer has %d sizes", c.CaseID, len(same))
		}
		for i, peer := range same {
			ours := c.Metrics.Rows[2*i]
			rows++
			if ours.Size != peer.Size {
				sizes++
			}
			if ours.Count != peer.Count {
				counts++
			}
			// The peer prints six decimals.
			if ours.AlgBW > 0 && math.Abs(peer.OutOfPlace.AlgBW*ours.BusBW/ours.AlgBW-peer.OutOfPlace.BusBW) > 2e-6 {
				factors++
			}
		}
	}
	return strings.Fields(fmt.Sprint(rows, sizes, counts, factors))
}

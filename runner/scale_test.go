package runner_test

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"muster/artifacts"
	"muster/schemas"
	"muster/schemas/words"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A simulation runs the real binary against simulated workers.
type simulation struct {
	testing.TB
	dir  string
	port int
}

// buildDir holds the binary that all simulations share.
var buildDir string

func TestMain(m *testing.M) {
	code := m.Run()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
	os.Exit(code)
}

var buildBinary = sync.OnceValue(func() (err error) {
	if buildDir, err = os.MkdirTemp("", "muster-test-"); err != nil {
		return err
	}
	// With the tag of the other tests, the build cache has every package already.
	build := exec.Command("go", "build", "-tags=validator_novalidatefn", "-ldflags=-s", "-o", buildDir, "muster/cmd/muster")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	return build.Run()
})

func newSimulation(t testing.TB) *simulation {
	s := &simulation{TB: t, dir: t.TempDir()}
	must(t, buildBinary())
	must(t, os.Symlink(filepath.Join(buildDir, "muster"), filepath.Join(s.dir, "muster")))

	public, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)
	known, err := ssh.NewPublicKey(public)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go serveSimulatedNodes(listener, key)

	s.port = listener.Addr().(*net.TCPAddr).Port
	s.write("key", string(pem.EncodeToMemory(block)))
	s.write("known", fmt.Sprintf("[127.0.0.1]:%d %s", s.port, ssh.MarshalAuthorizedKey(known)))
	return s
}

func (s *simulation) write(name, text string) {
	must(s, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// A load is nodes of eight ranks, and variants of some collectives at 25 sizes.
type load struct {
	nodes, variants int
	collectives     string
	// stages, if any, are the config's.
	stages string
}

// sixStages are an acceptance without its hours: every node alone, in pairs, by racks, and all together.
const sixStages = `[
    {name: audit, kind: audit},
    {name: burn, kind: burn, duration: 6s},
    {name: each-node, scope: node, run: {collectives: [all_reduce]}},
    {name: pairs, scope: pair, run: {collectives: [all_reduce]}},
    {name: racks, scope: rack, run: {collectives: [all_reduce, alltoall]}},
    {name: whole}]`

const nine = "all_reduce, all_gather, reduce_scatter, broadcast, gather, scatter, sendrecv, alltoall, alltoallv"

// prepare readies a command for a load. Rail 5 of the last node is slow, which only a diagnosis sees.
func (s *simulation) prepare(command string, l load) *exec.Cmd {
	cluster := fmt.Sprintf("cluster:\n  ssh: {port: %d, key_file: key, known_hosts: known, config_file: /dev/null}\n  nodes:\n", s.port)
	var nodes, variants []string
	rackOf := func(int) string { return "" }
	stages := ""
	if l.stages != "" {
		rackOf = func(node int) string { return fmt.Sprint(", rack: r", node/16) }
		stages = "  stages: " + l.stages + "\n"
	}
	for i := range l.nodes - 1 {
		nodes = append(nodes, fmt.Sprintf("  - {host: 127.0.0.1, name: gpu%04d%s}\n", i, rackOf(i)))
	}
	nodes = append(nodes, "  - {host: 127.0.0.1, name: last, env: {SLOW_RAIL: 5}"+rackOf(l.nodes-1)+"}\n")
	for i := range l.variants {
		variants = append(variants, strconv.Itoa(i))
	}
	s.write("cluster.yaml", cluster+strings.Join(nodes, ""))
	s.write("config.yaml", fmt.Sprintf(`rccl:
  run: {num_ranks: %d, ranks_per_node: 8, collectives: [%s], start_size: 1K, end_size: 16G}
  matrix: {kind: cartesian, dimensions: {env.VARIANT: [%s]}}
  validation: {profile: strict, thresholds: {all_reduce: {bus_bw: {8G: 1, 16G: 1}}}}
  artifacts: {output_dir: runs}
`, 8*l.nodes, l.collectives, strings.Join(variants, ", "))+stages)
	must(s, os.RemoveAll(s.dir+"/runs"))

	cmd := exec.Command("./muster", command, "config.yaml", "--cluster", "cluster.yaml", "--output", "silent")
	cmd.Dir, cmd.Stderr = s.dir, os.Stderr
	return cmd
}

// archived returns run.json, and its size in MB.
func (s *simulation) archived() (*schemas.Run, float64) {
	files, _ := filepath.Glob(s.dir + "/runs/*/run.json")
	run, err := artifacts.Read(files[0])
	must(s, err)
	info, err := os.Stat(files[0])
	must(s, err)
	return run, float64(info.Size()) / 1e6
}

// costNames go with what run returns.
var costNames = []string{"wall-s", "cpu-s", "peak-MB", "run.json-MB"}

func (s *simulation) run(l load) []float64 {
	cmd := s.prepare("run", l)
	start := time.Now()
	must(s, cmd.Start())
	peak := make(chan float64)
	go func() { peak <- watchPeakMB(cmd.Process.Pid) }()
	err := cmd.Wait()
	wall, peakMB := time.Since(start), <-peak
	must(s, err)

	run, fileMB := s.archived()
	want := l.variants * len(strings.Fields(l.collectives))
	if l.stages != "" {
		want = len(run.Cases)
	}
	if run.Summary.CasesPassed != want || len(run.Cluster.Nodes) != l.nodes {
		s.Fatalf("%+v on %d nodes, want %d cases", run.Summary, len(run.Cluster.Nodes), want)
	}
	return []float64{wall.Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), peakMB, fileMB}
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// watchPeakMB follows a process to its end. Its rusage would include the peak of this one, from which it was forked.
func watchPeakMB(pid int) (peak float64) {
	for ; ; time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		match := peakLine.FindSubmatch(status)
		if match == nil {
			return peak
		}
		kibibytes, _ := strconv.ParseFloat(string(match[1]), 64)
		peak = kibibytes * 1024 / 1e6
	}
}

func TestMoreNodesThanAreLaunchedAtOnce(t *testing.T) {
	newSimulation(t).run(load{nodes: 150, variants: 2, collectives: "all_reduce"})
}

var diagnosedNodes = flag.Int("diagnose.nodes", 101, "how many simulated nodes to diagnose")

func TestDiagnoseManyNodes(t *testing.T) {
	s := newSimulation(t)
	cmd := s.prepare("diagnose", load{nodes: *diagnosedNodes, variants: 1, collectives: "all_reduce"})
	_ = cmd.Run() // the exit code tells
	run, fileMB := s.archived()
	d := run.Diagnosis
	if cmd.ProcessState.ExitCode() != 1 || len(d.Suspects) != 1 || words.Suspect(d.Suspects[0]) != "rail 5 of last" || d.Suspects[0].GPU.BusID != "0000:55:00.0" {
		t.Fatalf("%v with the suspects %+v and the doubts %q", cmd.ProcessState, d.Suspects, d.Doubts)
	}
	t.Logf("%s, %.1f s of CPU, %.1f MB of run.json", words.Diagnosis(d), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), fileMB)
}

// BenchmarkScale interleaves a large run with a small one, and prints medians and ratios.
func BenchmarkScale(b *testing.B) {
	for name, loads := range map[string][2]load{
		"nodes":  {{128, 1, nine, ""}, {1024, 1, nine, ""}},
		"cases":  {{2, 10, nine + ", reduce", ""}, {2, 100, nine + ", reduce", ""}},
		"stages": {{128, 1, nine, sixStages}, {1024, 1, nine, sixStages}},
	} {
		b.Run(name, func(b *testing.B) {
			s := newSimulation(b)
			var costs [2][][]float64
			for b.Loop() {
				for side, l := range loads {
					costs[side] = append(costs[side], s.run(l))
				}
			}
			for i, cost := range costNames {
				var medians [2]float64
				for side, runs := range costs {
					slices.SortFunc(runs, func(x, y []float64) int { return cmp.Compare(x[i], y[i]) })
					medians[side] = runs[len(runs)/2][i]
				}
				fmt.Printf("%s %-12s %8.2f %8.2f  ratio %.1f\n", name, cost, medians[0], medians[1], medians[1]/medians[0])
			}
		})
	}
}

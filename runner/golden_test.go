package runner_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"muster/runner/testdata/goldenfile"
)

// A scenario is one command against simulated nodes of two ranks.
type scenario struct {
	name string
	// args is the command line without the flags for the cluster and the output.
	args string
	// nodes holds further variables for each node, which the simulated worker acts on.
	nodes []string
	// run holds further keys of the config's run section, and sections the sections that follow it.
	run, sections string
}

func scenarios() []scenario {
	const gate = "validation: {profile: thresholds, thresholds: {all_reduce: {bus_bw: {1G: 150}}}}"
	const tightGate = "validation: {profile: thresholds, thresholds: {all_reduce: {bus_bw: {1G: 250}}}}"
	const smoke = "validation: {profile: smoke}"
	healthy := []string{"CHATTY: a line from the library", ""}
	return []scenario{
		{"run-passed", "run config.yaml", healthy, "", gate},
		{"run-missed-gate", "run config.yaml", []string{"", "SLOW: 1"}, "", tightGate},
		{"run-missed-gate-diagnosed", "run config.yaml", []string{"", "", "", "SLOW: 1"}, "",
			"validation: {profile: thresholds, thresholds: {all_reduce: {bus_bw: {1G: 320}}}}\n  diagnose: {on_failed_gate: true}"},
		{"run-split", "run config.yaml", []string{"", "SLOW_RAIL: 1"}, "split: rail", gate},
		{"run-failed-preflight", "run config.yaml", []string{"", "LIBRARY: 2.26.6"}, "", gate},
		{"preflight", "preflight config.yaml", healthy, "", gate},
		{"diagnose", "diagnose config.yaml", []string{"", "", "", "SLOW_RAIL: 1"}, "", smoke},
		{"ab", "ab config.yaml", []string{"", ""}, "", smoke + "\n  ab: {repeats: 6, candidate: {env: {SLOW: 1}}}"},
		{"perf", "perf all_reduce -b 1M -e 1G -f 1024 -g 2", healthy, "", smoke},
	}
}

func (s *simulation) writeScenario(c scenario) {
	var cluster strings.Builder
	fmt.Fprintf(&cluster, "cluster:\n  ssh: {port: %d, user: tester, key_file: key, known_hosts: known, config_file: /dev/null}\n  nodes:\n", s.port)
	for i, variables := range c.nodes {
		fmt.Fprintf(&cluster, "  - {host: 127.0.0.1, name: gpu%d, env: {NODE: %d, %s}}\n", i+1, i+1, variables)
	}
	s.write("cluster.yaml", cluster.String())
	s.write("config.yaml", fmt.Sprintf(`rccl:
  run: {num_ranks: %d, ranks_per_node: 2, collectives: [all_reduce], start_size: 1M, end_size: 1G, step_factor: 1024, %s}
  artifacts: {output_dir: runs}
  %s
`, 2*len(c.nodes), c.run, c.sections))
}

// TestGolden holds the terminal output and run.json of each command that touches nodes to their record.
func TestGolden(t *testing.T) {
	s := newSimulation(t)
	masks := []goldenfile.Mask{
		goldenfile.Literal(s.dir, "DIR"),
		goldenfile.Times(),
		goldenfile.Pattern(fmt.Sprintf(`("port": ?|127\.0\.0\.1:)%d\b`, s.port), "${1}22"),
		goldenfile.Pattern(`muster version \S+`, "muster version VERSION"),
	}
	varying := []string{
		"checksum", "tool", "cases/*/duration_s",
		"stages/*/actual_duration", "stages/*/units/*/duration", "stages/*/settings", "stages/*/identities",
	}
	for _, c := range scenarios() {
		t.Run(c.name, func(t *testing.T) {
			s.writeScenario(c)
			var transcript strings.Builder
			for _, output := range []string{"compact", "verbose"} {
				must(t, os.RemoveAll(s.dir+"/runs"))
				args := slices.Concat(strings.Fields(c.args), []string{"--cluster", "cluster.yaml", "--output", output})
				var stdout, stderr strings.Builder
				cmd := exec.Command("./muster", args...)
				cmd.Dir = s.dir
				cmd.Env = []string{"HOME=" + s.dir}
				cmd.Stdout = &stdout
				cmd.Stderr = &stderr
				_ = cmd.Run() // The exit code is part of the record.
				transcript.WriteString(goldenfile.Output(args, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()))
			}
			goldenfile.Text(t, c.name+".txt", transcript.String(), masks...)

			files, _ := filepath.Glob(s.dir + "/runs/*/run.json")
			if len(files) != 1 {
				t.Fatalf("got the files %q after:\n%s", files, &transcript)
			}
			document, err := os.ReadFile(files[0])
			must(t, err)
			goldenfile.JSON(t, c.name+".json", string(document), varying, masks...)
		})
	}
}

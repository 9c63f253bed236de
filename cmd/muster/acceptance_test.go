package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/runner/verdict"
	"muster/schemas"
)

var keepAcceptance = flag.String("acceptance.keep", "", "copy the runs of the twelve-node acceptance into this `directory`")

// Twelve nodes in two racks are accepted: n5 is slow, n9 is dead, and the ranks of n11 crash.
func TestSlowAnAcceptanceFromThreeFaultsToAPass(t *testing.T) {
	slowTest(t)
	t.Parallel()
	b, network := networkBed(t, 12)
	var nodes []string
	for i, host := range network.Hosts {
		network.Throttle(t, i, fullRate, nil)
		nodes = append(nodes, fmt.Sprintf("host: %s, rack: %c, env: {NODE: n%d}", host, 'A'+i/6, i+1))
	}
	b.nodes(nodes...)
	network.Throttle(t, 4, quarterRate/2, nil)
	network.Unplug(t, 8)

	// While its file exists, this library crashes a rank that connects to another, as a broken driver might.
	broken := b.write("n11.broken", "")
	crash := b.write("crash.c", fmt.Sprintf(`#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
static void *watch(void *unused) {
	for (char line[64] = "";; usleep(1000)) {
		for (int fd = 3, sockets = 0; fd < 64; fd++) {
			char path[32];
			snprintf(path, sizeof path, "/proc/self/fd/%%d", fd);
			if (readlink(path, line, sizeof line) > 0 && !strncmp(line, "socket:", 7) && ++sockets > 2) raise(SIGSEGV);
		}
	}
}
__attribute__((constructor)) static void start(void) {
	pthread_t thread;
	if (!access(%q, F_OK) && !strcmp(getenv("NODE"), "n11")) pthread_create(&thread, 0, watch, 0);
}
`, broken))
	testbed.Command(t, "cc", "-shared", "-fPIC", crash, "-o", b.path("crash.so"))

	limit := func(busBW string) string {
		return "validation: {profile: thresholds, thresholds: {all_reduce: {bus_bw: {64K: " + busBW + "}}}}"
	}
	s := spec{
		perNode: 2, script: fmt.Sprintf("export LD_PRELOAD=%q", b.path("crash.so")), out: "reports: [html]",
		run: "num_ranks: all, start_size: 16K, end_size: 64K, step_factor: 4, warmups: 0, iterations: 10, timeouts: {connect: 8s, heartbeat: 60s}",
		more: "acceptance: {title: Twelve nodes in network namespaces, site: One test machine}\n  " + stages(
			"{name: site-check, kind: command, command: 'uname -r', on_failure: exclude}",
			"{name: each-node, scope: node, on_failure: exclude, run: {iterations: 200}}",
			"{name: pairs, scope: pair, pairs: across_racks, on_failure: exclude, "+limit("0.002")+"}",
			"{name: racks, scope: rack, "+limit("0.001")+"}",
			"{name: soak, run: {duration: 5s}}"),
	}
	first := b.run(s).exits(1)
	first.expect(slices.Equal(first.atFault(), []string{"n11", "n5", "n9"}), "the nodes at fault are %v", first.atFault())
	first.unitsAre(3, "n1+n2+n3+n4+n6 passed, n7+n8+n10+n12 passed").unitsAre(4, "n1+n2+n3+n4+n6+n7+n8+n10+n12 passed")
	for _, view := range first.StageViews() {
		for name, node := range verdict.Nodes(view) {
			first.expect(node.Status == schemas.StagePassed || slices.Contains(first.atFault(), name), "%s is %s in %s", name, node.Status, view.Name)
		}
	}
	t.Log(first.stdout)

	network.Throttle(t, 4, fullRate, nil)
	network.Plug(t, 8)
	testbed.Must(t, os.Remove(broken))
	second := b.run(s, "--resume", first.runDir, "--note", "New cables on n5 and n9; driver of n11 installed again").exits(0)
	for _, stage := range second.Stages {
		for _, unit := range stage.Units {
			repaired := slices.ContainsFunc(unit.Nodes, func(name string) bool { return slices.Contains(first.atFault(), name) })
			second.expect(unit.Attempt == 1 || repaired, "%s ran again on %v", stage.Name, unit.Nodes)
		}
	}
	second.expect(second.Stages[1].Units[4].Attempt == 1, "n5 had passed alone, and was tested alone again")
	t.Log(second.stdout)
	if *keepAcceptance != "" {
		testbed.Must(t, os.CopyFS(*keepAcceptance+"/first", os.DirFS(first.runDir)))
		testbed.Must(t, os.CopyFS(*keepAcceptance+"/second", os.DirFS(second.runDir)))
	}
}

var (
	killRuns = flag.Int("kill.runs", 2, "how many staged runs to kill and resume")
	killSeed = flag.Int("kill.seed", 0, "the seed of the first kill")
)

// outcomeText words all that a run says of its stages and nodes.
func (o *outcome) outcomeText() string {
	var text strings.Builder
	fmt.Fprint(&text, o.code, " ", o.Summary.OverallStatus)
	for _, view := range o.StageViews() {
		fmt.Fprintf(&text, "; %s %s %v", view.Name, view.Status, verdict.Nodes(view))
	}
	return text.String()
}

// The runner is killed at a random moment of a staged plan, and the run is resumed.
func TestAKilledRunnerResumesToTheSameVerdict(t *testing.T) {
	for half, command := range []string{"true", "test $MUSTER_NODE != n2"} {
		t.Run(command, func(t *testing.T) {
			b := parallelBed(t).overSSH(4)
			s := spec{perNode: 2, run: "num_ranks: all, collectives: [all_reduce, gather], cycles: 2, iterations: 200", more: stages(
				"{name: tool, kind: command, command: 'sleep 0.${MUSTER_NODE#n}5; "+command+"', on_failure: exclude}", "{name: alone, scope: node}",
				"{name: pairs, scope: pair}", "{name: soak, run: {duration: 1500ms}}")}
			undisturbed := b.run(s).exits(half)
			length := undisturbed.FinishedAt.Sub(undisturbed.StartedAt)

			killedIn := map[string]int{}
			for seed := *killSeed + half; seed < *killSeed+*killRuns; seed += 2 {
				p := b.start(s)
				testbed.Eventually(t, "the first run.json", func() bool {
					run, _ := p.archived()
					return run != nil
				})
				time.Sleep(time.Duration(rand.New(rand.NewPCG(uint64(seed), 0)).Float64() * float64(length)))
				_ = p.cmd.Process.Kill() // It may have ended by itself.
				killed := p.finish()
				killedIn[lastBegun(killed.Run)]++

				resumed := b.run(s, "--resume", killed.runDir)
				resumed.expect(resumed.outcomeText() == undisturbed.outcomeText(), "seed %d gives\n%s\nwant\n%s", seed, resumed.outcomeText(), undisturbed.outcomeText())
				resumed.keepsEveryResultOnce(killed.Run)
			}
			t.Logf("the last stage on record at the kills: %v", killedIn)
		})
	}
}

func lastBegun(run *schemas.Run) string {
	name := "none"
	for _, stage := range run.Stages {
		if stage.Progress != schemas.ProgressPending {
			name = stage.Name
		}
	}
	if !run.FinishedAt.IsZero() {
		return "ended"
	}
	return name
}

// keepsEveryResultOnce wants all that had passed in an earlier run to count as it is, and nothing to count twice.
func (o *outcome) keepsEveryResultOnce(earlier *schemas.Run) {
	o.Helper()
	cases := map[string]schemas.Case{}
	for _, c := range o.Cases {
		_, twice := cases[c.CaseID]
		o.expect(!twice, "%s is there twice", c.CaseID)
		cases[c.CaseID] = c
		o.expect(c.Metrics.Soak != nil || len(c.Metrics.Rows) == 2*3*2, "%s has %d rows", c.CaseID, len(c.Metrics.Rows))
	}
	for _, c := range earlier.Cases {
		now := cases[c.CaseID]
		o.expect(c.Status != schemas.CasePassed || reflect.DeepEqual(c, now), "%s had passed, and is not as it was", c.CaseID)
		if soak := c.Metrics.Soak; soak != nil {
			o.expect(now.Metrics.Soak.Cycles >= soak.Cycles, "%s has lost cycles", c.CaseID)
		}
	}
	for i, stage := range earlier.Stages {
		for _, unit := range stage.Units {
			kept := slices.ContainsFunc(o.Stages[i].Units, func(now schemas.Unit) bool { return reflect.DeepEqual(unit, now) })
			o.expect(unit.Status != schemas.StagePassed || kept, "%s had passed on %s, and is not as it was", stage.Name, strings.Join(unit.Nodes, "+"))
		}
	}
	soak := o.Stages[len(o.Stages)-1]
	o.expect(soak.ActualDuration >= soak.RequiredDuration, "the soak lasted %v", soak.ActualDuration)
}

// BenchmarkEachNode compares a stage of scope node with one plain run on the same nodes.
func BenchmarkEachNode(b *testing.B) {
	hangLimit = 10 * time.Minute
	bed, _ := networkBed(b, *peerNodes, "KexAlgorithms curve25519-sha256")
	plain := spec{perNode: 2, run: "num_ranks: all, start_size: 8, end_size: 8, warmups: 10, iterations: 20, timeouts: {connect: 60s, heartbeat: 60s}"}
	eachNode := plain
	eachNode.more = stages("{name: each-node, scope: node}")
	timed := func(s spec) func() figures {
		return func() figures {
			_, seconds := bed.timed(s)
			return figures{"start to verdict": seconds}
		}
	}
	interleave([]string{"start to verdict"}, timed(eachNode), timed(plain)).print("s", "a plain run")
}

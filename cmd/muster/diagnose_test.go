package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
	"muster/schemas/words"
)

func (b *bed) startDiagnosis(s spec, flags ...string) *process {
	return b.prepareRun("diagnose", b.config(s), flags...).start()
}

func (b *bed) diagnose(s spec, flags ...string) *outcome {
	b.Helper()
	return b.startDiagnosis(s, flags...).finish()
}

func (o *outcome) suspects(want ...string) *outcome {
	o.Helper()
	o.expect(o.Diagnosis != nil, "there is no diagnosis")
	var got []string
	for _, s := range o.Diagnosis.Suspects {
		got = append(got, words.Suspect(s))
		o.says("Suspect "+words.Suspect(s)).expect(len(s.Evidence) > 0, "%s has no evidence", words.Suspect(s))
	}
	o.expect(slices.Equal(got, want), "the suspects are %q, want %q", got, want)
	return o
}

// untimed is for faults other than slowness: a part would have to be a million times slower.
const untimed = "diagnose: {slow_by: 0.999999}"

// faulty has four nodes of one rank on the stand-in. The last is rank 1 of each of its pairs.
func faulty(b *bed, lastNodeEnv string) spec {
	b.overSSH(0).nodes("", "", "", "env: {STANDIN_BARRIER: 1, "+lastNodeEnv+"}")
	// With one iteration, no later call mends what a fault has spoilt.
	return spec{ranks: 4, perNode: 1, standIn: schemas.RCCL, run: "iterations: 1", more: untimed}
}

func TestDiagnoseNarrowsDownToARail(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("", "env: {STANDIN_SLOW_GPU: 1}", "")
	// Each call sleeps for 40 ms, and on the slow GPU for 160.
	o := b.diagnose(spec{
		ranks: 6, perNode: 2, standIn: schemas.RCCL, script: "export STANDIN_DELAY_MS=40", run: "warmups: 0", more: "diagnose: {slow_by: 0.5}",
	}).exits(1).suspects("rail 1 of n2").says("local rank 1 has the Stand-in GPU at ffff:01:00.0", "with the good nodes n[1,3]", "--exclude n2 --shrink\n")
	d := o.Diagnosis
	o.expect(d.Rounds[0].Purpose == schemas.RoundAlone && d.Nodes[1].Rails[1] < d.Nodes[1].Rails[0] && len(o.Cases) == 0, "got %s", asJSON(d))
}

func TestDiagnosePinsRingForPairs(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	p := b.startDiagnosis(spec{ranks: 4, perNode: 2, standIn: schemas.RCCL, script: "export NCCL_ALGO=Tree STANDIN_FAULT=hang@init@3", more: untimed})
	b.awaitFault()
	pinned := testbed.Processes("NCCL_ALGO=Ring")
	for pid, line := range testbed.Processes(b.tag) {
		if strings.HasPrefix(line, "muster rank ") && pinned[pid] == "" {
			t.Errorf("%s runs in a pair without Ring", line)
		}
	}
	testbed.Must(t, p.cmd.Process.Signal(os.Interrupt))
	p.finish().exits(130)
}

func TestDiagnoseNamesABrokenNode(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ env, evidence string }{
		"a crash, once":   {"STANDIN_FAULT: crash@timed@1", "the process crashed"},
		"a hang, once":    {"STANDIN_FAULT: hang@timed@1", "stuck inside the library"},
		"a dead worker":   {"STANDIN_FAULT: kill-worker@timed@1", "is gone: "},
		"wrong data":      {"STANDIN_FAULT: corrupt@timed@1, STANDIN_ALWAYS: 1", "wrong data out of place"},
		"a hang on a GPU": {"STANDIN_FAULT: gpu-hang@timed@1, STANDIN_ALWAYS: 1", "could not tell which node failed first"},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallelBed(t)
			s := faulty(b, test.env)
			if strings.Contains(name, "hang") {
				s.run += ", timeouts: {progress: 4s}"
			}
			o := b.diagnose(s).exits(1).suspects("node n4").says(test.evidence, "--exclude n4 --shrink\n")
			// The pair beside it was left in peace.
			first := o.Diagnosis.Rounds[0].Tests
			o.expect(len(first) == 2 && first[0].BusBW > 0 && first[0].Error == "" && first[1].Error != "", "got %s", asJSON(first))
		})
	}
}

func TestAPairThatHangsHoldsUpNoOther(t *testing.T) {
	b := parallelBed(t)
	s := faulty(b, "STANDIN_FAULT: hang@timed@1")
	s.script = "export STANDIN_CHATTY=joined"
	p := b.startDiagnosis(s)
	b.awaitFault()
	testbed.Eventually(t, "the other pair to come and go", func() bool {
		_, dir := p.archived()
		_, err := os.Stat(dir + "/logs/n2.log")
		ranks := 0
		for _, line := range testbed.Processes(b.tag) {
			if strings.HasPrefix(line, "muster rank ") {
				ranks++
			}
		}
		return err == nil && ranks == 2
	})
	testbed.Must(t, p.cmd.Process.Signal(os.Interrupt))
	o := p.finish().exits(130).suspects().says("cut short")
	tests := o.Diagnosis.Rounds[0].Tests
	o.expect(o.Diagnosis.Outcome == schemas.DiagnosisInconclusive && len(tests) <= 1, "got %s", asJSON(o.Diagnosis))
}

func TestDiagnoseGoesOnWithoutNodesThatFailThePreflight(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("port: 1", "", "env: {STANDIN_GPUS: 1}", "", "", "")
	s := spec{ranks: 10, perNode: 2, standIn: schemas.RCCL, more: untimed}
	o := b.diagnose(s, "--exclude", "n5").exits(1).suspects("node n1", "node n3").says("reachable: ", "connection refused", "gpus: shows 1 GPU,", "--exclude 'n[5,1,3]'")
	o.expect(slices.Equal(o.Diagnosis.Nodes[1].Peers, []int{3, 4}), "got %s", asJSON(o.Diagnosis.Nodes))

	// What is wrong with all is no finding about any.
	s.script = "false"
	o = b.diagnose(s).exits(3).says("the preflight failed")
	o.expect(o.Diagnosis == nil, "got %s", asJSON(o.Diagnosis))
}

func TestDiagnoseBlamesNoNodeForALibraryThatCannotSplit(t *testing.T) {
	parallelBed(t).overSSH(3).diagnose(spec{ranks: 6, perNode: 2, standIn: schemas.NCCL, more: untimed}).exits(3).suspects().says("no node stands out", "ncclCommSplit")
}

func TestDiagnoseAgainstALimit(t *testing.T) {
	b := parallelBed(t).overSSH(3)
	s := spec{ranks: 3, perNode: 1, more: untimed, validation: "profile: thresholds, thresholds: {all_reduce: {bus_bw: {4K: 5000}}}"}
	o := b.diagnose(s).exits(1).suspects().says("the nodes are equally slow", "the limit is all_reduce's threshold", "FAILED: a missed limit but no suspect")
	o.expect(o.Diagnosis.Exclude == nil && o.Config.Diagnose.Limits.Pair == 5000, "got %s", asJSON(o.Run))

	s.more = "diagnose: {slow_by: 0.999999, limits: {pair: 1e-9}}"
	b.diagnose(s).exits(0).suspects().says("PASSED: no suspect after 3 rounds")

	b.diagnose(spec{perNode: 1, more: untimed}).exits(3).suspects().says("nothing to compare that with", "INCONCLUSIVE: no answer")
	b.muster("diagnose", b.config(spec{ranks: 1})).exits(2).says("nothing to diagnose")
}

func TestDiagnoseNamesTheNICAndErrorsOfABrokenRank(t *testing.T) {
	b := parallelBed(t)
	for i := range 2 {
		bridge, gpu, nic := fmt.Sprintf("devices/pci0000:00/0000:00:0%d.0/", i), fmt.Sprintf("ffff:0%d:00.0", i), fmt.Sprint("mlx5_", 1-i)
		b.write("sys/"+bridge+gpu+"/class", "0x120000\n")
		b.write("sys/"+bridge+"0000:09:00.0/infiniband/"+nic+"/ports/1/state", "4: ACTIVE\n")
		testbed.Command(t, "mkdir", "-p", b.path("sys/bus/pci/devices"), b.path("sys/class/infiniband"))
		testbed.Must(t, os.Symlink("../../../"+bridge+gpu, b.path("sys/bus/pci/devices/"+gpu)))
		testbed.Must(t, os.Symlink("../../"+bridge+"0000:09:00.0/infiniband/"+nic, b.path("sys/class/infiniband/"+nic)))
	}
	b.mounted("mount --bind sys /sys")
	s := spec{standIn: schemas.RCCL, script: "export STANDIN_FAULT=crash@warmup@1"}
	b.diagnose(s).exits(1).suspects("node localhost").says("local rank 1 has the Stand-in GPU at ffff:01:00.0, nearest to mlx5_0:1\n", "failed alone")

	// An error counter that grows keeps a fleet from passing, though every test has.
	b.resume()
	counter := b.write("sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "7\n")
	s.script, s.checks, s.more = "export STANDIN_FAULT=pause@warmup@1", "ignore: [kernel_log]", "diagnose: {limits: {node: 1e-9}}"
	p := b.startDiagnosis(s)
	b.awaitFault()
	testbed.Write(t, counter, "9\n")
	b.resume()
	p.finish().exits(3).suspects().says("link_downed of port mlx5_0:1 grew by 2")
}

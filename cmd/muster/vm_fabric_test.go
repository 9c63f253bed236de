//go:build vm

package main

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

var (
	fabricRuns   = flag.Int("vm.fabric.runs", 1, "how many times to test the healthy fabric")
	fabricKeys   = flag.String("vm.fabric", "tests: [write, read, send_both, send_latency]", "the keys of the section fabric for that")
	perftestRuns = flag.Int("vm.perftest.runs", 0, "how many times to measure each figure with both muster and perftest")
)

// fabric runs a stage with these keys in its section fabric, and with every check on.
func (v *vmBed) fabric(keys, script string) *outcome {
	config := fmt.Sprintf("rccl:\n  run: {%s, env_script_local: %q}\n  stages: [{name: links, kind: fabric, fabric: {%s}}]\n",
		vmTimeouts, v.write("env.sh", script+"\n"), keys)
	return v.prepareRun("fabric", v.write("config.yaml", config)).start().finish()
}

// faultyVerbsOnN2 returns the lines of an env script that put a faulty library before the real one.
func (v *vmBed) faultyVerbsOnN2(fault string) string {
	library := buildDir + "/libverbs-" + rand.Text() + ".so"
	output, err := exec.Command(testbed.Program(v, "cc"), "testdata/verbsflip/verbsflip.c", "-O2", "-Wall", "-Werror",
		"-shared", "-fPIC", "-libverbs", "-ldl", "-o", library).CombinedOutput()
	if err != nil {
		v.Fatalf("%v: %s", err, output)
	}
	return fmt.Sprintf("if [[ $HOSTNAME == n2 ]]; then export %s MUSTER_VERBS_LIBRARY=%q; fi\n", fault, library)
}

func (o *outcome) fabricResult() *schemas.FabricResult {
	o.Helper()
	result := o.StageViews()[0].Units[0].Fabric
	o.expect(result != nil, "the fabric has no result")
	return result
}

// faultsAre wants every fault to name these ports on rail 1, and one to say a text.
func (o *outcome) faultsAre(ports, text string) {
	o.Helper()
	o.exits(1).says(text)
	result := o.fabricResult()
	o.expect(len(result.Faults) > 0, "there is no fault")
	for _, fault := range result.Faults {
		var named []string
		for _, port := range fault.Ports {
			named = append(named, port.Node+"/"+port.Port)
		}
		o.expect(fault.Rail == 1 && strings.Join(named, " ") == ports, "got %s, want %s", asJSON(fault), ports)
	}
	reach := result.Tests[0].Values
	o.expect(reach[0] == 1 && reach[2] == 1, "rail 0 was not tested")
	o.Log(result.Faults[0].Message)
}

func TestVMFabricPassesWhenHealthy(t *testing.T) {
	for run := range *fabricRuns {
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			o := newVMBed(t).fabric(*fabricKeys, "").exits(0)
			for _, test := range o.fabricResult().Tests {
				o.expect(len(test.Values) == 4 && !slices.Contains(test.Values, 0) && test.ComparedBytes > 0, "got %s", asJSON(test))
			}
			t.Log(o.stdout)
		})
	}
}

func TestVMFabricNamesTheFault(t *testing.T) {
	const short, port, link = "duration: 100ms, tests: [write]", "n2/rxe1:1", "n1/rxe1:1 n2/rxe1:1"
	for name, test := range map[string]func(v *vmBed){
		"pulled cable": func(v *vmBed) {
			v.n2.PullCable(v, 1)
			v.fabric("tests: [reach]", "").faultsAre(port, "is DOWN")
		},
		"wrong MTU": func(v *vmBed) {
			v.n2.SetMTU(v, 1, 1500)
			v.fabric("tests: [reach]", "").faultsAre(port, "MTU of 1024")
		},
		"missing GID": func(v *vmBed) {
			v.n2.RemoveGID(v, 1)
			v.fabric("tests: [reach]", "").faultsAre(port, "GID")
		},
		"dead rail": func(v *vmBed) {
			v.n2.LosePackets(v, 1, 100)
			v.fabric("tests: [reach], timeout: 2s", "").faultsAre(link, "not even an empty message")
		},
		"lossy rail": func(v *vmBed) {
			v.n2.LosePackets(v, 1, 10)
			v.fabric(short, "").faultsAre(link, "rail 1")
		},
		"slowed rail": func(v *vmBed) {
			v.n2.Throttle(v, 1, 3)
			v.fabric(short+", queue_pairs: 1", "").faultsAre(link, "the other rails have")
		},
		"corrupted payload": func(v *vmBed) {
			script := v.faultyVerbsOnN2("FLIP_DEVICE=rxe1")
			v.fabric(short+", limits: {write: 0.0001}", script).faultsAre(link, "n1 reports: wrong data arrived")
		},
	} {
		t.Run(name, func(t *testing.T) { test(newVMBed(t)) })
	}
}

// The stand-in's GPU memory is the host's, so soft RoCE can register it. It has one stream, and so serves one port.
func TestVMFabricOnGPUMemory(t *testing.T) {
	v := newVMBed(t)
	const keys = "tests: [write], memory: [gpu], duration: 100ms, queue_pairs: 1, limits: {write: 0.0001}"
	script := fmt.Sprintf("export NCCL_IB_HCA=rxe0 LD_LIBRARY_PATH=%q STANDIN_DIR=/tmp\n", standIn(t, schemas.NCCL))
	o := v.fabric(keys, script).exits(0)
	write := o.fabricResult().Tests[1]
	o.expect(write.Memory == schemas.GPUMemory && write.ComparedBytes > 0, "got %s", asJSON(write))
	v.fabric(keys, script+v.faultyVerbsOnN2("REFUSE_GPU_MEMORY=1")).exits(1).
		says("n2: port rxe0:1 on rail 0 cannot register memory of GPU", "as peer memory: registering memory: bad address", "nvidia-peermem")
}

// TestVMFabricBesidePerftest takes turns with perftest on rail 0, and prints both sets of figures.
func TestVMFabricBesidePerftest(t *testing.T) {
	if *perftestRuns == 0 {
		t.Skip("needs -vm.perftest.runs")
	}
	v := newVMBed(t)
	// The column is that of the average bandwidth, or of the typical latency.
	peers := []struct {
		command string
		column  int
	}{
		{"ib_write_bw --size 65536 --iters 300 --report_gbits", 3},
		{"ib_read_bw --size 65536 --iters 300 --report_gbits", 3},
		{"ib_send_lat --size 8 --iters 1000", 4},
	}
	const keys = "tests: [write, read, send_latency], queue_pairs: 1, duration: 700ms, limits: {write: 0.0001}"
	own, theirs := make([][]float64, len(peers)), make([][]float64, len(peers))
	// A packet that is sent again explains a low figure.
	var retries int
	newRetries := func() int {
		before := retries
		retries = 0
		for _, guest := range []*testbed.Guest{v.n1, v.n2} {
			count, err := strconv.Atoi(strings.TrimSpace(guest.Run(t, "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/completer_retry_err")))
			testbed.Must(t, err)
			retries += count
		}
		return retries - before
	}
	for range *perftestRuns {
		newRetries()
		tests := v.fabric(keys, "export NCCL_IB_HCA=rxe0").exits(0).fabricResult().Tests[1:]
		t.Logf("muster: %v Gbit/s written, %d retries in all its tests", tests[0].Values[0], newRetries())
		for i, peer := range peers {
			printed, err := v.perftest(0, peer.command)
			row := strings.Fields(regexp.MustCompile(`(?m)^ (65536|8)\s+\d+\s.*`).FindString(printed))
			if err != nil || len(row) <= peer.column {
				t.Fatalf("%v\n%s", err, printed)
			}
			figure, err := strconv.ParseFloat(row[peer.column], 64)
			testbed.Must(t, err)
			t.Logf("%s: %v, %d retries", peer.command, figure, newRetries())
			own[i] = append(own[i], tests[i].Values[0])
			theirs[i] = append(theirs[i], figure)
		}
	}
	for i, peer := range peers {
		slices.Sort(own[i])
		slices.Sort(theirs[i])
		t.Logf("%s\n  muster   %v\n  perftest %v", peer.command, own[i], theirs[i])
	}
}

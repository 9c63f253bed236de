//go:build vm

package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

var roce testbed.RoCE

// A vmBed has the two guests as its nodes. Tests that use one run one after the other.
type vmBed struct {
	*bed
	n1, n2 *testbed.Guest
}

// newVMBed logs in as root. The guests see buildDir, and so the stand-in libraries.
func newVMBed(t testing.TB) *vmBed {
	testbed.Must(t, os.Chmod(buildDir, 0o755)) // The user tester loads libraries from it too.
	roce.Use(t, buildDir)
	v := &vmBed{bed: newBed(t), n1: roce.Guests[0], n2: roce.Guests[1]}
	t.Cleanup(func() {
		for _, g := range roce.Guests {
			g.Await(t, "! /busybox grep -qs MUSTER_WORKER_ID= /proc/[0-9]*/environ")
		}
	})
	return v.as("root")
}

// as writes the cluster file for a user, root or tester.
func (v *vmBed) as(user string) *vmBed {
	var text strings.Builder
	fmt.Fprintf(&text, "cluster:\n  ssh: {user: %s, key_file: %q, known_hosts: %q, config_file: /dev/null}\n  nodes:\n",
		user, roce.KeyFile, roce.KnownHosts)
	for _, g := range roce.Guests {
		fmt.Fprintf(&text, "  - {name: %s, host: 127.0.0.1, port: %d, data_ip: %s}\n", g.Name, g.Port, g.Address(0))
	}
	v.cluster = []string{"--cluster", v.write("cluster.yaml", text.String())}
	return v
}

// perftest runs one of perftest's programs from n2 to n1 on a rail, and returns what n2 printed.
func (v *vmBed) perftest(rail int, command string) (string, error) {
	line := fmt.Sprintf("/busybox timeout 120 %s --ib-dev rxe%d --gid-index 1 --CPU-freq", command, rail)
	served := make(chan struct{})
	go func() {
		defer close(served)
		_, _ = v.n1.Try(line) // The client's result tells.
	}()
	v.n1.Await(v, "/busybox netstat -ltn | /busybox grep -q :18515")
	// The two meet on the other rail, which no fault of this one disturbs.
	printed, err := v.n2.Try(line + " " + v.n1.Address(1-rail))
	<-served
	return printed, err
}

func (v *vmBed) writeMiBps(rail int) float64 {
	v.Helper()
	printed, err := v.perftest(rail, "ib_write_bw --size 65536 --iters 8")
	row := regexp.MustCompile(`(?m)^ 65536\s+8\s+\S+\s+(\S+)`).FindStringSubmatch(printed)
	if err != nil || row == nil {
		v.Fatalf("%v\n%s", err, printed)
	}
	rate, err := strconv.ParseFloat(row[1], 64)
	testbed.Must(v, err)
	return rate
}

// shows wants each text in what a script prints on n2.
func (v *vmBed) shows(script string, texts ...string) {
	v.Helper()
	printed := v.n2.Run(v, "%s", script)
	for _, text := range texts {
		if !strings.Contains(printed, text) {
			v.Errorf("want %q from %s:\n%s", text, script, printed)
		}
	}
}

// TestVMBed tests the bed itself, with programs other than muster.
func TestVMBed(t *testing.T) {
	port := testbed.PortDir(1)
	for name, test := range map[string]func(v *vmBed){
		"topology": func(v *vmBed) {
			v.shows("cd /sys/class/net; cat rail0/device/../numa_node rail1/device/../{numa_node,iommu_group/type}", "0\n1\nidentity\n")
			v.shows("lspci -vv -s 80:00.0", "Speed 16GT/s, Width x16", "ACSCtl:\tSrcValid+", "Advanced Error Reporting")
		},
		"MTU, speed and GID": func(v *vmBed) {
			v.n2.SetMTU(v, 1, 1500)
			v.n2.SetSpeed(v, 1, 25000)
			v.n2.RemoveGID(v, 1)
			v.shows("ibv_devinfo -d rxe1; cat "+port+"/{rate,gids/1}", "1024 (3)", "25 Gb/sec", "0000:0000:0000:0000:0000:0000:0000:0000")
		},
		"pulled cable": func(v *vmBed) {
			v.n2.PullCable(v, 1)
			v.shows("ibv_devinfo -d rxe1", "PORT_DOWN")
		},
		"kernel faults": func(v *vmBed) {
			v.n2.Flap(v, 1)
			v.n2.KillForMemory(v)
			v.n2.CorrectablePCIeError(v, 1)
			v.n2.UncorrectablePCIeError(v, 1)
			v.n2.PoisonPage(v)
			v.shows("/busybox dmesg", "rxe1: set down", "out of memory", "severity=Corrected", "severity=Uncorrected", "Memory failure")
		},
		"throttled rail": func(v *vmBed) {
			v.n2.Throttle(v, 1, 4)
			rate := v.writeMiBps(1)
			if rate > 0.5 {
				v.Errorf("4 Mbit/s carried %v MiB/s", rate)
			}
		},
		"lossy rail": func(v *vmBed) {
			counter := "cat " + port + "/hw_counters/completer_retry_err"
			before := v.n2.Run(v, "%s", counter)
			v.n2.LosePackets(v, 1, 10)
			v.writeMiBps(1)
			if v.n2.Run(v, "%s", counter) == before {
				v.Error("nothing was sent again")
			}
		},
	} {
		t.Run(name, func(t *testing.T) { test(newVMBed(t)) })
	}
	t.Run("healthy again", func(t *testing.T) {
		v := newVMBed(t)
		v.shows("ibv_devinfo -d rxe1; cat "+port+"/rate", "PORT_ACTIVE", "active_mtu:\t\t4096", "100 Gb/sec")
		v.n2.Run(v, "[[ $(tc qdisc show) != *netem* ]]")
		for rail := range testbed.Rails {
			t.Logf("rail %d carries %v MiB/s", rail, v.writeMiBps(rail))
		}
	})
}

//go:build vm

package main

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"muster/schemas"
)

var vmRuns = flag.Int("vm.runs", 2, "how many times to run on the healthy guests")

// An expectation is how one check must end. It fails on the given nodes, and passes if there are none.
type expectation struct {
	check schemas.CheckName
	nodes string
	// says is part of the check's reason or notes.
	says string
}

// meets also wants the exit code to follow, and no other check to fail.
func (o *outcome) meets(codeOfFailure int, expectations ...expectation) {
	o.Helper()
	var failing []schemas.CheckName
	for _, want := range expectations {
		status := schemas.Passed
		if want.nodes != "" {
			status = schemas.Failed
			failing = append(failing, want.check)
		}
		checks := o.Preflight
		if codeOfFailure == 1 {
			checks = o.Cases[0].Checks
		}
		i := slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Name == want.check })
		o.expect(i >= 0, "there is no check %s", want.check)
		got := checks[i]
		holds := got.Status == status && strings.Join(got.Nodes, " ") == want.nodes &&
			strings.Contains(got.Reason+strings.Join(got.Notes, "\n"), want.says)
		o.expect(holds, "got %s, want %+v", asJSON(got), want)
	}
	for _, check := range slices.Concat(o.Preflight, o.Cases[0].Checks) {
		o.expect(check.Status != schemas.Failed || slices.Contains(failing, check.Name), "got %s", asJSON(check))
	}
	if failing == nil {
		o.exits(0)
	} else {
		o.exits(codeOfFailure)
	}
}

func TestVMHealthyRunsRaiseNoAlarm(t *testing.T) {
	for round := range *vmRuns {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			v := newVMBed(t)
			o := v.startNCCLIB("", "tests: [many_rounds, fused_mixed]").finish().skipsOnly()
			o.meets(3, expectation{check: schemas.CheckRDMAPorts}, expectation{check: schemas.CheckMemlock})
			o.meets(1, expectation{check: schemas.CheckRDMACounters}, expectation{check: schemas.CheckKernelLog})
			o.expect(!strings.Contains(o.stdout, "nothing about GPUs or RDMA"), "the run did use RDMA")
		})
	}
	collectives := spec{perNode: 1, run: "collectives: [all_reduce, alltoall], " + vmTimeouts, checks: "ignore: []"}
	newVMBed(t).run(collectives).meets(1, expectation{check: schemas.CheckKernelLog})
}

func TestVMPreflight(t *testing.T) {
	const ports, memlock = schemas.CheckRDMAPorts, schemas.CheckMemlock
	pulled := func(v *vmBed) { v.n2.PullCable(v, 1) }
	uncabled := func(v *vmBed) {
		v.n1.PullCable(v, 1)
		v.n2.PullCable(v, 1)
	}
	for _, test := range []struct {
		name, user, script string
		fault              func(*vmBed)
		want               expectation
	}{
		{name: "a rail and no port", script: "export NCCL_IB_HCA=rxe0::0,rxe1::1", want: expectation{ports, "", "2 active ports"}},
		{name: "a pulled cable", fault: pulled, want: expectation{ports, "n2", "rxe1:1 is DOWN"}},
		{name: "a pulled cable left out", script: "export NCCL_IB_HCA=^rxe1", fault: pulled, want: expectation{ports, "", "1 active port"}},
		{name: "uncabled under a prefix", script: "export NCCL_IB_HCA=rxe", fault: uncabled, want: expectation{ports, "", "rxe1:1 is DOWN"}},
		{name: "uncabled but named", script: "export NCCL_IB_HCA==rxe0,rxe1", fault: uncabled, want: expectation{ports, "n1 n2", "rxe1:1 is DOWN"}},
		{name: "a wrong MTU", fault: func(v *vmBed) { v.n2.SetMTU(v, 1, 1500) }, want: expectation{ports, "n2", "MTU of 1024, but 4096"}},
		{name: "no IPv4 GID", fault: func(v *vmBed) { v.n1.RemoveGID(v, 1) }, want: expectation{ports, "n1", "link-local"}},
		{name: "an empty GID", script: "export NCCL_IB_GID_INDEX=3", want: expectation{ports, "n1 n2", "GID 3 of port rxe0:1 is empty"}},
		{name: "a slow port", fault: func(v *vmBed) { v.n2.SetSpeed(v, 0, 25000) }, want: expectation{ports, "n2", "25 Gbit/s, not 100"}},
		{name: "little locked memory", user: "tester", script: "ulimit -l 64", want: expectation{memlock, "n1 n2", "64 KiB"}},
		{name: "little locked memory with CAP_IPC_LOCK", script: "ulimit -l 64", want: expectation{memlock, "", ""}},
	} {
		t.Run(test.name, func(t *testing.T) {
			v := newVMBed(t).as(cmp.Or(test.user, "root"))
			if test.fault != nil {
				test.fault(v)
			}
			// The stand-in makes this a run of the library, which would use the ports.
			s := spec{perNode: 1, standIn: schemas.RCCL, script: test.script, run: vmTimeouts, checks: "ignore: []"}
			o := v.prepareRun("preflight", v.config(s)).start().finish()
			o.meets(3, test.want)
			o.expect(test.user != "" || !strings.Contains(asJSON(o.Preflight), "need root"), "root is told that it needs root")
		})
	}
}

// A plugin uses RDMA on the host backend too.
func TestVMPreflightOfAPlugin(t *testing.T) {
	v := newVMBed(t).as("tester")
	v.n2.PullCable(t, 1)
	v.startNCCLIB("ulimit -l 64", "tests: [connect]").finish().meets(3,
		expectation{schemas.CheckRDMAPorts, "n2", "rxe1:1 is DOWN"},
		expectation{schemas.CheckMemlock, "n1 n2", "64 KiB"})
}

// during causes a fault once a case on NCCL's IB has begun. The case's messages go over rail 0.
func (v *vmBed) during(script string, fault func()) *outcome {
	// NCCL reads its settings when the first case starts the transport. They are a pipe here, so that NCCL waits
	// until the writer has closed it. The pipe is removed as soon as both have it open.
	const settings, paused = "/tmp/nccl.conf", "/tmp/paused"
	const hold = `/busybox rm -f %[1]s; /busybox mkfifo %[1]s
		(exec 3>%[1]s; /busybox rm %[1]s; : >%[2]s; while [[ -e %[2]s ]]; do /busybox sleep 0.05; done) >/dev/null 2>&1 &`
	for _, g := range roce.Guests {
		g.Run(v, hold, settings, paused)
	}
	p := v.startNCCLIB("export NCCL_CONF_FILE="+settings+"\n"+script, "tests: [many_rounds]")
	for _, g := range roce.Guests {
		// On a busy machine, the first run on the guests can take longer to get there than Await waits.
		g.Run(v, "until [[ -e %s ]]; do ((SECONDS < %.0f)); /busybox sleep 0.2; done", paused, hangLimit.Seconds())
	}
	fault()
	for _, g := range roce.Guests {
		g.Run(v, "/busybox rm %s", paused)
	}
	return p.finish()
}

func TestVMFaultsDuringACase(t *testing.T) {
	const counters, log = schemas.CheckRDMACounters, schemas.CheckKernelLog
	for _, test := range []struct {
		name, script string
		fault        func(*vmBed)
		want         []expectation
	}{
		{"a flap", "", func(v *vmBed) { v.n2.Flap(v, 0) },
			[]expectation{{counters, "n2", "link_downed of port rxe0:1 grew"}, {log, "n2", "rxe0: set down"}}},
		{"a flap of a port left out", "export NCCL_IB_HCA==rxe0", func(v *vmBed) { v.n2.Flap(v, 1) },
			[]expectation{{counters, "", "link_downed of port rxe1:1 grew"}, {log, "", "rxe1: set down"}}},
		{"a pulled cable that the library does without", "", func(v *vmBed) { v.n1.PullCable(v, 1) },
			[]expectation{{counters, "n1", "is now DOWN"}, {log, "n1", "rxe1: set down"}}},
		{"a port that slows", "", func(v *vmBed) { v.n2.SetSpeed(v, 0, 25000) },
			[]expectation{{counters, "n2", "slowed from 100 to 25"}}},
		{"some packets lost", "export NCCL_IB_TIMEOUT=14", func(v *vmBed) { v.n2.LosePackets(v, 0, 5) },
			[]expectation{{counters, "", "of port rxe0:1 grew"}}},
		{"an OOM kill", "", func(v *vmBed) { v.n2.KillForMemory(v) }, []expectation{{log, "n2", "oom-kill"}}},
		{"a correctable PCIe error", "", func(v *vmBed) { v.n2.CorrectablePCIeError(v, 0) }, []expectation{{log, "", "severity=Corrected"}}},
		{"an uncorrectable PCIe error", "", func(v *vmBed) { v.n1.UncorrectablePCIeError(v, 0) }, []expectation{{log, "n1", "Uncorrected"}}},
		{"a memory failure", "", func(v *vmBed) { v.n2.PoisonPage(v) }, []expectation{{log, "n2", "Memory failure"}}},
	} {
		t.Run(test.name, func(t *testing.T) {
			v := newVMBed(t)
			v.during(test.script, func() { test.fault(v) }).meets(1, test.want...)
		})
	}
}

func TestVMRailThatLosesEverything(t *testing.T) {
	v := newVMBed(t)
	// The ranks meet over the other rail, so that only their RDMA traffic is lost.
	script := "export NCCL_SOCKET_IFNAME=rail1 NCCL_IB_RETRY_CNT=2 NCCL_IB_TIMEOUT=16"
	o := v.during(script, func() { v.n2.LosePackets(v, 0, 100) }).exits(1).says("IBV_WC_RETRY_EXC_ERR")
	counters := o.check(schemas.CheckRDMACounters, schemas.Failed)
	o.expect(strings.Contains(counters.Reason, "retry_exceeded_err of port rxe0:1"), "got %s", asJSON(counters))
}

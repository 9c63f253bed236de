package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"muster/artifacts"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// stuckInSecondCase passes one case, and stops for good in the next.
var stuckInSecondCase = spec{
	perNode: 1, standIn: schemas.RCCL, script: "sleep 600 & setsid env -u MUSTER_WORKER_ID sleep 600 &",
	matrix: "kind: variants, cases: [{name: good}, {name: stuck, env: {STANDIN_FAULT: hang@timed@1}}, {name: later, env: {A: b}}]",
}

func TestSignalsInterrupt(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			p := parallelBed(t).overSSH(2).start(stuckInSecondCase)
			p.awaitFault()
			testbed.Must(t, p.cmd.Process.Signal(signal))
			o := p.finish().exits(130).statuses(passed, skipped, skipped)
			o.expect(o.Cleanup.Status == schemas.Passed && strings.Contains(o.Cases[1].Error, "interrupted"), "got %s", asJSON(o.Run))
		})
	}
}

func TestInterruptDuringTheEnvScript(t *testing.T) {
	b := parallelBed(t)
	p := b.start(spec{script: fmt.Sprintf("touch %q; sleep 600", b.path("reached"))})
	p.awaitFault()
	testbed.Must(t, p.cmd.Process.Signal(os.Interrupt))
	p.finish().exits(130).statuses(skipped)
}

func TestAKilledRunnerLeavesItsFinishedCasesAndNoProcess(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"ssh", "local"} {
		t.Run(where, func(t *testing.T) {
			b, s := parallelBed(t), stuckInSecondCase
			if s.perNode = 2; where == "ssh" {
				b.overSSH(1)
			}
			p := b.start(s)
			p.awaitFault()
			testbed.Eventually(t, "the first case to be saved", func() bool {
				run, _ := p.archived()
				return run.Summary.CasesPassed == 1
			})
			testbed.Must(t, p.cmd.Process.Kill())
			o := p.finish().statuses(passed, skipped, skipped)
			o.expect(o.Summary.OverallStatus == schemas.RunRunning && len(o.Cases[0].Metrics.Rows) == 6, "got %s", asJSON(o.Run))
		})
	}
}

// With the runner gone too, only the kernel's timer can end a stopped worker.
func TestAStoppedWorkerEndsWithoutTheRunner(t *testing.T) {
	p := parallelBed(t).start(spec{standIn: schemas.RCCL, script: "export STANDIN_FAULT=stop-worker@timed@0", run: testTimeouts})
	p.awaitFault()
	testbed.Must(t, p.cmd.Process.Kill())
	p.finish()
}

func TestASlowCaseIsNoHang(t *testing.T) {
	// Each timed loop is queued at once and takes longer than the progress timeout.
	parallelBed(t).run(spec{
		standIn: schemas.RCCL, script: "export STANDIN_DELAY_MS=200", run: "end_size: 1K, warmups: 0, iterations: 20, timeouts: {progress: 3s}",
	}).exits(0)
}

func TestAKilledRankOfTheHostBackendIsToldFromItsVictims(t *testing.T) {
	p := parallelBed(t).overSSH(3).start(spec{ranks: 3, perNode: 1, run: "duration: 1h"})
	testbed.Eventually(t, "a cycle", func() bool {
		run, _ := p.archived()
		return run != nil && run.Cases[0].Metrics.Soak != nil
	})
	for pid, line := range testbed.Processes(p.tag) {
		if line == "muster rank 1" {
			testbed.Must(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	testbed.Eventually(t, "a good cycle after the bad one", func() bool {
		run, _ := p.archived()
		soak := run.Cases[0].Metrics.Soak
		return soak.FailedCycles > 0 && soak.Cycles > soak.Failures[0].Cycle+1
	})
	testbed.Must(t, p.cmd.Process.Signal(os.Interrupt))
	o := p.finish().exits(130).statuses(failed).says("the process died")
	o.blames(o.Cases[0].Failure, "n2", 1, schemas.PhaseInit, schemas.PhaseWarmup, schemas.PhaseTimed, schemas.PhaseCheck)
}

// A worker gets SIGPIPE when it passes a command to a rank that has just died.
func TestABrokenPipeToAChildDoesNotEndTheWorker(t *testing.T) {
	b := parallelBed(t)
	p := b.start(spec{standIn: schemas.RCCL, script: "export STANDIN_FAULT=pause@warmup@1"})
	b.awaitFault()
	workers := 0
	for pid, line := range testbed.Processes(b.tag) {
		if strings.HasPrefix(line, "muster worker ") {
			testbed.Must(t, syscall.Kill(pid, syscall.SIGPIPE))
			workers++
		}
	}
	b.resume()
	p.finish().exits(0).expect(workers == 1, "%d workers got the signal", workers)
}

func TestAnUnpluggedNode(t *testing.T) {
	t.Parallel()
	b, network := networkBed(t, 3)
	p := b.start(spec{ranks: 3, perNode: 1, run: "collectives: [all_reduce, alltoall], duration: 1h, timeouts: {heartbeat: 4s}"})
	testbed.Eventually(t, "a cycle", func() bool {
		run, _ := p.archived()
		return run != nil && run.Cases[1].Metrics.Soak != nil
	})
	network.Unplug(t, 2)
	o := p.finish().exits(1).says("node n3", "no sign of life", "clean-up is unconfirmed")
	o.expect(o.Summary.CasesPassed == 0 && o.Failure.Kind == schemas.FailureNodeLost, "got %s", asJSON(o.Failure))
}

func TestOneBadCycleFailsASoak(t *testing.T) {
	o := parallelBed(t).run(spec{
		standIn: schemas.RCCL, script: "export STANDIN_FAULT=corrupt@timed@1", run: "collectives: [all_reduce, gather], duration: 2s",
	}).exits(1).statuses(failed, passed)
	bad, good := o.Cases[0].Metrics, o.Cases[1].Metrics
	o.expect(bad.Soak.FailedCycles == 1 && bad.Soak.Failures[0].Cycle == 0 && *bad.Rows[2].Wrong == 1, "got %s", asJSON(bad))
	o.expect(len(good.Rows) == 6 && len(good.Soak.Sizes) == 6 && good.Soak.Cycles >= bad.Soak.Cycles-1, "got %s", asJSON(good))
	o.expect(o.FinishedAt.Sub(o.StartedAt).Seconds() >= 2, "the soak ended early")
}

func TestTwoRunsAtOnce(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	waiting := b.start(spec{perNode: 1, standIn: schemas.RCCL, script: "export STANDIN_FAULT=pause@timed@1"})
	b.awaitFault()
	b.start(spec{perNode: 1, script: "sleep 600 &"}).wait().exits(0)
	b.resume()
	waiting.finish().exits(0)
}

// mounted runs muster behind shell commands in a mount namespace of its own.
func (b *bed) mounted(commands string) *bed {
	testbed.NeedRoot(b)
	b.wrapper = []string{"unshare", "--mount", "sh", "-ec", commands + `; exec "$@"`, "sh"}
	return b
}

func TestAnUnwritableOutputDirectoryStartsNothing(t *testing.T) {
	b := parallelBed(t)
	config := b.config(spec{script: fmt.Sprintf("touch %q", b.path("started"))})
	o := b.muster("run", config, "--output-dir", config).exits(3).says("cannot write run.json")
	_, err := os.Stat(b.path("started"))
	o.expect(err != nil, "the env script ran")
}

func TestADiskThatFillsUpDoesNotCostTheMeasurements(t *testing.T) {
	b := parallelBed(t).mounted("mkdir small; mount -t tmpfs -o size=64k none small")
	o := b.muster("run", b.config(spec{script: "cat /dev/zero >small/filler; true"}), "--output-dir", "small").exits(3).says("no space left")
	rescued, _ := filepath.Glob(b.path("muster-rescue-*/*/run.json"))
	o.expect(len(rescued) == 1, "found %q", rescued)
	run, err := artifacts.Read(rescued[0])
	testbed.Must(t, err)
	o.says(rescued[0]).expect(len(run.Cases[0].Metrics.Rows) == 6 && run.Summary.OverallStatus == schemas.RunError, "got %s", asJSON(run))
}

func TestAReaderThatGoesAwayDoesNotCostTheRun(t *testing.T) {
	b := parallelBed(t)
	p := b.prepareRun("run", b.config(spec{run: allCollectives}))
	reader, writer, err := os.Pipe()
	testbed.Must(t, err)
	testbed.Must(t, reader.Close())
	defer writer.Close()
	p.cmd.Stdout, p.cmd.Stderr = writer, writer
	p.start().finish().exits(0)
}

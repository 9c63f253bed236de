package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"muster/runner"
	"muster/schemas"
)

func TestProgressSpeaksEveryMinuteWithoutEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var printed strings.Builder
		p := newProgress(&printed, compact)
		p.observe(runner.Event{RunFile: "runs/x/run.json"})
		p.observe(runner.Event{
			Activity: "cycle 7", Done: 0.25, Stage: "soak", StageNumber: 2, Stages: 3, Left: time.Hour, Timed: true, BusBW: 152.3, Failures: 1,
		})
		time.Sleep(61 * time.Second)
		p.close()
		const want = `Run directory: runs/x
2000-01-01T00:00:30Z 25% of soak 2/3, 59m30s left, 152.30 GB/s, 1 failed: cycle 7
2000-01-01T00:01:00Z 25% of soak 2/3, 59m00s left, 152.30 GB/s, 1 failed: cycle 7
`
		if printed.String() != want {
			t.Errorf("got:\n%s", &printed)
		}
	})
}

func TestProgressStaysShortOnAThousandUnits(t *testing.T) {
	for status, lines := range map[schemas.CaseStatus]int{passed: 1, failed: maxBadNews + 2} {
		var printed strings.Builder
		p := newProgress(&printed, compact)
		for i := range 1024 {
			p.observe(runner.Event{Case: &schemas.Case{CaseID: fmt.Sprint("c", i), Status: status}, OneOfMany: true})
		}
		p.observe(runner.Event{Ended: &schemas.Stage{Name: "alone"}, StageNumber: 1, Stages: 2})
		p.close()
		if got := strings.Count(printed.String(), "\n"); got != lines {
			t.Errorf("%s cases take %d lines, want %d", status, got, lines)
		}
	}
}

func TestTheBarShowsTimeBandwidthAndFailures(t *testing.T) {
	b := parallelBed(t)
	s := longSoak
	o := b.prepareRun("run", b.config(s)).onTerminal("GB/s, 0 failed", "\x03").exits(130).says(" left, ")
	o.expect(!strings.Contains(o.stdout, "Run directory"), "a terminal has the path at the end")
}

package collective

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"muster/runner/internal/fleet"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/collective/cycle"
	"muster/runner/internal/stage/collective/schedule"
	"muster/schemas"
)

// A Loop measures and records the cycles of a unit's cases.
type Loop struct {
	// Cases go with those in the unit's record. Unlike these, they keep their secret variables.
	Cases    []schemas.Case
	Schedule schedule.Schedule
	// Before, if set, prepares the nodes for a cycle of a case.
	Before func(context.Context, schemas.Case) error
}

// A loopRun is a loop at work on one unit.
type loopRun struct {
	Loop
	unit     *stage.Unit
	recorder *caseRecorder
	memory   *memoryWatch
	busBW    float64
	// initHangs counts the communicators that have hung since one last formed.
	initHangs int
	// brokenInARow counts, by case, the latest cycles that did not come to their end.
	brokenInARow map[int]int
}

// Run goes through the schedule until that ends, ctx ends, or a node is gone.
func (l Loop) Run(ctx context.Context, unit *stage.Unit) error {
	r := &loopRun{Loop: l, unit: unit, brokenInARow: map[int]int{}, recorder: newCaseRecorder(unit), memory: newMemoryWatch(unit, l.Cases[0].Resolved.Duration)}
	step, more := l.Schedule.Next(unit.Record.Elapsed())
	for more {
		result := r.measure(ctx, step)
		r.dropDoomedCases(step, result)
		leak := r.memory.take(step.Case, result.Memory)
		var next schedule.Step
		next, more = l.Schedule.Next(unit.Record.Elapsed())
		// Wrong data may have come from the state of these processes, so a failure ends them too.
		keepRanks := result.Complete && more && result.Failure == nil && leak == nil && r.shareRanks(step, next)
		if !keepRanks {
			r.memory.forgetRanks()
		}
		if result.Complete && !keepRanks {
			result.Failure = cmp.Or(result.Failure, fleet.FailureOf(unit.Nodes.FinishRanks(ctx)))
		}
		after := unit.Nodes.Inspect(ctx, result.Library)
		loss := unit.Nodes.Loss()
		result.Failure = cmp.Or(result.Failure, loss)
		err := r.recorder.record(measuredCycle{Step: step, Result: result, resolved: l.Cases[step.Case].Resolved, after: after, interrupted: ctx.Err() != nil})
		r.memory.record(step.Case)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case loss != nil:
			return stage.NodeGone(loss, result.Failure)
		case leak != nil:
			return leak
		case err != nil:
			return err
		}
		step = next
	}
	r.recorder.endSoaks()
	for index := range l.Cases {
		r.memory.record(index)
	}
	return nil
}

func (r *loopRun) shareRanks(before, after schedule.Step) bool {
	return !after.FreshRanks && cycle.RanksFor(r.Cases[before.Case].Resolved).Equal(cycle.RanksFor(r.Cases[after.Case].Resolved))
}

func (r *loopRun) measure(ctx context.Context, step schedule.Step) cycle.Result {
	c := r.Cases[step.Case]
	sizes := c.Resolved.RequestedSizes()
	announce := func(done int) {
		activity := fmt.Sprintf("%s at %v", c.Name, sizes[min(done/2, len(sizes)-1)])
		if c.Resolved.Duration > 0 {
			activity = fmt.Sprintf("cycle %d: %s", step.Cycle+1, activity)
		}
		if step.Label != "" {
			activity = step.Label + ": " + activity
		}
		ofStep := float64(done) / float64(2*len(sizes))
		r.unit.Progress(stage.Progress{Activity: activity, Done: r.Schedule.Done(r.unit.Record.Elapsed(), ofStep), BusBW: r.busBW})
	}
	announce(0)
	if r.Before != nil {
		if err := r.Before(ctx, c); err != nil {
			return cycle.Result{Failure: fleet.FailureOf(err)}
		}
	}
	return cycle.Measure(ctx, r.unit.Nodes, cycle.Request{
		Case: c.Resolved, Number: step.Cycle, WarmUp: step.WarmUp, KeepSamples: r.unit.Nodes.Config.Artifacts.ExportRaw,
		ReadMemory: r.memory.askForReading(step.Case),
		OnRows: func(rows []schemas.Row, done int) {
			if last := rows[len(rows)-1]; last.RequestedSize == sizes[len(sizes)-1] {
				r.busBW = last.BusBW
			}
			announce(done)
			r.unit.Measured(step.Case, rows)
		},
	})
}

// dropDoomedCases takes out of the schedule what could only fail as this cycle has.
func (r *loopRun) dropDoomedCases(step schedule.Step, result cycle.Result) {
	failed := r.Cases[step.Case]
	r.brokenInARow[step.Case]++
	if result.Complete {
		r.brokenInARow[step.Case] = 0
	}
	// A soak goes on after a crash or a hang, to show how often it comes. If it comes every time, that is shown.
	const maxBrokenInARow = 3
	if !result.Complete && (failed.Resolved.Duration == 0 || r.brokenInARow[step.Case] == maxBrokenInARow) {
		r.Schedule.Drop(step.Case)
	}
	if f := result.Failure; f == nil || f.Kind != schemas.FailureStall || f.Phase != schemas.PhaseInit {
		r.initHangs = 0
		return
	}
	// Forming the communicator does not depend on the collective, so every case with these variables would
	// wait for the same timeout. One other set of variables gets a try, since the variables may be the cause.
	r.initHangs++
	for i, c := range r.Cases {
		if r.initHangs > 1 || c.Side == failed.Side && maps.Equal(c.Resolved.Env, failed.Resolved.Env) {
			r.Schedule.Drop(i)
			r.recorder.giveUp(i, step.Case)
		}
	}
}

package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"muster/runner/internal/backend"
	"muster/runner/internal/bench"
	"muster/runner/internal/fleet"
	"muster/runner/internal/health"
	"muster/runner/internal/plan"
	"muster/runner/internal/tally"
	"muster/runner/internal/wire"
	"muster/schemas"
	"muster/schemas/words"
)

// A turn is one cycle of one case, and all that is learnt in it.
type turn struct {
	plan.Turn
	resolved schemas.Resolved
	tally    *tally.Cycle
	samples  []bench.Sample // only for export_raw
	observed schemas.Observed
	after    []health.Aftermath
	// measured says that every rank went through every size.
	measured bool
	failure  *schemas.Failure
}

// runCases goes through the schedule until it ends, ctx ends, or a node is gone.
func (s *session) runCases(ctx context.Context) {
	schedule := plan.NewSchedule(s.Setup.Cases, s.config.Run)
	ledger := newLedger(s)
	next, more := schedule.Next(0)
	for more {
		t := s.measure(ctx, next, func(ofTurn float64) float64 { return schedule.Done(ledger.elapsed(), ofTurn) })
		if !t.measured {
			s.ranks.started = false
			schedule.AbandonCase()
		}
		next, more = schedule.Next(ledger.elapsed())
		// Wrong data may have come from the state of these processes.
		if t.measured && (!more || t.failure != nil || !maps.Equal(t.resolved.Env, s.Setup.Cases[next.Case].Resolved.Env)) {
			t.failure = cmp.Or(t.failure, s.finishRanks(ctx))
		}
		for i, reply := range s.fleet.Inspect(ctx) {
			t.after[i].Health = reply.Health
		}
		loss := s.fleet.Loss()
		t.failure = cmp.Or(t.failure, loss)
		ledger.enter(t, ctx.Err() != nil)

		if ctx.Err() != nil {
			return
		}
		if loss != nil {
			s.stop(fmt.Sprintf("node %s is gone: %s", *loss.Node, loss.Message), t.failure)
			return
		}
	}
	ledger.closeSoak()
}

func (s *session) measure(ctx context.Context, which plan.Turn, done func(ofTurn float64) float64) *turn {
	c := s.Setup.Cases[which.Case]
	t := &turn{
		Turn: which, resolved: c.Resolved, after: make([]health.Aftermath, len(s.fleet.Nodes)),
		tally: tally.NewCycle(c.Resolved, plan.Topology(s.config.Run), which.Cycle),
	}
	job := plan.Job(c.Resolved, which.Cycle)
	announce := func() {
		rows := t.tally.Measured()
		activity := fmt.Sprintf("%s at %v", c.Name, job.Sizes[min(rows/2, len(job.Sizes)-1)])
		s.Observe(Event{Activity: activity, Done: done(float64(rows) / float64(2*len(job.Sizes)))})
	}
	announce()
	if t.failure = s.readyRanks(ctx, c.Resolved.Env); t.failure != nil || ctx.Err() != nil {
		return t
	}

	replies, failure := s.fleet.Together(ctx, fleet.Request{
		Phase: schemas.PhaseWarmup, Patience: s.config.Run.Timeouts.Progress, Setting: "timeouts.progress", WhileAdvancing: true,
		Command: fleet.Same(wire.Command{Verb: wire.Run, Job: &job}),
		Watch: func(_ *fleet.Node, report wire.Report) {
			before := t.tally.Measured()
			for _, sample := range report.Samples {
				t.tally.Add(sample)
			}
			if s.config.Artifacts.ExportRaw {
				t.samples = append(t.samples, report.Samples...)
			}
			if t.tally.Measured() > before {
				announce()
			}
		},
	})
	t.measured = failure == nil && !slices.ContainsFunc(replies, func(reply wire.Report) bool { return reply.Outcome == nil })
	t.failure = cmp.Or(failure, s.wrongData(t.tally.FirstWrong))
	if failure != nil && t.tally.FirstWrong != nil {
		failure.Message += "; before that, " + s.wrongData(t.tally.FirstWrong).String()
	}
	t.observe(replies, s.cluster.Nodes[0].Ranks[0].Info)
	return t
}

func (s *session) wrongData(sample *bench.Sample) *schemas.Failure {
	if sample == nil {
		return nil
	}
	failure := &schemas.Failure{
		Kind: schemas.FailureWrongData, Node: &s.fleet.NodeOf(sample.Rank).Name, Rank: &sample.Rank, Phase: schemas.PhaseCheck,
		RequestedSize: sample.Size, Offset: &sample.FirstWrong,
	}
	inPlace := 0
	if sample.InPlace {
		inPlace = 1
	}
	failure.Message = fmt.Sprintf("wrong data %s: %d wrong elements on this rank, the first at byte offset %d", words.Placement(inPlace), sample.Wrong, sample.FirstWrong)
	return failure
}

func (t *turn) observe(replies []wire.Report, first backend.Info) {
	t.observed.Library = first.Software.Library
	for i, reply := range replies {
		outcome := reply.Outcome
		if outcome == nil {
			continue
		}
		if first.Backend == schemas.Host {
			outcome.Transports = []string{"Socket"}
		}
		t.after[i].Transports = outcome.Transports
		t.observed.Transports = slices.Compact(slices.Sorted(slices.Values(append(t.observed.Transports, outcome.Transports...))))
		t.observed.DataCheck, t.observed.FP8Encoding = max(t.observed.DataCheck, outcome.CheckedOn), outcome.FP8Encoding
	}
}

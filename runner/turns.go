package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/plan"
	"muster/runner/internal/stage/collective/tally"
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
	after    []check.PostCaseHealth
	// measured says that every rank went through every size.
	measured bool
	failure  *schemas.Failure
}

// A schedule hands out the turns of a run.
type schedule interface {
	Next(elapsed time.Duration) (plan.Turn, bool)
	AbandonCase()
	Done(elapsed time.Duration, ofTurn float64) float64
}

func (s *session) runCases(ctx context.Context) {
	s.follow(ctx, plan.NewSchedule(s.Setup.Cases, s.config.Run))
}

// follow goes through a schedule until it ends, ctx ends, or a node is gone.
func (s *session) follow(ctx context.Context, schedule schedule) {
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
		if t.measured && (!more || t.failure != nil || !s.shareRanks(t.Turn, next)) {
			t.failure = cmp.Or(t.failure, s.finishRanks(ctx))
		}
		s.inspectNodes(ctx, t.after)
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

// shareRanks reports whether one turn's processes can serve the next. Each repeat
// of a side has its own, so that it samples what a start leaves to chance too.
func (s *session) shareRanks(before, after plan.Turn) bool {
	a, b := s.Setup.Cases[before.Case], s.Setup.Cases[after.Case]
	return maps.Equal(a.Resolved.Env, b.Resolved.Env) && a.Side == b.Side && (a.Side == "" || before.Cycle == after.Cycle)
}

func (s *session) measure(ctx context.Context, which plan.Turn, done func(ofTurn float64) float64) *turn {
	c := s.Setup.Cases[which.Case]
	t := &turn{
		Turn: which, resolved: c.Resolved, after: make([]check.PostCaseHealth, len(s.fleet.Nodes)),
		tally: tally.NewCycle(c.Resolved, plan.Topology(s.config.Run), which.Cycle),
	}
	job := plan.Job(c.Resolved, which.Cycle)
	if c.Side != "" {
		job.WarmUp = true
	}
	sizes := c.Resolved.RequestedSizes()
	announce := func() {
		rows := t.tally.Measured()
		activity := fmt.Sprintf("%s at %v", c.Name, sizes[min(rows/2, len(sizes)-1)])
		if c.Side != "" {
			activity = fmt.Sprintf("%s, repeat %d: %s", c.Side, which.Cycle+1, activity)
		}
		s.Observe(Event{Activity: activity, Done: done(float64(rows) / float64(2*len(sizes)))})
	}
	announce()
	if t.failure = s.takeSide(ctx, c.Side); t.failure != nil || ctx.Err() != nil {
		return t
	}
	if t.failure = s.readyRanks(ctx, c.Resolved.Env); t.failure != nil || ctx.Err() != nil {
		return t
	}

	limit := fleet.Limit{Phase: schemas.PhaseWarmup, Timeout: s.config.Run.Timeouts.Progress, Setting: "timeouts.progress", WhileAdvancing: true}
	replies, err := fleet.CallAll(ctx, s.fleet, bench.Work, fleet.Same(job), limit, func(_ *fleet.Node, sample bench.Sample) {
		before := t.tally.Measured()
		t.tally.Add(sample)
		if s.config.Artifacts.ExportRaw {
			t.samples = append(t.samples, sample)
		}
		if t.tally.Measured() > before {
			announce()
			if s.Measured != nil {
				s.Measured(which.Case, slices.Clone(t.tally.Rows()[before:]))
			}
		}
	})
	failure := fleet.FailureOf(err)
	t.measured = err == nil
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
		Kind: schemas.FailureWrongData, Node: &s.nodeOf(sample.Rank).Name, Rank: &sample.Rank, Phase: schemas.PhaseCheck,
		RequestedSize: sample.Size, Offset: &sample.FirstWrong,
	}
	inPlace := 0
	if sample.InPlace {
		inPlace = 1
	}
	failure.Message = fmt.Sprintf("wrong data %s: %d wrong elements on this rank, the first at byte offset %d", words.Placement(inPlace), sample.Wrong, sample.FirstWrong)
	return failure
}

func (t *turn) observe(replies []fleet.Reply[bench.Outcome], first backend.Info) {
	t.observed.Library = first.Software.Library
	var merged bench.Outcome
	for i, reply := range replies {
		networks := reply.Library.Networks
		if reply.Results == nil {
			continue
		}
		if first.Backend == schemas.Host {
			networks = []string{"Socket"}
		}
		t.after[i].Transports = networks
		t.observed.Transports = slices.Compact(slices.Sorted(slices.Values(append(t.observed.Transports, networks...))))
		for _, outcome := range reply.Results {
			merged.Merge(outcome)
		}
	}
	t.observed.DataCheck = merged.DataCheck.String()
	t.observed.FP8Encoding = merged.FP8Encoding
}

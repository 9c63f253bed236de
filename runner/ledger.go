package runner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"muster/runner/internal/plan"
	"muster/runner/internal/stage/collective/tally"
	"muster/runner/verdict"
	"muster/schemas"
)

// The ledger judges each turn and enters it into its case. A case passes only
// when all its cycles have, and one that has failed stays so.
type ledger struct {
	*session
	start time.Time
	soaks map[int]*tally.Soak
}

func newLedger(s *session) *ledger { return &ledger{s, time.Now(), map[int]*tally.Soak{}} }

func (l *ledger) elapsed() time.Duration { return time.Since(l.start) }

func (l *ledger) judge(t *turn, interrupted bool) []schemas.Check {
	standard := verdict.Standard{Case: t.resolved, Topology: plan.Topology(l.config.Run), Validation: l.config.Validation}
	checks := standard.Judge(t.tally.Rows())
	if !interrupted {
		return append(checks, l.cluster.AroundCase(t.after)...)
	}
	// What an interrupt kept from being measured is no fault of the cluster.
	return slices.DeleteFunc(checks, func(c schemas.Check) bool {
		return c.Status != schemas.Failed || c.Name != schemas.CheckData && c.Measured == nil
	})
}

func (l *ledger) enter(t *turn, interrupted bool) {
	checks := l.judge(t, interrupted)
	problem := verdict.Problems(checks)
	if t.failure != nil {
		// The missing rows are the failure's effect, but the kernel may know its cause.
		t.failure.Cycle = &t.Cycle
		problem = joinLines(t.failure.String(), verdict.Problems(slices.DeleteFunc(slices.Clone(checks), func(c schemas.Check) bool {
			return c.Name != schemas.CheckKernelLog && c.Name != schemas.CheckRDMACounters
		})))
	}
	if l.config.Artifacts.ExportRaw {
		rows := tally.Raw(t.samples, t.Cycle, func(rank int) string { return l.nodeOf(rank).Name })
		if err := l.dir.AppendRaw(l.Setup.Cases[t.Case].CaseID, rows); err != nil {
			l.stop(fmt.Sprintf("cannot export the raw figures: %v", err), nil)
		}
	}

	l.change(t.Case, func(c *schemas.Case) (report bool) {
		c.Checks = verdict.Worst(c.Checks, checks)
		c.Validation = verdict.Validation(c.Checks)
		c.Failure = cmp.Or(c.Failure, t.failure)
		if t.observed.DataCheck != "" || c.Observed.DataCheck == "" {
			c.Observed = t.observed
		}
		l.addRows(c, t, problem, interrupted)

		last := !interrupted && t.resolved.Duration == 0 && (!t.measured || t.Cycle+1 == t.resolved.Cycles)
		switch {
		case problem != "" && c.Status != schemas.CaseFailed:
			c.Status, c.Error = schemas.CaseFailed, problem
			return last || t.resolved.Duration > 0
		case t.failure != nil && c.Failure == t.failure:
			c.Error = joinLines(problem, c.Error)
		case c.Status == schemas.CaseFailed:
		case last:
			c.Status, c.Error = schemas.CasePassed, ""
		default:
			c.Error = notFinishedYet
		}
		return last
	})
}

func (l *ledger) addRows(c *schemas.Case, t *turn, problem string, interrupted bool) {
	if t.resolved.Duration == 0 {
		c.Metrics.Rows = append(c.Metrics.Rows, t.tally.Rows()...)
		return
	}
	if l.soaks[t.Case] == nil {
		l.soaks[t.Case] = &tally.Soak{Largest: l.cluster.Needs.Largest}
	}
	if !interrupted || len(t.tally.Rows()) > 0 || problem != "" {
		l.soaks[t.Case].Add(t.tally.Rows(), l.elapsed(), problem)
	}
	c.Metrics = l.soaks[t.Case].Metrics()
}

// closeSoak passes the cases that have lasted the whole duration.
func (l *ledger) closeSoak() {
	for i := range l.Setup.Cases {
		l.change(i, func(c *schemas.Case) bool {
			lasted := l.soaks[i] != nil && c.Status == schemas.CaseSkipped
			if lasted {
				c.Status, c.Error = schemas.CasePassed, ""
			}
			return lasted
		})
	}
}

// change edits a case, and tells the observer if edit says so.
func (l *ledger) change(index int, edit func(*schemas.Case) (report bool)) {
	var news *schemas.Case
	l.record.update(func(run *schemas.Run) {
		if edit(&run.Cases[index]) {
			news = new(run.Cases[index])
		}
	})
	if news != nil {
		l.Observe(Event{Case: news})
	}
}

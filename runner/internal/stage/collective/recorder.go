package collective

import (
	"cmp"
	"slices"

	"muster/runner/internal/check"
	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/collective/cycle"
	"muster/runner/internal/stage/collective/schedule"
	"muster/runner/internal/stage/collective/tally"
	"muster/runner/verdict"
	"muster/schemas"
)

// A measuredCycle is one cycle of one case, with what the nodes reported after it.
type measuredCycle struct {
	schedule.Step
	cycle.Result
	resolved    schemas.Resolved
	after       []check.PostCaseHealth
	interrupted bool
}

// A caseRecorder judges each cycle and adds it to its case. A case passes
// only when all its cycles have, and one that has failed stays failed.
type caseRecorder struct {
	unit    *stage.Unit
	nodes   []string
	caseIDs []string
	soaks   map[int]*tally.Soak
	// givenUp has the cases that will get no further cycle, although they have not had all.
	givenUp map[int]bool
}

func newCaseRecorder(unit *stage.Unit) *caseRecorder {
	r := &caseRecorder{unit: unit, soaks: map[int]*tally.Soak{}, givenUp: map[int]bool{}}
	state := unit.Record.State()
	r.nodes = state.Nodes
	for i, c := range state.Cases {
		r.caseIDs = append(r.caseIDs, c.CaseID)
		if c.Metrics.Soak != nil && c.Progress != schemas.ProgressComplete {
			r.soaks[i] = tally.ResumeSoak(unit.Nodes.Needs.Largest, c.Metrics)
		}
	}
	return r
}

func (r *caseRecorder) judge(m measuredCycle) []schemas.Check {
	nodes := r.unit.Nodes
	criteria := verdict.Criteria{Case: m.resolved, Topology: nodes.Topology(), Validation: nodes.Config.Validation}
	criteria.Nodes = r.nodes
	checks := criteria.Judge(m.Rows)
	if !m.interrupted {
		return append(checks, nodes.Checks().AroundCase(m.after)...)
	}
	// What an interrupt kept from being measured is no fault of the cluster.
	return slices.DeleteFunc(checks, func(c schemas.Check) bool {
		return c.Status != schemas.Failed || c.Name != schemas.CheckData && c.Measured == nil
	})
}

// problemOf words what went wrong in a cycle. It is empty if nothing did.
func problemOf(failure *schemas.Failure, checks []schemas.Check) string {
	if failure == nil {
		return verdict.Problems(checks)
	}
	// The missing rows are only the failure's effect, but the kernel or a counter may know its cause.
	causes := slices.DeleteFunc(slices.Clone(checks), func(c schemas.Check) bool { return !check.AfterCase(c.Name) || c.Findings == nil })
	return record.JoinLines(failure.String(), verdict.Problems(causes))
}

func (r *caseRecorder) record(m measuredCycle) error {
	checks := r.judge(m)
	if m.Failure != nil {
		m.Failure.Cycle = &m.Cycle
	}
	problem := problemOf(m.Failure, checks)
	soak := m.resolved.Duration > 0
	last := !m.interrupted && !soak && (!m.Complete || m.Cycle+1 == m.resolved.Cycles)

	firstProblem := false
	updated := r.unit.Record.UpdateCase(m.Case, func(c *schemas.Case) {
		firstProblem = problem != "" && c.Status != schemas.CaseFailed
		c.Checks = verdict.Worst(c.Checks, checks)
		switch {
		case c.Failure != nil:
		case m.Failure == nil:
			// The error follows the checks, so that it has the worst cycle and every group that has failed.
			c.Error = cmp.Or(verdict.Problems(c.Checks), "not finished yet")
		case firstProblem:
			c.Error = problem
		default:
			c.Error = record.JoinLines(problem, c.Error)
		}
		c.Failure = cmp.Or(c.Failure, m.Failure)
		if m.Observed.DataCheck != "" || c.Observed.DataCheck == "" {
			c.Observed = m.Observed
		}
		if soak {
			c.Metrics = r.addToSoak(m, problem, verdict.GatedPlacement(c.Checks))
		} else {
			c.Metrics.Rows = append(c.Metrics.Rows, m.Rows...)
		}
		c.Progress = schemas.ProgressPartial
		if last {
			c.Progress = schemas.ProgressComplete
		}
	})
	if last || soak && firstProblem {
		r.unit.CaseEnded(updated)
	}
	raw := tally.Raw(m.Samples, m.Cycle, func(rank int) string { return r.unit.Nodes.NodeOf(rank).Name })
	return r.unit.Record.AppendRaw(r.caseIDs[m.Case], raw)
}

func (r *caseRecorder) addToSoak(m measuredCycle, problem string, inPlace int) schemas.Metrics {
	if r.soaks[m.Case] == nil {
		r.soaks[m.Case] = &tally.Soak{Largest: r.unit.Nodes.Needs.Largest}
	}
	soak := r.soaks[m.Case]
	soak.InPlace = inPlace
	if !m.interrupted || len(m.Rows) > 0 || problem != "" {
		soak.Add(m.Rows, r.unit.Record.Elapsed(), problem)
	}
	return soak.ResumableMetrics()
}

// giveUp records that a case gets no further cycle, because the communicator of another has hung.
func (r *caseRecorder) giveUp(index, hung int) {
	r.givenUp[index] = true
	r.unit.Record.UpdateCase(index, func(c *schemas.Case) {
		if c.Status == schemas.CaseSkipped {
			c.Error = "its ranks would hang in init as those of " + r.caseIDs[hung] + " did"
		}
	})
}

// endSoaks completes the cases that have lasted the whole duration.
func (r *caseRecorder) endSoaks() {
	for index := range r.caseIDs {
		if r.soaks[index] == nil || r.givenUp[index] {
			continue
		}
		ended := r.unit.Record.UpdateCase(index, func(c *schemas.Case) {
			c.Progress = schemas.ProgressComplete
			c.Metrics = r.soaks[index].Metrics()
		})
		if ended.Status == schemas.CasePassed {
			r.unit.CaseEnded(ended)
		}
	}
}

package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"muster/config"
	"muster/runner/internal/stage/transport/suite"
	"muster/runner/verdict"
	"muster/schemas"
)

// transportCases needs a setup that has been through [config.Setup.ForTransport].
func transportCases(setup *config.Setup) []schemas.Case {
	return suite.Cases(setup.Config.Transport, setup.Cases)
}

// runTransport goes through the suite until it ends, ctx ends, or a node is gone.
func (s *session) runTransport(ctx context.Context) {
	cases, ledger := transportCases(s.Setup), newLedger(s)
	s.ranks.started, s.ranks.logConnections = false, true
	var link suite.Link
	var unloadable *schemas.Case
	for i, c := range cases {
		if unloadable != nil && c.Transport.Part == schemas.PartPlugin && maps.Equal(c.Resolved.Env, unloadable.Resolved.Env) {
			ledger.change(i, func(c *schemas.Case) (report bool) {
				c.Error = "the plugin cannot be loaded; see " + unloadable.CaseID
				return false
			})
			continue
		}
		s.Observe(Event{Activity: c.Name, Done: float64(i) / float64(len(cases))})
		t := newTrial(s, c, link)
		if t.run(ctx); t.unloadable {
			unloadable = &c
		}
		if link = t.link; t.failure != nil {
			s.ranks.started = false
		} else if ctx.Err() == nil && (i+1 == len(cases) || !t.sharesRanksWith(newTrial(s, cases[i+1], link))) {
			t.failure = s.finishRanks(ctx)
		}
		s.inspectNodes(ctx, t.after)
		loss := s.fleet.Loss()
		t.failure = cmp.Or(t.failure, loss)
		if ctx.Err() != nil && t.failure == nil {
			return
		}
		ledger.change(i, t.enter)
		if ctx.Err() != nil {
			return
		}
		if loss != nil {
			s.stop(fmt.Sprintf("node %s is gone: %s", *loss.Node, loss.Message), t.failure)
			return
		}
	}
}

func (t *trial) sharesRanksWith(next *trial) bool {
	return t.Part == next.Part && maps.Equal(t.ranks.env, next.env())
}

// checks judges a trial that has ended.
func (t *trial) checks() (checks []schemas.Check) {
	switch {
	case t.failure != nil:
		check := schemas.Check{Name: schemas.CheckDelivery, Status: schemas.Failed, Reason: t.failure.Message}
		if t.Test == schemas.TestProperties {
			check.Name = schemas.CheckProperties
		}
		if t.failure.Node != nil {
			check.Nodes = []string{*t.failure.Node}
		}
		checks = append(checks, check)
	case t.Test == schemas.TestProperties:
		checks = append(checks, t.flaws.Check(schemas.CheckProperties, "the table and every device's properties are sound"))
	case t.skip == "":
		checks = append(checks, schemas.Check{
			Name: schemas.CheckDelivery, Status: schemas.Passed, Notes: t.notes,
			Reason: fmt.Sprintf("all %d messages came whole to their own buffers", t.Messages),
		})
	}

	connected := t.Part == schemas.PartLibrary && t.witnesses != nil
	if connected && !t.onHost() {
		network, _ := suite.CheckNetwork(t.witnesses)
		checks = append(checks, network)
	}
	if expect := t.config.Transport.Expect; connected && (!t.onHost() || expect != schemas.Wiring{}) {
		checks = append(checks, suite.CheckWiring(t.witnesses, expect))
	}
	return append(checks, slices.DeleteFunc(t.cluster.AroundCase(t.after), func(check schemas.Check) bool {
		return check.Name == schemas.CheckTransport && !connected // the library has chosen no network
	})...)
}

func (t *trial) enter(c *schemas.Case) (report bool) {
	c.Transport, c.Failure, c.Observed, c.Checks = &t.TransportCase, t.failure, t.observed, t.checks()
	c.Validation = verdict.Validation(c.Checks)
	if sizes := slices.Compact(slices.Sorted(slices.Values(t.plan.Sizes))); len(sizes) > 0 {
		c.Resolved.Sizes, c.Resolved.StartSize, c.Resolved.EndSize, c.Resolved.Iterations = sizes, sizes[0], sizes[len(sizes)-1], t.plan.Passes
	}
	problem := verdict.Problems(c.Checks)
	if t.failure != nil {
		problem = joinLines(t.failure.String(), verdict.Problems(c.Checks[1:]))
	}
	switch {
	case problem != "":
		c.Status, c.Error = schemas.CaseFailed, problem
	case t.skip != "":
		c.Error = t.skip
	default:
		c.Status, c.Error = schemas.CasePassed, ""
	}
	return true
}

// concludeTransport withholds the pass if a part, under some variables, has only skips to show.
// A plugin's tests without a kind of memory, which move next to nothing, do not make up for the others.
func concludeTransport(run *schemas.Run) {
	for _, c := range run.Cases {
		shown := func(other schemas.Case) bool {
			return other.Status == schemas.CasePassed && other.Transport.Part == c.Transport.Part &&
				(other.Transport.Memory == "") == (c.Transport.Memory == "") && maps.Equal(other.Resolved.Env, c.Resolved.Env)
		}
		if run.Summary.OverallStatus == schemas.RunPassed && c.Status == schemas.CaseSkipped && !slices.ContainsFunc(run.Cases, shown) {
			run.Summary.OverallStatus = schemas.RunInconclusive
			run.Error = fmt.Sprintf("the part `%s` has shown nothing, since all its transfers were skipped; %s: %s", c.Transport.Part, c.Name, c.Error)
		}
	}
}

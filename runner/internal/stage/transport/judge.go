package transport

import (
	"fmt"
	"slices"

	"muster/runner/internal/check"
	"muster/runner/internal/record"
	"muster/runner/internal/stage/transport/suite"
	"muster/runner/verdict"
	"muster/schemas"
)

// record fills in the case of a test that has ended.
func (t *test) record(c *schemas.Case, after []check.PostCaseHealth) {
	others := t.wiringChecks()
	nodes := t.nodes.Checks()
	// Without a connection, the library has chosen no network and loaded no plugin.
	nodes.Needs.Library = t.Part == schemas.PartLibrary && t.logs != nil
	others = append(others, nodes.AroundCase(after)...)
	c.Checks = slices.Concat(t.ownChecks(), t.ledgerChecks(), others)
	c.Transport = &t.TransportCase
	c.Failure = t.failure
	c.Observed = t.observed
	if sizes := slices.Compact(slices.Sorted(slices.Values(t.traffic.Sizes))); len(sizes) > 0 {
		c.Resolved.Sizes = sizes
		c.Resolved.StartSize = sizes[0]
		c.Resolved.EndSize = sizes[len(sizes)-1]
		c.Resolved.Iterations = t.traffic.Passes
	}

	c.Progress = schemas.ProgressComplete
	c.Error = verdict.Problems(c.Checks)
	switch {
	case t.failure != nil:
		c.Error = record.JoinLines(t.failure.String(), verdict.Problems(others))
	case c.Error == "" && t.skip != "":
		c.Progress = schemas.ProgressInapplicable
		c.Error = t.skip
	}
}

// ownChecks has the check of what the test is about, unless it was skipped.
func (t *test) ownChecks() []schemas.Check {
	own := schemas.Check{Name: schemas.CheckDelivery, Status: schemas.Failed}
	if t.Test == schemas.TestProperties {
		own.Name = schemas.CheckProperties
	}
	switch {
	case t.failure != nil:
		own.Reason = t.failure.Message
		if t.failure.Node != nil {
			own.Nodes = []string{*t.failure.Node}
		}
	case t.Test == schemas.TestProperties:
		own = t.flaws.Check(schemas.CheckProperties, "the table and every device's properties are sound")
		// One rank's flaws count even if the other could not reach its table.
		if t.skip != "" && own.Status != schemas.Failed {
			return nil
		}
	case t.skip != "":
		return nil
	case t.Messages == 0:
		own.Reason = "no message was sent"
	default:
		own.Status = schemas.Passed
		own.Notes = t.notes
		own.Reason = fmt.Sprintf("all %d messages came whole to their own buffers", t.Messages)
	}
	return []schemas.Check{own}
}

// wiringChecks judge what the library has logged about its connections.
func (t *test) wiringChecks() (checks []schemas.Check) {
	if t.Part != schemas.PartLibrary || t.logs == nil {
		return nil
	}
	if !t.onHost() {
		network, _ := suite.CheckNetwork(t.logs)
		checks = append(checks, network)
	}
	if expect := t.nodes.Config.Transport.Expect; !t.onHost() || expect != (schemas.Wiring{}) {
		checks = append(checks, suite.CheckWiring(t.logs, expect))
	}
	return checks
}

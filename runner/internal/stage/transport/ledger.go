package transport

import (
	"context"
	"fmt"

	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// chooseLedgerTraffic takes the queue pairs and the split threshold from the live schedulers, and not from any log.
func (t *test) chooseLedgerTraffic(ctx context.Context) {
	results := t.call(ctx, suite.ReadSchedulers)
	if !t.ok(ctx) {
		return
	}
	scheduler, skip := suite.AgreeOnScheduler(results)
	t.Wiring.QueuePairs = scheduler.QueuePairs
	t.SplitThreshold = scheduler.SplitThreshold
	t.skip = skip
	if skip == "" {
		t.traffic, t.skip = suite.NewLedgerTraffic(t.TransportCase, scheduler, t.devices)
	}
}

// noteAudits adds up what the ranks' audits have found, if the test has any.
func (t *test) noteAudits(results []suite.Result) {
	for rank, result := range results {
		if result.Ledger == nil {
			continue
		}
		if t.Ledger == nil {
			t.Ledger = &schemas.Ledger{Shares: result.Ledger.Shares}
		}
		t.Ledger.Sends += result.Ledger.Sends
		t.Ledger.TokensTaken += result.Ledger.TokensTaken
		// The threads of a rank mostly have the same fault, and there may be 64 of them.
		const maxFaults = 2
		for _, fault := range result.LedgerFaults[:min(len(result.LedgerFaults), maxFaults)] {
			t.ledgerFaults.Failf(t.nodes.NodeOf(rank).Name, "rank %d, %s", rank, fault)
		}
	}
}

// ledgerChecks has the check of an audit that has ended. A fault on one thread counts even if the timer stopped another.
func (t *test) ledgerChecks() []schemas.Check {
	if !suite.AuditsLedger(t.Test) || t.Ledger == nil && t.failure != nil {
		return nil
	}
	var seen schemas.Ledger
	if t.Ledger != nil {
		seen = *t.Ledger
	}
	evidence := fmt.Sprintf("%d sends took %d tokens, each from the queue pair whose turn it was", seen.Sends, seen.TokensTaken)
	check := t.ledgerFaults.Check(schemas.CheckLedger, evidence)
	switch {
	case check.Status == schemas.Failed:
	case t.skip != "":
		return nil
	case seen.TokensTaken == 0:
		check.Status = schemas.Failed
		check.Reason = "no send was seen to take a token"
	}
	return []schemas.Check{check}
}

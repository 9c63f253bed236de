package stress

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// readSchedulers opens the ledger of each thread's connection, and reports how its scheduler runs.
func (s *pluginSuite) readSchedulers(request suite.Request) (result suite.Result, err error) {
	// A connection loads its settings at its first send.
	first := singles(64)
	first.fresh = true
	err = s.onAllThreads(request, 0, func(e *endpoint) error { return e.exchange(first) })
	if err != nil {
		return result, err
	}
	// The threads take turns, so that a ledger that they wrongly share fails the audit and not the probe of its layout.
	err = s.inTurn(0, request.Threads, func(thread int) (err error) {
		e := s.endpoints[thread]
		e.ledger, err = e.OpenLedger(e.sender)
		if err != nil {
			return err
		}
		state, err := e.ledger.Read()
		scheduler := suite.Scheduler{QueuePairs: state.QueuePairs, TakesTokens: state.Enabled && state.RoundRobin, Splits: state.Splits}
		if state.Splits {
			scheduler.SplitThreshold = schemas.Size(state.SplitDataMin) * schemas.Size(state.QueuePairs)
		}
		result.Schedulers = append(result.Schedulers, scheduler)
		return err
	})
	var unreachable *netplugin.UnreachableError
	if errors.As(err, &unreachable) {
		return suite.Result{Skip: unreachable.Error()}, nil
	}
	return result, err
}

// A ledgerTest is one rank's side of a test of the ledger. A thread whose audit has stopped still sends and
// receives all its messages, since its peer waits for them.
type ledgerTest struct {
	*pluginSuite
	request suite.Request
}

// auditLedgers runs a test of the ledger.
func (s *pluginSuite) auditLedgers(request suite.Request) (result suite.Result, err error) {
	_, span := singles(int(slices.Max(request.Traffic.Sizes))).layout()
	err = s.onAllThreads(request, 0, func(e *endpoint) (err error) {
		e.audit = audit{scheduler: request.Traffic.Scheduler}
		e.persistent, err = e.register(span)
		return err
	})
	if err != nil {
		return result, err
	}
	test := ledgerTest{s, request}
	switch request.Test {
	case schemas.TestLedgerShares:
		err = test.shares()
	case schemas.TestLedgerIsolation:
		err = test.isolation()
	default:
		err = test.sizes()
	}
	if err != nil {
		return result, err
	}

	result.Ledger = &schemas.Ledger{Shares: s.endpoints[0].audit.record.Shares}
	for _, e := range s.endpoints[:request.Threads] {
		result.Add(e.counts)
		result.Ledger.Sends += e.audit.record.Sends
		result.Ledger.TokensTaken += e.audit.record.TokensTaken
		result.Skip = cmp.Or(result.Skip, e.audit.skip)
		if e.audit.fault != "" {
			result.LedgerFaults = append(result.LedgerFaults, fmt.Sprintf("thread %d: %s", e.thread, e.audit.fault))
		}
	}
	return result, nil
}

// A weighting gives a thread's tokens for a queue pair.
type weighting func(thread, queuePair int) int

// plentyOfTokens differ for each thread and queue pair, and are more than the timer would ever give.
func plentyOfTokens(thread, queuePair int) int { return 1000*(thread+1) + queuePair }

// arm gives every thread's ledger its tokens, and then checks that none has replaced another's.
func (t ledgerTest) arm(weight weighting) error {
	err := t.onAllThreads(t.request, 0, func(e *endpoint) error {
		counts := make([]int, t.request.Traffic.Scheduler.QueuePairs)
		for queuePair := range counts {
			counts[queuePair] = weight(e.thread, queuePair)
		}
		e.audit.arm(counts)
		return e.ledger.Arm(counts)
	})
	if err != nil {
		return err
	}
	return t.expectAllUnchanged("when the threads armed theirs")
}

func (t ledgerTest) expectAllUnchanged(when string) error {
	return t.onAllThreads(t.request, 0, func(e *endpoint) error {
		state, err := e.ledger.Read()
		e.audit.expectUnchanged(state, when)
		return err
	})
}

// sizes sends each size of the traffic on all threads at once.
func (t ledgerTest) sizes() error {
	err := t.arm(plentyOfTokens)
	if err != nil {
		return err
	}
	for size := range t.request.Traffic.Rounds() {
		err := t.onAllThreads(t.request, int(size), func(e *endpoint) error { return e.sendAudited(size) })
		if err != nil {
			return err
		}
	}
	return nil
}

// shares uses up each of three tables several times, so that the queue pairs must get exactly their shares.
func (t ledgerTest) shares() error {
	const refills = 10
	queuePairs := t.request.Traffic.Scheduler.QueuePairs
	equal := func(int, int) int { return 3 }
	unequal := func(thread, queuePair int) int { return 1 + 2*((thread+queuePair)%queuePairs%4) }
	oneWithout := func(thread, queuePair int) int { return min(2, (thread+queuePair)%queuePairs) }
	for _, weight := range []weighting{equal, unequal, oneWithout} {
		err := t.arm(weight)
		if err != nil {
			return err
		}
		err = t.onAllThreads(t.request, 0, func(e *endpoint) error {
			err := e.sendSeveralAudited(t.request.Traffic.Sizes, refills*e.audit.armed.Total)
			share := schemas.LedgerShare{Tokens: e.audit.armed.ByQueuePair, Taken: e.audit.taken}
			e.audit.record.Shares = append(e.audit.record.Shares, share)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// isolation lets each thread send alone, and then all at once. No ledger may move but by its own connection's sends.
func (t ledgerTest) isolation() error {
	err := t.arm(plentyOfTokens)
	if err != nil {
		return err
	}
	sizes := t.request.Traffic.Sizes
	// This is enough to go once round the queue pairs, and to send every size.
	sends := t.request.Traffic.Scheduler.QueuePairs + len(sizes)
	for thread, e := range t.endpoints[:t.request.Threads] {
		err := t.inTurn(thread, thread+1, func(int) error { return e.sendSeveralAudited(sizes, sends) })
		if err != nil {
			return err
		}
		err = t.expectAllUnchanged(fmt.Sprintf("while only thread %d sent", thread))
		if err != nil {
			return err
		}
	}
	// The counts differ, so that some threads are idle while others still send.
	err = t.onAllThreads(t.request, 0, func(e *endpoint) error { return e.sendSeveralAudited(sizes, sends+e.thread) })
	if err != nil {
		return err
	}
	return t.expectAllUnchanged("after its last send, while other threads still sent")
}

// sendSeveralAudited exchanges so many messages, taking the sizes in turn.
func (e *endpoint) sendSeveralAudited(sizes []schemas.Size, count int) error {
	for i := range count {
		err := e.sendAudited(sizes[i%len(sizes)])
		if err != nil {
			return err
		}
	}
	return nil
}

// sendAudited exchanges one message with the peer, and checks what its send did to the ledger.
func (e *endpoint) sendAudited(size schemas.Size) error {
	err := e.exchange(singles(int(size)))
	if err != nil {
		return err
	}
	state, err := e.ledger.Read()
	e.audit.expectSend(size, state)
	return err
}

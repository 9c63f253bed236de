package stress

import (
	"fmt"
	"slices"

	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
	"muster/schemas/words"
)

// An audit keeps its own copy of one connection's token ledger, and compares the scheduler's with it.
// It stops at the first difference, since nothing after that could be predicted.
type audit struct {
	scheduler     suite.Scheduler
	armed, active netplugin.Tokens
	// next is the queue pair at which the search for a token starts.
	next int
	// taken counts the tokens that each queue pair was seen to give since the ledger was armed.
	taken []int
	// record counts all that was found right.
	record schemas.Ledger
	// fault is a difference that fails the case, and skip one that only keeps the audit from going on.
	fault, skip string
}

func (a *audit) stopped() bool { return a.fault != "" || a.skip != "" }

func (a *audit) arm(counts []int) {
	a.armed = netplugin.NewTokens(counts)
	a.active = a.armed
	a.next = 0
	a.taken = make([]int, len(counts))
}

// expectUnchanged checks a state that was read when the connection had sent nothing since the last check.
func (a *audit) expectUnchanged(state netplugin.SchedulerState, when string) {
	if a.stopped() || a.stopsForTimer(state) {
		return
	}
	if !state.Initial.Equal(a.armed) || !state.Active.Equal(a.active) {
		a.fault = fmt.Sprintf("the ledger changed %s: it had %s of %s left, and now has %s of %s",
			when, describe(a.active), describe(a.armed), describe(state.Active), describe(state.Initial))
	}
}

// expectSend checks the state that was read after one more send.
func (a *audit) expectSend(size schemas.Size, state netplugin.SchedulerState) {
	if a.stopped() || a.stopsForTimer(state) {
		return
	}
	before, want := a.active, a.active
	rule := fmt.Sprintf("a send of %v is split, so it must take no token", size)
	queuePair := -1
	if !a.scheduler.IsSplit(size) {
		if before.Total == 0 {
			before = a.armed
		}
		queuePair = nextWithToken(before.ByQueuePair, a.next)
		want = netplugin.NewTokens(before.ByQueuePair)
		want.ByQueuePair[queuePair]--
		want.Total--
		rule = fmt.Sprintf("a send of %v must take one token, from queue pair %d", size, queuePair)
	}

	switch {
	case state.Initial.Equal(a.armed) && state.Active.Equal(want):
		a.active = want
		a.record.Sends++
		if queuePair >= 0 {
			a.record.TokensTaken++
			a.taken[queuePair]++
			a.next = queuePair + 1
		}
	case a.record.TokensTaken == 0 && state.Initial.Equal(want) && state.Active.Equal(a.armed):
		// Arming sets both tables alike, so only the first token can show which is which.
		a.skip = "cannot confirm the layout of ncclIbCastSchedState: its two tables seem to have changed places"
	case !state.Initial.Equal(a.armed):
		a.fault = fmt.Sprintf("a send of %v changed the armed tokens from %s to %s", size, describe(a.armed), describe(state.Initial))
	case a.active.Total == 0 && queuePair >= 0:
		a.fault = fmt.Sprintf("%s, after a refill to %s; but it left %s", rule, describe(a.armed), describe(state.Active))
	default:
		a.fault = fmt.Sprintf("%s, but it took %s: the ledger went from %s to %s",
			rule, tokensTaken(before, state.Active), describe(before), describe(state.Active))
	}
}

// stopsForTimer stops the audit if the scheduler's timer has replaced the armed tokens. The timer shares out 100
// tokens, rounds each share, and gives every queue pair at least one. Any other change is a fault.
func (a *audit) stopsForTimer(state netplugin.SchedulerState) bool {
	const timerTokens = 100
	counts := state.Initial.ByQueuePair
	if state.Initial.Equal(a.armed) || len(counts) != a.scheduler.QueuePairs {
		return false
	}
	total := netplugin.NewTokens(counts).Total
	if total != state.Initial.Total || slices.Min(counts) < 1 || total < timerTokens-len(counts) || total > timerTokens+len(counts) {
		return false
	}
	a.skip = fmt.Sprintf("the scheduler's timer rewrote the ledger: either the case took more than %v, "+
		"or this build ignores RCCL_IB_QP_SCHED_UPDATE_INTERVAL", suite.LedgerTimerInterval)
	return true
}

// nextWithToken returns the first queue pair that has a token, going round from start. One must have some.
func nextWithToken(counts []int, start int) int {
	queuePair := start % len(counts)
	for counts[queuePair] == 0 {
		queuePair = (queuePair + 1) % len(counts)
	}
	return queuePair
}

func tokensTaken(before, after netplugin.Tokens) string {
	taken := before.Total - netplugin.NewTokens(after.ByQueuePair).Total
	if taken == 0 {
		return "none"
	}
	return words.Count(taken, "token")
}

// describe gives the scheduler's own total only if it is wrong.
func describe(tokens netplugin.Tokens) string {
	if tokens.Total != netplugin.NewTokens(tokens.ByQueuePair).Total {
		return fmt.Sprintf("%v with a total of %d", tokens.ByQueuePair, tokens.Total)
	}
	return fmt.Sprint(tokens.ByQueuePair)
}

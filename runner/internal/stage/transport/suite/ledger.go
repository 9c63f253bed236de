package suite

import (
	"fmt"
	"slices"
	"time"

	"muster/schemas"
)

// LedgerTimerInterval is the longest that IB-CAST lets its timer wait before it rewrites a connection's tokens.
const LedgerTimerInterval = time.Minute

// largeMessage is the size of the largest message that any test sends.
const largeMessage = 16 * mib

// AuditsLedger reports whether a test is one of IB-CAST's token ledger.
func AuditsLedger(test schemas.TransportTest) bool { return slices.Contains(ledgerTests(), test) }

func ledgerTests() []schemas.TransportTest {
	return []schemas.TransportTest{schemas.TestLedgerOneToken, schemas.TestLedgerSplit, schemas.TestLedgerShares, schemas.TestLedgerIsolation}
}

// LedgerVariables returns the variables that the ledger tests need on top of the site's. They are variables, and not
// settings made on a live sender, because the receiver must expect what the sender does.
func LedgerVariables(site schemas.Env) schemas.Env {
	env := schemas.Env{"RCCL_IB_QP_SCHED_UPDATE_INTERVAL": fmt.Sprint(LedgerTimerInterval.Microseconds())}
	if site["RCCL_IB_QP_SCHED_ENABLE"] == "" && site["NCCL_IB_QP_SCHED_ENABLE"] == "" {
		env["RCCL_IB_QP_SCHED_ENABLE"] = "1"
	}
	if site["NCCL_IB_SPLIT_DATA_ON_QPS"] == "" {
		env["NCCL_IB_SPLIT_DATA_ON_QPS"] = "1"
	}
	return env
}

// A Scheduler is how IB-CAST's scheduler runs on a live connection.
type Scheduler struct {
	QueuePairs int
	// TakesTokens says that both the scheduler and its weighted round robin are on.
	TakesTokens bool
	// Splits says that a message is split over the queue pairs from SplitThreshold bytes on.
	Splits         bool
	SplitThreshold schemas.Size
}

// IsSplit reports whether a message is split over the queue pairs, and so takes no token.
func (s Scheduler) IsSplit(size schemas.Size) bool { return s.Splits && size >= s.SplitThreshold }

func (s Scheduler) String() string {
	switch {
	case !s.TakesTokens:
		return fmt.Sprintf("%d queue pairs and no round robin", s.QueuePairs)
	case !s.Splits:
		return fmt.Sprintf("%d queue pairs and no splitting", s.QueuePairs)
	default:
		return fmt.Sprintf("%d queue pairs and splitting from %v", s.QueuePairs, s.SplitThreshold)
	}
}

// AgreeOnScheduler returns the scheduler that every connection has, or else why there is none. results has one for each rank.
func AgreeOnScheduler(results []Result) (agreed Scheduler, skip string) {
	firstRank := slices.IndexFunc(results, func(r Result) bool { return len(r.Schedulers) > 0 })
	if firstRank < 0 {
		return agreed, "no rank reports a scheduler"
	}
	agreed = results[firstRank].Schedulers[0]
	for rank, result := range results {
		for thread, scheduler := range result.Schedulers {
			if scheduler != agreed {
				const format = "the schedulers differ: thread 0 of rank %d has %v, and thread %d of rank %d has %v"
				return Scheduler{}, fmt.Sprintf(format, firstRank, agreed, thread, rank, scheduler)
			}
		}
	}
	return agreed, ""
}

// NewLedgerTraffic returns the traffic of a ledger test, or else why it must be skipped. devices are those at both ends.
func NewLedgerTraffic(t schemas.TransportCase, scheduler Scheduler, devices []schemas.PluginDevice) (traffic Traffic, skip string) {
	switch {
	case !scheduler.TakesTokens:
		return traffic, "the scheduler or its round robin is off, so no send takes a token; see RCCL_IB_QP_SCHED_ENABLE"
	case scheduler.QueuePairs < 2:
		return traffic, "a connection has one queue pair, so no send takes a token; set NCCL_IB_QPS_PER_CONNECTION to 2 or more"
	case scheduler.IsSplit(0):
		return traffic, "SPLIT_DATA_MIN is 0, so every message is split and no send takes a token"
	case t.Test == schemas.TestLedgerSplit && !scheduler.Splits:
		return traffic, "the scheduler splits no message; set NCCL_IB_SPLIT_DATA_ON_QPS=1"
	case t.Test == schemas.TestLedgerSplit && !scheduler.IsSplit(largeMessage-1):
		return traffic, fmt.Sprintf("the split threshold is %v, and the test sends at most %v", scheduler.SplitThreshold, largeMessage)
	case t.Test == schemas.TestLedgerIsolation && t.Threads < 2:
		return traffic, "one thread has no other to be isolated from"
	}
	traffic = Traffic{Passes: 2, Scheduler: scheduler}
	switch t.Test {
	case schemas.TestLedgerSplit:
		traffic.Sizes = append(around(scheduler.SplitThreshold), largeMessage)
	case schemas.TestLedgerOneToken:
		traffic.Sizes = slices.DeleteFunc([]schemas.Size{0, 1, stripe, 4 * kib, 32 * kib, mib}, scheduler.IsSplit)
	default:
		traffic.Sizes = slices.DeleteFunc([]schemas.Size{0, 1, 4 * kib}, scheduler.IsSplit)
	}
	return traffic.fittedTo(devices)
}

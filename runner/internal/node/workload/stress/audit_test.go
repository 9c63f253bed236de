package stress

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/stage/transport/suite"
)

// statesOfOneRound lists a sound ledger's states by another method than the audit's: pass after pass, every
// queue pair that has a token left gives one.
func statesOfOneRound(armed []int) (states []netplugin.SchedulerState) {
	left := slices.Clone(armed)
	for range slices.Max(armed) {
		for queuePair := range left {
			if left[queuePair] > 0 {
				left[queuePair]--
				states = append(states, netplugin.SchedulerState{Initial: netplugin.NewTokens(armed), Active: netplugin.NewTokens(left)})
			}
		}
	}
	return states
}

func TestAuditAcceptsASoundLedgerAndNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		armed := rapid.SliceOfN(rapid.IntRange(0, 5), 2, 8).Filter(func(counts []int) bool { return slices.Max(counts) > 0 }).Draw(t, "armed")
		follow := func(states []netplugin.SchedulerState) audit {
			a := audit{scheduler: suite.Scheduler{QueuePairs: len(armed), TakesTokens: true}}
			a.arm(armed)
			for _, state := range states {
				a.expectSend(1, state)
			}
			return a
		}
		states := statesOfOneRound(armed)
		sound := follow(states)
		if sound.stopped() || !slices.Equal(sound.taken, armed) {
			t.Fatalf("got %+v", sound)
		}

		wrong := &states[rapid.IntRange(0, len(states)-1).Draw(t, "send")]
		table := rapid.SampledFrom([]*netplugin.Tokens{&wrong.Initial, &wrong.Active}).Draw(t, "table")
		table.ByQueuePair[rapid.IntRange(0, len(armed)-1).Draw(t, "queue pair")] += rapid.SampledFrom([]int{-1, 1}).Draw(t, "change")
		if follow(states).fault == "" {
			t.Fatal("a wrong count is no fault")
		}
	})
}

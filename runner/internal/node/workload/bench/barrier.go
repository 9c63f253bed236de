package bench

import (
	"slices"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/pattern"
	"muster/schemas"
)

// barrierCalls returns the calls that no rank completes before all have begun them.
func barrierCalls(rank, ranks, ranksPerNode int, algorithmsRestricted bool) []backend.Call {
	if !algorithmsRestricted {
		// Rings cut a message into whole words. With one for each rank, all leave at about the same time.
		count := int64(ranks) * pattern.Word / int64(schemas.Float.Bytes())
		return []backend.Call{{Collective: schemas.AllReduce, DataType: schemas.Float, Op: schemas.Sum, Count: count}}
	}
	// NCCL_ALGO may leave no way to make an all_reduce, but has no say in sends and receives. The ranks
	// meet within each node and then along each rail, since a fabric need not connect different rails.
	var calls []backend.Call
	for _, split := range []schemas.Split{schemas.SplitNode, schemas.SplitRail} {
		group := groupOf(rank, split.Groups(ranks, ranksPerNode))
		place := slices.Index(group, rank)
		for distance := 1; distance < len(group); distance *= 2 {
			to := group[(place+distance)%len(group)]
			from := group[(place+len(group)-distance)%len(group)]
			calls = append(calls, backend.Call{
				Collective: schemas.SendRecv, DataType: schemas.Uint8, Count: pattern.Word,
				Sends: []backend.Transfer{{Peer: to, Bytes: pattern.Word}},
				Recvs: []backend.Transfer{{Peer: from, Offset: pattern.Word, Bytes: pattern.Word}},
			})
		}
	}
	return calls
}

func groupOf(rank int, groups [][]int) []int {
	return groups[slices.IndexFunc(groups, func(group []int) bool { return slices.Contains(group, rank) })]
}

// barrier lines the ranks up on the data path; SSH's skew would swamp small sizes.
func (b *Bench) barrier() error {
	scratch := []backend.Buffers{{Send: b.scratch(), Recv: b.scratch()}}
	for _, launch := range b.barrierSteps {
		if err := launch(scratch); err != nil {
			return err
		}
	}
	return b.wait()
}

// settle is called before anything is timed. The first time, it has the barrier's
// connections made while the library still logs them, and then ends that log.
func (b *Bench) settle() error {
	if b.settled {
		return nil
	}
	b.settled = true
	b.tracker.Enter(schemas.PhaseWarmup, 0)
	b.tracker.SetConnecting()
	if err := b.barrier(); err != nil {
		return err
	}
	return b.backend.EndStartupLog()
}

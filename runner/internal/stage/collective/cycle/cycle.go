// Package cycle measures one cycle of one collective on a group of nodes.
package cycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/stage/collective/tally"
	"muster/schemas"
	"muster/schemas/words"
)

// Needs are those of a stage that measures a config's collectives.
func Needs(run schemas.RunConfig) check.Needs {
	largest := run.LargestSize()
	return check.CollectiveNeeds(largest, bench.ArenaBytes(largest))
}

// RanksFor gives the options of the ranks that can measure a case.
func RanksFor(c schemas.Resolved) cluster.RankOptions {
	return cluster.RankOptions{Env: c.Env, Split: c.Split}
}

// A Request says what to measure.
type Request struct {
	Case   schemas.Resolved
	Number int
	WarmUp bool
	// KeepSamples keeps every rank's own figures.
	KeepSamples bool
	// ReadMemory has each rank read its use of memory at the end.
	ReadMemory bool
	// OnRows, if set, is given each size and placement's rows once all groups have it, and the count of those done.
	OnRows func(rows []schemas.Row, done int)
}

// A Result is all that was learnt in a cycle.
type Result struct {
	Rows     []schemas.Row
	Samples  []bench.Sample
	Observed schemas.Observed
	// Library has what the collective library told on each node. It is nil if no work was begun.
	Library []backend.LibraryFacts
	// Memory has an entry for each rank, or none.
	Memory []probe.MemoryUsage
	// Complete says that every rank went through every size. The ranks are then still running.
	Complete bool
	// Failure is a crash, a hang, an error or wrong data. A cycle that is interrupted is incomplete without one.
	Failure *schemas.Failure
}

// Measure starts ranks unless the group has fitting ones, and has them go through the case's sizes.
func Measure(ctx context.Context, nodes *cluster.Group, request Request) Result {
	if err := nodes.JoinRanks(ctx, RanksFor(request.Case)); err != nil {
		return Result{Failure: fleet.FailureOf(err)}
	}
	var result Result
	rows := tally.NewCycle(request.Case, nodes.Topology(), request.Number)
	take := func(_ *fleet.Node, sample bench.Sample) {
		before := rows.Measured()
		rows.Add(sample)
		if request.KeepSamples {
			result.Samples = append(result.Samples, sample)
		}
		if done := rows.Measured(); done > before && request.OnRows != nil {
			request.OnRows(slices.Clone(rows.Rows()[before*rows.Groups():done*rows.Groups()]), done)
		}
	}
	job := bench.NewJob(request.Case, request.WarmUp)
	job.ReadMemory = request.ReadMemory
	replies, err := cluster.Call(ctx, nodes, bench.Work, fleet.Same(job), nodes.ProgressLimit(schemas.PhaseWarmup), take)

	result.Rows = rows.Rows()
	result.Complete = err == nil
	result.observe(nodes, replies)
	failure := fleet.FailureOf(err)
	wrong := wrongData(nodes, rows.FirstWrong)
	if failure != nil && wrong != nil {
		failure.Message += "; before that, " + wrong.String()
	}
	result.Failure = cmp.Or(failure, wrong)
	return result
}

func (r *Result) observe(nodes *cluster.Group, replies []fleet.Reply[bench.Outcome]) {
	var outcome bench.Outcome
	var library backend.LibraryFacts
	for _, reply := range replies {
		r.Library = append(r.Library, reply.Library)
		library.Merge(reply.Library)
		for _, own := range reply.Results {
			outcome.Merge(own)
			if own.Memory != nil {
				r.Memory = append(r.Memory, *own.Memory)
			}
		}
	}
	if len(r.Memory) != nodes.Topology().NumRanks {
		r.Memory = nil
	}
	r.Observed = schemas.Observed{
		Library: nodes.Nodes[0].Inventory().Library, Transports: library.Networks,
		DataCheck: outcome.DataCheck.String(), FP8Encoding: outcome.FP8Encoding,
	}
}

func wrongData(nodes *cluster.Group, sample *bench.Sample) *schemas.Failure {
	if sample == nil {
		return nil
	}
	inPlace := 0
	if sample.InPlace {
		inPlace = 1
	}
	return &schemas.Failure{
		Kind: schemas.FailureWrongData, Node: &nodes.NodeOf(sample.Rank).Name, Rank: &sample.Rank, Phase: schemas.PhaseCheck,
		RequestedSize: sample.Size, Offset: &sample.FirstWrong,
		Message: fmt.Sprintf("wrong data %s: %d wrong elements on this rank, the first at byte offset %d",
			words.Placement(inPlace), sample.Wrong, sample.FirstWrong),
	}
}

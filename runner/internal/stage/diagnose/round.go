package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/collective/cycle"
	"muster/runner/internal/stage/diagnose/search"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// testMethod is one checked all_reduce of one size, timed as a case is.
func testMethod(like schemas.Resolved, size schemas.Size) schemas.Resolved {
	return schemas.Resolved{
		Collective: schemas.CollectiveName(schemas.AllReduce), DataType: like.DataType, Op: schemas.Sum, Env: like.Env,
		StartSize: size, EndSize: size, Sizes: []schemas.Size{size}, Cycles: 1,
		Warmups: like.Warmups, Iterations: like.Iterations, GraphLaunches: like.GraphLaunches, Register: like.Register,
	}
}

// withRing pins the algorithm. Between two nodes, Tree and NVLS send less over the
// network than bus bandwidth assumes, and so would hide a slow link.
func withRing(env schemas.Env) schemas.Env {
	pinned := schemas.Env{}
	maps.Copy(pinned, env)
	pinned["NCCL_ALGO"] = "Ring"
	return pinned
}

// measureRound runs a round's tests at the same time. It drops those that ctx has cut short.
func (d *diagnosis) measureRound(ctx context.Context, round search.Round) search.Round {
	purposes := map[schemas.RoundPurpose]string{schemas.RoundAlone: "nodes alone", schemas.RoundPairs: "pairs", schemas.RoundConfirm: "retests"}
	title := fmt.Sprintf("diagnosis, round %d, %s", len(d.search.Rounds)+1, purposes[round.Purpose])
	before := d.search.Progress(round, 0)
	after := d.search.Progress(round, 1)
	announce := func(done int32) {
		activity := fmt.Sprintf("%s: %d of %s done", title, done, words.Count(len(round.Tests), "test"))
		fraction := float64(done) / float64(max(1, len(round.Tests)))
		d.unit.Progress(stage.Progress{Activity: activity, Done: before + fraction*(after-before)})
	}
	announce(0)
	subsets := make([][]int, len(round.Tests))
	for i, test := range round.Tests {
		subsets[i] = test.Nodes
	}
	var done atomic.Int32
	d.unit.Nodes.RunSubsets(subsets, func(i int, nodes *cluster.Group) {
		d.runTest(ctx, nodes, &round.Tests[i])
		if ctx.Err() != nil {
			round.Tests[i].Nodes = nil
		}
		announce(done.Add(1))
	})
	round.Tests = slices.DeleteFunc(round.Tests, func(test search.Test) bool { return test.Nodes == nil })
	return round
}

func (d *diagnosis) runTest(ctx context.Context, nodes *cluster.Group, test *search.Test) {
	method := d.method
	if len(nodes.Nodes) > 1 {
		method.Env = withRing(method.Env)
	}
	var whole []search.Reading
	whole, test.Failure = d.measure(ctx, nodes, test.Nodes, method)
	if whole == nil {
		return
	}
	test.Whole = whole[0]
	if len(nodes.Nodes) > 1 && d.search.RanksPerNode > 1 {
		method.Split = schemas.SplitRail
		test.Rails, test.Failure = d.measure(ctx, nodes, test.Nodes, method)
	}
}

// measure runs one case on fresh ranks of the nodes at some places. It returns
// a reading for each group of the split, unless it fails or ctx ends.
func (d *diagnosis) measure(ctx context.Context, nodes *cluster.Group, places []int, method schemas.Resolved) ([]search.Reading, *schemas.Failure) {
	result := cycle.Measure(ctx, nodes, cycle.Request{Case: method, WarmUp: true})
	if result.Complete {
		result.Failure = cmp.Or(result.Failure, fleet.FailureOf(nodes.FinishRanks(ctx)))
	}
	for i, facts := range result.Library {
		d.library[places[i]].Merge(facts)
	}
	if failure := cmp.Or(result.Failure, nodes.Loss()); failure != nil || ctx.Err() != nil {
		return nil, failure
	}

	topology := nodes.Topology()
	criteria := verdict.Criteria{Case: method, Topology: topology, Validation: schemas.ValidationConfig{Profile: schemas.ProfileSmoke}}
	if problems := verdict.Problems(criteria.Judge(result.Rows)); problems != "" {
		return nil, &schemas.Failure{Kind: schemas.FailureError, Phase: schemas.PhaseCheck, Message: problems}
	}
	readings := make([]search.Reading, len(method.Split.Groups(topology.NumRanks, topology.RanksPerNode)))
	for _, row := range result.Rows {
		readings[*cmp.Or(row.Group, new(0))][row.InPlace] = row.BusBW
	}
	return readings, nil
}

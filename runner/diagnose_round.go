package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"muster/config"
	"muster/runner/internal/fleet"
	"muster/runner/internal/plan"
	"muster/runner/internal/stage/diagnose/search"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// testMethod is one all_reduce at the largest size, timed as the config's cases are.
func (s *session) testMethod(env schemas.Env) schemas.Resolved {
	first, size := s.Setup.Cases[0].Resolved, s.cluster.Needs.Largest
	return schemas.Resolved{
		Collective: schemas.CollectiveName(schemas.AllReduce), DataType: first.DataType, Op: schemas.Sum, Env: env,
		StartSize: size, EndSize: size, Sizes: []schemas.Size{size}, Cycles: 1,
		Warmups: first.Warmups, Iterations: first.Iterations, GraphLaunches: first.GraphLaunches, Register: first.Register,
	}
}

// withRing pins the algorithm. Between two nodes, Tree and NVLS send less over the
// network than bus bandwidth assumes, and so would hide a slow one.
func withRing(env schemas.Env) schemas.Env {
	pinned := schemas.Env{}
	maps.Copy(pinned, env)
	pinned["NCCL_ALGO"] = "Ring"
	return pinned
}

// measureRound runs a round's tests at the same time. It drops those that ctx has cut short.
func (q *inquiry) measureRound(ctx context.Context, round search.Round) search.Round {
	purpose := map[schemas.RoundPurpose]string{schemas.RoundAlone: "nodes alone", schemas.RoundPairs: "pairs", schemas.RoundConfirm: "second looks"}[round.Purpose]
	number, progress := len(q.search.Rounds)+1, q.search.Progress()
	announce := func(done int32) {
		q.Observe(Event{Activity: fmt.Sprintf("diagnosis, round %d, %s: %d of %s done", number, purpose, done, words.Count(len(round.Tests), "test")), Done: progress})
	}
	announce(0)
	teams := make([][]*fleet.Node, len(round.Tests))
	for i, test := range round.Tests {
		for _, place := range test.Nodes {
			teams[i] = append(teams[i], q.fleet.Nodes[place])
		}
	}
	var done atomic.Int32
	q.fleet.RunGroups(teams, func(i int, team *fleet.Fleet) {
		q.runTest(ctx, team, &round.Tests[i])
		if ctx.Err() != nil {
			round.Tests[i].Nodes = nil
		}
		announce(done.Add(1))
	})
	round.Tests = slices.DeleteFunc(round.Tests, func(test search.Test) bool { return test.Nodes == nil })
	return round
}

func (q *inquiry) runTest(ctx context.Context, team *fleet.Fleet, test *search.Test) {
	method := q.method
	if len(team.Nodes) > 1 {
		method.Env = withRing(method.Env)
	}
	whole, failure := q.measureTeam(ctx, team, method)
	if test.Failure = failure; whole == nil {
		return
	}
	test.Whole = whole[0]
	if len(team.Nodes) > 1 && q.config.Run.RanksPerNode > 1 {
		method.Split = schemas.SplitRail
		test.Rails, test.Failure = q.measureTeam(ctx, team, method)
	}
}

// measureTeam runs one case on fresh ranks, as if the team were the whole cluster.
// It returns a reading for each group, unless it fails or ctx ends.
func (q *inquiry) measureTeam(ctx context.Context, team *fleet.Fleet, method schemas.Resolved) ([]search.Reading, *schemas.Failure) {
	s := &session{config: q.config, fleet: team, cluster: q.cluster}
	s.Setup, s.Observe = &config.Setup{Cases: []schemas.Case{{Resolved: method}}}, func(Event) {}
	s.config.Run.NumRanks, s.config.Run.Split = len(team.Nodes)*q.config.Run.RanksPerNode, method.Split
	s.cluster.Nodes = nil
	for _, n := range team.Nodes {
		s.cluster.Nodes = append(s.cluster.Nodes, q.cluster.Nodes[n.Index])
	}

	t := s.measure(ctx, plan.Turn{}, func(float64) float64 { return 0 })
	if t.measured {
		t.failure = cmp.Or(t.failure, s.finishRanks(ctx))
	}
	for place, n := range team.Nodes {
		own := &q.after[n.Index].Transports
		*own = slices.Compact(slices.Sorted(slices.Values(append(*own, t.after[place].Transports...))))
	}
	if failure := cmp.Or(t.failure, team.Loss()); failure != nil || ctx.Err() != nil {
		return nil, failure
	}

	rows, topology := t.tally.Rows(), plan.Topology(s.config.Run)
	standard := verdict.Standard{Case: method, Topology: topology, Validation: schemas.ValidationConfig{Profile: schemas.ProfileSmoke}}
	if problems := verdict.Problems(standard.Judge(rows)); problems != "" {
		return nil, &schemas.Failure{Kind: schemas.FailureError, Phase: schemas.PhaseCheck, Message: problems}
	}
	readings := make([]search.Reading, len(method.Split.Groups(topology.NumRanks, topology.RanksPerNode)))
	for _, row := range rows {
		readings[*cmp.Or(row.Group, new(0))][row.InPlace] = row.BusBW
	}
	return readings, nil
}

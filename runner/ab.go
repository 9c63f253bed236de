package runner

import (
	"context"
	"maps"
	"slices"

	"muster/runner/internal/fleet"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/plan"
	"muster/runner/regression"
	"muster/runner/verdict"
	"muster/schemas"
)

// runAB measures the sides in turn, and compares what it gets, however the run ends.
func (s *session) runAB(ctx context.Context) {
	s.describeCluster(&s.side.seen)
	if !s.preflightCandidate(ctx) {
		return
	}
	s.follow(ctx, plan.NewInterleaving(s.Setup.Cases, s.config.AB.Repeats))
	s.record.update(func(run *schemas.Run) { run.Comparison = s.compareSides(run) })
}

// preflightCandidate repeats for the candidate what the preflight has done for the baseline.
func (s *session) preflightCandidate(ctx context.Context) bool {
	s.side = s.sides[schemas.Candidate]
	v := newSurvey(s)
	checks := v.conduct(ctx, v.configure, v.startRanks)
	if ctx.Err() != nil {
		return false
	}
	s.describeCluster(&s.side.seen)
	s.record.update(func(run *schemas.Run) { run.Preflight = verdict.Worst(run.Preflight, checks) })
	problems := verdict.Problems(checks)
	if problems != "" {
		s.stop("the candidate's preflight failed:\n"+problems, v.firstFailure(checks))
	}
	return problems == ""
}

// takeSide has the nodes source a case's script, unless they have already.
func (s *session) takeSide(ctx context.Context, name schemas.Side) *schemas.Failure {
	if s.side == s.sides[name] {
		return nil
	}
	s.side, s.ranks.started = s.sides[name], false
	replies, err := fleet.CallAll(ctx, s.fleet, lifecycle.Configure, s.configureRequest(), s.initLimit(schemas.PhaseEnvScript), nil)
	if err != nil {
		s.side = nil // some nodes have it, and some not
		return fleet.FailureOf(err)
	}
	for i, reply := range replies {
		s.cluster.Nodes[i].Info = reply.Result()
	}
	return nil
}

func (s *session) compareSides(run *schemas.Run) *schemas.Comparison {
	half := func(name schemas.Side) []*schemas.Run {
		own := s.sides[name].seen
		own.RunID, own.Topology = run.RunID, run.Topology
		own.Environment.CapturedVars = maps.Clone(own.Environment.CapturedVars)
		maps.Copy(own.Environment.CapturedVars, s.sides[name].env)
		own.Cases = slices.DeleteFunc(slices.Clone(run.Cases), func(c schemas.Case) bool { return c.Side != name })
		return []*schemas.Run{&own}
	}
	comparison := regression.Compare(half(schemas.Baseline), half(schemas.Candidate), s.config.AB.Sensitivity)
	before, after := &comparison.Baseline, &comparison.Candidate
	before.Commit, after.Commit = s.sides[schemas.Baseline].commit, s.sides[schemas.Candidate].commit
	comparison.Warnings = slices.Concat(run.Comparison.Warnings, comparison.Warnings)

	if run.Backend == schemas.Host || !slices.Equal(before.Libraries, after.Libraries) || !slices.Equal(before.NetPlugins, after.NetPlugins) {
		return comparison
	}
	// As when the nodes cannot see the builds, and both sides fall back to the system's library.
	if s.config.AB.Git.Repository != "" && before.Commit != after.Commit {
		comparison.Status = schemas.RunInconclusive
		comparison.Reasons = append(comparison.Reasons,
			"both sides loaded the same library and net plugin, so the builds were not what ran; set ab.git.library, and see that the nodes have ab.git.cache_dir")
	} else if maps.Equal(before.Vars, after.Vars) {
		comparison.Warnings = append(comparison.Warnings, "both sides loaded the same library, and agree in every recorded variable")
	}
	return comparison
}

// concludeAB lets a run whose cases have all passed take the comparison's verdict.
func concludeAB(run *schemas.Run) {
	if run.Summary.OverallStatus == schemas.RunPassed {
		run.Summary.OverallStatus = run.Comparison.Status
	}
}

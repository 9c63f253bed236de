package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/wire"
	"muster/runner/verdict"
	"muster/schemas"
)

// A survey follows the nodes through the stages of the preflight. Each goes as
// far as it can, so that one run shows every problem.
type survey struct {
	*session
	checks []schemas.Check
	// failures holds what stopped each node.
	failures map[*fleet.Node]*schemas.Failure
}

// preflight reports whether the cases can run. If so, it leaves ranks that are ready to join.
func (s *session) preflight(ctx context.Context) bool {
	if err := s.connect(ctx); err != nil {
		s.stop(err.Error(), nil)
		return false
	}
	v := newSurvey(s)
	checks := v.conduct(ctx, v.greet, v.configure, v.startRanks)
	if ctx.Err() != nil {
		return false
	}
	problems := verdict.Problems(checks)
	if s.Task == TaskDiagnose && s.canDoWithoutUnfit(checks) {
		problems = ""
	}
	s.record.update(func(run *schemas.Run) {
		run.Preflight = checks
		s.describeCluster(run)
		run.Environment.TLS = problems == "" && s.cluster.Encrypted()
	})
	if problems != "" {
		s.stop("the preflight failed:\n"+problems, v.firstFailure(checks))
	}
	return problems == ""
}

func newSurvey(s *session) *survey {
	return &survey{session: s, failures: map[*fleet.Node]*schemas.Failure{}}
}

// conduct goes through the stages and returns all checks, unless ctx ends.
func (v *survey) conduct(ctx context.Context, stages ...func(context.Context)) []schemas.Check {
	for _, stage := range stages {
		if stage(ctx); ctx.Err() != nil {
			return nil
		}
	}
	return append(v.checks, v.cluster.Preflight()...)
}

// stage makes a check of how the nodes that got this far fared.
func (v *survey) stage(name schemas.CheckName, evidence string, failures map[*fleet.Node]*schemas.Failure) {
	var findings check.Findings
	for _, n := range v.fleet.Nodes {
		switch {
		case v.failures[n] != nil:
			findings.Unknownf(n.Name, "did not get this far")
		case failures[n] != nil:
			v.failures[n] = failures[n]
			findings.Failf(n.Name, "%s", failures[n].Message)
		}
	}
	v.checks = append(v.checks, findings.Check(name, evidence))
}

// callEach returns the failures by node. An interruption shows in ctx.
func callEach[Q, R any](
	ctx context.Context, f *fleet.Fleet, work wire.Work[Q, wire.None, R], requests fleet.Requests[Q], limit fleet.Limit,
) ([]fleet.Reply[R], map[*fleet.Node]*schemas.Failure) {
	replies, _ := fleet.CallEach(ctx, f, work, requests, limit, nil)
	failures := map[*fleet.Node]*schemas.Failure{}
	for i, reply := range replies {
		if reply.Failure != nil {
			failures[f.Nodes[i]] = reply.Failure
		}
	}
	return replies, failures
}

func (v *survey) greet(ctx context.Context) {
	limit := fleet.Limit{Timeout: v.config.Run.Timeouts.Connect, Setting: "timeouts.connect"}
	_, unreachable := callEach(ctx, v.fleet, lifecycle.Hello, fleet.Same(wire.None{}), limit)
	foreign := map[*fleet.Node]*schemas.Failure{}
	for _, n := range v.fleet.Nodes {
		switch err := n.LaunchError; {
		case err == nil:
		case err.WrongArchitecture:
			delete(unreachable, n)
			foreign[n] = &schemas.Failure{Kind: schemas.FailureError, Node: &n.Name, Phase: err.Phase, Message: err.Error()}
		default:
			unreachable[n] = &schemas.Failure{Kind: schemas.FailureError, Node: &n.Name, Phase: err.Phase, Message: err.Error()}
		}
	}
	v.stage(schemas.CheckReachable, "every node answers", unreachable)
	v.stage(schemas.CheckArchitecture, "every node runs this binary", foreign)
}

func (v *survey) configure(ctx context.Context) {
	v.Observe(Event{Activity: "sourcing the env script"})
	replies, failures := callEach(ctx, v.fleet, lifecycle.Configure, v.configureRequest(), v.initLimit(schemas.PhaseEnvScript))
	for i, reply := range replies {
		v.cluster.Nodes[i].Info = reply.Result()
	}
	for _, failure := range failures {
		if failure.Kind == schemas.FailureStall {
			failure.Message = "the env script was " + failure.Message
		}
	}
	v.stage(schemas.CheckEnvScript, "every node's environment is set", failures)
}

// startRanks starts the first case's ranks, which that case then uses. Should
// its own variables be the trouble, the other cases must not suffer for it.
func (v *survey) startRanks(ctx context.Context) {
	v.Observe(Event{Activity: "starting the ranks"})
	env := v.Setup.Cases[0].Resolved.Env
	replies, failures := callEach(ctx, v.fleet, lifecycle.Spawn, v.spawnRequest(env), v.initLimit(schemas.PhaseInit))
	if len(failures) > 0 && len(env) > 0 && len(v.failures) == 0 && v.fleet.Loss() == nil {
		env = nil
		replies, failures = callEach(ctx, v.fleet, lifecycle.Spawn, v.spawnRequest(env), v.initLimit(schemas.PhaseInit))
	}
	v.noteRanks(replies, env)
	v.stage(schemas.CheckRanks, fmt.Sprintf("all %d ranks started", v.config.Run.NumRanks), failures)
}

// firstFailure picks the failure of the earliest phase, or else makes one of the first failed check.
func (v *survey) firstFailure(checks []schemas.Check) *schemas.Failure {
	var first *schemas.Failure
	phases := schemas.Phase("").Choices()
	for _, n := range v.fleet.Nodes {
		if f := v.failures[n]; f != nil && (first == nil || slices.Index(phases, string(f.Phase)) < slices.Index(phases, string(first.Phase))) {
			first = f
		}
	}
	return cmp.Or(first, failureOf(checks))
}

// failureOf turns the first failed check into a failure before init; nil if none has failed.
func failureOf(checks []schemas.Check) *schemas.Failure {
	i := slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Status == schemas.Failed })
	if i < 0 {
		return nil
	}
	failure := &schemas.Failure{Kind: schemas.FailureError, Phase: schemas.PhaseInit, Message: verdict.Problems(checks[i : i+1])}
	if len(checks[i].Nodes) > 0 {
		failure.Node = &checks[i].Nodes[0]
	}
	return failure
}

// describeCluster records what is known of the nodes so far.
func (s *session) describeCluster(run *schemas.Run) {
	cluster := &run.Cluster
	cluster.SelectedNodes, cluster.LaunchHosts, cluster.Nodes = nil, nil, nil
	for _, n := range s.cluster.Nodes {
		inventory := n.Inventory()
		run.Backend = cmp.Or(run.Backend, inventory.Backend)
		cluster.SelectedNodes = append(cluster.SelectedNodes, n.Name)
		cluster.LaunchHosts = append(cluster.LaunchHosts, cmp.Or(n.DataIP, n.Host))
		cluster.Nodes = append(cluster.Nodes, inventory)
	}
	run.Environment = s.cluster.Environment()
	run.Environment.EnvScript = cmp.Or(run.Environment.EnvScript, string(s.config.Run.EnvScript), string(s.config.Run.EnvScriptLocal))
}

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/wire"
	"muster/runner/verdict"
	"muster/schemas"
)

// PreflightOptions say how a preflight prepares the nodes.
type PreflightOptions struct {
	Override Override
	// Ranks are those of the first work, which then need not start its own.
	Ranks RankOptions
	// EachAlone starts each node's ranks as a group of their own.
	EachAlone bool
	// BeforeChecks, if set, is called when the ranks have started. It may change the group's settings.
	BeforeChecks func()
}

// A Preflight is what was found on the nodes before any work.
type Preflight struct {
	Checks []schemas.Check
	// Failure is the one of the earliest phase, or nil if the preflight has passed.
	Failure *schemas.Failure
	// Unfit has, by name, the nodes that a check has failed.
	Unfit map[string]Unfit
	// OthersPass says that some nodes are fit, and pass the preflight among themselves.
	OthersPass bool
}

// Unfit says what is wrong with one node.
type Unfit struct {
	Findings []string
	Failure  *schemas.Failure
}

// Problems words the failed checks. It is empty if the preflight has passed.
func (p Preflight) Problems() string { return verdict.Problems(p.Checks) }

// A preflight takes every node as far as it can go, so that one run shows every problem.
type preflight struct {
	*Group
	options PreflightOptions
	checks  []schemas.Check
	// failures has, by place, what has stopped each node.
	failures []*schemas.Failure
}

// Preflight sources the env script on each node, starts its ranks if the
// stage has any, and checks the nodes. The error is the cause of an interruption.
func (g *Group) Preflight(ctx context.Context, options PreflightOptions) (Preflight, error) {
	p := &preflight{Group: g, options: options, failures: make([]*schemas.Failure, len(g.Nodes))}
	for _, step := range []func(context.Context) error{p.greet, p.configure, p.startRanks} {
		if err := step(ctx); err != nil {
			return Preflight{}, err
		}
	}
	if options.BeforeChecks != nil {
		options.BeforeChecks()
	}
	result := Preflight{Checks: append(p.checks, g.Checks().Preflight()...)}
	result.Failure = cmp.Or(p.earliestFailure(), failureOfChecks(result.Checks))
	result.Unfit = p.unfitNodes(result.Checks)
	if len(result.Unfit) > 0 {
		others := g.Checks()
		others.Nodes = slices.DeleteFunc(others.Nodes, func(n check.Node) bool { return result.Unfit[n.Name].Failure != nil })
		result.OthersPass = len(others.Nodes) > 0 && verdict.Problems(others.Preflight()) == ""
	}
	return result, nil
}

// addCheck records how the nodes that have come this far fared in one step.
func (p *preflight) addCheck(name schemas.CheckName, evidence string, failures []*schemas.Failure) {
	findings := check.Findings{Nodes: len(p.Nodes)}
	for place, n := range p.Nodes {
		switch {
		case p.failures[place] != nil:
			findings.Unknownf(n.Name, "did not get this far")
		case failures[place] != nil:
			p.failures[place] = failures[place]
			findings.Failf(n.Name, "%s", failures[place].Message)
		}
	}
	p.checks = append(p.checks, findings.Check(name, evidence))
}

func failuresOf[R any](replies []fleet.Reply[R]) []*schemas.Failure {
	failures := make([]*schemas.Failure, len(replies))
	for place, reply := range replies {
		failures[place] = reply.Failure
	}
	return failures
}

func (p *preflight) greet(ctx context.Context) error {
	limit := fleet.Limit{Timeout: p.Config.Run.Timeouts.Connect, Setting: "timeouts.connect"}
	replies, err := CallEach(ctx, p.Group, lifecycle.Hello, fleet.Same(wire.None{}), limit, nil)
	if err != nil {
		return err
	}
	unreachable := failuresOf(replies)
	foreign := make([]*schemas.Failure, len(p.Nodes))
	for place, n := range p.Nodes {
		launchErr := n.worker.LaunchError
		if launchErr == nil {
			continue
		}
		failure := &schemas.Failure{Kind: schemas.FailureError, Node: &n.Name, Phase: launchErr.Phase, Message: withoutOwnName(n.Name, launchErr.Error())}
		unreachable[place] = failure
		if launchErr.WrongArchitecture {
			unreachable[place] = nil
			foreign[place] = failure
		}
	}
	p.addCheck(schemas.CheckReachable, "every node answers", unreachable)
	p.addCheck(schemas.CheckArchitecture, "every node runs this binary", foreign)
	return nil
}

var leadingPort = regexp.MustCompile(`^[0-9]+[:,] `)

// withoutOwnName turns "n9:22: ..." into "port 22: ...", since every message is shown after its node's name.
// Nodes that fail in the same way then also share one line.
func withoutOwnName(node, message string) string {
	if rest, found := strings.CutPrefix(message, node+":"); found && leadingPort.MatchString(rest) {
		return "port " + rest
	}
	return message
}

func (p *preflight) configure(ctx context.Context) error {
	p.forgetRanks()
	replies, err := CallEach(ctx, p.Group, lifecycle.Configure, p.configureRequests(p.options.Override), p.InitLimit(schemas.PhaseEnvScript), nil)
	if err != nil {
		return err
	}
	others := make([][]probe.RunName, len(p.Nodes))
	for place, reply := range replies {
		if info := reply.Result(); info != nil {
			others[place] = info.OtherRuns
		}
		p.Nodes[place].Info = reply.Result()
		p.Nodes[place].Ranks = nil
		if reply.Failure != nil && reply.Failure.Kind == schemas.FailureStall {
			reply.Failure.Message = "the env script was " + reply.Failure.Message
		}
	}
	p.warnOfOtherRuns(others)
	p.addCheck(schemas.CheckEnvScript, "every node's environment is set", failuresOf(replies))
	return nil
}

func (p *preflight) startRanks(ctx context.Context) error {
	if !p.Needs.Ranks {
		return nil
	}
	options := p.options.Ranks
	if p.Needs.AllGPUs {
		return p.startRankForEachGPU(ctx)
	}
	failures, err := p.spawnEach(ctx, options)
	// If the first case's own variables are the trouble, the other cases must not suffer for it.
	if err == nil && len(options.Env) > 0 && p.onlyRanksFailed(failures) {
		options.Env = nil
		failures, err = p.spawnEach(ctx, options)
	}
	if err != nil {
		return err
	}
	p.addCheck(schemas.CheckRanks, allStarted(p.Config.Run.NumRanks), failures)
	return nil
}

// startRankForEachGPU may start the ranks twice, since only a rank can ask the runtime for the number of GPUs.
func (p *preflight) startRankForEachGPU(ctx context.Context) error {
	// An earlier stage may have had another env script, which showed other GPUs.
	for _, n := range p.Nodes {
		n.gpuCount = 0
	}
	failures, err := p.spawnEach(ctx, p.options.Ranks)
	lacksRanks := func(n *Node) bool { return len(n.Ranks) > 0 && len(n.Ranks) < n.gpuCount }
	if err == nil && slices.ContainsFunc(p.Nodes, lacksRanks) {
		failures, err = p.spawnEach(ctx, p.options.Ranks)
	}
	if err != nil {
		return err
	}
	ranks := 0
	for _, n := range p.Nodes {
		ranks += len(n.Ranks)
	}
	p.addCheck(schemas.CheckRanks, allStarted(ranks), failures)
	return nil
}

// onlyRanksFailed reports whether a node has failed to start ranks, and is itself still sound.
func (p *preflight) onlyRanksFailed(failures []*schemas.Failure) bool {
	for place, n := range p.Nodes {
		if failures[place] != nil && p.failures[place] == nil && n.Alive() {
			return true
		}
	}
	return false
}

func (p *preflight) spawnEach(ctx context.Context, options RankOptions) ([]*schemas.Failure, error) {
	spawnAt := func(place int) spawn {
		if p.options.EachAlone {
			return spawn{RankOptions: options, allRanks: p.ranksOn(p.Nodes[place])}
		}
		return p.spawnAt(place, options)
	}
	requests := func(place int, _ *fleet.Node) *lifecycle.RankSetup {
		if p.failures[place] != nil {
			return nil
		}
		return p.rankSetup(p.Nodes[place], spawnAt(place))
	}
	replies, err := CallEach(ctx, p.Group, lifecycle.Spawn, requests, p.InitLimit(schemas.PhaseInit), nil)
	for place, reply := range replies {
		p.Nodes[place].noteRanks(reply.Results, spawnAt(place))
	}
	return failuresOf(replies), err
}

func (p *preflight) earliestFailure() (earliest *schemas.Failure) {
	phases := schemas.Phase("").Choices()
	order := func(f *schemas.Failure) int { return slices.Index(phases, string(f.Phase)) }
	for _, failure := range p.failures {
		if failure != nil && (earliest == nil || order(failure) < order(earliest)) {
			earliest = failure
		}
	}
	return earliest
}

func (p *preflight) unfitNodes(checks []schemas.Check) map[string]Unfit {
	findings := map[string][]string{}
	for _, c := range checks {
		// Two names for one machine are the fault of the cluster file, and not of a node.
		if c.Status != schemas.Failed || c.Name == schemas.CheckDistinctNodes {
			continue
		}
		for _, name := range c.Nodes {
			findings[name] = append(findings[name], check.FindingsFor(c, name)...)
		}
	}
	unfit := map[string]Unfit{}
	for place, n := range p.Nodes {
		if own := findings[n.Name]; len(own) > 0 {
			failure := &schemas.Failure{Kind: schemas.FailureError, Node: &n.Name, Phase: schemas.PhaseInit, Message: own[0]}
			unfit[n.Name] = Unfit{Findings: own, Failure: cmp.Or(p.failures[place], failure)}
		}
	}
	return unfit
}

func allStarted(ranks int) string {
	if ranks == 1 {
		return "the one rank started"
	}
	return fmt.Sprintf("all %d ranks started", ranks)
}

package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// A trial is one case of the transport suite, and all that is learnt in it.
type trial struct {
	*session
	schemas.TransportCase
	caseEnv schemas.Env
	job     suite.Job
	plan    suite.Plan
	// link is what the case before has found, until this one has connected.
	link      suite.Link
	witnesses []suite.Witness
	// devices are a plugin's, at both ends.
	devices []schemas.PluginDevice

	flaws    check.Findings
	notes    []string
	observed schemas.Observed
	after    []check.PostCaseHealth
	skip     string
	failure  *schemas.Failure
	// unloadable says that the failure is one that every case of the plugin would have.
	unloadable bool
}

func newTrial(s *session, c schemas.Case, link suite.Link) *trial {
	t := &trial{session: s, TransportCase: *c.Transport, caseEnv: c.Resolved.Env, link: link, after: make([]check.PostCaseHealth, len(s.fleet.Nodes))}
	t.job = suite.Job{
		Part: t.Part, Test: t.Test, Threads: t.Threads, Memory: t.Memory, Plugin: s.config.Transport.Plugin,
		Patience: time.Duration(s.config.Run.Timeouts.Progress), Token: rand.Text(),
	}
	return t
}

func (t *trial) onHost() bool { return t.config.Run.Backend == schemas.Host }

// ownVariables are those that the suite sets.
func (t *trial) ownVariables() schemas.Env {
	if t.onHost() || t.Part == schemas.PartPlugin {
		return nil
	}
	site := schemas.Env{}
	for _, node := range t.cluster.Nodes {
		maps.Copy(site, node.Info.Vars)
	}
	maps.Copy(site, t.caseEnv)
	return suite.Variables(t.Test, len(t.cluster.Nodes) == 1, t.link, site)
}

func (t *trial) env() schemas.Env {
	env := schemas.Env{}
	maps.Copy(env, t.caseEnv)
	maps.Copy(env, t.ownVariables())
	return env
}

func (t *trial) run(ctx context.Context) {
	defer func(start time.Time) { t.Seconds = time.Since(start).Seconds() }(time.Now())
	if t.Memory == schemas.GPUMemory && t.onHost() {
		t.failure, t.skip = t.spawnRanks(ctx, t.env()), "the host backend has no GPU memory"
		return
	}
	t.connect(ctx)
	// The variables may depend on the wiring, which only a connection can tell.
	if t.going(ctx) && !maps.Equal(t.ranks.env, t.env()) {
		if t.failure = t.finishRanks(ctx); t.going(ctx) {
			t.connect(ctx)
		}
	}
	if t.going(ctx) && t.Test != schemas.TestProperties {
		t.plan, t.skip = suite.NewPlan(t.Test, t.config.Transport.Rounds, t.link, t.devices)
		t.move(ctx)
	}
	if t.failure == nil && t.Part == schemas.PartPlugin {
		t.step(ctx, suite.Close)
	}
}

func (t *trial) going(ctx context.Context) bool {
	return t.failure == nil && t.skip == "" && ctx.Err() == nil
}

// step returns the results of all ranks, or none if it did not end well.
func (t *trial) step(ctx context.Context, step suite.Step) (results []suite.Result) {
	job, timeouts := t.job, t.config.Run.Timeouts
	job.Step, job.Plan = step, t.plan
	request := fleet.Limit{Phase: schemas.PhaseInit, Timeout: timeouts.Init, Setting: "timeouts.init", WhileAdvancing: true}
	if step == suite.Move {
		request.Phase, request.Timeout, request.Setting = schemas.PhaseWarmup, timeouts.Progress, "timeouts.progress"
	}
	// A rank that drives a plugin keeps the time itself, since it can tell what it was waiting for.
	if t.Part == schemas.PartPlugin {
		request.Timeout, request.Setting = 2*timeouts.Progress, "twice timeouts.progress"
	}
	replies, err := fleet.CallAll(ctx, t.fleet, suite.Work, fleet.Same(job), request, nil)
	t.failure = fleet.FailureOf(err)
	if err != nil {
		return nil
	}
	for node, reply := range replies {
		results = append(results, reply.Results...)
		if t.Part == schemas.PartLibrary {
			t.noteNetworks(node, reply.Library.Networks)
		}
	}
	for _, result := range results {
		t.skip = cmp.Or(t.skip, result.Skip)
	}
	return results
}

// readLogs returns what every rank has logged up to the step with these results, or nothing if that did not end well.
func (t *trial) readLogs(ctx context.Context, results []suite.Result) (readings []suite.LogReading) {
	if results == nil {
		return nil
	}
	perNode := t.config.Run.RanksPerNode
	peers := func(place int, _ *fleet.Node) *[]int {
		var peers []int
		for _, result := range results[place*perNode:][:perNode] {
			peers = append(peers, result.Peer)
		}
		return &peers
	}
	limit := fleet.Limit{Timeout: t.config.Run.Timeouts.Progress, Setting: "timeouts.progress"}
	replies, err := fleet.CallAll(ctx, t.fleet, suite.ReadLogs, peers, limit, nil)
	t.failure = fleet.FailureOf(err)
	if err != nil {
		return nil
	}
	for _, reply := range replies {
		readings = append(readings, *reply.Result()...)
	}
	return readings
}

func (t *trial) noteNetworks(node int, networks []string) {
	if t.onHost() {
		networks = []string{"Socket"}
	}
	t.after[node].Transports = networks
	t.observed.Library = t.cluster.Nodes[0].Ranks[0].Software.Library
	t.observed.Transports = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.observed.Transports, networks))))
}

// connect leaves ranks that are ready to move data, and what their logs agree on.
func (t *trial) connect(ctx context.Context) {
	t.Variables = t.ownVariables()
	if t.failure = t.spawnRanks(ctx, t.env()); !t.going(ctx) {
		return
	}
	opened := t.step(ctx, suite.Open)
	for rank, result := range opened {
		t.job.Contacts = append(t.job.Contacts, result.Contacts)
		t.notePlugin(rank, result)
	}
	defer func() { t.job.Contacts = nil }()
	if t.going(ctx) && t.Test == schemas.TestConnect {
		t.step(ctx, suite.Knock)
	}
	if !t.going(ctx) || t.Test == schemas.TestProperties {
		return
	}

	t.witnesses = nil
	for rank, reading := range t.readLogs(ctx, t.step(ctx, suite.Connect)) {
		if t.Part == schemas.PartLibrary || slices.Contains(t.job.Plugin.Ranks, rank) {
			t.witnesses = append(t.witnesses, suite.Witness{Rank: rank, Node: t.nodeOf(rank).Name, Sightings: reading.Connection})
		}
	}
	if !t.going(ctx) {
		return
	}
	t.link = suite.Agree(t.witnesses)
	t.Wiring, t.Devices = t.link.Wiring, t.link.Devices
	if network, bypassed := suite.CheckNetwork(t.witnesses); bypassed {
		t.skip = network.Reason
	}
}

func (t *trial) notePlugin(rank int, result suite.Result) {
	if result.Unloadable != "" && t.failure == nil {
		t.unloadable = true
		t.failure = &schemas.Failure{Kind: schemas.FailureError, Node: &t.nodeOf(rank).Name, Rank: &rank, Phase: schemas.PhaseInit, Message: result.Unloadable}
	}
	if result.Plugin == nil {
		return
	}
	if rank == t.job.Plugin.Ranks[0] {
		t.Plugin, t.observed.Transports = result.Plugin, []string{result.Plugin.Name}
	}
	for _, flaw := range result.Flaws {
		t.flaws.Failf(t.nodeOf(rank).Name, "%s", flaw)
	}
	if t.Test != schemas.TestProperties {
		for _, device := range result.Plugin.Devices {
			t.devices, t.skip = append(t.devices, device), cmp.Or(t.skip, suite.Lack(t.TransportCase, device))
		}
	}
}

func (t *trial) move(ctx context.Context) {
	if !t.going(ctx) {
		return
	}
	if t.link.Splits || t.Test == schemas.TestSplitThreshold {
		t.SplitThreshold = t.link.SplitThreshold
	}
	if t.Test == schemas.TestSplitThreshold && !t.link.Splits {
		t.notes = append(t.notes, "the logs do not show IB-CAST's scheduler with NCCL_IB_SPLIT_DATA_ON_QPS=1, so nothing may change at these sizes")
	}
	var tally suite.Tally
	results := t.step(ctx, suite.Move)
	for _, result := range results {
		tally.Add(result.Tally)
	}
	for _, reading := range t.readLogs(ctx, results) {
		t.Shares = append(t.Shares, reading.Shares...)
	}
	t.Messages, t.Bytes, t.FlushRequests = tally.Messages, schemas.Size(tally.Bytes), tally.FlushRequests
	if slices.ContainsFunc(results, func(r suite.Result) bool { return r.Serial }) {
		t.notes = append(t.notes, "each communicator's exchange ended before the next began: to overlap them safely takes version 2.26 and NCCL_LAUNCH_ORDER_IMPLICIT=1")
	}
}

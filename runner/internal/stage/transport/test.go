package transport

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// A test is one case of the suite while it runs, with all that is learnt in it.
type test struct {
	schemas.TransportCase
	nodes   *cluster.Group
	caseEnv schemas.Env
	request suite.Request
	traffic suite.Traffic
	// agreement is what the logs agree on. Until this case has connected, it is that of the case before.
	agreement suite.Agreement
	// peers has the rank that each rank sends to, and logs what each has logged about that connection.
	peers []int
	logs  []suite.RankLog
	// devices are a plugin's, at both ends.
	devices []schemas.PluginDevice

	// ledgerFaults are those that the audit of the ledger has found.
	ledgerFaults check.Findings

	flaws    check.Findings
	notes    []string
	observed schemas.Observed
	library  []backend.LibraryFacts
	skip     string
	failure  *schemas.Failure
	// unloadable says that the failure is one that every case of the plugin would have.
	unloadable bool
}

func newTest(nodes *cluster.Group, c schemas.Case, agreement suite.Agreement) *test {
	t := &test{TransportCase: *c.Transport, nodes: nodes, caseEnv: c.Resolved.Env, agreement: agreement, library: make([]backend.LibraryFacts, len(nodes.Nodes))}
	t.request = suite.Request{
		Part: t.Part, Test: t.Test, Threads: t.Threads, Memory: t.Memory, Plugin: nodes.Config.Transport.Plugin,
		Timeout: time.Duration(nodes.Config.Run.Timeouts.Progress), Token: rand.Text(),
	}
	return t
}

func (t *test) onHost() bool { return t.nodes.Config.Run.Backend == schemas.Host }

// ownVariables are those that the suite sets.
func (t *test) ownVariables() schemas.Env {
	switch {
	case suite.AuditsLedger(t.Test):
		return suite.LedgerVariables(t.siteVariables())
	case t.onHost() || t.Part == schemas.PartPlugin:
		return nil
	default:
		return suite.Variables(t.Test, len(t.nodes.Nodes) == 1, t.agreement, t.siteVariables())
	}
}

// siteVariables are those that the env script or the case sets on any node.
func (t *test) siteVariables() schemas.Env {
	site := schemas.Env{}
	for _, node := range t.nodes.Nodes {
		maps.Copy(site, node.Info.Vars)
	}
	maps.Copy(site, t.caseEnv)
	return site
}

func (t *test) ranks() cluster.RankOptions {
	env := schemas.Env{}
	maps.Copy(env, t.caseEnv)
	maps.Copy(env, t.ownVariables())
	return cluster.RankOptions{Env: env, LogConnections: true}
}

func (t *test) sharesRanksWith(next *test) bool {
	return t.Part == next.Part && t.nodes.HasRanks(next.ranks())
}

// ok reports whether the test can go on.
func (t *test) ok(ctx context.Context) bool {
	return t.failure == nil && t.skip == "" && ctx.Err() == nil
}

func (t *test) run(ctx context.Context) {
	start := time.Now()
	defer func() { t.Seconds = time.Since(start).Seconds() }()
	if t.Memory == schemas.GPUMemory && t.onHost() {
		t.failure = fleet.FailureOf(t.nodes.StartRanks(ctx, t.ranks()))
		t.skip = "the host backend has no GPU memory"
		return
	}
	t.connect(ctx)
	// The variables may depend on the wiring, which only a connection can tell.
	if t.ok(ctx) && !t.nodes.HasRanks(t.ranks()) {
		t.failure = fleet.FailureOf(t.nodes.FinishRanks(ctx))
		if t.ok(ctx) {
			t.connect(ctx)
		}
	}
	if t.ok(ctx) && t.Test != schemas.TestProperties {
		t.chooseTraffic(ctx)
		t.transfer(ctx)
	}
	if t.failure == nil && t.Part == schemas.PartPlugin {
		t.call(ctx, suite.Close)
	}
}

func (t *test) limit(action suite.Action) fleet.Limit {
	limit := t.nodes.InitLimit(schemas.PhaseInit)
	limit.WhileAdvancing = true
	if action == suite.Transfer {
		limit = t.nodes.ProgressLimit(schemas.PhaseWarmup)
	}
	// A rank that drives a plugin keeps the time itself, since it can tell what it was waiting for.
	if t.Part == schemas.PartPlugin {
		limit.Timeout = 2 * t.nodes.Config.Run.Timeouts.Progress
		limit.Setting = "twice timeouts.progress"
	}
	return limit
}

// call returns the results of all ranks, or none if it did not end well.
func (t *test) call(ctx context.Context, action suite.Action) (results []suite.Result) {
	request := t.request
	request.Action = action
	request.Traffic = t.traffic
	replies, err := cluster.Call(ctx, t.nodes, suite.Work, fleet.Same(request), t.limit(action), nil)
	if err != nil {
		t.failure = fleet.FailureOf(err)
		return nil
	}
	for place, reply := range replies {
		results = append(results, reply.Results...)
		if t.Part == schemas.PartLibrary {
			t.noteLibrary(place, reply.Library)
		}
	}
	t.noteSkip(results)
	return results
}

// noteSkip takes the first reason for a skip. It names the node if the two ranks of a plugin differ.
func (t *test) noteSkip(results []suite.Result) {
	rank := slices.IndexFunc(results, func(r suite.Result) bool { return r.Skip != "" })
	if rank < 0 || t.skip != "" {
		return
	}
	t.skip = results[rank].Skip
	pair := t.request.Plugin.Ranks
	if t.Part == schemas.PartPlugin && results[pair[0]].Skip != results[pair[1]].Skip {
		t.skip = fmt.Sprintf("rank %d on %s: %s", rank, t.nodes.NodeOf(rank).Name, t.skip)
	}
}

func (t *test) noteLibrary(place int, facts backend.LibraryFacts) {
	t.library[place] = facts
	t.observed.Library = t.nodes.Nodes[0].Inventory().Library
	t.observed.Transports = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.observed.Transports, facts.Networks))))
}

// readLogs returns what every rank has logged about its connection, or nothing if a node does not tell.
func (t *test) readLogs(ctx context.Context) (readings []suite.LogReading) {
	perNode := t.nodes.Config.Run.RanksPerNode
	requests := func(place int, _ *fleet.Node) *[]int { return new(t.peers[place*perNode : (place+1)*perNode]) }
	replies, err := cluster.Call(ctx, t.nodes, suite.ReadLogs, requests, t.nodes.ProgressLimit(""), nil)
	if err != nil {
		t.failure = fleet.FailureOf(err)
		return nil
	}
	for _, reply := range replies {
		readings = append(readings, *reply.Result()...)
	}
	return readings
}

// connect leaves ranks that are ready to move data, and notes what their logs agree on.
func (t *test) connect(ctx context.Context) {
	t.Variables = t.ownVariables()
	t.failure = fleet.FailureOf(t.nodes.StartRanks(ctx, t.ranks()))
	if !t.ok(ctx) {
		return
	}
	for rank, result := range t.call(ctx, suite.Open) {
		t.request.Contacts = append(t.request.Contacts, result.Contacts)
		t.notePlugin(rank, result)
	}
	defer func() { t.request.Contacts = nil }()
	if t.ok(ctx) && t.Test == schemas.TestConnect {
		t.call(ctx, suite.ConnectBeforeAccept)
	}
	if !t.ok(ctx) || t.Test == schemas.TestProperties {
		return
	}

	t.peers = nil
	t.logs = nil
	for _, result := range t.call(ctx, suite.Connect) {
		t.peers = append(t.peers, result.Peer)
	}
	if t.peers == nil {
		return
	}
	for rank, reading := range t.readLogs(ctx) {
		if t.Part == schemas.PartLibrary || slices.Contains(t.request.Plugin.Ranks, rank) {
			t.logs = append(t.logs, suite.RankLog{Rank: rank, Node: t.nodes.NodeOf(rank).Name, ConnectionInfo: reading.Connection})
		}
	}
	if !t.ok(ctx) {
		return
	}
	t.agreement = suite.Agree(t.logs)
	t.Wiring = t.agreement.Wiring
	t.Devices = t.agreement.Devices
	network, bypassed := suite.CheckNetwork(t.logs)
	if bypassed {
		t.skip = network.Reason
	}
}

func (t *test) notePlugin(rank int, result suite.Result) {
	node := t.nodes.NodeOf(rank)
	if result.Unloadable != "" && t.failure == nil {
		t.unloadable = true
		t.failure = &schemas.Failure{Kind: schemas.FailureError, Node: &node.Name, Rank: &rank, Phase: schemas.PhaseInit, Message: result.Unloadable}
	}
	if result.Plugin == nil {
		return
	}
	if rank == t.request.Plugin.Ranks[0] {
		t.Plugin = result.Plugin
		t.observed.Transports = []string{result.Plugin.Name}
	}
	for _, flaw := range result.Flaws {
		t.flaws.Failf(node.Name, "%s", flaw)
	}
	if t.Test == schemas.TestProperties {
		return
	}
	for _, device := range result.Plugin.Devices {
		t.devices = append(t.devices, device)
		t.skip = cmp.Or(t.skip, suite.Unsupported(t.TransportCase, device))
	}
}

func (t *test) chooseTraffic(ctx context.Context) {
	if suite.AuditsLedger(t.Test) {
		t.chooseLedgerTraffic(ctx)
		return
	}
	t.traffic, t.skip = suite.NewTraffic(t.Test, t.nodes.Config.Transport.Rounds, t.agreement, t.devices)
	if t.skip == "" && (t.agreement.Splits || t.Test == schemas.TestSplitThreshold) {
		t.SplitThreshold = t.agreement.SplitThreshold
	}
}

func (t *test) transfer(ctx context.Context) {
	if !t.ok(ctx) {
		return
	}
	if t.Test == schemas.TestSplitThreshold && !t.agreement.Splits {
		t.notes = append(t.notes, "the logs do not show IB-CAST's scheduler with NCCL_IB_SPLIT_DATA_ON_QPS=1, so nothing may change at these sizes")
	}
	results := t.call(ctx, suite.Transfer)
	if results == nil {
		return
	}
	var moved suite.Counts
	for _, result := range results {
		moved.Add(result.Counts)
	}
	t.noteAudits(results)
	t.Messages = moved.Messages
	t.Bytes = schemas.Size(moved.Bytes)
	t.FlushRequests = moved.FlushRequests
	if slices.ContainsFunc(results, func(r suite.Result) bool { return r.Serial }) {
		t.notes = append(t.notes, "each communicator's exchange ended before the next began: to overlap them safely takes version 2.26 and NCCL_LAUNCH_ORDER_IMPLICIT=1")
	}
	for _, reading := range t.readLogs(ctx) {
		t.Shares = append(t.Shares, reading.Shares...)
	}
}

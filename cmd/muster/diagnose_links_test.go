package main

import (
	"flag"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

var healthyRuns = flag.Int("diagnose.healthy", 1, "how often to diagnose the healthy shaped cluster")

// The rates are so low that the links set the pace, however busy the CPU is.
const fullRate, quarterRate = 40, 10 // Mbit/s

var overShapedLinks = spec{ranks: 8, perNode: 1, run: "start_size: 64K, end_size: 64K, warmups: 0, iterations: 20, timeouts: {heartbeat: 60s}"}

func shapedBed(t *testing.T) (*bed, *testbed.Network) {
	t.Parallel()
	b, network := networkBed(t, overShapedLinks.ranks)
	for node := range network.Hosts {
		network.Throttle(t, node, fullRate, nil)
	}
	return b, network
}

func (o *outcome) logFigures() {
	o.Logf("%d rounds in %.0f s; fleet %s; suspects %s", len(o.Diagnosis.Rounds), o.FinishedAt.Sub(o.StartedAt).Seconds(), asJSON(o.Diagnosis.Fleet), asJSON(o.Diagnosis.Suspects))
}

func TestShapedLinksHealthy(t *testing.T) {
	b, _ := shapedBed(t)
	for range *healthyRuns {
		b.diagnose(overShapedLinks).exits(0).suspects().says("in the 16 of 28 pairs that were not tested").logFigures()
	}
}

func TestSlowShapedLinksSlowNodes(t *testing.T) {
	slowTest(t)
	b, network := shapedBed(t)
	network.Throttle(t, 2, quarterRate, nil)
	o := b.diagnose(overShapedLinks).exits(1).suspects("node n3").says("--exclude n3 --shrink\n")
	o.logFigures()

	network.Throttle(t, 3, quarterRate, nil)
	b.diagnose(overShapedLinks).exits(1).suspects("node n3", "node n4").says("--exclude 'n[3-4]'").logFigures()
}

func TestSlowShapedLinksOneSlowPair(t *testing.T) {
	slowTest(t)
	b, network := shapedBed(t)
	network.Throttle(t, 1, fullRate, map[int]int{6: quarterRate})
	network.Throttle(t, 6, fullRate, map[int]int{1: quarterRate})
	o := b.diagnose(overShapedLinks, "--exhaustive").exits(1).suspects("link between n2 and n7")
	o.logFigures()
	for i, node := range o.Diagnosis.Nodes {
		o.expect(len(node.Peers) == 7-i && len(node.PeerBusBW) == 7-i, "got %s", asJSON(node))
	}
	o.expect(o.Diagnosis.Rounds[6].Purpose == schemas.RoundPairs && o.Diagnosis.Rounds[7].Purpose == schemas.RoundConfirm, "got %s", asJSON(o.Diagnosis.Rounds))
}

// From a failed acceptance to a passed one on a spare.
func TestShapedLinksAFailedGateStartsTheDiagnosis(t *testing.T) {
	b, network := shapedBed(t)
	network.Throttle(t, 1, quarterRate, nil)
	s := overShapedLinks
	s.ranks, s.validation, s.more = 4, "profile: thresholds, thresholds: {all_reduce: {bus_bw: {64K: 0.0025}}}", "diagnose: {on_failed_gate: true}"
	s.matrix, s.out = "kind: variants, cases: [{name: tree, env: {NCCL_ALGO: Tree, OTHER: kept}}]", "reports: [html, junit, markdown]"
	o := b.run(s).exits(1).statuses(failed).suspects("node n2").says("missed a bandwidth gate", "under the limit of 0.0025", "--exclude n2\n", "the spares, 4 of")
	o.expect(o.Diagnosis.StartedBy == o.Cases[0].CaseID && o.Diagnosis.Env.String() == "NCCL_ALGO=Ring, OTHER=kept", "got %s", asJSON(o.Diagnosis))

	o = b.run(s, "--exclude", "n2").exits(0).says("Excluded: n2. Spares in use: n5.")
	o.expect(o.Diagnosis == nil, "a run that passed was diagnosed")
}

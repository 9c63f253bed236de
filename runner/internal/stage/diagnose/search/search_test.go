package search

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/schemas"
)

func init() { _ = flag.Set("rapid.seed", "1") }

const (
	healthy      = schemas.DiagnosisHealthy
	inconclusive = schemas.DiagnosisInconclusive
	belowLimit   = schemas.DiagnosisBelowLimit
)

// A scenario wants its suspects, or else its outcome, and some words.
type scenario struct {
	nodes, rails int
	arrange      func(*world)
	suspects     string
	outcome      schemas.DiagnosisOutcome
	says         string
	exclude      string
}

func (s scenario) check(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(s.nodes, s.rails, seed)
		if w.noise = 0.01; s.arrange != nil {
			s.arrange(w)
		}
		d := w.diagnose(t)
		if strings.Join(named(d), ", ") != s.suspects || s.suspects == "" && d.Outcome != s.outcome || s.suspects != "" && d.Doubts != nil ||
			!strings.Contains(fmt.Sprint(d.Suspects, d.MissedLimits, d.Doubts, d.Notes, d.NotCovered), s.says) || s.exclude != "" && strings.Join(d.Exclude, ",") != s.exclude {
			t.Errorf("with seed %d, want %q, %q, %q and %q", seed, s.suspects, s.outcome, s.says, s.exclude)
			dump(t, d)
			return
		}
	}
}

func checkAll(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, s.check)
	}
}

func slow(speed float64, nodes ...int) func(*world) {
	return func(w *world) { w.slow(speed, nodes...) }
}

func both(steps ...func(*world)) func(*world) {
	return func(w *world) {
		for _, step := range steps {
			step(w)
		}
	}
}

func limit(share float64) func(*world) {
	return func(w *world) { w.Settings.Limits.Pair = share * healthyRail * float64(w.RanksPerNode) }
}

func exhaustive(w *world) { w.Settings.Mode = schemas.DiagnoseExhaustive }

func racksOf(size int) func(*world) { return func(w *world) { w.racksOf(size) } }

// slowLinks halves the speed of the rails for which bad says so.
func slowLinks(bad func(w *world, e edge, rail int) bool) func(*world) {
	return func(w *world) {
		w.link = func(e edge, rail int) float64 {
			if bad(w, e, rail) {
				return 0.5
			}
			return 2
		}
	}
}

func between(edges ...edge) func(*world) {
	return slowLinks(func(_ *world, e edge, _ int) bool { return slices.Contains(edges, e) })
}

func TestSlowNodesAndRails(t *testing.T) {
	everyone := []int{0, 1, 2, 3, 4, 5, 6, 7}
	checkAll(t, map[string]scenario{
		"healthy":             {nodes: 8, rails: 8, outcome: healthy, says: "16 of 28 pairs that were not tested; --exhaustive tests them all in 7 rounds"},
		"the first node":      {nodes: 8, rails: 8, arrange: slow(0.8, 0), suspects: "node n0", says: "on 8 of 8 rails", exclude: "n0"},
		"the odd node":        {nodes: 9, rails: 1, arrange: slow(0.8, 8), suspects: "node n8"},
		"one of three":        {nodes: 3, rails: 1, arrange: slow(0.8, 1), suspects: "node n1"},
		"two of four":         {nodes: 4, rails: 2, arrange: slow(0.8, 0, 3), suspects: "node n0, node n3"},
		"every other node":    {nodes: 8, rails: 1, arrange: slow(0.8, 1, 3, 5, 7), suspects: "node n1, node n3, node n5, node n7"},
		"the first half":      {nodes: 8, rails: 8, arrange: slow(0.8, 0, 1, 2, 3), suspects: "node n0, node n1, node n2, node n3"},
		"slow and slower":     {nodes: 8, rails: 1, arrange: both(slow(0.8, 0), slow(0.2, 1)), suspects: "node n0, node n1"},
		"only inside":         {nodes: 5, rails: 4, arrange: func(w *world) { w.inside[2] = 0.7 }, suspects: "node n2", says: "[alone: "},
		"inside one of two":   {nodes: 2, rails: 4, arrange: both(limit(0.9), func(w *world) { w.inside[0] = 0.7 }), suspects: "node n0"},
		"two rails of a node": {nodes: 8, rails: 8, arrange: func(w *world) { w.rails[5][1], w.rails[5][6] = 0.5, 0.8 }, suspects: "rail 1 of n5, rail 6 of n5", exclude: "n5"},
		"a rail of two nodes": {nodes: 2, rails: 8, arrange: both(limit(0.4), func(w *world) { w.rails[1][3] = 0.5 }), suspects: "link between n0 and n1, on rail 3", says: "third node", exclude: "n0,n1"},
		"a rail everywhere": {
			nodes: 8, rails: 8, arrange: slowLinks(func(_ *world, _ edge, rail int) bool { return rail == 3 }), outcome: inconclusive, says: "on rail 3 every pair is slow",
		},

		"all alike, with a limit":   {nodes: 8, rails: 8, arrange: both(slow(0.5, everyone...), limit(1)), outcome: belowLimit, says: "equally slow"},
		"all alike, without":        {nodes: 8, rails: 8, arrange: slow(0.5, everyone...), outcome: healthy, says: "since no limit is set for pairs"},
		"all slow, and one slower":  {nodes: 8, rails: 1, arrange: both(slow(0.5, everyone...), slow(0.5, 4), limit(1)), suspects: "node n4", says: "equally slow"},
		"within the tolerance":      {nodes: 8, rails: 1, arrange: limit(1.02), outcome: healthy},
		"a limit stricter than 8%":  {nodes: 8, rails: 1, arrange: both(slow(0.94, 2), limit(1.02), func(w *world) { w.noise = 0.002 }), suspects: "node n2", says: "under the limit"},
		"just under a tight limit":  {nodes: 8, rails: 1, arrange: both(slow(0.98, 2), limit(1.04), func(w *world) { w.noise = 0.001 }), outcome: belowLimit, says: "n2 in pairs"},
		"two nodes without a limit": {nodes: 2, rails: 1, outcome: inconclusive, says: "set diagnose.limits.pair"},
		"two nodes that meet one":   {nodes: 2, rails: 8, arrange: limit(0.9), outcome: healthy},
		"two nodes that miss one":   {nodes: 2, rails: 1, arrange: both(slow(0.5, 0), limit(1)), outcome: belowLimit, says: "n0 and n1 in pairs"},
		"one node":                  {nodes: 1, rails: 8, outcome: inconclusive, says: "set diagnose.limits.node"},
		"much noise":                {nodes: 64, rails: 1, arrange: func(w *world) { w.noise = 0.15 }, outcome: inconclusive},
	})
}

func TestLinksAndRacks(t *testing.T) {
	uplink := slowLinks(func(w *world, e edge, _ int) bool {
		return w.across(e) && (w.Nodes[e[0]].Rack == "r1" || w.Nodes[e[1]].Rack == "r1")
	})
	spine := slowLinks(func(w *world, e edge, _ int) bool { return w.across(e) })
	checkAll(t, map[string]scenario{
		"a link that quick misses":  {nodes: 8, rails: 1, arrange: between(edge{1, 6}), outcome: healthy, says: "a bad link between two good nodes"},
		"a link that quick meets":   {nodes: 8, rails: 1, arrange: between(edge{1, 2}), suspects: "link between n1 and n2", exclude: "n2"},
		"a link among all pairs":    {nodes: 9, rails: 8, arrange: both(exhaustive, between(edge{1, 6})), suspects: "link between n1 and n6"},
		"two links of one node":     {nodes: 8, rails: 1, arrange: both(exhaustive, between(edge{1, 6}, edge{1, 4})), suspects: "link between n1 and n4, link between n1 and n6", exclude: "n1"},
		"a link and a node":         {nodes: 8, rails: 1, arrange: both(exhaustive, between(edge{1, 6}), slow(0.5, 3)), suspects: "node n3, link between n1 and n6"},
		"one rail of a link":        {nodes: 8, rails: 4, arrange: both(exhaustive, slowLinks(func(_ *world, e edge, rail int) bool { return e == edge{0, 7} && rail == 2 })), suspects: "link between n0 and n7, on rail 2"},
		"healthy racks":             {nodes: 13, rails: 2, arrange: racksOf(4), outcome: healthy},
		"an uplink":                 {nodes: 16, rails: 8, arrange: both(racksOf(4), uplink), suspects: "link between rack r1 and the others", exclude: "n4,n5,n6,n7"},
		"an uplink of three":        {nodes: 15, rails: 1, arrange: both(racksOf(5), uplink), suspects: "link between rack r1 and the others"},
		"an uplink among all pairs": {nodes: 16, rails: 1, arrange: both(racksOf(2), uplink, exhaustive), suspects: "link between rack r1 and the others"},
		"a whole rack":              {nodes: 9, rails: 1, arrange: both(racksOf(3), slow(0.5, 3, 4, 5)), suspects: "node n3, node n4, node n5", says: "every node of rack r1"},
		"one rack of two":           {nodes: 8, rails: 1, arrange: both(racksOf(4), slow(0.5, 0, 1, 2, 3)), suspects: "node n0, node n1, node n2, node n3", says: "every node of rack r0"},
		"a rack of one":             {nodes: 5, rails: 1, arrange: both(racksOf(4), slow(0.5, 4)), suspects: "node n4"},
		"the spine":                 {nodes: 8, rails: 1, arrange: both(racksOf(4), spine), outcome: inconclusive, says: "across racks the nodes reach"},
		"the spine, by design":      {nodes: 8, rails: 2, arrange: both(racksOf(4), spine, limit(0.45)), outcome: healthy},
		"the spine, under a limit":  {nodes: 8, rails: 1, arrange: both(racksOf(4), spine, limit(0.9)), outcome: belowLimit, says: "fabric between the racks"},
		"a node behind the spine":   {nodes: 16, rails: 1, arrange: both(racksOf(8), spine, limit(0.45), slow(0.8, 9)), suspects: "node n9"},
		"racks that nobody has named": {
			nodes: 16, rails: 1, arrange: both(exhaustive, slowLinks(func(_ *world, e edge, _ int) bool { return e[0]/4 != e[1]/4 })), outcome: inconclusive,
		},
	})
}

func TestNobodyIsAccusedOnChance(t *testing.T) {
	inRounds := func(rounds int, affected func(edge) bool) func(*world) {
		return slowLinks(func(w *world, e edge, _ int) bool { return len(w.Rounds) < rounds && affected(e) })
	}
	checkAll(t, map[string]scenario{
		"one slow test":            {nodes: 8, rails: 1, arrange: inRounds(1, func(e edge) bool { return e.has(2) }), outcome: healthy, says: "did not repeat"},
		"a node that is slow once": {nodes: 8, rails: 1, arrange: inRounds(3, func(e edge) bool { return e.has(2) }), outcome: inconclusive, says: "n2 was slow in pairs with 3 of 3"},
		"congestion":               {nodes: 16, rails: 1, arrange: inRounds(1, func(edge) bool { return true }), outcome: inconclusive, says: "look for congestion"},
		// As on four nodes that share one GPU.
		"pairs that compete": {nodes: 4, rails: 1, outcome: inconclusive, arrange: slowLinks(func(w *world, e edge, _ int) bool {
			return w.together > 1 && (len(w.Rounds) > 0 || !e.has(0))
		})},
		"one freak result": {nodes: 8, rails: 1, outcome: inconclusive, arrange: func(w *world) {
			slowLinks(func(w *world, e edge, _ int) bool { return len(w.Rounds) > 0 || !e.has(0) })(w)
		}},
	})

	// As when flows collide at random on the fabric.
	accused := 0
	for seed := range uint64(300) {
		w := newWorld(32, 1, seed)
		slowLinks(func(w *world, _ edge, _ int) bool { return w.random.Float64() < 0.3 })(w)
		accused += len(w.diagnose(t).Suspects)
	}
	if accused > 1 {
		t.Errorf("%d healthy parts were accused", accused)
	}
}

// fails has the tests fail for which the function says so, naming the node if it is not negative.
func fails(kind schemas.FailureKind, when func(w *world, e edge) (named int, failing bool)) func(*world) {
	return func(w *world) {
		w.breaks = func(e edge) *schemas.Failure {
			named, failing := when(w, e)
			if !failing {
				return nil
			}
			failure := &schemas.Failure{Kind: kind, Phase: schemas.PhaseTimed, Message: "as planned"}
			if named >= 0 {
				failure.Node = &w.Nodes[named].Name
			}
			return failure
		}
	}
}

func TestBrokenParts(t *testing.T) {
	hangs := func(nodes ...int) func(*world) {
		return fails(schemas.FailureStall, func(_ *world, e edge) (int, bool) { return -1, !e.alone() && slices.ContainsFunc(nodes, e.has) })
	}
	checkAll(t, map[string]scenario{
		"a crash, once":                     {nodes: 8, rails: 1, suspects: "node n2", arrange: fails(schemas.FailureCrash, func(w *world, e edge) (int, bool) { return 2, e.has(2) && len(w.Rounds) == 1 })},
		"an error alone":                    {nodes: 4, rails: 2, suspects: "node n1", says: "failed alone", arrange: fails(schemas.FailureError, func(_ *world, e edge) (int, bool) { return 1, e == edge{1, 1} })},
		"a hang":                            {nodes: 8, rails: 2, arrange: hangs(5), suspects: "node n5"},
		"three hangs":                       {nodes: 8, rails: 1, arrange: hangs(0, 1, 2), suspects: "node n0, node n1, node n2"},
		"a hang, of three":                  {nodes: 3, rails: 1, arrange: both(hangs(0), limit(0.9)), suspects: "node n0"},
		"a hang and a slow node":            {nodes: 8, rails: 1, arrange: both(hangs(0), slow(0.5, 1)), suspects: "node n0, node n1"},
		"wrong data that the partner finds": {nodes: 6, rails: 1, suspects: "node n3", arrange: fails(schemas.FailureWrongData, func(_ *world, e edge) (int, bool) { return e.other(3), e.has(3) })},
		"wrong data, once":                  {nodes: 4, rails: 1, suspects: "link between n1 and n3", says: "failed 1 of 2 tests", exclude: "n1,n3", arrange: fails(schemas.FailureWrongData, func(w *world, e edge) (int, bool) { return 1, e == edge{1, 3} && len(w.Rounds) < 3 })},
		"a dead link":                       {nodes: 8, rails: 1, suspects: "link between n0 and n5", says: "failed 2 of 2 tests", arrange: both(exhaustive, fails(schemas.FailureStall, func(_ *world, e edge) (int, bool) { return -1, e == edge{0, 5} }))},
		"unfit and lost":                    {nodes: 7, rails: 1, suspects: "node n0, node n4, node n6", arrange: both(slow(0.5, 4), func(w *world) { w.Nodes[0].Unfit, w.Nodes[6].Lost = []string{"down"}, &schemas.Failure{} })},
		"every pair hangs":                  {nodes: 8, rails: 1, arrange: both(exhaustive, hangs(0, 1, 2, 3, 4, 5, 6)), outcome: inconclusive, says: "12 tests failed, and no node stands out"},
		"every pair crashes":                {nodes: 8, rails: 1, outcome: inconclusive, arrange: fails(schemas.FailureCrash, func(_ *world, e edge) (int, bool) { return e[0], true })},
		"every node fails":                  {nodes: 4, rails: 2, outcome: inconclusive, says: "4 tests failed", arrange: fails(schemas.FailureError, func(_ *world, e edge) (int, bool) { return e[0], true })},
	})
}

// randomWorld has any size, racks and mode, and no noise.
func randomWorld(t *rapid.T, least int) *world {
	w := newWorld(rapid.IntRange(least, 40).Draw(t, "nodes"), rapid.IntRange(1, 4).Draw(t, "rails"), 0)
	w.noise = 0
	racks := rapid.IntRange(1, 6).Draw(t, "racks")
	for i := range w.Nodes {
		w.Nodes[i].Rack = fmt.Sprint(rapid.IntRange(1, racks).Draw(t, "rack"))
	}
	if rapid.Bool().Draw(t, "exhaustive") {
		exhaustive(w)
	}
	return w
}

func TestTheScheduleCoversTheFleet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := randomWorld(t, 3)
		d, nodes := w.diagnose(t), len(w.Nodes)
		pairs := 0
		for i, node := range d.Nodes {
			paired := len(node.Peers) > 0 || slices.ContainsFunc(d.Nodes, func(other schemas.NodeFigures) bool { return slices.Contains(other.Peers, i) })
			if pairs += len(node.Peers); !paired || w.RanksPerNode > 1 && (node.Alone == 0 || len(node.Rails) != w.RanksPerNode) {
				t.Fatalf("node %d has %+v", i, node)
			}
		}
		if d.Outcome != healthy || w.count(schemas.RoundConfirm) > 1 {
			t.Fatalf("%s, with the doubts %q and the rounds %v", d.Outcome, d.Doubts, d.Rounds)
		}
		if rounds := w.count(schemas.RoundPairs); w.Settings.Mode == schemas.DiagnoseExhaustive && (pairs != nodes*(nodes-1)/2 || rounds != nodes-1+nodes%2) {
			t.Fatalf("%d pairs in %d rounds", pairs, rounds)
		}
	})
}

// However many are slow, nobody else is accused and the fleet does not pass. Up to a quarter are all found.
func TestOnlySlowNodesAreAccused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := randomWorld(t, 5)
		limit(1)(w)
		planted := rapid.SliceOfNDistinct(rapid.IntRange(0, len(w.Nodes)-1), 1, len(w.Nodes), rapid.ID).Draw(t, "slow")
		w.slow(0.6, planted...)
		d := w.diagnose(t)
		for _, s := range d.Suspects {
			if s.Kind != schemas.SuspectNode || !slices.Contains(w.names(planted), s.Nodes[0]) {
				t.Fatalf("%+v is not among %v", s, planted)
			}
		}
		if d.Outcome == healthy || 4*len(planted) <= len(w.Nodes) && len(d.Suspects) != len(planted) {
			t.Fatalf("%s with %q, but %v are slow; doubts %q, missed %q", d.Outcome, named(d), planted, d.Doubts, d.MissedLimits)
		}
	})
}

func TestAnUnfinishedSearchIsNotHealthy(t *testing.T) {
	w := newWorld(8, 1, 0)
	w.diagnose(t)
	w.Rounds = w.Rounds[:2]
	if d := w.Conclude(); d.Outcome != inconclusive {
		dump(t, d)
	}
}

func TestALongSearchListsFewGoodTests(t *testing.T) {
	const nodes = 200
	w := newWorld(nodes, 1, 0)
	w.noise = 0
	both(exhaustive, between(edge{190, 198}))(w)
	d := w.diagnose(t)
	listed, omitted, slow, mapped := 0, 0, 0, 0
	for _, round := range d.Rounds {
		listed, omitted = listed+len(round.Tests), omitted+round.Omitted
		slow += len(slices.DeleteFunc(round.Tests, func(t schemas.DiagnosisTest) bool { return !t.Slow }))
	}
	for _, node := range d.Nodes {
		mapped += len(node.PeerBusBW)
	}
	if pairs := nodes * (nodes - 1) / 2; listed != mostListed+3 || slow != 3 || listed+omitted != pairs+2 || mapped != pairs {
		t.Errorf("%d tests are listed, %d of them slow, %d omitted and %d mapped", listed, slow, omitted, mapped)
	}
}

func TestTwoNarrowMissesAreSettledByOneGoodTest(t *testing.T) {
	w := newWorld(8, 1, 0)
	w.noise, w.link = 0, func(e edge, _ int) float64 {
		if e == (edge{0, 1}) && len(w.Rounds) < 4 {
			return 0.91
		}
		return 1
	}
	if d := w.diagnose(t); d.Outcome != healthy || len(d.Rounds) != 5 {
		dump(t, d)
	}
}

package fabric

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"muster/runner/internal/check"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/rdma"
	"muster/runner/internal/stage/diagnose/search"
	"muster/schemas"
)

var (
	trials   = flag.Int("trials", 4, "how many fleets of 1,024 nodes to simulate")
	allTests = flag.Bool("all-tests", false, "simulate every test, and not only reach and write")
)

// A world is a fabric whose ports have a fraction of the usual speed. With 0, a port is dead.
type world struct {
	*survey
	random *rand.Rand
	noise  float64
	shares map[int]float64
	// cut, if set, tells the links that carry nothing.
	cut func(link) bool
}

func newWorld(nodes, rails int, seed uint64) *world {
	g := &grid{}
	for rail := range rails {
		g.rails = append(g.rails, fmt.Sprintf("mlx5_%d:1", rail))
	}
	for node := range nodes {
		g.nodes = append(g.nodes, schemas.Node{Name: fmt.Sprint("n", node)})
		for _, name := range g.rails {
			g.ports = append(g.ports, port{NIC: schemas.NIC{RateGbps: 400}, name: name})
		}
	}
	settings := schemas.FabricConfig{
		Tests: []schemas.FabricTest{schemas.FabricReachable, schemas.FabricWrite}, Memory: []schemas.Memory{schemas.HostMemory},
		MinRateShare: new(0.8), SlowBy: 0.08,
	}
	return &world{survey: newSurvey(settings, g), random: rand.New(rand.NewPCG(seed, 1)), noise: 0.02, shares: map[int]float64{}}
}

// measure has noise that lasts for a whole measurement, and one measurement in a hundred is disturbed by other traffic.
func (w *world) measure(_ context.Context, c schemas.FabricCase, links []link) []outcome {
	outcomes := make([]outcome, len(links))
	for i, l := range links {
		share := 1.0
		for _, index := range l {
			if own, bad := w.shares[index]; bad {
				share = min(share, own)
			}
		}
		if share == 0 || w.cut != nil && w.cut(l) {
			outcomes[i].problem = &problem{text: "no answer"}
			continue
		}
		share *= max(0.05, 1+w.noise*w.random.NormFloat64())
		if w.random.IntN(100) == 0 {
			share *= 0.7
		}
		o := &outcomes[i]
		o.compared = 1
		o.carried = 4096_000
		for half := range o.halves {
			o.halves[half] = 385 * share * (1 + w.noise/4*w.random.NormFloat64())
			if c.Test.Latency() {
				o.halves[half] = 1000 / o.halves[half]
			}
			o.figure += o.halves[half] / 2
		}
	}
	return outcomes
}

// blamed runs the survey. It returns the ports that are named alone, and counts the other faults.
func (w *world) blamed() (ports []int, others int) {
	w.run(context.Background(), w.measure)
	for _, f := range w.faults {
		if len(f.ports) == 1 {
			ports = append(ports, f.ports[0])
		} else {
			others++
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports), others
}

// plant makes ports dead or 15% slow. In every other fleet they are neighbours on one rail, and so meet each other.
func (w *world) plant(count int) {
	together, rail, first := w.random.IntN(2) == 0, w.random.IntN(len(w.rails)), w.random.IntN(len(w.nodes)-4)
	for len(w.shares) < count {
		index := w.random.IntN(len(w.ports))
		if together {
			index = w.index(first+w.random.IntN(4), rail)
		}
		w.shares[index] = []float64{0, 0.85, 0.85}[w.random.IntN(3)]
	}
}

// namedWithin asks the search that finds a planted port what it knew after so many rounds. It may go on for other reasons.
func (w *world) namedWithin(rounds, index int) bool {
	test := w.tests[1]
	if w.shares[index] == 0 {
		test = w.tests[0]
	}
	rail := test.rails[w.railOf(index)]
	early := rail.Search
	early.Rounds = early.Rounds[:min(rounds, len(early.Rounds))]
	found, member := early.Findings(), slices.Index(rail.members, index)
	return len(found.Broken[member]) > 0 ||
		slices.ContainsFunc(found.Slow, func(lag search.Lag) bool { return slices.Equal(lag.Nodes, []int{member}) })
}

func TestBadPortsAmongAThousandNodes(t *testing.T) {
	var faulty, namedInTime, falseAlarms, undecided int
	rounds := map[int]int{}
	for trial := range *trials {
		w := newWorld(1024, 8, uint64(trial))
		if *allTests {
			w.settings.Tests = schemas.FabricTests()
		}
		w.plant(trial % 4)
		ports, others := w.blamed()
		planted := slices.Sorted(maps.Keys(w.shares))
		most := 0
		for _, test := range w.tests {
			most = max(most, test.rounds)
		}
		rounds[most]++
		if len(planted) > 0 {
			faulty++
			missed := func(index int) bool { return !slices.Contains(ports, index) || !w.namedWithin(6, index) }
			if !slices.ContainsFunc(planted, missed) {
				namedInTime++
			}
		}
		if others > 0 || slices.ContainsFunc(ports, func(index int) bool { return !slices.Contains(planted, index) }) {
			falseAlarms++
		}
		if len(planted) == 0 && len(w.result().Doubts) > 0 {
			undecided++
		}
	}
	t.Logf("all named within 6 rounds in %d of %d; a healthy part named in %d of %d; healthy but undecided %d; rounds until the end %v",
		namedInTime, faulty, falseAlarms, *trials, undecided, rounds)
	if 100*namedInTime < 99*faulty || 1000*falseAlarms > *trials {
		t.Fail()
	}
}

func TestANoisyHealthyFabricHasNoFault(t *testing.T) {
	for _, nodes := range []int{2, 3, 4, 5, 16} {
		for seed := range uint64(100) {
			w := newWorld(nodes, 2, seed)
			w.noise = []float64{0.02, 0.05, 0.2}[seed%3]
			w.settings.MinRateShare = new(0.0)
			if w.blamed(); len(w.faults) > 0 {
				t.Errorf("%d nodes, seed %d: %s", nodes, seed, w.sentence(w.faults[0]))
			}
		}
	}
}

func TestAFabricInPiecesFails(t *testing.T) {
	w := newWorld(16, 2, 1)
	w.cut = func(l link) bool { return w.railOf(l[0]) == 1 && (w.nodeOf(l[0]) < 4) != (w.nodeOf(l[1]) < 4) }
	ports, links := w.blamed()
	reach := w.checks()[0]
	if len(ports) > 0 || links == 0 || reach.Status != schemas.Failed || len(reach.Nodes) > 0 || !strings.HasPrefix(reach.Reason, "on rail 1") {
		t.Errorf("got the ports %v and %+v", ports, reach)
	}
}

func TestOnlyAMeshFindsAPortThatCannotLeaveItsRail(t *testing.T) {
	for reach, want := range map[schemas.FabricReach][]int{schemas.ReachRails: nil, schemas.ReachMesh: {9}} {
		w := newWorld(5, 4, 1)
		w.settings.Reach = reach
		w.cut = func(l link) bool { return slices.Contains(l[:], 9) && w.railOf(l[0]) != w.railOf(l[1]) }
		if ports, links := w.blamed(); !slices.Equal(ports, want) || links > 0 {
			t.Errorf("%s: got the ports %v and %d links", reach, ports, links)
		}
	}
}

func TestARailThatIsSlowEverywhereFails(t *testing.T) {
	w := newWorld(6, 4, 1)
	w.settings.MinRateShare = new(0.0)
	for node := range w.nodes {
		w.shares[w.index(node, 2)] = 0.4
	}
	if ports, rails := w.blamed(); len(ports) > 0 || rails != 1 || w.faults[0].rail != 2 {
		t.Errorf("got %+v", w.faults)
	}
}

func TestALinkThatWentDownTellsTheEnd(t *testing.T) {
	w := newWorld(2, 2, 1)
	w.shares[3] = 0
	w.blamed()
	down := probe.PortEvents{Increases: []probe.Increase{{Name: "link_downed", Meaning: rdma.Fault, By: 1}}}
	w.takeCounters([]check.PostCaseHealth{{}, {Health: &probe.Health{Ports: map[string]probe.PortEvents{"mlx5_1:1": down}}}})
	if nodes := w.checks()[0].Nodes; !slices.Equal(nodes, []string{"n1"}) || w.result().Counters[0].Grew[3] != 1 {
		t.Errorf("got %v and %+v", nodes, w.result().Counters)
	}
}

func TestALossyRailFailsAtFullBandwidth(t *testing.T) {
	for lost, faults := range map[uint64]int{10: 0, 100: 1} {
		w := newWorld(2, 2, 1)
		w.blamed()
		gaps := probe.PortEvents{Increases: []probe.Increase{{Name: "packet_seq_err", By: lost}}}
		w.takeCounters([]check.PostCaseHealth{{}, {Health: &probe.Health{Ports: map[string]probe.PortEvents{"mlx5_1:1": gaps}}}})
		if len(w.faults) != faults || (w.checks()[0].Status == schemas.Failed) != (faults > 0) {
			t.Errorf("%d of 6,000 packets: got %+v", lost, w.faults)
		}
	}
}

func TestRailsGoByNameOrElseByOrder(t *testing.T) {
	var nodes []check.Node
	for i, devices := range []string{"d2 d10", "d10 d2", "e0 e1", "d10", "d2 d3 d10"} {
		node := check.Node{Node: schemas.Node{Name: fmt.Sprint("n", i)}, Info: &lifecycle.NodeInfo{}}
		for device := range strings.FieldsSeq(devices) {
			node.Info.NICs = append(node.Info.NICs, schemas.NIC{Device: device, Port: 1, State: rdma.Active})
		}
		nodes = append(nodes, node)
	}
	g := mapRails(nodes)
	got := strings.Join(newSurvey(schemas.FabricConfig{}, g).result().Ports, ",")
	if want := "d2:1,d10:1,d2:1,d10:1,e0:1,e1:1,,d10:1,d2:1,d10:1"; got != want || fmt.Sprint(g.strays) != "[{n4 d3:1}]" {
		t.Errorf("got %s and %v", got, g.strays)
	}
}

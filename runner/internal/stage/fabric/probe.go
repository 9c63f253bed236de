package fabric

import (
	"context"
	"fmt"
	"slices"
	"time"

	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/node/lifecycle"
	"muster/schemas"
)

// A Probe is a short test of a few nodes' ports from host memory, in which no GPU has a part.
// The zero value has found nothing.
type Probe struct{ write *test }

// NewProbe tests the nodes at some places with the ports that a case's variables choose.
// It ends their ranks. If the nodes have no verbs, the probe finds nothing.
func NewProbe(ctx context.Context, nodes *cluster.Group, places []int, env schemas.Env) Probe {
	group := nodes.Subset(places)
	group.Needs = check.Needs{Ranks: true, RDMA: true}
	group.Config.Run.RanksPerNode = 1
	group.Config.Run.NumRanks = len(places)
	// The caller still needs what the earlier ranks have told of their GPUs.
	earlier := make([][]lifecycle.RankInfo, len(places))
	for i, node := range group.Nodes {
		earlier[i] = node.Ranks
	}
	restore := func() {
		for i, node := range group.Nodes {
			node.Ranks = earlier[i]
		}
	}
	err := group.StartRanks(ctx, cluster.RankOptions{Env: env})
	restore()
	defer group.KillRanks(ctx)
	if err != nil {
		return Probe{}
	}

	s := newSurvey(schemas.FabricConfig{
		Tests: []schemas.FabricTest{schemas.FabricReachable, schemas.FabricWrite}, Memory: []schemas.Memory{schemas.HostMemory},
		Size: 64 << 10, QueuePairs: 4, Duration: schemas.Duration(500 * time.Millisecond), Timeout: schemas.Duration(5 * time.Second),
		MinRateShare: new(0.0), SlowBy: 0.08,
	}, mapRails(group.Checks().Nodes))
	ranks := &ranks{survey: s, group: group}
	if len(s.rails) == 0 || ranks.open(ctx) != nil {
		return Probe{}
	}
	s.run(ctx, ranks.measure)
	if !s.finished {
		return Probe{}
	}
	return Probe{s.tests[1]}
}

// Explain says whether a port is slow by itself, or returns "" if the probe cannot tell.
func (p Probe) Explain(node, port string) string {
	t := p.write
	if t == nil {
		return ""
	}
	place := slices.IndexFunc(t.nodes, func(n schemas.Node) bool { return n.Name == node })
	if place < 0 {
		return ""
	}
	index := t.find(place, port)
	if index < 0 || t.best[index].figure == 0 {
		return ""
	}
	rail := t.rails[t.railOf(index)]
	figures := fmt.Sprintf("from host memory, port %s writes %s, while the rest of its rail writes %s",
		port, t.withUnit(t.best[index].figure), t.withUnit(rail.found.Usual))
	switch {
	case rail.onePair():
		return ""
	case t.ports[index].atFault:
		return figures + "; so the NIC, its cable or its PCIe link is slow without the GPU"
	case t.best[index].figure >= (1-t.settings.SlowBy)*rail.found.Usual:
		return figures + "; so look at the GPU, or at its path to the NIC"
	default:
		return ""
	}
}

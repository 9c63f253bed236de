package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// healthy is three nodes with two active ports and an unused one each.
func healthy() *Cluster {
	c := &Cluster{Config: schemas.Config{Run: schemas.RunConfig{Backend: schemas.RCCL}}, Needs: CollectiveNeeds(1<<20, 2<<20)}
	for i := range 3 {
		info := &wire.NodeInfo{Vars: schemas.Env{}}
		info.Machine.BootID, info.Firewall.Known = fmt.Sprint(i), true
		info.NICs = []schemas.NIC{
			{Device: "mlx5_0", Port: 1, State: "ACTIVE", RateGbps: 400}, {Device: "mlx5_1", Port: 1, State: "ACTIVE", RateGbps: 400},
			{Device: "mlx5_10", Port: 1, State: "DOWN"},
		}
		rank := wire.RankInfo{Limits: probe.Limits{LockedBytes: probe.Unlimited, OpenFiles: 4096}}
		rank.GPU, rank.Software = &schemas.GPU{FreeBytes: 1 << 30}, schemas.Software{Library: &schemas.Library{}}
		c.Nodes = append(c.Nodes, Node{schemas.Node{Name: fmt.Sprint("n", i)}, info, []wire.RankInfo{rank}})
	}
	return c
}

func TestThePreflightNamesTheOddNode(t *testing.T) {
	hca := func(value string) func(*Node) { return func(n *Node) { n.Info.Vars["NCCL_IB_HCA"] = value } }
	for _, test := range []struct {
		change func(*Node)
		failed schemas.CheckName
		reason string
	}{
		{change: func(*Node) {}},
		{change: hca("=mlx5_0,mlx5_1:1")},
		{change: hca("^mlx5_10")},
		{change: func(n *Node) { n.Ranks[0].Software.Driver = "other" }},
		{change: func(n *Node) { n.Info.Vars["NCCL_ALGO"], n.Env = "Tree", schemas.Env{"NCCL_ALGO": "Tree"} }},
		{hca("mlx5_0,mlx5_1"), schemas.CheckRDMAPorts, "port mlx5_10:1 is DOWN"},
		{hca("=mlx5_0,mlx5_1,mlx5_7"), schemas.CheckRDMAPorts, "mlx5_7, which is not there"},
		{func(n *Node) { n.Info.NICs[1].State = "INIT" }, schemas.CheckRDMAPorts, "has 1 active RDMA ports, where others have 2"},
		{func(n *Node) { n.Info.NICs[1].RateGbps = 200 }, schemas.CheckRDMAPorts, "200 Gbit/s, not 400"},
		{func(n *Node) { n.Ranks[0].Limits.LockedBytes = 64 << 10 }, schemas.CheckMemlock, "only 64 KiB"},
		{func(n *Node) { n.Info.Firewall.Active = []string{"ufw"} }, schemas.CheckFirewall, "ufw is on"},
		{func(n *Node) { n.Ranks[0].Software.LibraryConf = schemas.Env{"NCCL_ALGO": "Tree"} }, schemas.CheckVariables, `NCCL_ALGO is "Tree", but not set`},
	} {
		c := healthy()
		test.change(&c.Nodes[0])
		for _, check := range c.Preflight() {
			if check.Name != test.failed && check.Status != schemas.Passed ||
				check.Name == test.failed && (!strings.Contains(check.Reason, test.reason) || !slices.Equal(check.Nodes, []string{"n0"})) {
				t.Errorf("want only %q to fail with %q; got %+v", test.failed, test.reason, check)
			}
		}
	}
}

func TestARateFromTheConfigHoldsEvenIfAllNodesAreSlow(t *testing.T) {
	c := healthy()
	c.Config.Checks.RDMARateGbps = 800
	if check := named(t, c.Preflight(), schemas.CheckRDMAPorts); len(check.Nodes) != 3 {
		t.Errorf("got %+v", check)
	}
}

func TestNothingPassesWhileANodeIsUnknown(t *testing.T) {
	c := healthy()
	c.Nodes[1].Info, c.Nodes[1].Ranks = nil, nil
	for _, check := range append(c.Preflight(), c.AroundCase(make([]PostCaseHealth, 3))...) {
		if check.Status != schemas.NotChecked {
			t.Errorf("got %+v", check)
		}
	}
}

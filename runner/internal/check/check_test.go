package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/schemas"
)

// healthy is three nodes with two active ports and an unused one each.
func healthy() *Cluster { return healthyOf(3) }

func healthyOf(nodes int) *Cluster {
	c := &Cluster{Config: schemas.Config{Run: schemas.RunConfig{Backend: schemas.RCCL}}, Needs: CollectiveNeeds(1<<20, 2<<20)}
	for i := range nodes {
		info := &lifecycle.NodeInfo{Vars: schemas.Env{}}
		info.Machine.BootID = fmt.Sprint(i)
		info.Firewall.Known = true
		info.NICs = []schemas.NIC{
			{Device: "mlx5_0", Port: 1, State: "ACTIVE", RateGbps: 400},
			{Device: "mlx5_1", Port: 1, State: "ACTIVE", RateGbps: 400},
			{Device: "mlx5_10", Port: 1, State: "DOWN"},
		}
		rank := lifecycle.RankInfo{Limits: probe.Limits{LockedBytes: probe.Unlimited, OpenFiles: 4096}}
		rank.GPU = &schemas.GPU{FreeBytes: 1 << 30}
		rank.Software = schemas.Software{Library: &schemas.Library{}}
		c.Nodes = append(c.Nodes, Node{Node: schemas.Node{Name: fmt.Sprint("n", i)}, Info: info, Ranks: []lifecycle.RankInfo{rank}})
	}
	return c
}

// An outcome is what a test wants of one check. The zero value is a pass without notes.
type outcome struct {
	// fails lists the nodes at fault.
	fails   string
	unknown bool
	// reason and note are parts of the check's own.
	reason, note string
}

func (want outcome) holds(t *testing.T, check schemas.Check) {
	t.Helper()
	status := schemas.Passed
	switch {
	case want.fails != "":
		status = schemas.Failed
	case want.unknown:
		status = schemas.NotChecked
	}
	if check.Status != status || strings.Join(check.Nodes, " ") != want.fails {
		t.Errorf("want %s on %q, got %+v", status, want.fails, check)
	}
	if !strings.Contains(check.Reason, want.reason) {
		t.Errorf("want the reason %q, got %q", want.reason, check.Reason)
	}
	notes := strings.Join(check.Notes, "\n")
	if !strings.Contains(notes, want.note) || want == (outcome{}) && notes != "" {
		t.Errorf("want the note %q, got %q", want.note, notes)
	}
	for _, node := range check.Nodes {
		if FindingsFor(check, node) == nil {
			t.Errorf("%s has no finding in %+v", node, check)
		}
	}
}

func set(name schemas.Variable, value string) func(*Node) {
	return func(n *Node) { n.Info.Vars[name] = value }
}

func TestThePreflightNamesTheOddNode(t *testing.T) {
	declared := func(n *Node) {
		n.Info.Vars["NCCL_ALGO"] = "Tree"
		n.Env = schemas.Env{"NCCL_ALGO": "Tree"}
	}
	partitioned := func(n *Node) {
		n.Ranks = append(n.Ranks, n.Ranks[0])
		for i := range n.Ranks {
			n.Ranks[i].GPUCount = 64
			n.Ranks[i].GPU = &schemas.GPU{BusID: fmt.Sprint("0000:05:00.", i), FreeBytes: 1 << 30}
		}
	}
	for _, test := range []struct {
		change func(*Node)
		check  schemas.CheckName
		want   outcome
	}{
		{func(*Node) {}, schemas.CheckMemlock, outcome{}},
		{func(n *Node) { n.Ranks[0].Limits.LockedBytes = 64 << 10 }, schemas.CheckMemlock, outcome{fails: "n0", reason: "only 64 KiB"}},
		{func(n *Node) { n.Ranks[0].Software.Driver = "other" }, schemas.CheckDriver, outcome{note: "n0: the driver is other"}},
		{func(n *Node) { n.Info.Firewall.Active = []string{"ufw"} }, schemas.CheckFirewall, outcome{fails: "n0", reason: "ufw is on"}},
		{partitioned, schemas.CheckGPUs, outcome{note: "n0: shows 64 GPUs, of which the ranks use only 2; those are partitions of 1 physical GPU"}},
		{
			func(n *Node) { n.Ranks[0].Software.LibraryConf = schemas.Env{"NCCL_ALGO": "Tree"} },
			schemas.CheckVariables, outcome{fails: "n0", reason: `NCCL_ALGO is "Tree", but not set`},
		},
		{declared, schemas.CheckVariables, outcome{reason: "except where the cluster file gives a node its own"}},
		{set("NCCL_IB_TC", "96"), schemas.CheckVariables, outcome{fails: "n0", reason: "NCCL_IB_TC is 96, but 0 on 2 of 3 nodes"}},
		{set("NCCL_IB_TC", "0x0"), schemas.CheckVariables, outcome{}},
		{set("NCCL_IB_FIFO_TC", "0"), schemas.CheckVariables, outcome{fails: "n0"}},
		{set("NCCL_IB_GID_INDEX", "3"), schemas.CheckVariables, outcome{note: `n0: NCCL_IB_GID_INDEX is "3"`}},
		{set("HSA_LISTED", "1"), schemas.CheckVariables, outcome{fails: "n0"}},
		{
			func(n *Node) { n.Ranks[0].MissingPreloads = []string{"/a.so"} },
			schemas.CheckNetPlugin, outcome{fails: "n0", reason: "LD_PRELOAD names /a.so"},
		},
	} {
		c := healthy()
		c.Config.Checks.MustAgree = []schemas.Variable{"HSA_LISTED"}
		test.change(&c.Nodes[0])
		for _, check := range c.Preflight() {
			if check.Name == test.check {
				test.want.holds(t, check)
			} else if check.Status != schemas.Passed {
				t.Errorf("beside %s, got %+v", test.check, check)
			}
		}
	}
}

func TestLockedMemoryMattersOnlyToRDMA(t *testing.T) {
	c := healthy()
	c.Config.Run.Backend = schemas.Host
	c.Nodes[1].Ranks[0].Limits.LockedBytes = 64 << 10
	c.Nodes[1].Info.NICs[0].State = "DOWN"
	outcome{}.holds(t, named(t, c.Preflight(), schemas.CheckMemlock))
	if check := named(t, c.Preflight(), schemas.CheckRDMAPorts); !check.Inapplicable {
		t.Errorf("got %+v", check)
	}

	// A plugin uses RDMA whatever the backend.
	c.Needs.RDMA = true
	outcome{fails: "n1"}.holds(t, named(t, c.Preflight(), schemas.CheckMemlock))
	outcome{fails: "n1"}.holds(t, named(t, c.Preflight(), schemas.CheckRDMAPorts))
}

func TestNothingPassesWhileANodeIsUnknown(t *testing.T) {
	c := healthy()
	c.Config.Checks.Transport = "rdma"
	c.Nodes[1].Info = nil
	c.Nodes[1].Ranks = nil
	for _, check := range c.Preflight() {
		if check.Status != schemas.NotChecked || check.Inapplicable || check.PassedNodes != 2 {
			t.Errorf("got %+v", check)
		}
	}
	for _, check := range c.AroundCase(make([]PostCaseHealth, 3)) {
		if check.Status == schemas.Passed || check.Inapplicable {
			t.Errorf("got %+v", check)
		}
	}
}

func TestARequiredCheckFailsEvenWhereItDoesNotApply(t *testing.T) {
	c := healthy()
	c.Config.Run.Backend = schemas.Host
	c.Config.Checks.Require = []schemas.HealthCheck{"gpus"}
	if check := named(t, c.Preflight(), schemas.CheckGPUs); check.Status != schemas.Failed || check.Inapplicable {
		t.Errorf("got %+v", check)
	}
}

func TestANamedPluginMustBeFoundAndLoaded(t *testing.T) {
	plugin := &schemas.Library{Path: "/lib/librccl-anp.so"}
	naming := func(value string, found ...int) *Cluster {
		c := healthy()
		for i := range c.Nodes {
			c.Nodes[i].Info.Vars[pluginVariable] = value
		}
		for _, i := range found {
			c.Nodes[i].Ranks[0].Software.NetPlugin = plugin
		}
		return c
	}
	preflight := func(c *Cluster) schemas.Check { return named(t, c.Preflight(), schemas.CheckNetPlugin) }
	outcome{fails: "n0 n1 n2", reason: "names anp, which was not found"}.holds(t, preflight(naming("anp")))
	outcome{fails: "n0 n1"}.holds(t, preflight(naming("anp", 2)))
	outcome{}.holds(t, preflight(naming("anp", 0, 1, 2)))
	outcome{}.holds(t, preflight(naming("None")))
	outcome{}.holds(t, preflight(naming("missing,anp")))

	c := naming("anp", 0, 1, 2)
	after := []PostCaseHealth{
		{Library: backend.LibraryFacts{PluginKnown: true, NetPlugin: plugin}},
		{Library: backend.LibraryFacts{PluginKnown: true, NetPlugin: plugin}},
		{},
	}
	outcome{unknown: true}.holds(t, named(t, c.AroundCase(after), schemas.CheckNetPlugin))
	after[2].Library.PluginKnown = true
	outcome{fails: "n2", reason: "did not load"}.holds(t, named(t, c.AroundCase(after), schemas.CheckNetPlugin))

	// A case that turns the plugin off is at fault neither in the preflight nor afterwards.
	c = naming("anp")
	for i := range c.Nodes {
		c.Nodes[i].RankEnv = schemas.Env{pluginVariable: "none"}
	}
	outcome{}.holds(t, preflight(c))
	if slices.ContainsFunc(c.AroundCase(after), func(check schemas.Check) bool { return check.Name == schemas.CheckNetPlugin }) {
		t.Error("a case without a plugin is asked for one")
	}

	// A case that names a missing plugin spoils only itself.
	c = healthy()
	env := schemas.Env{pluginVariable: "anp"}
	for i := range c.Nodes {
		c.Nodes[i].RankEnv = env
	}
	outcome{}.holds(t, preflight(c))
	outcome{fails: "n0 n1 n2"}.holds(t, named(t, c.Agreement(env), schemas.CheckNetPlugin))
}

func TestWhatTheLibraryChoseReachesTheVerdict(t *testing.T) {
	on := func(network string) backend.LibraryFacts { return backend.LibraryFacts{Networks: []string{network}} }
	noGPUDirect := backend.LibraryFacts{Networks: []string{"IB"}, GPUDirect: backend.GPUDirectOff, NoGPUDirect: []string{"mlx5_1"}}
	for _, test := range []struct {
		wanted       string
		others, last backend.LibraryFacts
		want         outcome
	}{
		{"rdma", on("NCCL RDMA Plugin v10"), on("NCCL RDMA Plugin v10"), outcome{}},
		{"rdma", on("IBext_v8"), on("IBext_v8"), outcome{}},
		{"rdma", on("AWS Libfabric"), on("AWS Libfabric"), outcome{}},
		{"rdma", on("UCX"), on("UCX"), outcome{}},
		{"rdma", on("IB"), on("Socket"), outcome{fails: "n2", reason: "chose Socket, not rdma"}},
		{"rdma", on("IB"), on("IBM-TCP"), outcome{fails: "n2"}},
		{"socket", on("Socket"), on("Socket"), outcome{}},
		{"", on("IB"), on("IB"), outcome{}},
		{"", on("IB"), on("Socket"), outcome{note: "n2: the network is Socket, but IB on 2 of 3 nodes"}},
		{"", on("Socket"), on("Socket"), outcome{note: "n[0-2]: the library chose Socket, although the node has active RDMA ports"}},
		{"", on("IB"), noGPUDirect, outcome{note: "n2: GPUDirect RDMA is off for mlx5_1"}},
		{"", on("IB"), backend.LibraryFacts{}, outcome{unknown: true}},
	} {
		c := healthy()
		c.Config.Checks.Transport = test.wanted
		after := []PostCaseHealth{{Library: test.others}, {Library: test.others}, {Library: test.last}}
		test.want.holds(t, named(t, c.AroundCase(after), schemas.CheckTransport))
	}

	c := healthy()
	c.Config.Checks.Transport = "rdma"
	c.Nodes[0].Info.NICs = nil
	after := []PostCaseHealth{{Library: on("UCX")}, {Library: on("UCX")}, {Library: on("UCX")}}
	after[1].Library.Warnings = []string{`Missing "iommu=pt" from kernel command line`}
	outcome{fails: "n0"}.holds(t, named(t, c.AroundCase(after), schemas.CheckTransport))
	outcome{note: `n1: the library warns: Missing "iommu=pt"`}.holds(t, named(t, c.AroundCase(after), schemas.CheckLibrary))
}

func TestALongListOfNodesIsFolded(t *testing.T) {
	c := healthyOf(12)
	c.Config.Checks.RDMARateGbps = 800
	if reason := named(t, c.Preflight(), schemas.CheckRDMAPorts).Reason; !strings.HasPrefix(reason, "n[0-11]: port mlx5_0:1 runs at 400") {
		t.Error(reason)
	}
}

func BenchmarkPreflightOf1024Nodes(b *testing.B) {
	c := healthyOf(1024)
	for b.Loop() {
		c.Preflight()
	}
}

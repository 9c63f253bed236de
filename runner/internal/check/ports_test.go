package check

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

// A sysfs is one node's files, laid out as the kernel does. The tests go through the probe that reads them.
type sysfs fstest.MapFS

func (s sysfs) write(device, file string, value any) {
	s["sys/class/infiniband/"+device+"/ports/1/"+file] = &fstest.MapFile{Data: fmt.Appendln(nil, value)}
}

func (s sysfs) port(device, state string, rate int, layer string) {
	s.write(device, "state", "4: "+state)
	s.write(device, "rate", fmt.Sprint(rate, " Gb/sec (4X NDR)"))
	s.write(device, "link_layer", layer)
}

const (
	zeroGID      = "0000:0000:0000:0000:0000:0000:0000:0000"
	linkLocalGID = "fe80:0000:0000:0000:5054:00ff:fe07:0001"
	ipv4GID      = "0000:0000:0000:0000:0000:ffff:0a07:0001"
)

// roce adds an active port with a ConnectX's table: a link-local and an IPv4 address, each for RoCE v1 and v2.
func (s sysfs) roce(device string, rate int) {
	s.port(device, "ACTIVE", rate, "Ethernet")
	for i, address := range []string{linkLocalGID, linkLocalGID, ipv4GID, ipv4GID} {
		s.write(device, fmt.Sprint("gids/", i), address)
		s.write(device, fmt.Sprint("gid_attrs/types/", i), []string{"IB/RoCE v1", "RoCE v2"}[i%2])
		s.write(device, fmt.Sprint("gid_attrs/ndevs/", i), "if_"+device)
	}
	s.write(device, "gids/4", zeroGID)
	s.mtu(device, 9000)
}

func (s sysfs) mtu(device string, mtu int) {
	s["sys/class/net/if_"+device+"/mtu"] = &fstest.MapFile{Data: fmt.Appendln(nil, mtu)}
}

func (s sysfs) dropAddress(device string) {
	s.write(device, "gids/2", zeroGID)
	s.write(device, "gids/3", zeroGID)
}

func infiniBand(s sysfs) {
	s.port("mlx5_0", "ACTIVE", 400, "InfiniBand")
	s.port("mlx5_1", "ACTIVE", 400, "InfiniBand")
}

func roce(s sysfs) {
	s.roce("mlx5_0", 400)
	s.roce("mlx5_1", 400)
}

func with(changes ...func(sysfs)) func(sysfs) {
	return func(s sysfs) {
		for _, change := range changes {
			if change != nil {
				change(s)
			}
		}
	}
}

// clusterOn builds every node with all, and then changes the first with odd. env is "A=1 B=2".
func clusterOn(nodes int, env string, all, odd func(sysfs)) (*Cluster, []sysfs) {
	c := healthyOf(nodes)
	var trees []sysfs
	for i, n := range c.Nodes {
		s := sysfs{}
		all(s)
		if i == 0 {
			with(odd)(s)
		}
		n.Info.NICs = probe.ReadNICs(fstest.MapFS(s))
		n.Info.GIDs = probe.ReadGIDs(fstest.MapFS(s), n.Info.NICs)
		for setting := range strings.FieldsSeq(env) {
			name, value, _ := strings.Cut(setting, "=")
			n.Info.Vars[schemas.Variable(name)] = value
		}
		trees = append(trees, s)
	}
	return c, trees
}

func TestRDMAPorts(t *testing.T) {
	uncabled := func(s sysfs) { s.port("mlx5_10", "DOWN", 10, "Ethernet") }
	pulled := func(s sysfs) { s.write("mlx5_1", "state", "1: DOWN") }
	slowed := func(s sysfs) { s.port("mlx5_1", "ACTIVE", 200, "InfiniBand") }
	noAddress := func(s sysfs) { s.dropAddress("mlx5_1") }
	smallMTU := func(s sysfs) { s.mtu("mlx5_1", 1500) }
	frontEnd := func(s sysfs) {
		s.roce("mlx5_10", 25)
		s.dropAddress("mlx5_10")
	}
	secondPort := func(s sysfs) {
		s["sys/class/infiniband/mlx5_0/ports/2/state"] = &fstest.MapFile{Data: []byte("1: DOWN\n")}
	}
	for _, test := range []struct {
		name, env string
		all, odd  func(sysfs)
		want      outcome
	}{
		{"InfiniBand", "NCCL_IB_GID_INDEX=3", infiniBand, nil, outcome{}},
		{"RoCE", "", roce, nil, outcome{}},
		{"RoCE with an index", "NCCL_IB_GID_INDEX=3", roce, nil, outcome{}},
		{"a rail and a plane", "NCCL_IB_HCA=mlx5_0::0:0,mlx5_1::1", infiniBand, nil, outcome{}},
		{"an uncabled port under a prefix", "NCCL_IB_HCA=mlx5", with(infiniBand, uncabled), nil, outcome{note: "mlx5_10:1 is DOWN"}},
		{"a name that is a prefix too", "NCCL_IB_HCA=mlx5_0,mlx5_1", with(infiniBand, uncabled), nil, outcome{note: "mlx5_10:1 is DOWN"}},
		{"an uncabled port left out", "NCCL_IB_HCA==mlx5_0,mlx5_1", with(infiniBand, uncabled), nil, outcome{}},
		{"an uncabled second port", "NCCL_IB_HCA==mlx5_0", with(infiniBand, secondPort), nil, outcome{note: "mlx5_0:2 is DOWN"}},
		{"a named second port", "NCCL_IB_HCA==mlx5_0:1,mlx5_0:2", with(infiniBand, secondPort), nil, outcome{fails: "all"}},
		{"a named port down everywhere", "NCCL_IB_HCA=mlx5_0,mlx5_1", with(infiniBand, pulled), nil, outcome{fails: "all"}},
		{"a named port missing", "NCCL_IB_HCA==mlx5_0,mlx5_7", infiniBand, nil, outcome{fails: "all", reason: "mlx5_7, which is not there"}},
		{"a pulled cable", "NCCL_IB_HCA=mlx5", infiniBand, pulled, outcome{fails: "n0", reason: "port mlx5_1:1 is DOWN"}},
		{"a lost device", "", infiniBand, func(s sysfs) {
			clear(s)
			s.port("mlx5_0", "ACTIVE", 400, "InfiniBand")
		}, outcome{fails: "n0", reason: "has 1 active RDMA port, where others have 2"}},
		{"no port", "", with(), nil, outcome{unknown: true}},
		{"a slow port", "", infiniBand, slowed, outcome{fails: "n0", reason: "mlx5_1:1 runs at 200 Gbit/s, not 400"}},
		{"Ethernet among InfiniBand", "", infiniBand, func(s sysfs) { s.roce("mlx5_1", 400) },
			outcome{fails: "n0", reason: "port mlx5_1:1 is Ethernet, but InfiniBand on other nodes"}},
		{"a storage port beside InfiniBand", "NCCL_IB_GID_INDEX=3", with(infiniBand, frontEnd), nil,
			outcome{note: "mlx5_10:1 is Ethernet, unlike most ports"}},
		{"a prefix pulls in a slow port", "NCCL_IB_HCA=mlx5_0,mlx5_1", with(roce, frontEnd), nil,
			outcome{note: "mlx5_10:1 runs at 25 Gbit/s, and most ports at 400"}},
		{"an empty GID on one node", "NCCL_IB_GID_INDEX=3", roce, noAddress, outcome{fails: "n0", reason: "GID 3 of port mlx5_1:1 is empty"}},
		{"an empty GID everywhere", "NCCL_IB_GID_INDEX=4", roce, nil, outcome{fails: "all"}},
		{"an index beyond the table", "NCCL_IB_GID_INDEX=300", roce, nil, outcome{fails: "all"}},
		{"no IPv4 address on one node", "", roce, noAddress, outcome{fails: "n0", reason: "link-local, but other nodes use one that is IPv4"}},
		{"another version on one node", "NCCL_IB_GID_INDEX=3", roce, func(s sysfs) { s.write("mlx5_1", "gid_attrs/types/3", "IB/RoCE v1") },
			outcome{fails: "n0", reason: "RoCE v1"}},
		{"link-local everywhere", "NCCL_IB_GID_INDEX=1", roce, nil, outcome{note: "link-local, so no router"}},
		{"a small MTU on one node", "", roce, smallMTU, outcome{fails: "n0", reason: "mlx5_1:1 has a RoCE MTU of 1024, but 4096"}},
		{"a small MTU everywhere", "", with(roce, smallMTU), nil, outcome{}},
		{"two MTUs that RoCE cannot tell apart", "", roce, func(s sysfs) { s.mtu("mlx5_1", 4200) }, outcome{}},
	} {
		// With two nodes there is no majority, and the worse one must still be the one named.
		for nodes, everyNode := range map[int]string{2: "n0 n1", 3: "n0 n1 n2"} {
			t.Run(fmt.Sprint(test.name, " of ", nodes), func(t *testing.T) {
				c, _ := clusterOn(nodes, test.env, test.all, test.odd)
				want := test.want
				want.fails = strings.Replace(want.fails, "all", everyNode, 1)
				want.holds(t, named(t, c.Preflight(), schemas.CheckRDMAPorts))
			})
		}
	}
}

func TestDevicesMayBeNumberedDifferently(t *testing.T) {
	numbered := func(storage, uncabled, compute string) func(sysfs) {
		return func(s sysfs) {
			clear(s)
			infiniBand(s)
			s.roce(storage, 100)
			s.port(uncabled, "DOWN", 10, "Ethernet")
			s.port(compute, "ACTIVE", 400, "InfiniBand")
		}
	}
	usual, odd := numbered("mlx5_2", "mlx5_3", "mlx5_4"), numbered("mlx5_4", "mlx5_2", "mlx5_3")
	c, _ := clusterOn(3, "", usual, odd)
	outcome{note: "n0: port mlx5_4:1 is Ethernet"}.holds(t, named(t, c.Preflight(), schemas.CheckRDMAPorts))
	// A site that names its ports in full expects each name to mean the same everywhere.
	c, _ = clusterOn(3, "NCCL_IB_HCA==mlx5_0,mlx5_1,mlx5_2,mlx5_4", usual, numbered("mlx5_4", "mlx5_3", "mlx5_2"))
	outcome{fails: "n0"}.holds(t, named(t, c.Preflight(), schemas.CheckRDMAPorts))
}

func TestTwoNodesThatEachLackAnotherRailBothFail(t *testing.T) {
	c, _ := clusterOn(2, "", infiniBand, nil)
	c.Nodes[0].Info.NICs[0].State = "DOWN"
	c.Nodes[1].Info.NICs[1].State = "DOWN"
	outcome{fails: "n0 n1"}.holds(t, named(t, c.Preflight(), schemas.CheckRDMAPorts))
}

func TestACasesOwnChoiceOfPortsIsJudged(t *testing.T) {
	c, _ := clusterOn(2, "", roce, nil)
	outcome{fails: "n0 n1"}.holds(t, named(t, c.Agreement(schemas.Env{"NCCL_IB_GID_INDEX": "4"}), schemas.CheckRDMAPorts))
	c, _ = clusterOn(2, "NCCL_IB_DISABLE=1 NCCL_IB_HCA=absent", roce, nil)
	if check := named(t, c.Preflight(), schemas.CheckRDMAPorts); !check.Inapplicable {
		t.Errorf("got %+v", check)
	}
}

// runCase judges a case of the given length, during which the first node changes and logs a line.
func runCase(t *testing.T, c *Cluster, trees []sysfs, elapsed time.Duration, change func(sysfs), line string) []schemas.Check {
	t.Helper()
	var after []PostCaseHealth
	for i, n := range c.Nodes {
		log := filepath.Join(t.TempDir(), "kmsg")
		write := func(text string) {
			if err := os.WriteFile(log, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("")
		watch := probe.NewWatch(fstest.MapFS(trees[i]), log)
		watch.Configure(n.Info.NICs, nil)
		if i == 0 {
			with(change)(trees[i])
			write("6,1,1,-;" + line + "\n")
		}
		health := watch.Since()
		watch.Close()
		health.Elapsed = elapsed
		after = append(after, PostCaseHealth{Health: &health})
	}
	return c.AroundCase(after)
}

// counts reads "file=value ...", for the device mlx5_0.
func counts(text string) func(sysfs) {
	return func(s sysfs) {
		for count := range strings.FieldsSeq(text) {
			file, value, _ := strings.Cut(count, "=")
			s.write("mlx5_0", file, value)
		}
	}
}

func TestRDMACounters(t *testing.T) {
	const (
		errors  = "hw_counters/resp_cqe_error="
		flushes = " hw_counters/resp_cqe_flush_error="
		symbols = "counters/symbol_error="
	)
	for _, test := range []struct {
		name, before, after string
		elapsed             time.Duration
		want                outcome
	}{
		{"old errors", "counters/link_downed=7", "", 0, outcome{}},
		{"a flap", "counters/link_downed=7", "counters/link_downed=8", 0, outcome{fails: "n0", reason: "link_downed of port mlx5_0:1 grew by 1"}},
		{"a flap on rxe", "hw_counters/link_downed=255", "hw_counters/link_downed=256", 0, outcome{fails: "n0"}},
		{"retries exceeded on rxe", "hw_counters/retry_exceeded_err=0", "hw_counters/retry_exceeded_err=1", 0, outcome{fails: "n0"}},
		{"retries exceeded on ionic", "hw_counters/req_tx_retry_excd_err=0", "hw_counters/req_tx_retry_excd_err=99", 0, outcome{fails: "n0"}},
		{"retries exceeded on bnxt_re", "hw_counters/max_retry_exceeded=0", "hw_counters/max_retry_exceeded=1", 0, outcome{fails: "n0"}},
		{"retries on ionic", "hw_counters/tx_rdma_ack_timeout=0", "hw_counters/tx_rdma_ack_timeout=5", 0, outcome{note: "grew by 5"}},
		{"a connection that closes", errors + "5" + flushes + "5", errors + "517" + flushes + "517", 0, outcome{}},
		{"an error among flushes", errors + "5" + flushes + "5", errors + "518" + flushes + "517", 0, outcome{fails: "n0", reason: "grew by 1"}},
		{"one symbol error", symbols + "0", symbols + "1", time.Second, outcome{note: "symbol_error of port mlx5_0:1 grew by 1"}},
		{"symbol errors in a soak", symbols + "0", symbols + "500", 10 * time.Hour, outcome{note: "grew by 500"}},
		{"symbol errors in a minute", symbols + "0", symbols + "500", time.Minute, outcome{fails: "n0", reason: "at most 24"}},
		{"flaps at the ceiling", "counters/link_downed=255", "", 0, outcome{unknown: true, reason: "link_downed of port mlx5_0:1 is at its maximum"}},
		{"symbol errors at the ceiling", symbols + "65535", "", 0, outcome{unknown: true}},
		{"a flap up to the ceiling", "counters/link_downed=254", "counters/link_downed=255", 0, outcome{fails: "n0"}},
		{"congestion at the ceiling", "counters/port_xmit_discards=65535", "", 0, outcome{}},
		{"a reset", "counters/link_downed=7", "counters/link_downed=0", 0, outcome{unknown: true, reason: "was reset"}},
		{"a flap after a reset", "counters/link_downed=7", "counters/link_downed=1", 0, outcome{fails: "n0"}},
		{"no counter on one port", "", "", 0, outcome{unknown: true, reason: "port mlx5_0:1 shows no error counters"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			otherPort := func(s sysfs) { s.write("mlx5_1", "counters/link_downed", 0) }
			c, trees := clusterOn(2, "", with(infiniBand, otherPort, counts(test.before)), nil)
			test.want.holds(t, named(t, runCase(t, c, trees, test.elapsed, counts(test.after), ""), schemas.CheckRDMACounters))
		})
	}
}

func TestOnlyThePortsInUseFailACase(t *testing.T) {
	counted := func(s sysfs) {
		s.write("mlx5_0", "counters/link_downed", 0)
		s.write("mlx5_1", "counters/link_downed", 0)
	}
	for _, test := range []struct {
		name   string
		change func(sysfs)
		line   string
		check  schemas.CheckName
		reason string
	}{
		{"a counter", counts("counters/link_downed=1"), "", schemas.CheckRDMACounters, "grew by 1"},
		{"the state", func(s sysfs) { s.write("mlx5_0", "state", "1: DOWN") }, "", schemas.CheckRDMACounters, "is now DOWN"},
		{"the device", func(s sysfs) { s.write("mlx5_0", "state", "") }, "", schemas.CheckRDMACounters, "is now gone"},
		{"the rate", func(s sysfs) { s.roce("mlx5_0", 200) }, "", schemas.CheckRDMACounters, "slowed from 400 to 200"},
		{"the interface's line", nil, "mlx5_core 0000:5e:00.0 if_mlx5_0: Link down", schemas.CheckKernelLog, "Link down"},
		{"the device's line", nil, "mlx5_core 0000:5e:00.0 mlx5_0: Port: 1 Link DOWN", schemas.CheckKernelLog, "Link DOWN"},
	} {
		for caseFilter, fails := range map[string]bool{"mlx5": true, "^mlx5_0": false} {
			t.Run(test.name+" with "+caseFilter, func(t *testing.T) {
				c, trees := clusterOn(2, "NCCL_IB_HCA==mlx5_1", with(roce, counted), nil)
				c.Nodes[0].RankEnv = schemas.Env{"NCCL_IB_HCA": caseFilter}
				check := named(t, runCase(t, c, trees, 0, test.change, test.line), test.check)
				if fails {
					outcome{fails: "n0", reason: test.reason}.holds(t, check)
				} else if check.Status != schemas.Passed {
					t.Errorf("got %+v", check)
				}
			})
		}
	}
}

func TestCountersDoNotApplyWithoutPorts(t *testing.T) {
	c, trees := clusterOn(2, "", with(), nil)
	if check := named(t, runCase(t, c, trees, 0, nil, ""), schemas.CheckRDMACounters); !check.Inapplicable {
		t.Errorf("got %+v", check)
	}
	c, trees = clusterOn(2, "", infiniBand, nil)
	if check := named(t, runCase(t, c, trees, 0, nil, ""), schemas.CheckRDMACounters); check.Inapplicable || check.Status != schemas.NotChecked {
		t.Errorf("got %+v", check)
	}
}

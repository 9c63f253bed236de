package rdma

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"muster/schemas"
)

// settingsOf reads "A=1 B=2".
func settingsOf(text string) Settings {
	env := schemas.Env{}
	for setting := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(setting, "=")
		env[schemas.Variable(name)] = value
	}
	return func(name schemas.Variable) string { return env[name] }
}

func someNICs() []schemas.NIC {
	return []schemas.NIC{
		{Device: "mlx5_0", Port: 1, State: Active, LinkLayer: InfiniBand},
		{Device: "mlx5_1", Port: 1, State: Active, LinkLayer: InfiniBand},
		{Device: "mlx5_1", Port: 2, State: Active, LinkLayer: InfiniBand},
		{Device: "mlx5_2", Port: 1, State: "INIT", LinkLayer: InfiniBand},
		{Device: "mlx5_10", Port: 1, State: Active, LinkLayer: Ethernet},
		{Device: "efa_0", Port: 1, State: Active, LinkLayer: "Unknown"},
	}
}

func TestPortsAreSelectedAsTheLibraryDoes(t *testing.T) {
	const all = "mlx5_0:1 mlx5_1:1 mlx5_1:2 mlx5_10:1"
	for settings, want := range map[string]string{
		"":                                 all,
		"NCCL_IB_HCA=mlx5":                 all,
		"NCCL_IB_HCA==":                    all,
		"NCCL_IB_HCA=mlx5_1":               "mlx5_1:1 mlx5_1:2 mlx5_10:1",
		"NCCL_IB_HCA==mlx5_1":              "mlx5_1:1 mlx5_1:2",
		"NCCL_IB_HCA==mlx5":                "",
		"NCCL_IB_HCA=mlx5_1:2,,mlx5_0":     "mlx5_0:1 mlx5_1:2",
		"NCCL_IB_HCA=mlx5_0::0:0":          "mlx5_0:1",
		"NCCL_IB_HCA==mlx5_1:02:1:0":       "mlx5_1:2",
		"NCCL_IB_HCA=mlx5_0:x":             "",
		"NCCL_IB_HCA=:1,mlx5_0":            "mlx5_0:1",
		"NCCL_IB_HCA=^mlx5_1":              "mlx5_0:1",
		"NCCL_IB_HCA=^=mlx5_1":             "mlx5_0:1 mlx5_10:1",
		"NCCL_IB_HCA==^mlx5_1":             "",
		"NCCL_IB_HCA=^":                    "",
		"NCCL_IB_HCA==mlx5_2":              "",
		"NCCL_IB_HCA==mlx5_0,=mlx5_1":      "mlx5_0:1",
		"NCCL_IB_DISABLE=2":                "",
		"NCCL_IB_DISABLE=0":                all,
		"NCCL_NET=Socket NCCL_IB_HCA=mlx5": "",

		"NCCL_IB_HCA=" + strings.Repeat("other,", 32) + "mlx5_0": "",
	} {
		var got []string
		for _, nic := range SelectPorts(someNICs(), settingsOf(settings)) {
			got = append(got, Name(nic))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s selects %q, want %q", settings, got, want)
		}
	}
}

func TestAnEntryHasARailAndAPlane(t *testing.T) {
	got := ParseFilter("a::3:1,b:2").Entries
	want := []Entry{{"a::3:1", "a", Any, 3, 1}, {"b:2", "b", 2, Any, Any}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzParseFilter(f *testing.F) {
	for _, seed := range []string{"", "^", "^=mlx5_1:1", "mlx5_0::0:0,,:1", "=a:99999999999999999999:-:+"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		filter := ParseFilter(value)
		if len(filter.Entries) > maxEntries {
			t.Fatalf("%d entries", len(filter.Entries))
		}
		for _, entry := range filter.Entries {
			nic := schemas.NIC{Device: entry.Device, Port: entry.Port}
			if entry.Device == "" || filter.Allows(nic) == filter.Excludes {
				t.Errorf("%+v does not cover its own port", entry)
			}
		}
		for _, nic := range someNICs() {
			if filter.Names(nic) && !filter.Allows(nic) {
				t.Errorf("%s is named but not allowed", Name(nic))
			}
			if !filter.Excludes && ParseFilter("^"+value).Allows(nic) == filter.Allows(nic) {
				t.Errorf("^ does not reverse the choice of %s", Name(nic))
			}
		}
	})
}

func TestNumbersAreReadAsInC(t *testing.T) {
	for text, want := range map[string]int{"": 7, "3": 3, "0x60": 96, "010": 8, "-1": -1, "3x": 3, "x": 0, "0": 0} {
		if got := settingsOf("A="+text).Number("A", 7); got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
}

func TestTheGIDIsChosenAsTheLibraryDoes(t *testing.T) {
	// A ConnectX lists each address twice, for RoCE v1 and for v2.
	var connectX []GID
	for _, address := range []string{"fe80::1", "::ffff:10.1.0.1", "2001:db8::1", "::ffff:10.2.0.1"} {
		for version := 1; version <= 2; version++ {
			connectX = append(connectX, GID{len(connectX), netip.MustParseAddr(address), version})
		}
	}
	softRoCE := []GID{{0, netip.MustParseAddr("fe80::1"), 2}, {1, netip.MustParseAddr("::ffff:10.7.0.1"), 2}}
	routed := []GID{{0, netip.MustParseAddr("fe80::1"), 1}, {1, netip.MustParseAddr("fec0:0:12:1::1"), 1}}
	for _, test := range []struct {
		table           []GID
		layer, settings string
		index           int
		empty           bool
	}{
		{connectX, Ethernet, "", 3, false},
		{connectX, Ethernet, "NCCL_IB_GID_INDEX=-1", 3, false},
		{connectX, Ethernet, "NCCL_IB_GID_INDEX=0", 0, false},
		{connectX, Ethernet, "NCCL_IB_ROCE_VERSION_NUM=1", 2, false},
		{connectX, Ethernet, "NCCL_IB_ADDR_FAMILY=AF_INET6", 5, false},
		{connectX, Ethernet, "NCCL_IB_ADDR_RANGE=10.2.0.0/16", 7, false},
		{connectX, Ethernet, "NCCL_IB_ADDR_RANGE=10.9.0.0/16", 0, false},
		{connectX, Ethernet, "NCCL_IB_ADDR_RANGE=10.2.0.0", 3, false},
		{connectX[:2], Ethernet, "", 0, false},
		{connectX[6:], Ethernet, "", 7, false}, // A container sees only its own entries.
		{softRoCE, Ethernet, "", 1, false},
		{softRoCE, Ethernet, "NCCL_IB_GID_INDEX=3", 3, true},
		{nil, Ethernet, "", 0, true},
		{routed[:1], InfiniBand, "NCCL_IB_GID_INDEX=3", 0, false},
		{routed, InfiniBand, "", 1, false},
	} {
		got := ChooseGID(test.table, test.layer, settingsOf(test.settings))
		if got.Index != test.index || got.Empty() != test.empty {
			t.Errorf("%v with %q: got %+v, want index %d", test.table, test.settings, got, test.index)
		}
	}
}

func TestThePathMTULeavesRoomForTheHeaders(t *testing.T) {
	for link, want := range map[int]int{9000: 4096, 4192: 4096, 4191: 2048, 1500: 1024, 0: 0} {
		if got := PathMTU(link); got != want {
			t.Errorf("%d gives %d, want %d", link, got, want)
		}
	}
}

func TestNoCounterIsListedTwice(t *testing.T) {
	seen := map[string]bool{}
	for _, counter := range Counters() {
		if seen[counter.File] {
			t.Error(counter.File)
		}
		seen[counter.File] = true
	}
}

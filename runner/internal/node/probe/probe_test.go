package probe

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"muster/schemas"
)

func TestANodeIsReadFromItsFiles(t *testing.T) {
	root := fstest.MapFS{}
	for path, text := range map[string]string{
		"proc/meminfo": "MemTotal:  2048 kB\nMemAvailable:  1024 kB\n", "etc/ufw/ufw.conf": "# on\nENABLED=yes\n",
		"run/systemd/units/invocation:firewalld.service": "",
		rdmaClass + "/ionic_0/ports/1/state":             "4: ACTIVE\n", rdmaClass + "/ionic_0/ports/1/rate": "2.5 Gb/sec (1X SDR)\n",
	} {
		root[path] = &fstest.MapFile{Data: []byte(text)}
	}
	node := Look(root)
	if node.AvailableBytes != 1<<20 || !slices.Equal(node.Firewall.Active, []string{"firewalld", "ufw"}) ||
		!slices.Equal(node.NICs, []schemas.NIC{{Device: "ionic_0", Port: 1, State: "ACTIVE", RateGbps: 2.5}}) {
		t.Errorf("got %+v", node)
	}
	if Look(fstest.MapFS{}).Firewall.Known {
		t.Error("a firewall is known where nothing can be read")
	}
}

func TestMemoryIsLimitedByEveryCgroupAbove(t *testing.T) {
	const v1, v2 = "sys/fs/cgroup/memory/job/", "sys/fs/cgroup/job/"
	for want, files := range map[schemas.Size]map[string]string{
		1 << 20: {"proc/self/cgroup": "0::/job/step", v2 + "memory.max": "max", v2 + "step/memory.max": "9999999"},
		650: {
			"proc/self/cgroup": "0::/job/step", v2 + "step/memory.max": "5000", v2 + "memory.max": "1000", v2 + "memory.current": "400",
			v2 + "memory.stat": "anon 300\nfile 100\nactive_file 20\ninactive_file 30",
		},
		630: {
			"proc/self/cgroup": "5:cpu:/other\n4:blkio,memory:/job\n0::/", v1 + "memory.limit_in_bytes": "1000", v1 + "memory.usage_in_bytes": "400",
			v1 + "memory.stat": "inactive_file 5\ntotal_inactive_file 30",
		},
		700: {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "700"},
		1:   {"proc/self/cgroup": "0::/job", v2 + "memory.max": "700", v2 + "memory.current": "800"},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemAvailable: 1024 kB")}}
		for path, text := range files {
			root[path] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		if got := Look(root).AvailableBytes; got != want {
			t.Errorf("%v: got %d, want %d", files, got, want)
		}
	}
}

func TestAnUnreadableLogIsAProblemNotSilence(t *testing.T) {
	if health := NewWatch(fstest.MapFS{}, "/no/such/log").Since(); !strings.Contains(health.LogProblem, "no such file") {
		t.Errorf("got %+v", health)
	}
}

func TestOnlyARealCapabilityLiftsTheLimitOnLockedMemory(t *testing.T) {
	const firstNamespace = "         0          0 4294967295\n"
	for _, test := range []struct {
		name, capabilities, users string
		want                      bool
	}{
		{"root", "000001ffffffffff", firstNamespace, true},
		{"a pod with IPC_LOCK", "00000000a80465fb", firstNamespace, true},
		{"a kernel without user namespaces", "0000000000004000", "", true},
		{"root in a default container", "00000000a80425fb", firstNamespace, false},
		{"a user", "0000000000000000", firstNamespace, false},
		{"root in a rootless container", "000001ffffffffff", "0 1000 1\n", false},
	} {
		root := fstest.MapFS{
			"proc/self/status":  {Data: []byte("CapPrm:\t000001ffffffffff\nCapEff:\t" + test.capabilities + "\nCapBnd:\t000001ffffffffff\n")},
			"proc/self/uid_map": {Data: []byte(test.users)},
		}
		if got := mayLockAnyAmount(root); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}

package probe

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"muster/schemas"
)

func TestKernelLines(t *testing.T) {
	for want, lines := range map[severity][]string{
		failure: {
			"NVRM: Xid (PCI:0000:18:00): 79, pid=0, GPU has fallen off the bus.",
			"NVRM: Xid (PCI:0000:18:00): 136, link training failed",
			"mlx5_core 0000:5e:00.0 eth2: Link down",
			"Out of memory: Killed process 4242 (muster)",
			"amdgpu 0000:05:00.0: amdgpu: GPU reset begin!",
			"amdgpu 0000:05:00.0: amdgpu: 10 uncorrectable hardware errors detected in umc block",
			"pcieport 0000:00:01.1: PCIe Bus Error: severity=Uncorrected (Fatal)",
			"infiniband bnxt_re0: ib_umem_get failed! rc = -14",
		},
		warning: {
			"NVRM: Xid (PCI:0000:18:00): 13, Graphics Exception",
			"amdgpu 0000:05:00.0: amdgpu: 2 correctable hardware errors detected in umc block",
			"pcieport 0000:00:01.1: PCIe Bus Error: severity=Corrected, type=Physical Layer",
			"nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32",
		},
		harmless: {
			"mlx5_core 0000:5e:00.0: MLX5E: StrdRq(1) RqSz(8) StrdSz(2048) RxCqeCmprss(0)",
			"iommu: Default domain type: Translated",
			"amdgpu 0000:05:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block",
			"mlx5_core 0000:5e:00.0 eth2: Link up",
		},
	} {
		for _, line := range lines {
			if got := severityOf(line); got != want {
				t.Errorf("%s: severity %d, want %d", line, got, want)
			}
		}
	}
}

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

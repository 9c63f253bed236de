package hardware

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"muster/runner/internal/check"
	"muster/schemas"
)

// A tree is a made-up node. Its formats are those of Linux 6.12.
type tree struct{ fstest.MapFS }

func (t tree) write(dir string, namesAndTexts ...string) {
	for i := 0; i < len(namesAndTexts); i += 2 {
		t.MapFS[path.Join(dir, namesAndTexts[i])] = &fstest.MapFile{Data: []byte(namesAndTexts[i+1] + "\n")}
	}
}

// link makes a relative link to a path that is given from the root.
func (t tree) link(name, target string) {
	up := strings.Repeat("../", strings.Count(name, "/"))
	t.MapFS[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(up + target)}
}

func configSpace(acsControl uint16) []byte {
	config := make([]byte, 4096)
	binary.LittleEndian.PutUint32(config[0x100:], 0x148<<20|0x0001) // AER, and then ACS
	binary.LittleEndian.PutUint32(config[0x148:], 0x000d)
	binary.LittleEndian.PutUint16(config[0x14e:], acsControl)
	return config
}

// plug adds the devices of a path, and returns their directories.
func (t tree) plug(busIDs ...string) (dirs []string) {
	var dir strings.Builder
	dir.WriteString("sys/devices/pci0000:00")
	for _, busID := range busIDs {
		dir.WriteString("/" + busID)
		dirs = append(dirs, dir.String())
		t.link("sys/bus/pci/devices/"+busID, dir.String())
		t.link(dir.String()+"/iommu_group", "sys/kernel/iommu_groups/1")
		t.write(dir.String(), "class", "0x060400", "vendor", "0x1022", "device", "0x14ab", "numa_node", "1",
			"current_link_width", "16", "max_link_width", "16", "current_link_speed", "32.0 GT/s PCIe", "max_link_speed", "32.0 GT/s PCIe",
			"aer_dev_correctable", "RxErr 0\nBadTLP 1\nTOTAL_ERR_COR 1", "aer_dev_fatal", "UnsupReq 0\nTOTAL_ERR_FATAL 0",
			"aer_dev_nonfatal", "CmpltTO 0\nUnsupReq 3\nTOTAL_ERR_NONFATAL 3")
		t.MapFS[dir.String()+"/config"] = &fstest.MapFile{Data: configSpace(0)}
	}
	return dirs
}

// An mi300 has one GPU, whose last link is inside its package, and one NIC on the same switch.
type mi300 struct {
	tree
	gpu, nic []string
}

func newMI300() mi300 {
	t := tree{fstest.MapFS{}}
	t.write("proc", "cmdline", "ro iommu=pt join_token=abc ds=nocloud;s=http://u:p@host/", "meminfo", "MemTotal:       2048 kB",
		"cpuinfo", "model\t: 17\nmodel name\t: EPYC\nflags\t: fpu sse", "sys/kernel/osrelease", "6.8.0-60-generic", "sys/kernel/numa_balancing", "0")
	t.write("etc", "os-release", `NAME="Ubuntu"`+"\n"+`PRETTY_NAME="Ubuntu 24.04.1 LTS"`)
	t.write("opt/rocm", ".info/version", "6.4.1-83")
	t.write("sys", "class/dmi/id/bios_version", "3.2  ", "class/dmi/id/product_serial", "S1", "kernel/iommu_groups/1/type", "identity",
		"devices/system/cpu/online", "0-47,96-143", "devices/system/node/online", "0-1", "module/amdgpu/version", "6.12.12",
		"devices/system/edac/mc/mc0/ue_count", "0", "devices/system/edac/mc/mc0/ce_count", "0", "kernel/mm/memory_peers/amdkfd/version", "1.0",
		"bus/pci/drivers/amdgpu/bind", "")

	m := mi300{tree: t}
	m.gpu = t.plug("0000:00:01.1", "0000:01:00.0", "0000:02:00.0", "0000:03:00.0", "0000:04:00.0", "0000:05:00.0")
	gpu := m.gpu[5]
	t.link(gpu+"/driver", "sys/bus/pci/drivers/amdgpu")
	t.write(gpu, "class", "0x120000", "vendor", "0x1002", "device", "0x74a1", "product_name", "AMD Instinct MI300X OAM",
		"serial_number", "692", "unique_id", "1f2e", "vbios_version", "113-M3000100-102", "mem_info_vram_total", "206141652992",
		"fw_version/smc_fw_version", "0x00557500", "fw_version/sos_fw_version", "0x0036025a", "fw_version/mec_fw_version", "0x000000b1",
		"fw_version/uvd_fw_version", "0x00000000", "current_compute_partition", "SPX", "current_memory_partition", "NPS1",
		"ras/features", "feature mask: 0x7", "ras/aca_umc", "ue: 0\nce: 4\nde: 0", "ras/gfx_err_count", "ue: 0\nce: 1",
		"ras/aca_xgmi_wafl", "ue: 0\nce: 2\nde: 0", "ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R",
		"xgmi_num_links", "00 01 01 01 01 01 01 01 ", "xgmi_physical_id", "3", "pcie_replay_count", "9",
		"hwmon/hwmon4/temp2_input", "41000", "hwmon/hwmon4/temp3_input", "35000",
		"hwmon/hwmon4/power1_cap", "750000000", "hwmon/hwmon4/power1_cap_default", "750000000")
	t.write("sys/class/kfd/kfd", "topology/nodes/2/gpu_id", "77", "topology/nodes/2/properties", "simd_count 152\nlocation_id 1281\ndomain 0",
		"proc/10/vram_77", "0", "proc/11/vram_77", "4096")

	m.nic = t.plug("0000:00:01.1", "0000:01:00.0", "0000:02:01.0", "0000:06:00.0")
	nic := m.nic[3]
	t.write(nic, "class", "0x020700", "vendor", "0x15b3", "device", "0x1021")
	t.MapFS[nic+"/vpd"] = &fstest.MapFile{Data: []byte("\x82\x02\x00CX\x90\x0f\x00PN\x05MCX7 SN\x04MT01\x78")}
	t.link("sys/class/infiniband/mlx5_0", nic+"/infiniband/mlx5_0")
	t.write(nic+"/infiniband/mlx5_0", "hca_type", "MT4129", "node_guid", "a088:c203", "fw_ver", "28.41.1000",
		"ports/1/state", "4: ACTIVE", "ports/1/rate", "400 Gb/sec (4X NDR)", "ports/1/link_layer", "InfiniBand")

	// Neither the console's VGA chip nor a narrow link off the paths is of any concern.
	other := t.plug("0000:00:05.1", "0000:20:00.0")[1]
	t.write(other, "class", "0x030000", "vendor", "0x1002", "device", "0x515e", "current_link_width", "1")
	return m
}

func auditOf(root fs.FS) schemas.Audit {
	return Node{Root: root, Getenv: func(string) string { return "" }}.Audit()
}

// judge words the checks that did not pass, and the notes.
func judge(audit schemas.Audit) (failed, rest string) {
	for _, c := range new(check.Cluster).Audit(check.Audited{NodeAudit: schemas.NodeAudit{Node: "n", Audit: audit}}) {
		switch c.Status {
		case schemas.Failed:
			failed += fmt.Sprintf("%s: %s\n", c.Name, c.Reason)
		case schemas.NotChecked:
			rest += fmt.Sprintf("%s not checked: %s\n", c.Name, c.Reason)
		}
		for _, note := range c.Notes {
			rest += fmt.Sprintf("%s note: %s\n", c.Name, note)
		}
	}
	return failed, rest
}

func TestEveryFactOfAnMI300IsRead(t *testing.T) {
	audit := auditOf(newMI300())
	got := map[string]string{}
	for _, fact := range schemas.AuditedFacts() {
		if text := fact.Audited.Values(audit)[0].Text; text != "" {
			got[fact.Name] = text
		}
	}
	want := map[string]string{
		"acs": "off", "bios": "3.2", "cpu_model": "EPYC", "cpus": "96", "driver": "6.12.12", "iommu": "passthrough",
		"kernel": "6.8.0-60-generic", "kernel_cmdline": "ro iommu=pt join_token=(hidden) ds=(hidden)", "memory": "2097152",
		"numa_balancing": "off", "numa_nodes": "2", "os": "Ubuntu 24.04.1 LTS", "peer_memory": "amdkfd", "rocm": "6.4.1-83",
		"gpu_count": "1", "gpu_ecc": "on", "gpu_ecc_corrected": "5", "gpu_firmware": "mec=177 smc=00.85.117.00 sos=00.36.02.5A",
		"gpu_links": "7", "gpu_memory": "206141652992", "gpu_memory_repairs": "1", "gpu_memory_temperature_c": "35",
		"gpu_model": "AMD Instinct MI300X OAM", "gpu_numa_node": "1", "gpu_partition": "SPX/NPS1", "gpu_pci_id": "1002:74a1",
		"gpu_pcie_corrected": "6", "gpu_pcie_replays": "9", "gpu_pcie_speed_gts": "32", "gpu_pcie_width": "16", "gpu_power_limit_w": "750",
		"gpu_processes": "1", "gpu_temperature_c": "41", "gpu_vbios": "113-M3000100-102",
		"nic_count": "1", "nic_firmware": "28.41.1000", "nic_link_layer": "InfiniBand", "nic_model": "MT4129", "nic_numa_node": "1",
		"nic_pcie_corrected": "4", "nic_pcie_speed_gts": "32", "nic_pcie_width": "16", "nic_rate_gbps": "400",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if nic := audit.NICs[0]; nic.Serial != "MT01" || nic.PartNumber != "MCX7" || audit.Host.Serial != "S1" || audit.GPUs[0].Serial != "692" {
		t.Errorf("got the parts %+v", audit.Parts())
	}
	if failed, _ := judge(audit); failed != "" {
		t.Errorf("a healthy node has failed:\n%s", failed)
	}
}

func TestWhatFailsUnasked(t *testing.T) {
	for name, test := range map[string]struct {
		change      func(m mi300)
		fails, says string
	}{
		"no driver": {change: func(m mi300) { delete(m.MapFS, m.gpu[5]+"/driver") }, fails: "gpus: n: GPU 0000:05:00.0: it is on the bus, but its driver is none"},
		"narrow link above the package": {
			change: func(m mi300) { m.write(m.gpu[3], "current_link_width", "8") },
			fails:  "pcie_links: n: GPU 0000:05:00.0 (serial 692): link 2 of 3 from the root complex is x8, but both its ends allow x16",
		},
		"narrow link of a NIC": {change: func(m mi300) { m.write(m.nic[3], "current_link_width", "4") }, fails: "NIC mlx5_0 (serial MT01): link 2 of 2"},
		"x8 slot": {change: func(m mi300) {
			m.write(m.nic[3], "current_link_width", "8")
			m.write(m.nic[2], "max_link_width", "8")
		}},
		"narrow link of a NIC that is down": {change: func(m mi300) {
			m.write(m.nic[3], "current_link_width", "4", "infiniband/mlx5_0/ports/1/state", "1: DOWN")
		}},
		"narrow link in a virtual machine": {
			change: func(m mi300) {
				m.write(m.nic[3], "current_link_width", "8")
				m.write("proc", "cpuinfo", "flags\t: fpu hypervisor")
			},
			says: "acs not checked: GPU 0000:05:00.0 and NIC mlx5_0: a virtual machine",
		},
		"idle GPU":         {change: func(m mi300) { m.write(m.gpu[3], "current_link_speed", "2.5 GT/s PCIe") }},
		"slow NIC":         {change: func(m mi300) { m.write(m.nic[3], "current_link_speed", "8 GT/s") }, says: "runs at 8 GT/s"},
		"virtual function": {change: func(m mi300) { m.write(m.nic[3], "current_link_width", "0", "current_link_speed", "Unknown") }},
		"fatal error":      {change: func(m mi300) { m.write(m.gpu[2], "aer_dev_fatal", "TOTAL_ERR_FATAL 1") }, fails: "1 fatal, 0 non-fatal"},
		"non-fatal error":  {change: func(m mi300) { m.write(m.nic[3], "aer_dev_nonfatal", "UnsupReq 3\nTOTAL_ERR_NONFATAL 5") }, fails: "0 fatal, 2 non-fatal"},
		"ECC":              {change: func(m mi300) { m.write(m.gpu[5], "ras/gfx_err_count", "ue: 1\nce: 0") }, fails: "1 uncorrectable ECC error"},
		"ECC during reset": {change: func(m mi300) { m.write(m.gpu[5], "ras/aca_umc", "Query currently inaccessible") }, says: "no ECC counter can be read"},
		"XGMI":             {change: func(m mi300) { m.write(m.gpu[5], "ras/aca_xgmi_wafl", "ue: 3\nce: 0") }, fails: "3 uncorrectable errors on its links"},
		"pending page":     {change: func(m mi300) { m.write(m.gpu[5], "ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : P") }, fails: "is pending"},
		"failed page":      {change: func(m mi300) { m.write(m.gpu[5], "ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : F") }, fails: "has failed"},
		"host memory":      {change: func(m mi300) { m.write("sys/devices/system/edac/mc/mc0", "ue_count", "1") }, fails: "host_ecc"},
		"power cap":        {change: func(m mi300) { m.write(m.gpu[5], "hwmon/hwmon4/power1_cap", "500000000") }, says: "the power limit is 500 W"},
		"ACS":              {change: func(m mi300) { m.MapFS[m.nic[2]+"/config"].Data = configSpace(0x1d) }, says: "acs note: NIC mlx5_0: a bridge"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMI300()
			test.change(m)
			failed, rest := judge(auditOf(m))
			if !strings.Contains(failed, test.fails) || (failed == "") != (test.fails == "") || !strings.Contains(rest, test.says) {
				t.Errorf("got the failures:\n%sand:\n%s", failed, rest)
			}
		})
	}
}

// asUser shows a tree as the kernel does to a user other than root, and keeps the names that were opened.
type asUser struct {
	tree
	opened *sync.Map
}

func (u asUser) Open(name string) (fs.File, error) {
	u.opened.Store(path.Base(name), true)
	switch path.Base(name) {
	case "vpd", "product_serial":
		return nil, fs.ErrPermission
	case "config":
		return fstest.MapFS{"config": {Data: make([]byte, 64)}}.Open("config")
	default:
		return u.tree.Open(name)
	}
}

func TestWhatOnlyRootCanRead(t *testing.T) {
	m := newMI300()
	m.write(m.gpu[5], "xgmi_error", "0")
	user := asUser{m.tree, &sync.Map{}}
	audit := auditOf(user)
	if _, rest := judge(audit); !strings.Contains(rest, "acs not checked") || audit.Host.Serial+audit.NICs[0].Serial != "" {
		t.Errorf("without root, got %+v and:\n%s", audit.Parts(), rest)
	}
	if _, read := user.opened.Load("xgmi_error"); read {
		t.Error("xgmi_error was read, which clears it")
	}
	withSudo := Node{Root: user, Getenv: func(string) string { return "" }, ReadAsRoot: m.ReadFile}.Audit()
	if !reflect.DeepEqual(withSudo, auditOf(m)) {
		t.Errorf("with sudo, got %+v", withSudo)
	}
}

// TestACapturedNode audits a copy of the files of a healthy node. See docs/reference/audit.md.
func TestACapturedNode(t *testing.T) {
	root := os.Getenv("MUSTER_TEST_NODE_ROOT")
	if root == "" {
		t.Skip("MUSTER_TEST_NODE_ROOT names no directory")
	}
	audit := auditOf(os.DirFS(root))
	failed, rest := judge(audit)
	text, _ := json.Marshal(audit.Compact())
	t.Logf("%s\n%s", text, rest)
	if failed != "" || len(audit.GPUs)+len(audit.NICs) == 0 {
		t.Errorf("want a healthy node with devices, got:\n%s", failed)
	}
}

func FuzzBinaryFiles(f *testing.F) {
	f.Add(configSpace(0x1d))
	f.Add([]byte("\x82\x02\x00CX\x90\x0f\x00PN\x05MCX7 SN\x04MT01\x78"))
	circle := configSpace(0)
	binary.LittleEndian.PutUint32(circle[0x100:], 0x100<<20|0x0001)
	f.Add(circle)
	f.Fuzz(func(t *testing.T, data []byte) {
		parseVPD(data)
		if acsRedirects(data) != nil && len(data) < 256 {
			t.Error("ACS is known from the header alone")
		}
	})
}

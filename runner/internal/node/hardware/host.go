package hardware

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"muster/runner/internal/node/sysfs"
	"muster/schemas"
)

func (n Node) readHost() schemas.AuditedHost {
	root := sysfs.Root(n.Root)
	dmi := root.Sub("sys/class/dmi/id")
	system := root.Sub("sys/devices/system")
	cpuinfo := root.Text("proc/cpuinfo")
	kibibytes, _ := strconv.ParseInt(strings.TrimSuffix(sysfs.Field(root.Text("proc/meminfo"), "MemTotal"), " kB"), 10, 64)
	release := cmp.Or(root.Text("etc/os-release"), root.Text("usr/lib/os-release"))
	host := schemas.AuditedHost{
		Vendor: dmi.Text("sys_vendor"), Product: dmi.Text("product_name"), Board: dmi.Text("board_name"),
		BIOS: dmi.Text("bios_version"), BIOSDate: dmi.Text("bios_date"),
		Serial:        sysfs.Clean(n.privileged(dmi, "product_serial", 0)),
		BoardSerial:   sysfs.Clean(n.privileged(dmi, "board_serial", 0)),
		Virtual:       slices.Contains(strings.Fields(sysfs.Field(cpuinfo, "flags")), "hypervisor"),
		OS:            strings.Trim(sysfs.Field(release, "PRETTY_NAME"), `"'`),
		Kernel:        root.Text("proc/sys/kernel/osrelease"),
		KernelCmdline: withoutSecrets(root.Text("proc/cmdline")),
		CPUModel:      sysfs.Field(cpuinfo, "model name"),
		Microcode:     sysfs.Field(cpuinfo, "microcode"),
		CPUs:          countList(system.Text("cpu/online")),
		CPUGovernor:   distinctTexts(system.Glob("cpu/cpufreq/policy*/scaling_governor")),
		MemoryBytes:   schemas.Size(kibibytes << 10),
		NUMANodes:     countList(system.Text("node/online")),
		ROCm:          n.rocmVersion(),
		PeerMemory:    peerMemory(root),
	}
	if balancing := root.Number("proc/sys/kernel/numa_balancing"); balancing != nil {
		host.NUMABalancing = new(*balancing != 0)
	} else if root.Has("proc/sys/kernel/sched_rr_timeslice_ms") {
		host.NUMABalancing = new(false) // The kernel shows its settings, and was built without this one.
	}
	for _, controller := range system.Glob("edac/mc/mc[0-9]*") {
		host.ECCCorrected = sysfs.Add(host.ECCCorrected, controller.Number("ce_count"))
		host.ECCUncorrected = sysfs.Add(host.ECCUncorrected, controller.Number("ue_count"))
	}
	return host
}

// withoutSecrets hides values such as the token that a provisioning system passes at boot.
func withoutSecrets(cmdline string) string {
	words := strings.Fields(cmdline)
	for i, word := range words {
		name, value, _ := strings.Cut(word, "=")
		variable := schemas.Variable(strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(name)))
		if value != "" && variable.Secret() || strings.Contains(value, "://") {
			words[i] = name + "=(hidden)"
		}
	}
	return strings.Join(words, " ")
}

// countList counts the members of a list such as "0-47,96-143".
func countList(list string) (count int) {
	for span := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if firstErr == nil && lastErr == nil {
			count += last - first + 1
		}
	}
	return count
}

func distinctTexts(files []sysfs.Dir) string {
	var texts []string
	for _, file := range files {
		texts = append(texts, file.Text("."))
	}
	slices.Sort(texts)
	return strings.TrimSpace(strings.Join(slices.Compact(texts), " "))
}

// rocmVersion is that of the installation which the environment names, or else of the usual one.
func (n Node) rocmVersion() string {
	home := cmp.Or(n.Getenv("ROCM_PATH"), n.Getenv("ROCM_HOME"), "/opt/rocm")
	rocm := sysfs.Root(n.Root).Sub(strings.TrimPrefix(path.Clean(home), "/"))
	version := cmp.Or(rocm.Text(".info/version"), rocm.Text("core/.info/version"))
	if cores := rocm.Glob("core-*"); version == "" && len(cores) > 0 {
		version = cores[len(cores)-1].Text(".info/version")
	}
	return version
}

// peerMemory looks where NCCL and RCCL do.
func peerMemory(root sysfs.Dir) string {
	if root.Has("sys/module/nvidia_peermem/version") {
		return "nvidia_peermem"
	}
	for _, parent := range []string{"sys/kernel/mm", "sys/kernel", "sys"} {
		if clients := root.Glob(parent + "/memory_peers/*"); len(clients) > 0 {
			return clients[0].Name()
		}
	}
	if !root.Has("sys/module") {
		return ""
	}
	return "none"
}

// iommu gives the mode of the GPUs and NICs, or without any that of all devices.
func (n Node) iommu(audit schemas.Audit) string {
	all := sysfs.PCIDevices(n.Root)
	_, paths := audit.Paths()
	var devices []sysfs.Dir
	for _, path := range paths {
		if all.Has(path.BusID) {
			devices = append(devices, all.Sub(path.BusID))
		}
	}
	if len(devices) == 0 {
		devices = all.Glob("*")
	}
	mode := ""
	for _, device := range devices {
		own := "translated"
		switch kind := device.Text("iommu_group/type"); {
		case device.Link("iommu_group") == "":
			own = "off"
		case kind == "":
			return ""
		case kind == "identity":
			own = "passthrough"
		}
		if mode != "" && own != mode {
			return "mixed"
		}
		mode = own
	}
	return mode
}

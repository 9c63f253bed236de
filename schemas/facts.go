package schemas

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A NodeFact is something that the nodes of one cluster should have in common.
// The checks of agreement, the report's inventory, and an audit's expectations and majority all come from [NodeFacts].
type NodeFact struct {
	// Name identifies the fact, as the subject of a finding and as a key of `expect`.
	Name string
	// Label heads the fact in a report. It is empty if another fact already shows the same.
	Label string
	// Noun stands for the fact in a sentence.
	Noun string
	// Read gives the fact's value on a node, or "" if the node has none. It is nil if only an audit reads the fact.
	Read func(Inventory) string
	// Check is the check that names a node whose value differs from that of most nodes, if any does.
	Check CheckName
	// MustAgree says that a different value fails that check. Otherwise it is a note.
	MustAgree bool
	// Evidence says that the check quotes the common value when it passes.
	Evidence bool
	// Audited is zero if an audit does not read the fact.
	Audited AuditedFact
}

// NodeFacts lists the facts, in the order of a report.
func NodeFacts() []NodeFact {
	return []NodeFact{
		{Name: "gpus", Label: "GPUs", Read: counted(gpusOf, gpuModel)},
		{Name: "gpu_arch", Noun: "the GPU architecture", Read: distinct(gpusOf, gpuArch), Check: CheckGPUModel, MustAgree: true},
		{
			Name: "gpu_model", Noun: "the GPU", Read: distinct(gpusOf, gpuModel), Check: CheckGPUModel, Evidence: true,
			Audited: ofGPUs(TextFact, Setting, func(g AuditedGPU) string { return g.Model }),
		},
		{
			Name: "gpu_memory", Label: "GPU memory", Read: counted(gpusOf, gpuMemory),
			Audited: ofGPUs(SizeFact, Capacity, func(g AuditedGPU) string { return positiveText(g.MemoryBytes) }),
		},
		{
			Name: "driver", Label: "Driver", Noun: "the driver", Read: driver, Check: CheckDriver, Evidence: true,
			Audited: ofHost(VersionFact, Setting, func(h AuditedHost) string { return h.Driver }),
		},
		{Name: "library", Noun: "the library", Read: libraryVersion, Check: CheckLibrary, MustAgree: true, Evidence: true},
		{Name: "library_file", Label: "Library", Read: libraryFile},
		{Name: "library_build", Noun: "the file", Read: libraryBuild, Check: CheckLibrary},
		{Name: "library_conf", Label: "Library settings", Read: libraryConf},
		{Name: "net_plugin", Label: "Net plugin", Read: pluginFile},
		{Name: "net_plugin_build", Noun: "the net plugin", Read: pluginBuild, Check: CheckNetPlugin, Evidence: true},
		{Name: "rdma_ports", Label: "RDMA ports", Read: counted(nicsOf, portKind)},
		{
			Name: "nic_firmware", Label: "NIC firmware", Read: counted(nicsOf, nicFirmware),
			Audited: ofNICs(VersionFact, Setting, func(n AuditedNIC) string { return n.Firmware }),
		},
		{
			Name: "cpus", Label: "CPUs", Read: cpus,
			Audited: ofHost(NumberFact, Capacity, func(h AuditedHost) string { return positiveText(h.CPUs) }),
		},
		{
			Name: "memory", Label: "Memory", Read: hostMemory,
			Audited: ofHost(SizeFact, Capacity, func(h AuditedHost) string { return positiveText(h.MemoryBytes) }),
		},
		{
			Name: "kernel", Label: "Kernel", Read: kernel,
			Audited: ofHost(VersionFact, Setting, func(h AuditedHost) string { return h.Kernel }),
		},
		{Name: "image", Label: "Image", Read: image},

		// Only an audit reads the rest.
		{Name: "os", Audited: ofHost(TextFact, Setting, func(h AuditedHost) string { return h.OS })},
		{Name: "kernel_cmdline", Audited: ofHost(WordsFact, Setting, func(h AuditedHost) string { return h.KernelCmdline }).withEssence(TuningWords)},
		{Name: "product", Audited: ofHost(TextFact, Setting, func(h AuditedHost) string { return h.Part().Model })},
		{Name: "board", Audited: ofHost(TextFact, Setting, func(h AuditedHost) string { return h.Board })},
		{Name: "bios", Audited: ofHost(VersionFact, Setting, func(h AuditedHost) string { return h.BIOS })},
		{Name: "cpu_model", Audited: ofHost(TextFact, Setting, func(h AuditedHost) string { return h.CPUModel })},
		{Name: "cpu_microcode", Audited: ofHost(VersionFact, Setting, func(h AuditedHost) string { return h.Microcode })},
		{Name: "cpu_governor", Audited: ofHost(TextFact, Setting, func(h AuditedHost) string { return h.CPUGovernor })},
		{Name: "numa_nodes", Audited: ofHost(NumberFact, Setting, func(h AuditedHost) string { return positiveText(h.NUMANodes) })},
		{Name: "numa_balancing", Audited: ofHost(SwitchFact, Setting, func(h AuditedHost) string { return switchText(h.NUMABalancing) })},
		{Name: "iommu", Audited: ofHost(TextFact, Setting, func(h AuditedHost) string { return h.IOMMU })},
		{Name: "acs", Audited: ofNode(SwitchFact, Setting, acsOfPaths)},
		{Name: "rocm", Audited: ofHost(VersionFact, Setting, func(h AuditedHost) string { return h.ROCm })},
		{Name: "cuda", Audited: ofHost(VersionFact, Setting, func(h AuditedHost) string { return h.CUDA })},
		{Name: "peer_memory", Audited: ofHost(TextFact, Setting, func(h AuditedHost) string { return h.PeerMemory })},

		{Name: "gpu_count", Audited: ofNode(NumberFact, Capacity, usableGPUs)},
		{Name: "gpu_pci_id", Audited: ofGPUs(TextFact, Setting, func(g AuditedGPU) string { return g.PCIID })},
		{Name: "gpu_part_number", Audited: ofGPUs(TextFact, Setting, func(g AuditedGPU) string { return g.PartNumber })},
		{Name: "gpu_vbios", Audited: ofGPUs(VersionFact, Setting, func(g AuditedGPU) string { return g.VBIOS })},
		{Name: "gpu_firmware", Audited: ofGPUs(WordsFact, Setting, func(g AuditedGPU) string { return g.Part().OtherFirmware })},
		{Name: "gpu_ecc", Audited: ofGPUs(SwitchFact, Capacity, func(g AuditedGPU) string { return switchText(g.ECC) })},
		{Name: "gpu_partition", Audited: ofGPUs(TextFact, Capacity, func(g AuditedGPU) string { return g.Partition })},
		{Name: "gpu_persistence", Audited: ofGPUs(SwitchFact, Setting, func(g AuditedGPU) string { return switchText(g.Persistence) })},
		{Name: "gpu_power_limit_w", Audited: ofGPUs(NumberFact, Capacity, func(g AuditedGPU) string { return positiveText(g.PowerLimitW) })},
		{Name: "gpu_links", Audited: counterOfGPUs(Capacity, LinksUp)},
		{Name: "gpu_numa_node", Audited: ofGPUs(NumberFact, Setting, func(g AuditedGPU) string { return countText(g.NUMANode) })},
		{Name: "gpu_pcie_width", Audited: ofGPUs(NumberFact, Capacity, func(g AuditedGPU) string { return g.least(linkWidth) })},
		{Name: "gpu_pcie_speed_gts", Audited: ofGPUs(NumberFact, Capacity, func(g AuditedGPU) string { return g.least(linkMaxSpeed) })},
		{Name: "gpu_pcie_corrected", Audited: ofGPUs(NumberFact, Reading, func(g AuditedGPU) string { return countText(g.PCIeCorrected) })},
		{Name: "gpu_pcie_replays", Audited: counterOfGPUs(Reading, PCIeReplays)},
		{Name: "gpu_ecc_corrected", Audited: counterOfGPUs(Reading, ECCCorrected)},
		{Name: "gpu_ecc_uncorrected_lifetime", Audited: counterOfGPUs(Reading, ECCLifetime)},
		{Name: "gpu_memory_repairs", Audited: counterOfGPUs(Reading, MemoryRepairs)},
		{Name: "gpu_temperature_c", Audited: ofGPUs(NumberFact, Reading, func(g AuditedGPU) string { return positiveText(g.TemperatureC) })},
		{Name: "gpu_memory_temperature_c", Audited: ofGPUs(NumberFact, Reading, func(g AuditedGPU) string { return positiveText(g.MemoryTemperatureC) })},
		{Name: "gpu_processes", Audited: ofGPUs(NumberFact, Reading, func(g AuditedGPU) string { return countText(g.Processes) })},

		{Name: "nic_count", Audited: ofNode(NumberFact, Capacity, nicsInUse)},
		{Name: "nic_model", Audited: ofNICs(TextFact, Setting, func(n AuditedNIC) string { return n.Model }).ofEveryModel()},
		{Name: "nic_board", Audited: ofNICs(TextFact, Setting, func(n AuditedNIC) string { return n.Board })},
		{Name: "nic_rate_gbps", Audited: ofNICs(NumberFact, Capacity, func(n AuditedNIC) string { return positiveText(n.RateGbps) })},
		{Name: "nic_link_layer", Audited: ofNICs(TextFact, Setting, func(n AuditedNIC) string { return n.LinkLayer })},
		{Name: "nic_mtu", Audited: ofNICs(NumberFact, Capacity, func(n AuditedNIC) string { return positiveText(n.MTU) })},
		{Name: "nic_numa_node", Audited: ofNICs(NumberFact, Setting, func(n AuditedNIC) string { return countText(n.NUMANode) })},
		{Name: "nic_pcie_width", Audited: ofNICs(NumberFact, Capacity, func(n AuditedNIC) string { return n.least(linkWidth) })},
		{Name: "nic_pcie_speed_gts", Audited: ofNICs(NumberFact, Capacity, func(n AuditedNIC) string { return n.least(linkSpeed) })},
		{Name: "nic_pcie_corrected", Audited: ofNICs(NumberFact, Reading, func(n AuditedNIC) string { return countText(n.PCIeCorrected) })},
	}
}

func gpusOf(n Inventory) []GPU { return n.GPUs }
func nicsOf(n Inventory) []NIC { return n.NICs }

func gpuModel(gpu GPU) string  { return gpu.Model }
func gpuMemory(gpu GPU) string { return roughSize(gpu.MemoryBytes) }

// gpuArch leaves out the features after the name, as in "gfx942:sramecc+:xnack-".
func gpuArch(gpu GPU) string {
	name, _, _ := strings.Cut(gpu.Arch, ":")
	return name
}

func nicFirmware(nic NIC) string { return nic.Firmware }

func portKind(nic NIC) string {
	return joinPresent(" ", fmt.Sprintf("%g Gbit/s", nic.RateGbps), nic.LinkLayer, nic.State)
}

func driver(n Inventory) string       { return n.Driver }
func kernel(n Inventory) string       { return n.Kernel }
func hostMemory(n Inventory) string   { return roughSize(n.MemoryBytes) }
func libraryConf(n Inventory) string  { return n.LibraryConf.String() }
func libraryFile(n Inventory) string  { return n.Library.describe() }
func libraryBuild(n Inventory) string { return n.Library.build() }
func pluginFile(n Inventory) string   { return n.NetPlugin.describe() }
func pluginBuild(n Inventory) string  { return n.NetPlugin.build() }

func image(n Inventory) string {
	if n.Image == nil {
		return ""
	}
	return joinPresent(", ", n.Image.Name, n.Image.Digest)
}

func libraryVersion(n Inventory) string {
	if n.Library == nil {
		return ""
	}
	return joinPresent(" ", string(n.Backend), n.Library.Version)
}

func cpus(n Inventory) string {
	if n.CPUs == 0 {
		return n.Arch
	}
	return joinPresent(" × ", fmt.Sprint(n.CPUs), n.Arch)
}

func (l *Library) describe() string {
	switch {
	case l == nil:
		return ""
	case l.BuildID == "":
		return joinPresent(", ", l.Version, l.Path)
	default:
		return joinPresent(", ", l.Version, l.Path, fmt.Sprintf("build %.12s", l.BuildID))
	}
}

// build tells two builds of one version apart.
func (l *Library) build() string {
	if l == nil {
		return ""
	}
	return fmt.Sprintf("%s (%d bytes, build %.12s)", l.Path, l.Bytes, l.BuildID)
}

// counted reads a fact of each part of a node as "7 × a, 1 × b", whatever the parts' order.
func counted[Part any](parts func(Inventory) []Part, read func(Part) string) func(Inventory) string {
	return func(n Inventory) string {
		counts := countValues(parts(n), read)
		var texts []string
		for _, value := range slices.Sorted(maps.Keys(counts)) {
			texts = append(texts, fmt.Sprintf("%d × %s", counts[value], value))
		}
		return strings.Join(texts, ", ")
	}
}

// distinct reads a fact of each part of a node as "a and b", however many parts have each.
func distinct[Part any](parts func(Inventory) []Part, read func(Part) string) func(Inventory) string {
	return func(n Inventory) string {
		return strings.Join(slices.Sorted(maps.Keys(countValues(parts(n), read))), " and ")
	}
}

func countValues[Part any](parts []Part, read func(Part) string) map[string]int {
	counts := map[string]int{}
	for _, part := range parts {
		counts[read(part)]++
	}
	delete(counts, "")
	return counts
}

func joinPresent(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// roughSize keeps three digits, since equal machines differ in the memory that their firmware reserves.
func roughSize(size Size) string {
	if size <= 0 {
		return ""
	}
	value := float64(size)
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value /= 1024
		units = units[1:]
	}
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, units[0])
	}
	return fmt.Sprintf("%.3g %s", value, units[0])
}

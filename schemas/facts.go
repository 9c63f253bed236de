package schemas

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A NodeFact is something that the nodes of one cluster should have in common.
// The checks of agreement and the report's inventory both come from [NodeFacts].
type NodeFact struct {
	// Name identifies the fact, as the subject of a finding.
	Name string
	// Label heads the fact in a report. It is empty if another fact already shows the same.
	Label string
	// Noun stands for the fact in a sentence.
	Noun string
	// Read gives the fact's value on a node, or "" if the node has none.
	Read func(Inventory) string
	// Check is the check that names a node whose value differs from that of most nodes, if any does.
	Check CheckName
	// MustAgree says that a different value fails that check. Otherwise it is a note.
	MustAgree bool
	// Evidence says that the check quotes the common value when it passes.
	Evidence bool
}

// NodeFacts lists the facts, in the order of a report.
func NodeFacts() []NodeFact {
	return []NodeFact{
		{Name: "gpus", Label: "GPUs", Read: counted(gpusOf, gpuModel)},
		{Name: "gpu_arch", Noun: "the GPU architecture", Read: distinct(gpusOf, gpuArch), Check: CheckGPUModel, MustAgree: true},
		{Name: "gpu_model", Noun: "the GPU", Read: distinct(gpusOf, gpuModel), Check: CheckGPUModel, Evidence: true},
		{Name: "gpu_memory", Label: "GPU memory", Read: counted(gpusOf, gpuMemory)},
		{Name: "driver", Label: "Driver", Noun: "the driver", Read: driver, Check: CheckDriver, Evidence: true},
		{Name: "library", Noun: "the library", Read: libraryVersion, Check: CheckLibrary, MustAgree: true, Evidence: true},
		{Name: "library_file", Label: "Library", Read: libraryFile},
		{Name: "library_build", Noun: "the file", Read: libraryBuild, Check: CheckLibrary},
		{Name: "library_conf", Label: "Library settings", Read: libraryConf},
		{Name: "net_plugin", Label: "Net plugin", Read: pluginFile},
		{Name: "net_plugin_build", Noun: "the net plugin", Read: pluginBuild, Check: CheckNetPlugin, Evidence: true},
		{Name: "rdma_ports", Label: "RDMA ports", Read: counted(nicsOf, portKind)},
		{Name: "nic_firmware", Label: "NIC firmware", Read: counted(nicsOf, nicFirmware)},
		{Name: "cpus", Label: "CPUs", Read: cpus},
		{Name: "memory", Label: "Memory", Read: hostMemory},
		{Name: "kernel", Label: "Kernel", Read: kernel},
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

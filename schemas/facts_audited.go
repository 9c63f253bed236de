package schemas

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An AuditedFact is the part of a [NodeFact] that an audit uses.
type AuditedFact struct {
	// Values has one value for the host, or one for each GPU or each NIC in use. It is given an expanded audit.
	Values func(Audit) []FactValue
	Type   FactType
	Role   FactRole
	// Essence, if set, drops from a value what is meant to differ between nodes.
	Essence func(string) string
}

// A FactValue is a fact of one part of a node.
type FactValue struct {
	Part Part
	// Peer is equal for the parts of different nodes that should agree.
	Peer string
	// Text is empty if the fact could not be read. A size is in bytes.
	Text string
}

// FactType says how the values of a fact are compared.
type FactType int

// The types of fact.
const (
	TextFact FactType = iota
	// SwitchFact is "on" or "off".
	SwitchFact
	VersionFact
	NumberFact
	SizeFact
	// WordsFact is a list of words such as "iommu=pt", of which an expectation names some.
	WordsFact
)

// FactRole says what it means if a node's value differs from that of the others.
type FactRole int

// The roles.
const (
	// Reading changes by itself, as a temperature does. Only an expectation judges it.
	Reading FactRole = iota
	// Setting should be equal on all nodes, and a difference is a note.
	Setting
	// Capacity bears on what a node can do. Having less than most nodes, or another mode, is a fault.
	Capacity
)

// FactName is the name of a fact that an audit reads.
type FactName string

// Choices lists the valid values.
func (FactName) Choices() []string {
	var choices []string
	for _, fact := range AuditedFacts() {
		choices = append(choices, fact.Name)
	}
	return choices
}

// AuditedFacts lists those of [NodeFacts] that an audit reads: first the host's, then the GPUs', then the NICs'.
func AuditedFacts() []NodeFact {
	facts := slices.DeleteFunc(NodeFacts(), func(fact NodeFact) bool { return fact.Audited.Values == nil })
	group := func(fact NodeFact) int {
		prefix, _, _ := strings.Cut(fact.Name, "_")
		return slices.Index([]string{"gpu", "nic"}, prefix)
	}
	slices.SortStableFunc(facts, func(a, b NodeFact) int { return cmp.Or(group(a)-group(b), cmp.Compare(a.Name, b.Name)) })
	return facts
}

// Show gives a value as people read it.
func (f AuditedFact) Show(text string) string {
	bytes, err := strconv.ParseInt(text, 10, 64)
	if f.Type == SizeFact && err == nil {
		return roughSize(Size(bytes))
	}
	return text
}

// EssenceOf gives the part of a value that should be equal on all nodes.
func (f AuditedFact) EssenceOf(text string) string {
	if f.Essence == nil || text == "" {
		return text
	}
	return f.Essence(text)
}

func ofNode(kind FactType, role FactRole, read func(Audit) string) AuditedFact {
	values := func(a Audit) []FactValue { return []FactValue{{Part: Part{Kind: PartHost}, Text: read(a)}} }
	return AuditedFact{Values: values, Type: kind, Role: role}
}

func ofHost(kind FactType, role FactRole, read func(AuditedHost) string) AuditedFact {
	return ofNode(kind, role, func(a Audit) string { return read(a.Host) })
}

// ofGPUs compares GPUs of the same position, since the slots and bridges of one node need not be alike.
// It leaves out a GPU that has a fault, which has failed its node already.
func ofGPUs(kind FactType, role FactRole, read func(AuditedGPU) string) AuditedFact {
	values := func(a Audit) (values []FactValue) {
		for position, gpu := range a.GPUs {
			if gpu.Fault == "" {
				part := Part{Kind: PartGPU, Place: gpu.BusID, Serial: gpu.Serial}
				values = append(values, FactValue{Part: part, Peer: strconv.Itoa(position), Text: read(gpu)})
			}
		}
		return values
	}
	return AuditedFact{Values: values, Type: kind, Role: role}
}

// ofNICs compares NICs of the same name and model, since those for storage differ from those of the fabric.
func ofNICs(kind FactType, role FactRole, read func(AuditedNIC) string) AuditedFact {
	values := func(a Audit) (values []FactValue) {
		for _, nic := range a.NICs {
			if !nic.Unused {
				part := Part{Kind: PartNIC, Place: nic.Name, Serial: nic.Serial}
				values = append(values, FactValue{Part: part, Peer: nic.Name + " " + nic.Model, Text: read(nic)})
			}
		}
		return values
	}
	return AuditedFact{Values: values, Type: kind, Role: role}
}

// ofEveryModel also compares NICs whose models differ.
func (f AuditedFact) ofEveryModel() AuditedFact {
	byModel := f.Values
	f.Values = func(a Audit) []FactValue {
		values := byModel(a)
		for i := range values {
			values[i].Peer = values[i].Part.Place
		}
		return values
	}
	return f
}

func (f AuditedFact) withEssence(essence func(string) string) AuditedFact {
	f.Essence = essence
	return f
}

func counterOfGPUs(role FactRole, name GPUCounter) AuditedFact {
	return ofGPUs(NumberFact, role, func(gpu AuditedGPU) string {
		count, known := gpu.Counters[name]
		if !known {
			return ""
		}
		return countText(&count)
	})
}

// positiveText is empty for 0, which stands for a figure that was not read.
func positiveText[T int | Size | float64](number T) string {
	if number <= 0 {
		return ""
	}
	return strconv.FormatFloat(float64(number), 'f', -1, 64)
}

func countText(count *uint64) string {
	if count == nil {
		return ""
	}
	return fmt.Sprint(*count)
}

func switchText(on *bool) string {
	switch {
	case on == nil:
		return ""
	case *on:
		return "on"
	default:
		return "off"
	}
}

// usableGPUs is not known if some GPU could not be read.
func usableGPUs(a Audit) string {
	count := 0
	for _, gpu := range a.GPUs {
		if gpu.Unread != "" {
			return ""
		}
		if gpu.Usable() {
			count++
		}
	}
	return strconv.Itoa(count)
}

func nicsInUse(a Audit) string {
	return strconv.Itoa(len(slices.DeleteFunc(slices.Clone(a.NICs), func(nic AuditedNIC) bool { return nic.Unused })))
}

// Paths lists the GPUs, and the NICs in use that are on the bus.
func (a Audit) Paths() (parts []Part, paths []PCIDevice) {
	for _, gpu := range a.GPUs {
		parts = append(parts, gpu.Part())
		paths = append(paths, gpu.PCIDevice)
	}
	for _, nic := range a.NICs {
		if !nic.Unused && nic.BusID != "" {
			parts = append(parts, nic.Part())
			paths = append(paths, nic.PCIDevice)
		}
	}
	return parts, paths
}

// acsOfPaths is on if it is on for any path, and off only if it is known to be off for all.
func acsOfPaths(a Audit) string {
	_, paths := a.Paths()
	switch {
	case slices.ContainsFunc(paths, func(path PCIDevice) bool { return path.ACS != nil && *path.ACS }):
		return "on"
	case len(paths) == 0 || slices.ContainsFunc(paths, func(path PCIDevice) bool { return path.ACS == nil }):
		return ""
	default:
		return "off"
	}
}

// least gives the lowest figure of a path's links.
func (d PCIDevice) least(figure func(PCIeLink) float64) string {
	if len(d.Links) == 0 {
		return ""
	}
	lowest := figure(d.Links[0])
	for _, link := range d.Links {
		lowest = min(lowest, figure(link))
	}
	return positiveText(lowest)
}

func linkWidth(link PCIeLink) float64    { return float64(link.Width) }
func linkSpeed(link PCIeLink) float64    { return link.SpeedGTs }
func linkMaxSpeed(link PCIeLink) float64 { return link.MaxSpeedGTs }

// TuningWords keeps the words of a kernel command line that bear on speed. Others, such as root=, differ by node.
func TuningWords(cmdline string) string {
	prefixes := []string{
		"iommu", "intel_iommu", "amd_iommu", "pci", "numa", "processor.", "intel_idle.", "idle=", "intel_pstate", "amd_pstate",
		"mitigations", "nosmt", "isolcpus", "transparent_hugepage", "hugepages", "default_hugepagesz", "amdgpu.", "nvidia",
		"modprobe.blacklist",
	}
	words := slices.DeleteFunc(strings.Fields(cmdline), func(word string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
	})
	slices.Sort(words)
	return cmp.Or(strings.Join(slices.Compact(words), " "), NoTuningWords)
}

// NoTuningWords is the essence of a kernel command line that tunes nothing.
const NoTuningWords = "(no tuning)"

// Alike reports whether a value is as good as equal to the usual one.
func (f AuditedFact) Alike(text, usual string) bool {
	if f.Type == SizeFact {
		return matches(f.Type, usual, text)
	}
	return text == usual
}

// Contrast shows two values that differ. Of two lists of words, it keeps only those that the other lacks.
func (f AuditedFact) Contrast(first, second string) (string, string) {
	if f.Type != WordsFact {
		return f.Show(first), f.Show(second)
	}
	without := func(text, other string) string {
		others := strings.Fields(other)
		own := slices.DeleteFunc(strings.Fields(text), func(word string) bool { return slices.Contains(others, word) })
		return cmp.Or(strings.Join(own, " "), "(without that)")
	}
	return without(first, second), without(second, first)
}

package backend

import (
	"cmp"
	"slices"

	"muster/schemas"
)

// GPUDirect says whether the network reads and writes GPU memory itself.
type GPUDirect string

// The states of GPUDirect. It is unknown where the library has not said.
const (
	GPUDirectUnknown GPUDirect = ""
	GPUDirectOn      GPUDirect = "on"
	GPUDirectOff     GPUDirect = "off"
)

// MaxWarnings bounds [LibraryFacts.Warnings].
const MaxWarnings = 20

// LibraryFacts is what the collective library chose, loaded and warned of, in
// one rank or in all ranks of a node.
type LibraryFacts struct {
	// Networks has the library's own names of the networks that it chose, sorted.
	Networks []string `json:",omitempty"`
	// GPUDirect is off if it was off for any device, and NoGPUDirect then names those, sorted.
	GPUDirect   GPUDirect `json:",omitempty"`
	NoGPUDirect []string  `json:",omitempty"`
	// PluginKnown says that the process was looked at once it had a communicator.
	// NetPlugin is then the plugin that it had loaded, or nil if there was none.
	PluginKnown bool             `json:",omitempty"`
	NetPlugin   *schemas.Library `json:",omitempty"`
	// Warnings has the distinct texts of the library's WARN lines, without their prefixes.
	Warnings []string `json:",omitempty"`
}

// Merge adds another rank's facts. A plugin counts as loaded only if both ranks have it.
func (f *LibraryFacts) Merge(other LibraryFacts) {
	f.Networks = sortedUnion(f.Networks, other.Networks)
	f.NoGPUDirect = sortedUnion(f.NoGPUDirect, other.NoGPUDirect)
	if f.GPUDirect != GPUDirectOff {
		f.GPUDirect = cmp.Or(other.GPUDirect, f.GPUDirect)
	}
	if other.PluginKnown && (!f.PluginKnown || other.NetPlugin == nil) {
		f.PluginKnown = true
		f.NetPlugin = other.NetPlugin
	}
	for _, warning := range other.Warnings {
		if len(f.Warnings) < MaxWarnings && !slices.Contains(f.Warnings, warning) {
			f.Warnings = append(f.Warnings, warning)
		}
	}
}

func sortedUnion(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

package config

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
)

const (
	transportPath = "rccl.transport"
	pluginPath    = transportPath + ".plugin"
	maxThreads    = 64
)

func init() {
	kinds[schemas.KindTransport] = stageKind{sections: []string{"matrix", "transport"}, resolve: resolveTransport}
}

func checkTransport(d *document, setup *Setup) {
	transport, run := setup.Config.Transport, setup.Config.Run
	refuseRepeats(d, transportPath+".parts", transport.Parts)
	refuseRepeats(d, transportPath+".tests", transport.Tests)
	refuseRepeats(d, pluginPath+".memory", transport.Plugin.Memory)
	d.checkDistinctWithin(transportPath+".threads", transport.Threads, 1, maxThreads)
	d.checkDistinctWithin(pluginPath+".fuse", transport.Plugin.Fuse, 0, 1023)
	if path := pluginPath + ".ranks"; d.has(path) && d.sound(path, numRanksPath) {
		d.checkDistinctWithin(path, transport.Plugin.Ranks, 0, run.NumRanks-1)
		if len(transport.Plugin.Ranks) != 2 {
			d.failf(path, "has %d entries; list the two ranks that take part, such as [0, 1]", len(transport.Plugin.Ranks))
		}
	}
	if !d.sound(transportPath) {
		return
	}

	parts := transportParts(setup.Config)
	if slices.Contains(parts, schemas.PartPlugin) && !d.has(pluginPath) {
		d.failf(transportPath+".parts", "lists plugin, but none is named; add `plugin: {path: FILE}`")
	}
	for i, test := range transport.Tests {
		if !slices.ContainsFunc(parts, func(part schemas.TransportPart) bool { return slices.Contains(part.Tests(), test) }) {
			d.failf(item(transportPath+".tests", i), "%s is a test of the part `plugin`, which does not run; name a plugin and list that part, or remove the test", test)
		}
	}
	if transport.Expect != (schemas.Wiring{}) && !slices.Contains(parts, schemas.PartLibrary) {
		d.failf(transportPath+".expect", "applies to the part `library`, which does not run; list that part, or remove this")
	}
}

func refuseRepeats[T comparable](d *document, path string, list []T) {
	seen := map[T]bool{}
	for i, value := range list {
		if seen[value] && d.sound(item(path, i)) {
			d.failf(item(path, i), "%v is listed twice; remove one", value)
		}
		seen[value] = true
	}
}

func (d *document) checkDistinctWithin(path string, list []int, least, most int) {
	for i, value := range list {
		if (value < least || value > most) && d.sound(item(path, i)) {
			d.failf(item(path, i), "is %d, but must be from %d to %d", value, least, most)
		}
	}
	refuseRepeats(d, path, list)
}

func transportParts(config schemas.Config) []schemas.TransportPart {
	switch transport := config.Transport; {
	case transport.Parts != nil:
		return transport.Parts
	case transport.Plugin.Path == "":
		return []schemas.TransportPart{schemas.PartLibrary}
	case config.Run.Backend == schemas.Host:
		return []schemas.TransportPart{schemas.PartPlugin}
	default:
		return []schemas.TransportPart{schemas.PartLibrary, schemas.PartPlugin}
	}
}

// ForTransport changes the setup to what [Setup.Plan] gives for the transport suite.
func (s *Setup) ForTransport() error { return s.resolveInPlace(Flags{Kind: schemas.KindTransport}) }

// resolveTransport fills in the suite's defaults, which would only clutter the record of any other stage.
func resolveTransport(s *Stage, _ Flags) error {
	transport := &s.Config.Transport
	run := s.Config.Run
	if run.NumRanks < 2 {
		return fmt.Errorf("%s is 1, but a transport has two ends; use at least 2 ranks", numRanksPath)
	}
	transport.Parts = transportParts(s.Config)
	transport.Rounds = cmp.Or(transport.Rounds, 1000)
	if transport.Threads == nil {
		transport.Threads = []int{2, 4, 16}
	}
	plugin := &transport.Plugin
	if plugin.Path == "" {
		return nil
	}
	if plugin.Ranks == nil {
		plugin.Ranks = []int{0, max(1, run.RanksPerNode%run.NumRanks)}
	}
	if plugin.Memory == nil {
		plugin.Memory = []schemas.Memory{schemas.HostMemory}
		if run.Backend != schemas.Host {
			plugin.Memory = append(plugin.Memory, schemas.GPUMemory)
		}
	}
	return nil
}

package probe

import (
	"io/fs"
	"path"
	"strconv"

	"muster/runner/internal/rdma"
	"muster/schemas"
)

// Counts has the values of a port's error counters, by file.
type Counts map[string]uint64

// ReadCounts reads those of the known error counters that a port has.
func ReadCounts(root fs.FS, nic schemas.NIC) Counts {
	counts := Counts{}
	for _, counter := range rdma.Counters() {
		value, err := strconv.ParseUint(readText(root, path.Join(portDir(nic), counter.File)), 10, 64)
		if err == nil {
			counts[counter.File] = value
		}
	}
	return counts
}

// An Increase is how much a counter grew.
type Increase struct {
	Name    string
	Meaning rdma.Meaning
	By      uint64
}

// PortEvents is what has happened to a port since the last look.
type PortEvents struct {
	// Increases leaves out the requests that were flushed when a connection closed.
	Increases []Increase `json:",omitempty"`
	// Saturated names the counters of faults and bit errors that have stopped at their ceiling.
	Saturated []string `json:",omitempty"`
	// Reset names those that went down or vanished, so that their growth is not known.
	Reset []string `json:",omitempty"`
	// NoCounters says that the port has none of the known counters.
	NoCounters bool `json:",omitempty"`
	// Link is set if the port's state or rate is no longer what the node reported when it was configured.
	Link *Link `json:",omitempty"`
}

// A Link is a port's state and rate. The state is empty if the port is gone.
type Link struct {
	State    string
	RateGbps float64
}

func (e PortEvents) quiet() bool {
	return e.Increases == nil && e.Saturated == nil && e.Reset == nil && !e.NoCounters && e.Link == nil
}

// CompareCounts works out what happened between two readings of a port's counters.
func CompareCounts(before, after Counts) PortEvents {
	events := PortEvents{NoCounters: len(before) == 0}
	for _, counter := range rdma.Counters() {
		if _, known := before[counter.File]; !known || counter.Meaning == rdma.Flushes {
			continue
		}
		name := path.Base(counter.File)
		grown := growth(before, after, counter.File)
		grown -= min(grown, growth(before, after, counter.FlushFile))
		if grown > 0 {
			events.Increases = append(events.Increases, Increase{name, counter.Meaning, grown})
		}
		value, present := after[counter.File]
		switch {
		case counter.Meaning == rdma.Benign:
		case value == counter.Ceiling:
			events.Saturated = append(events.Saturated, name)
		case !present || value < before[counter.File]:
			events.Reset = append(events.Reset, name)
		}
	}
	return events
}

// growth is a lower bound, since a counter that was reset has grown at least to its present value.
func growth(before, after Counts, file string) uint64 {
	if after[file] < before[file] {
		return after[file]
	}
	return after[file] - before[file]
}

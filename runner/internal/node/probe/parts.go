package probe

import (
	"io/fs"
	"maps"

	"muster/runner/internal/node/sysfs"
	"muster/schemas"
)

// Parts tell whether hardware or firmware was changed. They hold only what any user can read, and read cheaply.
type Parts struct {
	Product, Board, BIOS string
	KernelCmdline        string
	// GUIDs has that of each RDMA device, by name.
	GUIDs map[string]string `json:",omitempty"`
	GPUs  []GPUPart         `json:",omitempty"`
}

// A GPUPart is a GPU's identity and firmware.
type GPUPart struct {
	BusID, Serial, UUID, VBIOS string
	Firmware                   map[string]string `json:",omitempty"`
}

// readParts leaves out the GPUs, which only a child process may ask.
func readParts(root fs.FS) Parts {
	dmi := sysfs.Root(root).Sub("sys/class/dmi/id")
	parts := Parts{
		Product: dmi.Text("product_name"), Board: dmi.Text("board_name"), BIOS: dmi.Text("bios_version"),
		KernelCmdline: schemas.TuningWords(readText(root, "proc/cmdline")), GUIDs: map[string]string{},
	}
	for _, device := range sysfs.Root(root).Glob(rdmaClass + "/*") {
		parts.GUIDs[device.Name()] = device.Text("node_guid")
	}
	return parts
}

// A GPUReading is the counters of one GPU at one time.
type GPUReading struct {
	BusID, Serial string
	Counters      schemas.GPUCounters `json:",omitempty"`
	// Lost says why a GPU that had answered before no longer does.
	Lost string `json:",omitempty"`
}

// GPUHealth is what has happened to a node's GPUs since the last look.
type GPUHealth struct {
	// Problem says why no GPU could be read.
	Problem string `json:",omitempty"`
	// Watched has the bus ids of the GPUs whose counters were compared.
	Watched []string `json:",omitempty"`
	// Changed has the GPUs of which there is something to tell.
	Changed []GPUChange `json:",omitempty"`
}

// A GPUChange has a GPU's reading now, and its counters before.
type GPUChange struct {
	GPUReading
	Before schemas.GPUCounters
}

// CompareGPUs works out what happened between two readings.
func CompareGPUs(before, after []GPUReading) GPUHealth {
	now := map[string]GPUReading{}
	for _, reading := range after {
		now[reading.BusID] = reading
	}
	var health GPUHealth
	for _, earlier := range before {
		reading, present := now[earlier.BusID]
		if !present {
			reading = GPUReading{BusID: earlier.BusID, Serial: earlier.Serial, Lost: "its driver no longer offers it"}
		}
		if len(earlier.Counters) > 0 {
			health.Watched = append(health.Watched, earlier.BusID)
		}
		if reading.Lost != "" || !maps.Equal(earlier.Counters, reading.Counters) {
			health.Changed = append(health.Changed, GPUChange{reading, earlier.Counters})
		}
	}
	return health
}

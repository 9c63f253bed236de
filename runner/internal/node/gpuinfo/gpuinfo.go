// Package gpuinfo reads a GPU's identity, sensors and error counters: from sysfs
// on AMD, and through NVML on NVIDIA. It changes no setting.
//
// It loads a native library, and a read from a hung GPU may never return. So it
// is for a rank or a child process, and never for the worker itself.
package gpuinfo

import (
	"io/fs"
	"os"
	"strings"

	"muster/schemas"
)

// A Device is one physical GPU. Its methods may be called from any thread, but only one at a time.
type Device interface {
	// Identity is cheap, and the same for every user.
	Identity() Identity
	// Sensors is cheap enough to call several times a second.
	Sensors() Sensors
	// Counters leaves out those that the GPU does not show. The error says that the GPU no longer answers.
	Counters() (schemas.GPUCounters, error)
	// describe fills in the settings and the state that only an audit reads.
	describe(*schemas.AuditedGPU)
}

// Identity says which GPU this is, and what firmware it has. A field is empty if the GPU does not show it.
type Identity struct {
	Model, PartNumber, Serial, UUID, VBIOS string
	// Firmware has the versions of the other firmware, by component.
	Firmware map[string]string
}

// Sensors is one reading. A figure is 0 if the GPU does not show it.
type Sensors struct {
	// TemperatureC is that of the hottest spot on AMD, and that of the die on NVIDIA.
	TemperatureC, MemoryTemperatureC float64
	PowerW, PowerLimitW              float64
	// ClockMHz is that of the shaders.
	ClockMHz, MemoryClockMHz float64
	// Throttle holds for this moment on NVIDIA. On AMD it covers the time since
	// the reading before, so that the first reading does not know it.
	Throttle      Throttle
	ThrottleKnown bool
}

// Throttle is a set of reasons for which a GPU holds its clocks down. Being idle is not among them.
type Throttle uint8

// The reasons.
const (
	// ThrottlePowerCap is normal under load.
	ThrottlePowerCap Throttle = 1 << iota
	// ThrottleThermal says that the die, the memory or a voltage regulator is too hot.
	ThrottleThermal
	// ThrottleHardware is an emergency slowdown: NVIDIA's hardware slowdown, or AMD's PROCHOT.
	ThrottleHardware
	// ThrottlePowerBrake says that the power supply has asked for less load.
	ThrottlePowerBrake
)

// Abnormal leaves out the reason that a healthy GPU has under load.
func (t Throttle) Abnormal() Throttle { return t &^ ThrottlePowerCap }

// Names lists the reasons.
func (t Throttle) Names() []string {
	var names []string
	for bit, name := range []string{"power_cap", "thermal", "hardware_slowdown", "power_brake"} {
		if t&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (t Throttle) String() string {
	if t == 0 {
		return "none"
	}
	return strings.Join(t.Names(), " ")
}

// Open finds a GPU of this machine by its bus id, such as "0000:1b:00.0".
// For a partition of an AMD GPU, it returns the whole GPU.
func Open(busID string) (Device, error) { return NewSystem(os.DirFS("/")).Open(busID) }

// A System is the GPUs of one node.
type System struct {
	root fs.FS
	// nvml loads the library when it is first needed.
	nvml func() (*nvml, error)
}

// NewSystem returns the GPUs of the node whose root directory is given.
func NewSystem(root fs.FS) *System { return &System{root: root, nvml: loadNVML()} }

// Open is like the function [Open].
func (s *System) Open(busID string) (Device, error) {
	busID = normalBusID(busID)
	slot, _, _ := strings.Cut(busID, ".")
	for _, name := range []string{busID, slot + ".0"} {
		if dir := s.pciDevice(name); driverOf(dir) == amdDriver {
			return newAMDDevice(dir), nil
		}
	}
	library, err := s.nvml()
	if err != nil {
		return nil, err
	}
	return library.open(busID)
}

// normalBusID spells a bus id as sysfs does. NVML has eight digits for the domain, and capitals.
func normalBusID(busID string) string {
	const sysfsLength = len("0000:00:00.0")
	for len(busID) > sysfsLength && busID[0] == '0' {
		busID = busID[1:]
	}
	return strings.ToLower(busID)
}

// setCounter leaves out a counter that was not read.
func setCounter(counters schemas.GPUCounters, name schemas.GPUCounter, value *uint64) {
	if value != nil {
		counters[name] += *value
	}
}

// scaled is 0 for a figure that was not read.
func scaled(value *uint64, divisor float64) float64 {
	if value == nil {
		return 0
	}
	return float64(*value) / divisor
}

package gpuinfo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"muster/runner/internal/node/sysfs"
	"muster/schemas"
)

const (
	amdVendor    = "0x1002"
	amdDriver    = "amdgpu"
	nvidiaVendor = "0x10de"
	nvidiaDriver = "nvidia"
)

// A GPU is one that the bus or the driver shows. Exactly one of Device, Fault and Unread is set.
type GPU struct {
	BusID  string
	Device Device
	// Fault says why the GPU cannot be used.
	Fault string
	// Unread says why it cannot be read from here, which is no fault of the GPU.
	Unread string
}

func (s *System) pciDevice(busID string) sysfs.Dir { return sysfs.PCIDevices(s.root).Sub(busID) }

func driverOf(device sysfs.Dir) string {
	target := device.Link("driver")
	if target == "" {
		return ""
	}
	return path.Base(target)
}

func wantedDriver(device sysfs.Dir) string {
	return map[string]string{amdVendor: amdDriver, nvidiaVendor: nvidiaDriver}[device.Text("vendor")]
}

// onBus lists the GPUs for computing. A VGA controller may only serve the console, so it
// counts only if the vendor's compute driver has taken it, or another of its model.
func onBus(root fs.FS) []sysfs.Dir {
	const vga, display, accelerator = "0x0300", "0x03", "0x1200"
	var candidates []sysfs.Dir
	driven := map[string]bool{}
	for _, device := range sysfs.PCIDevices(root).Glob("*") {
		class := device.Text("class")
		isGPU := strings.HasPrefix(class, display) || strings.HasPrefix(class, accelerator)
		if !isGPU || wantedDriver(device) == "" {
			continue
		}
		candidates = append(candidates, device)
		if driverOf(device) == wantedDriver(device) {
			driven[device.Text("device")] = true
		}
	}
	return slices.DeleteFunc(candidates, func(device sysfs.Dir) bool {
		return strings.HasPrefix(device.Text("class"), vga) && !driven[device.Text("device")]
	})
}

// MayHaveGPUs tells, without asking any driver, whether [System.GPUs] could find one. The worker may call it.
func MayHaveGPUs(root fs.FS, getenv func(string) string) bool {
	return hasNVIDIADriver(root, getenv) || len(onBus(root)) > 0
}

// hasNVIDIADriver also works in a sandbox that has no PCI devices in its sysfs.
func hasNVIDIADriver(root fs.FS, getenv func(string) string) bool {
	return getenv(nvmlVariable) != "" || sysfs.Root(root).Has("dev/nvidiactl")
}

// GPUs lists the GPUs on the bus and those that NVML shows, in the order of their bus ids.
func (s *System) GPUs(getenv func(string) string) []GPU {
	var gpus []GPU
	for _, device := range onBus(s.root) {
		gpus = append(gpus, s.fromBus(device))
	}
	if hasNVIDIADriver(s.root, getenv) {
		gpus = append(gpus, s.onlyInNVML(gpus)...)
	}
	slices.SortFunc(gpus, func(a, b GPU) int { return cmp.Compare(a.BusID, b.BusID) })
	return gpus
}

func (s *System) fromBus(device sysfs.Dir) GPU {
	gpu := GPU{BusID: device.Name()}
	driver := driverOf(device)
	wanted := wantedDriver(device)
	if driver != wanted {
		gpu.Fault = fmt.Sprintf("it is on the bus, but its driver is %s and not %s", cmp.Or(driver, "none"), wanted)
		return gpu
	}
	opened, err := s.Open(gpu.BusID)
	failure, fromNVML := errors.AsType[*nvmlError](err)
	switch {
	case err == nil:
		gpu.Device = opened
	case !fromNVML:
		gpu.Unread = err.Error()
	case !failure.isFault() && s.hidden(gpu.BusID):
		gpu.Unread = "this login may not use it, as in a container or a job that has only some GPUs"
	default:
		gpu.Fault = "it is on the bus, but the driver does not offer it: " + err.Error()
	}
	return gpu
}

// hidden tells a GPU that is kept from this process from one that the driver has failed to start.
func (s *System) hidden(busID string) bool {
	information := sysfs.Root(s.root).Text(path.Join("proc/driver/nvidia/gpus", busID, "information"))
	minor := sysfs.Field(information, "Device Minor")
	if minor == "" {
		return true
	}
	file, err := s.root.Open("dev/nvidia" + minor)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

func (s *System) onlyInNVML(known []GPU) []GPU {
	library, err := s.nvml()
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(library.list(), func(gpu GPU) bool {
		return slices.ContainsFunc(known, func(other GPU) bool { return other.BusID == gpu.BusID })
	})
}

// Versions returns the version of the kernel driver that the GPUs have, and on NVIDIA the newest CUDA that it supports.
func (s *System) Versions(gpus []GPU) (driver, cuda string) {
	for _, gpu := range gpus {
		if device, ok := gpu.Device.(*nvidiaDevice); ok {
			return device.library.versions()
		}
	}
	// The amdgpu that comes with a kernel has no version of its own.
	modules := sysfs.Root(s.root).Sub("sys/module")
	return cmp.Or(modules.Text(amdDriver+"/version"), modules.Text(nvidiaDriver+"/version")), ""
}

// Audit reads all that an audit records of a GPU, except for its path on the bus.
func (g GPU) Audit() schemas.AuditedGPU {
	audited := schemas.AuditedGPU{Fault: g.Fault, Unread: g.Unread}
	audited.BusID = g.BusID
	if g.Device == nil {
		return audited
	}
	identity := g.Device.Identity()
	audited.Model = identity.Model
	audited.PartNumber = identity.PartNumber
	audited.Serial = identity.Serial
	audited.UUID = identity.UUID
	audited.VBIOS = identity.VBIOS
	audited.Firmware = identity.Firmware
	g.Device.describe(&audited)

	sensors := g.Device.Sensors()
	if !sensors.ThrottleKnown {
		// AMD's counters of throttling need two readings.
		time.Sleep(50 * time.Millisecond)
		sensors = g.Device.Sensors()
	}
	audited.TemperatureC = sensors.TemperatureC
	audited.MemoryTemperatureC = sensors.MemoryTemperatureC
	audited.PowerLimitW = sensors.PowerLimitW
	if sensors.ThrottleKnown {
		audited.Throttle = sensors.Throttle.Abnormal().String()
	}

	counters, err := g.Device.Counters()
	audited.Counters = counters
	if err != nil {
		audited.Fault = err.Error()
	}
	return audited
}

package gpuinfo

import (
	"cmp"
	"fmt"
	"maps"
	"unsafe"

	"muster/runner/internal/node/sysfs"
	"muster/schemas"
)

// The ids of fields, from nvml.h.
const (
	fieldLinkFlitCRCTotal     = 38
	fieldLinkDataCRCTotal     = 45
	fieldLinkReplayTotal      = 52
	fieldLinkRecoveryTotal    = 59
	fieldMemoryTemperature    = 82
	fieldLinkCount            = 91
	fieldLinkReplays          = 161
	fieldLinkRecoveries       = 162
	fieldLinkCRC              = 163
	fieldPCIeRecoveries       = 169
	fieldPCIeFatal            = 180
	fieldLinkRecoveriesPassed = 213
	fieldLinkRecoveriesFailed = 214
	fieldRecoveryAction       = 230
)

type nvidiaDevice struct {
	library *nvml
	handle  uintptr
}

func (d *nvidiaDevice) Identity() Identity {
	identity := Identity{
		Model:      d.text("nvmlDeviceGetName"),
		PartNumber: d.text("nvmlDeviceGetBoardPartNumber"),
		Serial:     d.text("nvmlDeviceGetSerial"),
		UUID:       d.text("nvmlDeviceGetUUID"),
		VBIOS:      d.text("nvmlDeviceGetVbiosVersion"),
	}
	var gsp nvmlText
	fill(d, "nvmlDeviceGetGspFirmwareVersion", &gsp)
	identity.Firmware = map[string]string{"inforom": d.text("nvmlDeviceGetInforomImageVersion"), "gsp": gsp.String()}
	maps.DeleteFunc(identity.Firmware, func(_, version string) bool { return version == "" })
	return identity
}

func (d *nvidiaDevice) Sensors() Sensors {
	const dieSensor, shaderClock, memoryClock, milli = 0, 1, 2, 1e3
	sensors := Sensors{
		TemperatureC:       scaled(d.number("nvmlDeviceGetTemperature", dieSensor), 1),
		MemoryTemperatureC: scaled(d.sum(1, fieldMemoryTemperature), 1),
		PowerW:             scaled(d.number("nvmlDeviceGetPowerUsage"), milli),
		PowerLimitW:        scaled(d.number("nvmlDeviceGetEnforcedPowerLimit"), milli),
		ClockMHz:           scaled(d.number("nvmlDeviceGetClockInfo", shaderClock), 1),
		MemoryClockMHz:     scaled(d.number("nvmlDeviceGetClockInfo", memoryClock), 1),
	}
	reasons := d.number("nvmlDeviceGetCurrentClocksEventReasons")
	if reasons == nil {
		reasons = d.number("nvmlDeviceGetCurrentClocksThrottleReasons") // the name before driver 535
	}
	if reasons != nil {
		sensors.Throttle = throttleOf(*reasons)
		sensors.ThrottleKnown = true
	}
	return sensors
}

func throttleOf(reasons uint64) (throttle Throttle) {
	const powerCap, hardware, softwareThermal, hardwareThermal, powerBrake = 0x4, 0x8, 0x20, 0x40, 0x80
	for mask, reason := range map[uint64]Throttle{
		powerCap: ThrottlePowerCap, hardware: ThrottleHardware,
		softwareThermal | hardwareThermal: ThrottleThermal, powerBrake: ThrottlePowerBrake,
	} {
		if reasons&mask != 0 {
			throttle |= reason
		}
	}
	return throttle
}

func (d *nvidiaDevice) Counters() (schemas.GPUCounters, error) {
	const corrected, uncorrected, sinceLoad, lifetime = 0, 1, 0, 1
	var replays uint32
	result := d.library.call("nvmlDeviceGetPcieReplayCounter", d.handle, uintptr(unsafe.Pointer(&replays)))
	if result == nvmlGPULost || result == nvmlResetRequired {
		return nil, fmt.Errorf("it does not answer: %w", d.library.errorOf(result))
	}
	counters := schemas.GPUCounters{}
	if result == nvmlSuccess {
		counters[schemas.PCIeReplays] = uint64(replays)
	}
	setCounter(counters, schemas.PCIeRecoveries, d.sum(1, fieldPCIeRecoveries))
	setCounter(counters, schemas.PCIeFatal, d.sum(1, fieldPCIeFatal))
	setCounter(counters, schemas.ECCCorrected, d.number("nvmlDeviceGetTotalEccErrors", corrected, sinceLoad))
	setCounter(counters, schemas.ECCUncorrected, d.number("nvmlDeviceGetTotalEccErrors", uncorrected, sinceLoad))
	setCounter(counters, schemas.ECCLifetime, d.number("nvmlDeviceGetTotalEccErrors", uncorrected, lifetime))
	if !d.readRemappedRows(counters) {
		d.readRetiredPages(counters)
	}
	d.readLinks(counters)
	return counters, nil
}

// readRemappedRows reports false for a GPU before Ampere.
func (d *nvidiaDevice) readRemappedRows(counters schemas.GPUCounters) bool {
	var corrected, uncorrected, pending, failed uint32
	result := d.library.call("nvmlDeviceGetRemappedRows", d.handle,
		uintptr(unsafe.Pointer(&corrected)), uintptr(unsafe.Pointer(&uncorrected)),
		uintptr(unsafe.Pointer(&pending)), uintptr(unsafe.Pointer(&failed)))
	if result != nvmlSuccess {
		return false
	}
	counters[schemas.MemoryRepairs] = uint64(corrected) + uint64(uncorrected)
	counters[schemas.RepairsPending] = uint64(pending)
	counters[schemas.RepairsFailed] = uint64(failed)
	return true
}

func (d *nvidiaDevice) readRetiredPages(counters schemas.GPUCounters) {
	const singleBit, doubleBit = 0, 1
	for _, cause := range []uintptr{singleBit, doubleBit} {
		var count uint32
		result := d.library.call("nvmlDeviceGetRetiredPages", d.handle, cause, uintptr(unsafe.Pointer(&count)), 0)
		if result == nvmlSuccess || result == nvmlInsufficientSize {
			counters[schemas.MemoryRepairs] += uint64(count)
		}
	}
	setCounter(counters, schemas.RepairsPending, d.number("nvmlDeviceGetRetiredPagesPendingStatus"))
}

// readLinks tries the fields of each generation of NVLink, since a GPU has only those of its own.
func (d *nvidiaDevice) readLinks(counters schemas.GPUCounters) {
	const maxLinks = 64
	count := d.sum(1, fieldLinkCount)
	if count == nil {
		return
	}
	links := int(min(*count, maxLinks))
	var up *uint64
	for link := range uintptr(links) {
		up = sysfs.Add(up, d.number("nvmlDeviceGetNvLinkState", link))
	}
	counters[schemas.LinksUp] = *cmp.Or(up, new(uint64))
	if counters[schemas.LinksUp] == 0 {
		return
	}

	corrected := d.sum(links, fieldLinkReplays, fieldLinkCRC)
	recoveries := d.sum(links, fieldLinkRecoveries)
	if corrected == nil {
		corrected = d.sum(1, fieldLinkFlitCRCTotal, fieldLinkDataCRCTotal, fieldLinkReplayTotal)
		recoveries = cmp.Or(d.sum(1, fieldLinkRecoveryTotal), d.sum(links, fieldLinkRecoveriesPassed))
		setCounter(counters, schemas.LinkUncorrected, d.sum(links, fieldLinkRecoveriesFailed))
	}
	setCounter(counters, schemas.LinkCorrected, corrected)
	setCounter(counters, schemas.LinkRecoveries, recoveries)
}

func (d *nvidiaDevice) describe(gpu *schemas.AuditedGPU) {
	const milli = 1e3
	var memory struct{ total, _, _ uint64 }
	fill(d, "nvmlDeviceGetMemoryInfo", &memory)
	gpu.MemoryBytes = schemas.Size(memory.total)
	gpu.Module = d.number("nvmlDeviceGetModuleId")
	gpu.DefaultPowerLimitW = scaled(d.number("nvmlDeviceGetPowerManagementDefaultLimit"), milli)
	gpu.ECC = d.mode("nvmlDeviceGetEccMode")
	if persistence := d.number("nvmlDeviceGetPersistenceMode"); persistence != nil {
		gpu.Persistence = new(*persistence != 0)
	}
	gpu.Partition = "none"
	if mig := d.mode("nvmlDeviceGetMigMode"); mig != nil && *mig {
		gpu.Partition = "MIG"
	}
	gpu.Processes = d.processes()
	gpu.Fabric = d.fabric()
	gpu.Alarms = d.alarms()
	d.describeBus(&gpu.PCIDevice)
}

// describeBus gives NVML's view of the GPU's own link, which serves where sysfs does not show the path.
func (d *nvidiaDevice) describeBus(device *schemas.PCIDevice) {
	speed := func(name string) float64 {
		speeds := []float64{0, 2.5, 5, 8, 16, 32, 64, 128}
		generation := int(scaled(d.number(name), 1))
		if generation >= len(speeds) {
			return 0
		}
		return speeds[generation]
	}
	// Both maximums are those that the GPU and the system allow together.
	link := schemas.PCIeLink{
		Width:       int(scaled(d.number("nvmlDeviceGetCurrPcieLinkWidth"), 1)),
		MaxWidth:    int(scaled(d.number("nvmlDeviceGetMaxPcieLinkWidth"), 1)),
		SpeedGTs:    speed("nvmlDeviceGetCurrPcieLinkGeneration"),
		MaxSpeedGTs: speed("nvmlDeviceGetMaxPcieLinkGeneration"),
	}
	if link.Width > 0 {
		device.Links = []schemas.PCIeLink{link}
	}
}

// processes asks with no room for the list, and so gets only its length.
func (d *nvidiaDevice) processes() *uint64 {
	var count uint32
	result := d.library.call("nvmlDeviceGetComputeRunningProcesses_v3", d.handle, uintptr(unsafe.Pointer(&count)), 0)
	if result != nvmlSuccess && result != nvmlInsufficientSize {
		return nil
	}
	// That length may include spare room, so the list is read after all.
	const infoWords = 3
	list := make([]uint64, infoWords*(count+1))
	result = d.library.call("nvmlDeviceGetComputeRunningProcesses_v3", d.handle, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&list[0])))
	if result != nvmlSuccess {
		return nil
	}
	return new(uint64(count))
}

// versioned gives the first field of a structure that NVML has in several versions.
func versioned(size uintptr, version uint32) uint32 { return uint32(size) | version<<24 }

func (d *nvidiaDevice) fabric() string {
	const notSupported, completed = 0, 3
	var info struct {
		version uint32
		_       [16]byte
		status  nvmlResult
		_       uint32
		state   uint8
		_       uint32
	}
	info.version = versioned(unsafe.Sizeof(info), 2)
	switch {
	case !fill(d, "nvmlDeviceGetGpuFabricInfoV", &info) || info.state == notSupported:
		return ""
	case info.state != completed:
		return "waiting"
	case info.status != nvmlSuccess:
		return "failed"
	default:
		return "ready"
	}
}

func (d *nvidiaDevice) alarms() (alarms []string) {
	if d.library.call("nvmlDeviceValidateInforom", d.handle) == nvmlCorruptInfoROM {
		alarms = append(alarms, "its InfoROM is corrupt")
	}
	var sram struct {
		version  uint32
		_        [11]uint64
		exceeded uint32
	}
	sram.version = versioned(unsafe.Sizeof(sram), 1)
	if fill(d, "nvmlDeviceGetSramEccErrorStatus", &sram) && sram.exceeded != 0 {
		alarms = append(alarms, "its SRAM has had more uncorrectable errors than NVIDIA allows")
	}
	const none, reboot = 0, 2
	action := d.sum(1, fieldRecoveryAction)
	switch {
	case action == nil || *action == none:
	case *action == reboot:
		alarms = append(alarms, "the driver asks for a reboot of the node")
	default:
		alarms = append(alarms, fmt.Sprintf("the driver asks for a reset (recovery action %d)", *action))
	}
	return alarms
}

package gpuinfo

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"muster/runner/internal/node/sysfs"
	"muster/schemas"
)

// An amdDevice reads the files that amdgpu keeps in a GPU's PCI directory.
// It never reads xgmi_error, since a read clears that counter.
type amdDevice struct {
	dir, hwmon sysfs.Dir
	// earlier is the table of the last reading of the sensors.
	earlier amdMetrics
}

func newAMDDevice(dir sysfs.Dir) *amdDevice {
	device := &amdDevice{dir: dir, hwmon: dir.Sub("hwmon")}
	if found := dir.Glob("hwmon/hwmon*"); len(found) > 0 {
		device.hwmon = found[0]
	}
	return device
}

func (d *amdDevice) Identity() Identity {
	identity := Identity{
		Model:      cmp.Or(d.dir.Text("product_name"), "AMD "+strings.TrimPrefix(d.dir.Text("device"), "0x")),
		PartNumber: d.dir.Text("product_number"),
		Serial:     d.dir.Text("serial_number"),
		UUID:       d.dir.Text("unique_id"),
		VBIOS:      d.dir.Text("vbios_version"),
		Firmware:   map[string]string{},
	}
	const suffix = "_fw_version"
	for _, file := range d.dir.Glob("fw_version/*" + suffix) {
		component := strings.TrimSuffix(file.Name(), suffix)
		version, err := strconv.ParseUint(file.Text("."), 0, 32)
		// Older kernels have a file with 0 for each component that the chip lacks.
		if err == nil && version != 0 {
			identity.Firmware[component] = amdFirmwareVersion(component, uint32(version))
		}
	}
	return identity
}

// amdFirmwareVersion spells a version as amd-smi does, so that it can be held to AMD's release notes.
func amdFirmwareVersion(component string, version uint32) string {
	parts := []any{byte(version >> 24), byte(version >> 16), byte(version >> 8), byte(version)}
	switch component {
	case "sos", "ta_ras", "ta_xgmi", "vcn":
		return fmt.Sprintf("%02X.%02X.%02X.%02X", parts...)
	case "smc":
		return fmt.Sprintf("%02d.%02d.%02d.%02d", parts...)
	default:
		return fmt.Sprint(version)
	}
}

func (d *amdDevice) metrics() amdMetrics {
	table, _ := d.dir.Bytes("gpu_metrics")
	return parseAMDMetrics(table)
}

func (d *amdDevice) Sensors() Sensors {
	const milli, micro, mega = 1e3, 1e6, 1e6
	sensors := Sensors{
		// MI300 has no edge sensor, and older chips have nothing else.
		TemperatureC:       scaled(cmp.Or(d.hwmon.Number("temp2_input"), d.hwmon.Number("temp1_input")), milli),
		MemoryTemperatureC: scaled(d.hwmon.Number("temp3_input"), milli),
		PowerW:             scaled(cmp.Or(d.hwmon.Number("power1_input"), d.hwmon.Number("power1_average")), micro),
		PowerLimitW:        scaled(d.hwmon.Number("power1_cap"), micro),
		ClockMHz:           scaled(d.hwmon.Number("freq1_input"), mega),
		MemoryClockMHz:     scaled(d.hwmon.Number("freq2_input"), mega),
	}
	now := d.metrics()
	sensors.Throttle, sensors.ThrottleKnown = now.throttleSince(d.earlier)
	d.earlier = now
	return sensors
}

func (d *amdDevice) Counters() (schemas.GPUCounters, error) {
	if driverOf(d.dir) != amdDriver {
		return nil, errors.New("it has left the bus or its driver")
	}
	counters := schemas.GPUCounters{}
	d.readRAS(counters)
	d.readBadPages(counters)

	metrics := d.metrics()
	setCounter(counters, schemas.PCIeReplays, cmp.Or(metrics.first(metricPCIeReplays), d.dir.Number("pcie_replay_count")))
	setCounter(counters, schemas.PCIeRecoveries, metrics.first(metricPCIeRecoveries))
	setCounter(counters, schemas.LinksUp, cmp.Or(metrics.linksUp(), d.linksAtStart()))
	return counters, nil
}

// readRAS sums the errors of all blocks. A block has one of two files, depending on how the driver collects errors.
func (d *amdDevice) readRAS(counters schemas.GPUCounters) {
	blocks := map[string]string{}
	for _, file := range append(d.dir.Glob("ras/*_err_count"), d.dir.Glob("ras/aca_*")...) {
		block := strings.TrimSuffix(strings.TrimPrefix(file.Name(), "aca_"), "_err_count")
		blocks[block] = file.Text(".")
	}
	count := func(block, kind string) *uint64 { return sysfs.ParseNumber(sysfs.Field(blocks[block], kind)) }
	// Without the block of the memory, a sum of 0 would say nothing of ECC.
	hasMemory := count("umc", "ue") != nil
	for block := range blocks {
		switch {
		case block == "xgmi_wafl":
			setCounter(counters, schemas.LinkCorrected, count(block, "ce"))
			setCounter(counters, schemas.LinkUncorrected, count(block, "ue"))
		case hasMemory:
			setCounter(counters, schemas.ECCCorrected, count(block, "ce"))
			setCounter(counters, schemas.ECCUncorrected, count(block, "ue"))
			setCounter(counters, schemas.ECCDeferred, count(block, "de"))
		}
	}
}

// readBadPages counts lines such as "0x00000001 : 0x00001000 : R".
func (d *amdDevice) readBadPages(counters schemas.GPUCounters) {
	pages, err := d.dir.Bytes("ras/gpu_vram_bad_pages")
	if err != nil {
		return
	}
	flagged := func(flag string) uint64 { return uint64(strings.Count(string(pages), " : "+flag+"\n")) }
	counters[schemas.MemoryRepairs] = flagged("R")
	counters[schemas.RepairsPending] = flagged("P")
	counters[schemas.RepairsFailed] = flagged("F")
}

// linksAtStart sums the links to each member of the hive, as the driver found them when it was loaded.
func (d *amdDevice) linksAtStart() (links *uint64) {
	for field := range strings.FieldsSeq(d.dir.Text("xgmi_num_links")) {
		count, err := strconv.ParseUint(field, 16, 8)
		if err == nil {
			links = sysfs.Add(links, &count)
		}
	}
	return links
}

func (d *amdDevice) describe(gpu *schemas.AuditedGPU) {
	const micro = 1e6
	gpu.Module = d.dir.Number("xgmi_physical_id")
	gpu.MemoryBytes = schemas.Size(scaled(d.dir.Number("mem_info_vram_total"), 1))
	gpu.DefaultPowerLimitW = scaled(d.hwmon.Number("power1_cap_default"), micro)
	gpu.Partition = strings.Trim(d.dir.Text("current_compute_partition")+"/"+d.dir.Text("current_memory_partition"), "/")
	gpu.Processes = d.processes()

	// The first bit of the mask is that of the memory controller.
	mask, err := strconv.ParseUint(sysfs.Field(d.dir.Text("ras/features"), "feature mask"), 0, 64)
	if err == nil {
		gpu.ECC = new(mask&1 != 0)
	}
}

// processes counts those that hold memory on the GPU. Every process that has started HIP is listed for all GPUs.
func (d *amdDevice) processes() *uint64 {
	kfd := sysfs.Root(d.dir.Root).Sub("sys/class/kfd/kfd")
	ids := kfdIDs(kfd, d.dir.Name())
	if len(ids) == 0 || !kfd.Has("proc") {
		return nil
	}
	var count uint64
	for _, process := range kfd.Glob("proc/*") {
		var held float64
		for _, id := range ids {
			held += scaled(process.Number("vram_"+id), 1)
		}
		if held > 0 {
			count++
		}
	}
	return &count
}

// kfdIDs lists the ids under which the compute driver knows a GPU: one for each partition.
func kfdIDs(kfd sysfs.Dir, busID string) []string {
	const functionBits, deviceBits = 3, 5
	slot, _, _ := strings.Cut(busID, ".")
	var ids []string
	for _, node := range kfd.Glob("topology/nodes/*") {
		properties := node.Text("properties")
		location := sysfs.ParseNumber(sysfs.Field(properties, "location_id"))
		domain := sysfs.ParseNumber(sysfs.Field(properties, "domain"))
		if location == nil || domain == nil || sysfs.Field(properties, "simd_count") == "0" {
			continue
		}
		// The function number holds the number of the partition.
		device := *location >> functionBits
		if fmt.Sprintf("%04x:%02x:%02x", *domain, device>>deviceBits, device%(1<<deviceBits)) == slot {
			ids = append(ids, node.Text("gpu_id"))
		}
	}
	return ids
}

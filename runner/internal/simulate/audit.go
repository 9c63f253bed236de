package simulate

import (
	"cmp"
	"fmt"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload/audit"
	"muster/runner/internal/wire"
	"muster/schemas"
)

func runAudit(t task[audit.Request, wire.None]) []audit.Result {
	return []audit.Result{{Audit: t.hardware()}}
}

// hardware describes a healthy MI300X node. Whatever differs between the parts of a real one does so here too.
func (w *worker) hardware() schemas.Audit {
	node := schemas.Audit{Host: schemas.AuditedHost{
		Vendor: "Simulated Systems", Product: "GPU-8125GS-TNMR2", Board: "H13DSG-OM", BIOS: "3.2", BIOSDate: "12/18/2024",
		Serial: fmt.Sprintf("S%014d", w.number), BoardSerial: fmt.Sprintf("B%011d", w.number),
		OS: "Ubuntu 24.04.1 LTS", Kernel: cmp.Or(w.Kernel, "6.8.0-100-generic"),
		KernelCmdline: fmt.Sprintf("BOOT_IMAGE=/boot/vmlinuz-6.8.0-100-generic root=UUID=%036d ro iommu=pt pci=realloc=off,bfsort", w.number),
		CPUModel:      "AMD EPYC 9654 96-Core Processor", Microcode: "0xa101148", CPUs: 192, CPUGovernor: "performance",
		MemoryBytes: 2<<40 - 30<<30 + schemas.Size(w.number)<<12, ECCCorrected: new(uint64), ECCUncorrected: new(uint64),
		NUMANodes: 2, NUMABalancing: new(false), IOMMU: "passthrough", Driver: "6.16.6", ROCm: "7.1.0", PeerMemory: "amdkfd",
	}}
	for i := range gpusPerNode {
		node.GPUs = append(node.GPUs, w.auditedGPU(i))
		node.NICs = append(node.NICs, schemas.AuditedNIC{
			Name: fmt.Sprint("mlx5_", i), PCIDevice: pciDevice(fmt.Sprintf("0000:%d6:00.0", i), "15b3:1021", i, 2),
			Model: "MT4129", Board: "MT_0000000838", PartNumber: "MCX75310AAS-NEAT", Serial: fmt.Sprintf("MT%08d%02d", w.number, i),
			GUID: fmt.Sprintf("a088:c203:%04x:%04x", w.number, i), Firmware: "28.43.1014", RateGbps: 400, LinkLayer: "Ethernet", MTU: 4096,
		})
	}
	if w.Hardware != nil {
		w.Hardware(&node)
	}
	return node
}

func pciDevice(busID, pciID string, index, links int) schemas.PCIDevice {
	device := schemas.PCIDevice{
		BusID: busID, PCIID: pciID, NUMANode: new(uint64(index / 4)),
		PCIeCorrected: new(uint64(index)), PCIeNonFatal: new(uint64), PCIeFatal: new(uint64), ACS: new(false),
	}
	for range links {
		device.Links = append(device.Links, schemas.PCIeLink{Width: 16, MaxWidth: 16, SpeedGTs: 32, MaxSpeedGTs: 32})
	}
	return device
}

func (w *worker) auditedGPU(index int) schemas.AuditedGPU {
	rank := w.describeGPU(index)
	return schemas.AuditedGPU{
		PCIDevice: pciDevice(rank.BusID, "1002:74a1", index, 3),
		Model:     rank.Model, PartNumber: "102-G30211-00", Serial: fmt.Sprintf("69%08d%02d", w.number, index), UUID: rank.UUID,
		Module: new(uint64(index)), VBIOS: "113-M3000100-102", MemoryBytes: rank.MemoryBytes,
		Firmware: map[string]string{
			"mec": "177", "mec2": "177", "rlc": "65", "sdma": "24", "sdma2": "24", "smc": "00.85.117.00",
			"sos": "00.36.02.56", "ta_ras": "20.00.00.10", "ta_xgmi": "20.00.00.14", "vcn": "09.11.70.09",
		},
		ECC: new(true), Partition: "SPX/NPS1",
		Counters: schemas.GPUCounters{
			schemas.ECCCorrected: 0, schemas.ECCUncorrected: 0, schemas.ECCDeferred: 0, schemas.MemoryRepairs: 0,
			schemas.RepairsPending: 0, schemas.RepairsFailed: 0, schemas.PCIeReplays: 0, schemas.PCIeRecoveries: uint64(index),
			schemas.LinksUp: 7, schemas.LinkCorrected: 0, schemas.LinkUncorrected: 0,
		},
		TemperatureC: float64(38 + index), MemoryTemperatureC: float64(33 + index),
		PowerLimitW: 750, DefaultPowerLimitW: 750, Throttle: "none", Processes: new(uint64),
	}
}

func (w *worker) parts() probe.Parts {
	node := w.hardware()
	parts := probe.Parts{BIOS: node.Host.BIOS, GUIDs: map[string]string{}}
	for _, gpu := range node.GPUs {
		parts.GPUs = append(parts.GPUs, probe.GPUPart{BusID: gpu.BusID, Serial: gpu.Serial, UUID: gpu.UUID, VBIOS: gpu.VBIOS})
	}
	for _, nic := range node.NICs {
		parts.GUIDs[nic.Name] = nic.GUID
	}
	return parts
}

func (w *worker) gpuHealth() probe.GPUHealth {
	var health probe.GPUHealth
	for i := range gpusPerNode {
		health.Watched = append(health.Watched, w.describeGPU(i).BusID)
	}
	return health
}

package schemas

// Audit is what an audit has read on one node. A field is absent if the node does not show it.
type Audit struct {
	Host AuditedHost `json:"host"`
	// The fields that are equal on all GPUs of the node. The entries of "gpus" leave them out.
	EveryGPU AuditedGPU   `json:"every_gpu,omitzero"`
	GPUs     []AuditedGPU `json:"gpus,omitempty"`
	// The fields that are equal on all RDMA devices of the node. The entries of "nics" leave them out.
	EveryNIC AuditedNIC   `json:"every_nic,omitzero"`
	NICs     []AuditedNIC `json:"nics,omitempty"`
}

// AuditedHost is a node's board, firmware, processors and operating system.
type AuditedHost struct {
	Vendor  string `json:"vendor,omitempty"`
	Product string `json:"product,omitempty"`
	Board   string `json:"board,omitempty"`
	// Only root can read the two serial numbers.
	Serial      string `json:"serial,omitempty"`
	BoardSerial string `json:"board_serial,omitempty"`
	BIOS        string `json:"bios,omitempty"`
	BIOSDate    string `json:"bios_date,omitempty"`
	// Whether the node is a virtual machine.
	Virtual bool `json:"virtual,omitempty"`

	OS            string `json:"os,omitempty"`
	Kernel        string `json:"kernel,omitempty"`
	KernelCmdline string `json:"kernel_cmdline,omitempty"`
	CPUModel      string `json:"cpu_model,omitempty"`
	Microcode     string `json:"microcode,omitempty"`
	// The logical processors that are online, whether or not the login may use them.
	CPUs        int    `json:"cpus,omitempty"`
	CPUGovernor string `json:"cpu_governor,omitempty"`
	MemoryBytes Size   `json:"memory_bytes,omitempty"`
	// The errors of host memory since the boot.
	ECCCorrected   *uint64 `json:"ecc_corrected,omitempty"`
	ECCUncorrected *uint64 `json:"ecc_uncorrected,omitempty"`
	NUMANodes      int     `json:"numa_nodes,omitempty"`
	NUMABalancing  *bool   `json:"numa_balancing,omitempty"`
	// "off", "passthrough" or "translated", for the GPUs and NICs; "mixed" if they differ.
	IOMMU string `json:"iommu,omitempty"`

	// The version of the GPUs' kernel driver.
	Driver string `json:"driver,omitempty"`
	ROCm   string `json:"rocm,omitempty"`
	// The newest version of CUDA that the driver supports.
	CUDA string `json:"cuda,omitempty"`
	// The module that lets a NIC reach GPU memory without dma-buf, or "none".
	PeerMemory string `json:"peer_memory,omitempty"`
}

// AuditedGPU is one physical GPU.
type AuditedGPU struct {
	PCIDevice
	// Why the GPU cannot be used, although it is on the bus.
	Fault string `json:"fault,omitempty"`
	// Why the GPU could not be read, where that is no fault of it: a container may hide it.
	Unread string `json:"unread,omitempty"`

	Model      string `json:"model,omitempty"`
	PartNumber string `json:"part_number,omitempty"`
	Serial     string `json:"serial,omitempty"`
	UUID       string `json:"uuid,omitempty"`
	// The GPU's position on its baseboard.
	Module *uint64 `json:"module,omitempty"`
	VBIOS  string  `json:"vbios,omitempty"`
	// The versions of its other firmware, by component.
	Firmware    map[string]string `json:"firmware,omitempty"`
	MemoryBytes Size              `json:"memory_bytes,omitempty"`

	ECC         *bool `json:"ecc,omitempty"`
	Persistence *bool `json:"persistence,omitempty"`
	// AMD's compute and memory partition, as "SPX/NPS1". For NVIDIA, "MIG" or "none".
	Partition string      `json:"partition,omitempty"`
	Counters  GPUCounters `json:"counters,omitempty"`
	// What the driver says that the GPU needs, such as a reset.
	Alarms []string `json:"alarms,omitempty"`
	// The state of its registration with an NVLink fabric: "ready", "waiting" or "failed".
	Fabric string `json:"fabric,omitempty"`

	TemperatureC       float64 `json:"temperature_c,omitempty"`
	MemoryTemperatureC float64 `json:"memory_temperature_c,omitempty"`
	PowerLimitW        float64 `json:"power_limit_w,omitempty"`
	DefaultPowerLimitW float64 `json:"default_power_limit_w,omitempty"`
	// Why its clocks were held down, or "none".
	Throttle string `json:"throttle,omitempty"`
	// The processes that use the GPU.
	Processes *uint64 `json:"processes,omitempty"`
}

// Usable reports whether the GPU's driver has answered for it.
func (g AuditedGPU) Usable() bool { return g.Fault == "" && g.Unread == "" }

// AuditedNIC is one RDMA device.
type AuditedNIC struct {
	Name string `json:"name,omitempty"`
	PCIDevice
	// Whether none of its ports is active, or NCCL_IB_HCA leaves it out. Such a device is listed, but not judged.
	Unused bool   `json:"unused,omitempty"`
	Model  string `json:"model,omitempty"`
	Board  string `json:"board,omitempty"`
	// Only root can read the part number and the serial number.
	PartNumber string `json:"part_number,omitempty"`
	Serial     string `json:"serial,omitempty"`
	GUID       string `json:"guid,omitempty"`
	Firmware   string `json:"firmware,omitempty"`
	// These three are those of its slowest active port.
	RateGbps  float64 `json:"rate_gbps,omitempty"`
	LinkLayer string  `json:"link_layer,omitempty"`
	MTU       int     `json:"mtu,omitempty"`
}

// PCIDevice is a device's place on the bus, and the state of the path from the root complex to it.
type PCIDevice struct {
	BusID string `json:"bus_id,omitempty"`
	// The ids of the vendor and of the device, as "10de:2330".
	PCIID    string  `json:"pci_id,omitempty"`
	NUMANode *uint64 `json:"numa_node,omitempty"`
	// The links of the path, from the root complex down.
	Links []PCIeLink `json:"links,omitempty"`
	// The errors that the device and the bridges of its path have reported since the boot.
	PCIeCorrected *uint64 `json:"pcie_corrected,omitempty"`
	PCIeNonFatal  *uint64 `json:"pcie_non_fatal,omitempty"`
	PCIeFatal     *uint64 `json:"pcie_fatal,omitempty"`
	// Whether a switch on the path sends traffic between devices up to the root complex. Only root can read it.
	ACS *bool `json:"acs,omitempty"`
}

// PCIeLink is a link between a port and the device below it.
type PCIeLink struct {
	// The lanes and the speed in GT/s that the link has now.
	Width    int     `json:"width,omitempty"`
	SpeedGTs float64 `json:"speed_gts,omitempty"`
	// The most that both of its ends allow.
	MaxWidth    int     `json:"max_width,omitempty"`
	MaxSpeedGTs float64 `json:"max_speed_gts,omitempty"`
}

// GPUCounters has the counters that a GPU shows.
type GPUCounters map[GPUCounter]uint64

// GPUCounter names a counter of a GPU. "Link" means XGMI or NVLink.
type GPUCounter string

// The counters. They count from the loading of the driver, unless their comment says otherwise.
const (
	ECCCorrected   GPUCounter = "ecc_corrected"
	ECCUncorrected GPUCounter = "ecc_uncorrected"
	// ECCDeferred counts uncorrectable errors in data that nothing has used.
	ECCDeferred GPUCounter = "ecc_deferred"
	// ECCLifetime counts the uncorrectable errors of the GPU's whole life.
	ECCLifetime GPUCounter = "ecc_uncorrected_lifetime"
	// MemoryRepairs counts the remapped rows or retired pages of the GPU's whole life.
	MemoryRepairs GPUCounter = "memory_repairs"
	// RepairsPending and RepairsFailed are above 0 while a repair waits for a reset, or after one has failed.
	RepairsPending GPUCounter = "repairs_pending"
	RepairsFailed  GPUCounter = "repairs_failed"
	PCIeReplays    GPUCounter = "pcie_replays"
	// PCIeRecoveries also grows whenever a healthy link changes its speed.
	PCIeRecoveries GPUCounter = "pcie_recoveries"
	PCIeFatal      GPUCounter = "pcie_fatal"
	// LinksUp is the number of links that are up now.
	LinksUp GPUCounter = "links_up"
	// LinkCorrected counts replays and CRC errors, and LinkRecoveries the times that a link was trained again.
	LinkCorrected   GPUCounter = "link_corrected"
	LinkRecoveries  GPUCounter = "link_recoveries"
	LinkUncorrected GPUCounter = "link_uncorrected"
)

// Checks of an audit, beside [CheckGPUs]. A config cannot ignore the last.
const (
	CheckGPUECC     CheckName = "gpu_ecc"
	CheckGPULinks   CheckName = "gpu_links"
	CheckGPUState   CheckName = "gpu_state"
	CheckPCIeLinks  CheckName = "pcie_links"
	CheckPCIeErrors CheckName = "pcie_errors"
	CheckACS        CheckName = "acs"
	CheckHostECC    CheckName = "host_ecc"
	CheckMajority   CheckName = "majority"
	CheckExpect     CheckName = "expect"
)

// CheckGPUCounters compares the GPUs' error counters before and after some work.
const CheckGPUCounters CheckName = "gpu_counters"

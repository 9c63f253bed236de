package netplugin

import (
	"bytes"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

// The bits of ptrSupport, of which the first two are also regMr's types.
const (
	pointerHost = 1 << iota
	pointerGPU
	pointerDMABuf
)

// The structure that getProperties fills, in the parts that its versions are made of.
type (
	identity struct {
		name, pciPath           *byte
		guid                    uint64
		ptrSupport, regIsGlobal int32
	}
	port struct {
		speed, port                                         int32
		latency                                             float32
		maxComms, maxRecvs, netDeviceType, netDeviceVersion int32
	}
	propertiesV8 struct {
		identity
		port
	}
	// propertiesV9 is also that of version 10. Later ones add fields at the end, and version 12 has 8 members.
	propertiesV9[Members [4]int32 | [8]int32] struct {
		identity
		forceFlush int32
		port
		count                     int32
		members                   Members
		maxP2pBytes, maxCollBytes uint64
	}
)

var propertiesBytes = map[int]int{8: 64, 9: 104, 10: 104, 11: 112, 12: 128}

// fence fills the memory behind a structure, to show a write beyond its end.
const fence = 0xa5

func setFence(memory []byte, end int) {
	clear(memory[:end])
	for i := end; i < len(memory); i++ {
		memory[i] = fence
	}
}

func fenceHolds(memory []byte, end int) bool {
	return bytes.Count(memory[end:], []byte{fence}) == len(memory)-end
}

func (p *Plugin) maxMembers() int {
	if p.Version >= 12 {
		return 8
	}
	return 4
}

// Devices counts the plugin's devices.
func (c *Caller) Devices() (int, error) {
	c.args.number = 0
	err := c.call(fnDevices, address(&c.args.number))
	return int(c.args.number), err
}

// Properties describes a device, and lists what in that account would mislead the library.
func (c *Caller) Properties(index int) (device schemas.PluginDevice, flaws []string, err error) {
	raw, end := c.args.properties[:], propertiesBytes[c.Version]
	setFence(raw, end)
	if err := c.call(fnGetProperties, uintptr(index), address(&raw[0])); err != nil {
		return device, nil, err
	}
	flawIf := func(flawed bool, format string, args ...any) {
		if flawed {
			flaws = append(flaws, fmt.Sprintf("device %d: ", index)+fmt.Sprintf(format, args...))
		}
	}
	flawIf(!fenceHolds(raw, end), "getProperties writes beyond the %d bytes of version %d", end, c.Version)

	old := *(*propertiesV8)(unsafe.Pointer(&raw[0]))
	if c.Version >= 9 {
		short, long := (*propertiesV9[[4]int32])(unsafe.Pointer(&raw[0])), (*propertiesV9[[8]int32])(unsafe.Pointer(&raw[0]))
		maxBytes := short.maxP2pBytes
		if c.Version >= 12 {
			maxBytes = long.maxP2pBytes
		}
		old.port = long.port
		device.ForceFlush = long.forceFlush != 0
		device.MaxBytes = schemas.Size(min(maxBytes, 1<<40))
		flawIf(maxBytes == 0, "maxP2pBytes is 0")
		flawIf(long.count < 0 || int(long.count) > c.maxMembers(), "vProps.ndevs is %d, and has room for %d", long.count, c.maxMembers())
		for _, member := range long.members[:min(max(0, int(long.count)), c.maxMembers())] {
			device.Members = append(device.Members, int(member))
		}
	}
	device.Index = index
	device.Name = unix.BytePtrToString(old.name)
	device.PCIPath = unix.BytePtrToString(old.pciPath)
	device.SpeedMbps = int(old.speed)
	device.MaxComms = int(old.maxComms)
	device.MaxRecvs = int(old.maxRecvs)
	device.Offload = old.netDeviceType != 0
	device.HostMemory = old.ptrSupport&pointerHost != 0
	device.GPUMemory = old.ptrSupport&pointerGPU != 0
	device.DMABuf = old.ptrSupport&pointerDMABuf != 0

	flawIf(device.Name == "", "it has no name")
	flawIf(!device.HostMemory, "ptrSupport lacks NCCL_PTR_HOST")
	flawIf(device.DMABuf && c.table[fnRegMrDmaBuf] == 0, "ptrSupport has NCCL_PTR_DMABUF, but there is no regMrDmaBuf")
	flawIf((device.GPUMemory || device.ForceFlush) && c.table[fnIflush] == 0, "its receives need a flush, but there is no iflush")
	// A speed of 0 or less is none: the library takes it for 10 Gbit/s.
	flawIf(device.MaxComms <= 0, "maxComms is %d", device.MaxComms)
	flawIf(device.MaxRecvs <= 0, "maxRecvs is %d", device.MaxRecvs)
	return device, flaws, nil
}

// Flaws lists the functions that the library would call but the table lacks, and the misuse of the logger so far.
func (p *Plugin) Flaws() (flaws []string) {
	if p.Name == "" {
		flaws = append(flaws, "the plugin has no name")
	}
	optional := []function{fnRegMrDmaBuf, fnIflush, fnGetDeviceMr, fnIrecvConsumed, fnMakeVDevice}
	for f := fnInit; f <= lastFunction(p.Version); f++ {
		if p.table[f] == 0 && !slices.Contains(optional, f) {
			flaws = append(flaws, missingFunctionError(f).Error())
		}
	}
	return append(flaws, logged.flaws()...)
}

// Fuse makes a device of physical ones, and returns its index.
func (c *Caller) Fuse(members []int) (int, error) {
	if len(members) > c.maxMembers() {
		return 0, fmt.Errorf("version %d fuses at most %d devices; list fewer under plugin.fuse", c.Version, c.maxMembers())
	}
	c.args.number, c.args.members[0] = -1, int32(len(members))
	for i, member := range members {
		c.args.members[1+i] = int32(member)
	}
	err := c.call(fnMakeVDevice, address(&c.args.number), address(&c.args.members))
	return int(c.args.number), err
}

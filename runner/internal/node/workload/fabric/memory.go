package fabric

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"os"
	"slices"
	"syscall"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/verbs"
	"muster/runner/internal/node/workload"
	"muster/schemas"
)

// ringBytes is about how much memory a test's messages cycle through. More would check
// more of them, but would measure the host's memory where perftest stays in its caches.
const ringBytes = 2 << 20

// areaBytes is enough for every test. It is a multiple of a GPU's page, as dma-buf demands.
func areaBytes(setup Setup) int {
	rings := (int(setup.Size)*setup.QueuePairs + ringBytes - 1) / ringBytes
	return 2 * rings * ringBytes
}

// A layout places a test's messages in an area: first all that the port offers, and then
// all that arrives. Each queue pair has some slots in both parts, which it uses in turn.
type layout struct{ size, slots, pairs int }

func layoutOf(test Test) layout {
	l := layout{size: int(test.Size), pairs: test.QueuePairs, slots: leastWindow}
	if test.Duration > 0 {
		// A power of two divides the rings of requests, so that each request always has the same slot.
		fitting := min(max(ringBytes/(l.size*l.pairs), 1), sendDepth)
		l.slots = 1 << (bits.Len(uint(fitting)) - 1)
	}
	return l
}

func (l layout) partBytes() int { return l.size * l.slots * l.pairs }

// source and target give the offsets of a queue pair's message.
func (l layout) source(pair, message int) int { return (pair*l.slots + message%l.slots) * l.size }
func (l layout) target(pair, message int) int { return l.partBytes() + l.source(pair, message) }

// An area is registered memory.
type area struct {
	address uintptr
	keys    verbs.Keys
	// host is the memory itself, or for a GPU's the place through which it is copied.
	host   []byte
	stream *gpu.Stream
}

// wordAt is the data at an offset. Each test has a new seed, so nothing that an earlier one left can pass.
func wordAt(seed uint64, offset int) uint64 {
	word := (seed + uint64(offset)) * 0x9e3779b97f4a7c15
	return word ^ word>>29
}

// offer fills the first bytes of the area.
func (a *area) offer(seed uint64, bytes int) error {
	for offset := 0; offset < bytes; offset += 8 {
		binary.LittleEndian.PutUint64(a.host[offset:], wordAt(seed, offset))
	}
	if a.stream == nil {
		return nil
	}
	if err := a.stream.Upload(a.address, a.host[:bytes]); err != nil {
		return err
	}
	return a.stream.Wait()
}

var errWrongData = errors.New("wrong data arrived")

// compare holds the bytes at target against those that a peer with this seed offers at source.
func (a *area) compare(target, bytes int, seed uint64, source int) error {
	arrived := a.host[target : target+bytes]
	if a.stream != nil {
		if err := a.stream.Download(arrived, a.address+uintptr(target)); err != nil {
			return err
		}
		if err := a.stream.Wait(); err != nil {
			return err
		}
	}
	for offset := 0; offset < bytes; offset += 8 {
		found, expected := binary.LittleEndian.Uint64(arrived[offset:]), wordAt(seed, source+offset)
		if found != expected {
			return fmt.Errorf("%w: %#016x in place of %#016x at byte %d", errWrongData, found, expected, source+offset)
		}
	}
	return nil
}

const noGPU = -1

// nearestGPUs gives each port the ordinal of a GPU.
func nearestGPUs(first *gpu.Device, ports ByRail[Port]) (ByRail[int], error) {
	if first == nil {
		return nil, errors.New("the rank has no GPU")
	}
	busIDs := make([]string, first.Count)
	for ordinal := range busIDs {
		var err error
		busIDs[ordinal], err = first.BusID(ordinal)
		if err != nil {
			return nil, err
		}
	}
	return assignGPUs(probe.ReadPCIPaths(os.DirFS("/")), busIDs, ports), nil
}

// assignGPUs takes the GPU that shares most of its PCI path with the port. Of equally near ones it takes the least used.
func assignGPUs(paths probe.PCIPaths, busIDs []string, ports ByRail[Port]) ByRail[int] {
	assigned := ByRail[int]{}
	users := make([]int, len(busIDs))
	for _, rail := range slices.Sorted(maps.Keys(ports)) {
		nearness := func(ordinal int) int { return paths.Shared(busIDs[ordinal], ports[rail].Device) }
		best := 0
		for ordinal := range busIDs {
			if nearness(ordinal) > nearness(best) || nearness(ordinal) == nearness(best) && users[ordinal] < users[best] {
				best = ordinal
			}
		}
		assigned[rail] = best
		users[best]++
	}
	return assigned
}

// addGPUMemory notes in opened which GPU it has taken, and how.
func (p *port) addGPUMemory(r *workload.Rank, ordinal int, setup Setup, opened *OpenPort) error {
	device, err := r.GPU.Select(ordinal)
	if err != nil {
		return err
	}
	opened.GPU = device.Info.BusID
	bytes := areaBytes(setup)
	a := &area{}
	if a.address, err = device.Allocate(int64(bytes)); err != nil {
		return err
	}
	if a.host, err = dl.OffHeap[byte](bytes); err != nil {
		return err
	}
	if a.stream, err = device.NewStream(r.Tracker); err != nil {
		return err
	}
	if opened.Registration, err = p.registerGPUMemory(device, a); err != nil {
		return err
	}
	p.areas[schemas.GPUMemory] = a
	return nil
}

// registerGPUMemory tries dma-buf and then peer memory, as the collective libraries do.
func (p *port) registerGPUMemory(device *gpu.Device, a *area) (how string, err error) {
	dmaBufErr := errors.New("the GPU's driver does not export one")
	if fd, offset, exported := device.Export(a.address, int64(len(a.host))); exported {
		a.keys, dmaBufErr = p.verbs.RegisterDMABuf(fd, offset, a.address, len(a.host))
		_ = syscall.Close(fd)
	}
	if dmaBufErr == nil {
		return "dma-buf", nil
	}
	a.keys, err = p.verbs.Register(a.address, len(a.host))
	if err == nil {
		return "peer memory", nil
	}
	remedy := device.Vendor.Pick("install an amdgpu driver with peer memory", "load nvidia-peermem")
	return "", fmt.Errorf("as a dma-buf: %w; as peer memory: %w; %s, or use Linux 5.12 or later with drivers that have dma-buf",
		dmaBufErr, err, remedy)
}

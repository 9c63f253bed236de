// Package ccl runs collectives on RCCL with HIP, or on NCCL with the CUDA
// driver. The two libraries share one interface, and so do the two device
// layers but for the names; vendor.go holds all that differs.
package ccl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// Backend implements [backend.Backend].
type Backend struct {
	options backend.Options
	info    backend.Info
	api     *library
	device  *device
	*memory
	// comms has the communicator of all ranks, and then that of a split; calls use the last.
	comms     []*communicator
	registry  *registry // nil unless buffers are registered
	stopwatch stopwatch
}

// Open loads the library and selects this rank's GPU. A non-nil tlsKey turns on
// encryption. The calling goroutine must be locked to its thread for good.
func Open(options backend.Options, tlsKey *string, tracker *rankstate.Tracker) (*Backend, error) {
	var reasons []string
	for _, v := range vendors {
		if options.Backend != schemas.Auto && options.Backend != v.backend {
			continue
		}
		library, device, err := v.load()
		if err != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %v", v.backend, err))
			continue
		}
		device.tracker = tracker
		b := &Backend{options: options, api: library, device: device}
		return b, b.start(v, tlsKey)
	}
	return nil, fmt.Errorf("no usable GPU library. %s. Add its directory to LD_LIBRARY_PATH in the env script, or set `backend: host` to run without GPUs",
		strings.Join(reasons, ". "))
}

func (b *Backend) start(v vendor, tlsKey *string) error {
	library, device := b.api, b.device
	file := describeFile(library.file.path())
	file.Version = library.version()
	b.info = backend.Info{Backend: v.backend, GPUCount: device.count, Software: schemas.Software{
		Library: file, Driver: device.driverVersion(), LibraryConf: readLibraryConf(),
	}}
	b.info.Software.NetPlugin = v.findNetPlugin(file, b.info.Software.LibraryConf)

	if tlsKey != nil {
		if err := library.encrypt(*tlsKey); err != nil {
			return err
		}
	}
	var err error
	if b.options.Register.On() {
		if b.registry, err = newRegistry(library, b.options.Register); err != nil {
			return err
		}
	}
	if b.options.LocalRank >= device.count {
		return nil // the preflight reports it, together with everything else
	}
	if b.info.GPU, err = device.open(b.options.LocalRank); err != nil {
		return err
	}
	b.info.GPU.CPUs = bindNear(b.info.GPU.BusID)
	b.info.Contact, err = b.contact()
	return err
}

// contact returns a new unique id on rank 0, and nothing on the others.
func (b *Backend) contact() ([]byte, error) {
	if b.options.Rank != 0 {
		return nil, nil
	}
	var id uniqueID
	err := b.api.check("ncclGetUniqueId", b.api.getUniqueID(&id))
	return id.bytes[:], err
}

// Info implements [backend.Backend].
func (b *Backend) Info() backend.Info { return b.info }

// Join implements [backend.Backend].
func (b *Backend) Join(rendezvous backend.Rendezvous) (err error) {
	if b.info.GPU == nil {
		return fmt.Errorf("there is no GPU %d; the node has %d", b.options.LocalRank, b.info.GPUCount)
	}
	device := b.device
	// hiprtc takes seconds, which pass while the communicator forms.
	kernel := make(chan kernelImage, 1)
	go func() { kernel <- device.vendor.kernel(device.library, b.info.GPU.Arch) }()
	if err = b.joinAll(rendezvous); err != nil {
		return err
	}
	b.memory, err = newMemory(device, <-kernel)
	return err
}

func (b *Backend) joinAll(rendezvous backend.Rendezvous) error {
	var id uniqueID
	if len(rendezvous.Contacts) != 1 || copy(id.bytes[:], rendezvous.Contacts[0]) != len(id.bytes) {
		return errors.New("rank 0 gave no unique id")
	}
	return b.addCommunicator("ncclCommInitRank", b.options.Ranks, func(comm *uintptr) int32 {
		return b.api.commInitRank(comm, int32(b.options.Ranks), id, int32(b.options.Rank))
	})
}

// Split implements [backend.Backend].
func (b *Backend) Split(group []int) error {
	if b.api.commSplit == nil {
		return fmt.Errorf("split needs ncclCommSplit, which version %s lacks; use 2.18 or later", b.api.version())
	}
	return b.addCommunicator("ncclCommSplit", len(group), func(comm *uintptr) int32 {
		return b.api.commSplit(b.comms[0].comm, int32(group[0]), int32(b.options.Rank), comm, 0)
	})
}

func (b *Backend) addCommunicator(call string, ranks int, create func(comm *uintptr) int32) error {
	b.device.tracker.SetWaiting(true)
	defer b.device.tracker.SetWaiting(false)
	c := &communicator{api: b.api, device: b.device, ranks: ranks}
	if err := b.api.check(call, create(&c.comm)); err != nil {
		return err
	}
	b.comms = append(b.comms, c)
	return c.equip()
}

func (b *Backend) current() *communicator { return b.comms[len(b.comms)-1] }

// Reserve implements [backend.Backend].
func (b *Backend) Reserve(bytes int64) (err error) {
	if b.registry == nil {
		return b.memory.Reserve(bytes)
	}
	b.device.tracker.SetWaiting(true)
	defer b.device.tracker.SetWaiting(false)
	b.arena, err = b.registry.reserve(b.current().comm, bytes)
	return err
}

// Prepare implements [backend.Backend].
func (b *Backend) Prepare(call backend.Call) backend.Launch {
	c := b.current()
	steps := c.plan(call)
	return func(send, recv int64) error {
		return c.launch(steps, b.arena+uintptr(send), b.arena+uintptr(recv))
	}
}

// Mark implements [backend.Backend].
func (b *Backend) Mark() error { return b.device.mark() }

// Wait implements [backend.Backend].
func (b *Backend) Wait() error { return b.device.wait() }

// Close implements [backend.Backend]. Memory goes back when the process ends.
func (b *Backend) Close() error {
	if err := b.registry.release(); err != nil {
		return err
	}
	for _, c := range slices.Backward(b.comms) {
		if err := b.api.check("ncclCommDestroy", b.api.commDestroy(c.comm)); err != nil {
			return err
		}
	}
	return nil
}

// Package ccl runs collectives on RCCL or NCCL. The two libraries share one
// interface; vendor.go holds what differs.
package ccl

import (
	"errors"
	"fmt"
	"slices"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// Backend implements [backend.Backend].
type Backend struct {
	options backend.Options
	info    backend.Info
	tracker *rankstate.Tracker
	api     *library
	runtime *gpu.Runtime
	stream  *gpu.Stream // nil if the node has too few GPUs
	*memory
	// comms has the communicator of all ranks, and then that of a split; calls use the last.
	comms    []*communicator
	registry *registry // nil unless buffers are registered
	// restoreLog is nil unless the start-up log was turned on in this process.
	restoreLog func() error
	// facts are known once the rank has joined.
	facts backend.LibraryFacts
}

// Open loads the library and selects this rank's GPU. A non-nil tlsKey turns on
// encryption. The calling goroutine must be locked to its thread for good.
func Open(options backend.Options, tlsKey *string, tracker *rankstate.Tracker) (*Backend, error) {
	var failures []error
	for _, v := range vendors() {
		if options.Backend != schemas.Auto && options.Backend != v.backend {
			continue
		}
		library, runtime, err := v.load()
		if err != nil {
			failures = append(failures, err)
			continue
		}
		b := &Backend{options: options, tracker: tracker, api: library, runtime: runtime}
		return b, b.start(v, tlsKey)
	}
	return nil, explain(failures)
}

func (b *Backend) start(v vendor, tlsKey *string) error {
	file := dl.Describe(b.api.file.Path())
	file.Version = b.api.version()
	conf := v.readConf("/etc")
	b.info = backend.Info{
		Backend: v.backend, GPUCount: b.runtime.Count, MissingPreloads: dl.MissingPreloads(),
		AlgorithmsRestricted: mayForbidAllReduce(setting("NCCL_ALGO", conf)),
		Software: schemas.Software{
			Library: file, Driver: b.runtime.Version(), LibraryConf: conf, NetPlugin: v.findNetPlugin(file, conf),
		},
	}

	if tlsKey != nil {
		if err := b.api.encrypt(*tlsKey); err != nil {
			return err
		}
	}
	var err error
	if b.options.Register.On() {
		if b.registry, err = newRegistry(b.api, b.options.Register); err != nil {
			return err
		}
	}
	if b.options.LocalRank >= b.runtime.Count {
		return nil // the preflight reports it, together with everything else
	}
	if err := b.beginStartupLog(); err != nil {
		return err
	}
	if err := b.selectGPU(); err != nil {
		return err
	}
	b.info.Contact, err = b.contact()
	return err
}

func (b *Backend) selectGPU() error {
	device, err := b.runtime.Select(b.options.LocalRank)
	if err != nil {
		return err
	}
	b.info.GPU = &device.Info
	b.stream, err = device.NewStream(b.tracker)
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

// Facts implements [backend.Backend].
func (b *Backend) Facts() backend.LibraryFacts { return b.facts }

// Join implements [backend.Backend].
func (b *Backend) Join(rendezvous backend.Rendezvous) (err error) {
	if b.info.GPU == nil {
		return fmt.Errorf("there is no GPU %d; the node has %d", b.options.LocalRank, b.info.GPUCount)
	}
	// hiprtc takes seconds, which pass while the communicator forms.
	kernel := make(chan kernelImage, 1)
	go func() { kernel <- buildKernel(b.stream.Device) }()
	if err = b.joinAll(rendezvous); err != nil {
		return err
	}
	plugin, unknown := b.api.loadedNetPlugin()
	b.facts = backend.LibraryFacts{PluginKnown: unknown == nil, NetPlugin: plugin}
	b.memory, err = newMemory(b.stream, b.tracker, b.allocator(), <-kernel)
	return err
}

func (b *Backend) joinAll(rendezvous backend.Rendezvous) error {
	var id uniqueID
	if len(rendezvous.Contacts) != 1 || copy(id.bytes[:], rendezvous.Contacts[0]) != len(id.bytes) {
		return errors.New("rank 0 gave no unique id")
	}
	return b.addCommunicator("ncclCommInitRank", b.options.Ranks, func(comm *uintptr) int32 {
		return b.api.initRank(comm, b.options.Ranks, id, b.options.Rank, b.runtime.Vendor)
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
	b.tracker.SetWaiting(true)
	defer b.tracker.SetWaiting(false)
	c := &communicator{api: b.api, stream: b.stream, tracker: b.tracker, ranks: ranks}
	if err := b.api.check(call, create(&c.comm)); err != nil {
		return err
	}
	b.comms = append(b.comms, c)
	return c.setUp()
}

func (b *Backend) current() *communicator { return b.comms[len(b.comms)-1] }

// Reserve implements [backend.Backend].
func (b *Backend) Reserve(bytes int64) (err error) {
	if b.registry == nil {
		return b.memory.Reserve(bytes)
	}
	b.tracker.SetWaiting(true)
	defer b.tracker.SetWaiting(false)
	b.arena, err = b.registry.reserve(b.current().comm, bytes)
	return b.explainFullMemory(err, bytes)
}

// allocator is the one that the vendors' tests take their buffers from. It matters
// because a library can skip a copy only for memory from its own allocator.
func (b *Backend) allocator() allocator {
	if b.api.memAlloc != nil && b.api.memFree != nil {
		return b.api
	}
	return b.stream.Device
}

// Prepare implements [backend.Backend].
func (b *Backend) Prepare(call backend.Call) backend.Launch {
	c := b.current()
	steps := c.plan(call)
	return func(calls []backend.Buffers) error { return c.launch(steps, b.arena, calls) }
}

// Mark implements [backend.Backend].
func (b *Backend) Mark() error { return b.stream.Mark() }

// Wait implements [backend.Backend].
func (b *Backend) Wait() error { return b.stream.Wait() }

// Capture implements [backend.Backend].
func (b *Backend) Capture(calls func() error) (backend.Graph, error) { return b.stream.Capture(calls) }

// Stopwatch implements [backend.Backend].
func (b *Backend) Stopwatch(laps int) (backend.Stopwatch, error) { return b.stream.Stopwatch(laps) }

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

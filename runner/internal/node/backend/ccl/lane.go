package ccl

import (
	"errors"
	"fmt"
	"os"
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// A lane is a backend of its own on the same GPU, with its own stream and communicator.
type lane struct{ *Backend }

// NewLane implements [backend.Highway].
func (b *Backend) NewLane() (backend.Lane, error) {
	d := &device{deviceAPI: b.device.deviceAPI, vendor: b.device.vendor, library: b.device.library, tracker: new(rankstate.Tracker)}
	// A rank may have many more lanes than CPUs, which the library's own threads need.
	d.rest = 20 * time.Microsecond
	gpu, err := d.open(b.options.LocalRank)
	if err != nil {
		return nil, err
	}
	bindNear(gpu.BusID)
	return lane{&Backend{options: b.options, api: b.api, device: d}}, nil
}

// Concurrent implements [backend.Highway]. Kernels of two communicators can
// deadlock unless the library orders them, which it does on request from 2.26 on.
func (b *Backend) Concurrent() bool {
	return b.api.versionCode() >= 22600 && os.Getenv("NCCL_LAUNCH_ORDER_IMPLICIT") == "1"
}

// CannotRegister implements [backend.Highway].
func (b *Backend) CannotRegister() error {
	if b.api.file.optional("ncclCommRegister").address == 0 {
		return fmt.Errorf("version %s of the library has no ncclCommRegister", b.api.version())
	}
	return nil
}

func (l lane) Contact() ([]byte, error) { return l.contact() }

func (l lane) Join(rendezvous backend.Rendezvous) error { return l.joinAll(rendezvous) }

func (l lane) Allocate(bytes int, registered bool) (*backend.Buffer, error) {
	// Less would share a page with other allocations, and could not be exported.
	const page = 2 << 20
	d, rounded := l.device, (bytes+page-1)/page*page
	b, err := backend.HostBuffer(bytes)
	if err != nil {
		return nil, err
	}
	freeHost, freeGPU := b.Free, func() error { return d.check("freeing GPU memory", d.free(b.Address)) }
	if registered {
		var r *registry
		if r, err = newRegistry(l.api, schemas.RegisterLocal); err == nil {
			b.Address, err = r.reserve(l.current().comm, int64(rounded))
			freeGPU = r.release
		}
	} else {
		err = d.check(fmt.Sprintf("allocating %v of GPU memory", schemas.Size(rounded)), d.allocate(&b.Address, uintptr(rounded)))
	}
	if err != nil {
		return nil, err
	}

	copied := func(doing string, code int32) error {
		if err := d.check(doing, code); err != nil {
			return err
		}
		return d.wait()
	}
	b.Upload = func(bytes int) error {
		return copied("copying to the GPU", d.upload(b.Address, &b.Bytes[0], uintptr(bytes), d.stream))
	}
	b.Download = func(bytes int) error {
		return copied("copying from the GPU", d.download(&b.Bytes[0], b.Address, uintptr(bytes), d.stream))
	}
	b.Export = func() (int, uint64, bool) { return d.export(b.Address, uintptr(rounded)) }
	b.Free = func() error { return errors.Join(freeGPU(), freeHost()) }
	return b, nil
}

// export makes a dma-buf of GPU memory, as the library does for a NIC that takes one.
func (d *device) export(address, bytes uintptr) (int, uint64, bool) {
	const dmaBuf = 1
	var (
		cuda   func(fd *int32, address, bytes uintptr, kind int32, flags uint64) int32
		hsa    func(address, bytes uintptr, fd *int32, offset *uint64) int32
		fd     int32
		offset uint64
	)
	ok := bind(&cuda, d.library.optional("cuMemGetHandleForAddressRange")) && cuda(&fd, address, bytes, dmaBuf, 0) == 0 ||
		bind(&hsa, d.library.optional("hsa_amd_portable_export_dmabuf")) && hsa(address, bytes, &fd, &offset) == 0
	return int(fd), offset, ok
}

func (l lane) Exchange(out *backend.Buffer, to int, in *backend.Buffer, from, bytes int) error {
	c := l.current()
	return c.launch(c.planGrouped(backend.Call{
		DataType: schemas.Uint8,
		Sends:    []backend.Transfer{{Peer: to, Bytes: int64(bytes)}}, Recvs: []backend.Transfer{{Peer: from, Bytes: int64(bytes)}},
	}), out.Address, in.Address)
}

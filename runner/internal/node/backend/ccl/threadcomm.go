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

// A threadComm is a backend of its own on the same GPU, with its own stream and communicator.
type threadComm struct{ *Backend }

// NewThreadComm implements [backend.MultiComm].
func (b *Backend) NewThreadComm() (backend.ThreadComm, error) {
	own := &Backend{options: b.options, api: b.api, runtime: b.runtime, tracker: new(rankstate.Tracker)}
	if err := own.selectGPU(); err != nil {
		return nil, err
	}
	// A rank may have many more threads than CPUs, which the library's own threads need.
	own.stream.PollInterval = 20 * time.Microsecond
	return threadComm{own}, nil
}

// Concurrent implements [backend.MultiComm]. Kernels of two communicators can
// deadlock unless the library orders them, which it does on request from 2.26 on.
func (b *Backend) Concurrent() bool {
	return b.api.versionCode() >= 22600 && os.Getenv("NCCL_LAUNCH_ORDER_IMPLICIT") == "1"
}

// CannotRegister implements [backend.MultiComm].
func (b *Backend) CannotRegister() error {
	if !b.api.file.Optional("ncclCommRegister").Exists() {
		return fmt.Errorf("version %s of the library has no ncclCommRegister", b.api.version())
	}
	return nil
}

func (l threadComm) Contact() ([]byte, error) { return l.contact() }

func (l threadComm) Join(rendezvous backend.Rendezvous) error { return l.joinAll(rendezvous) }

func (l threadComm) Allocate(bytes int, registered bool) (*backend.Buffer, error) {
	// Less would share a page with other allocations, and could not be exported.
	const page = 2 << 20
	rounded := int64(bytes+page-1) / page * page
	b, err := backend.HostBuffer(bytes)
	if err != nil {
		return nil, err
	}
	freeHost := b.Free
	freeGPU := func() error { return l.stream.Free(b.Address) }
	if registered {
		var r *registry
		if r, err = newRegistry(l.api, schemas.RegisterLocal); err == nil {
			b.Address, err = r.reserve(l.current().comm, rounded)
			freeGPU = r.release
		}
	} else {
		b.Address, err = l.stream.Allocate(rounded)
	}
	if err != nil {
		return nil, err
	}

	waitFor := func(copyErr error) error {
		if copyErr != nil {
			return copyErr
		}
		return l.stream.Wait()
	}
	b.Upload = func(bytes int) error { return waitFor(l.stream.Upload(b.Address, b.Bytes[:bytes])) }
	b.Download = func(bytes int) error { return waitFor(l.stream.Download(b.Bytes[:bytes], b.Address)) }
	b.Export = func() (int, uint64, bool) { return l.stream.Export(b.Address, rounded) }
	b.Free = func() error { return errors.Join(freeGPU(), freeHost()) }
	return b, nil
}

func (l threadComm) Exchange(out *backend.Buffer, to int, in *backend.Buffer, from, bytes int) error {
	c := l.current()
	steps := c.planGrouped(backend.Call{
		DataType: schemas.Uint8,
		Sends:    []backend.Transfer{{Peer: to, Bytes: int64(bytes)}},
		Recvs:    []backend.Transfer{{Peer: from, Bytes: int64(bytes)}},
	})
	return c.launch(steps, 0, []backend.Buffers{{Send: int64(out.Address), Recv: int64(in.Address)}})
}

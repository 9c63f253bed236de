package ccl

import (
	"fmt"

	"muster/runner/internal/node/dl"
	"muster/schemas"
)

// A registry allocates the arena from the library and registers it with the
// communicator, so that the network and the GPUs' links can use it without a copy.
type registry struct {
	api *library
	// Only a window takes the flags; C ignores an argument too many.
	register   func(comm, address, bytes uintptr, handle *uintptr, flags int32) int32
	deregister func(comm, handle uintptr) int32

	comm, address, handle uintptr
}

func newRegistry(api *library, kind schemas.Registration) (*registry, error) {
	r := &registry{api: api}
	calls := "ncclComm"
	if kind == schemas.RegisterSymmetric {
		calls = "ncclCommWindow"
	}
	api.file.Required("ncclMemAlloc")
	api.file.Required("ncclMemFree")
	dl.Bind(&r.register, api.file.Required(calls+"Register"))
	dl.Bind(&r.deregister, api.file.Required(calls+"Deregister"))
	if err := api.file.Complete(); err != nil {
		return nil, fmt.Errorf("register: %s: %w", kind, err)
	}
	return r, nil
}

// reserve replaces the registered memory. For a window, every rank must call it.
func (r *registry) reserve(comm uintptr, bytes int64) (uintptr, error) {
	const symmetric = 1
	if err := r.release(); err != nil {
		return 0, err
	}
	address, err := r.api.Allocate(bytes)
	if err != nil {
		return 0, err
	}
	r.address = address
	r.comm = comm
	return r.address, r.api.check("registering the buffers", r.register(comm, r.address, uintptr(bytes), &r.handle, symmetric))
}

func (r *registry) release() error {
	if r == nil || r.address == 0 {
		return nil
	}
	if err := r.api.check("deregistering the buffers", r.deregister(r.comm, r.handle)); err != nil {
		return err
	}
	return r.api.Free(r.address)
}

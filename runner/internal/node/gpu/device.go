package gpu

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/dl"
	"muster/schemas"
)

// A Device is the GPU that is current on one thread.
type Device struct {
	*Runtime
	Info schemas.GPU
}

// Select makes a GPU current on this thread, and binds the thread to the CPUs next to it.
func (r *Runtime) Select(ordinal int) (*Device, error) {
	var handle int32
	if err := r.Check("finding the GPU", r.get(&handle, int32(ordinal))); err != nil {
		return nil, err
	}
	if err := r.Check("selecting the GPU", r.makeCurrent(handle)); err != nil {
		return nil, err
	}
	var name, busID [256]byte
	var free, total uint64
	err := errors.Join(
		r.Check("reading the GPU's name", r.getName(&name[0], int32(len(name)), handle)),
		r.Check("reading the GPU's bus id", r.getBusID(&busID[0], int32(len(busID)), handle)),
		r.Check("reading the GPU's free memory", r.memoryInfo(&free, &total)))
	if err != nil {
		return nil, err
	}
	info := schemas.GPU{
		Model: unix.ByteSliceToString(name[:]), Arch: r.architecture(handle),
		BusID:       strings.ToLower(unix.ByteSliceToString(busID[:])),
		MemoryBytes: schemas.Size(total), FreeBytes: schemas.Size(free),
	}
	var uuid [16]byte
	if r.getUUID != nil && r.getUUID(&uuid, handle) == success {
		info.UUID = hex.EncodeToString(uuid[:])
	}
	info.CPUs = bindNear(info.BusID)
	return &Device{Runtime: r, Info: info}, nil
}

// FreeBytes is how much of the GPU's memory is free now.
func (d *Device) FreeBytes() (int64, error) {
	var free, total uint64
	err := d.Check("reading the GPU's free memory", d.memoryInfo(&free, &total))
	return int64(free), err
}

// An OutOfMemoryError is an allocation of more than the GPU has free.
type OutOfMemoryError struct{ Free, Needed int64 }

func (e *OutOfMemoryError) Error() string {
	const wholeMiB = 1<<20 - 1
	return fmt.Sprintf("the GPU has %v free, and %v are needed", schemas.Size(e.Free&^wholeMiB), schemas.Size(e.Needed))
}

// Allocate returns the address of new GPU memory.
func (d *Device) Allocate(bytes int64) (uintptr, error) {
	var address uintptr
	code := d.allocate(&address, uintptr(bytes))
	if code == outOfMemory {
		free, _ := d.FreeBytes() // The lack of memory is the error to report.
		return 0, &OutOfMemoryError{Free: free, Needed: bytes}
	}
	return address, d.Check("allocating GPU memory", code)
}

// Free releases memory from Allocate. No stream may still be using it.
func (d *Device) Free(address uintptr) error { return d.Check("freeing GPU memory", d.free(address)) }

// AllocatePinned returns host memory that the GPU can copy to and from while the CPU goes on. It is never freed.
func (d *Device) AllocatePinned(bytes int) ([]byte, error) {
	var pinned *byte
	if err := d.Check("allocating pinned memory", d.allocateHost(&pinned, uintptr(bytes), 0)); err != nil {
		return nil, err
	}
	return unsafe.Slice(pinned, bytes), nil
}

// Export makes a dma-buf of GPU memory, as a collective library does for a NIC. The caller closes it.
func (d *Device) Export(address uintptr, bytes int64) (fd int, offset uint64, ok bool) {
	const dmaBuf = 1
	var (
		cuda       func(fd *int32, address, bytes uintptr, kind int32, flags uint64) int32
		hsa        func(address, bytes uintptr, fd *int32, offset *uint64) int32
		descriptor int32
	)
	switch {
	case dl.Bind(&cuda, d.Library.Optional("cuMemGetHandleForAddressRange")):
		ok = cuda(&descriptor, address, uintptr(bytes), dmaBuf, 0) == success
	case dl.Bind(&hsa, d.Library.Optional("hsa_amd_portable_export_dmabuf")):
		ok = hsa(address, uintptr(bytes), &descriptor, &offset) == success
	}
	return int(descriptor), offset, ok
}

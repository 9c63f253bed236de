package backend

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A MultiComm is a backend that several threads can use, each with a communicator of its own.
type MultiComm interface {
	// NewThreadComm must be called on the thread that is to use the result, and the goroutine
	// must stay locked to that thread. The result reports no progress; its caller must.
	NewThreadComm() (ThreadComm, error)
	// Concurrent reports whether one thread may start an exchange before another's has completed.
	Concurrent() bool
	// CannotRegister says why buffers cannot be registered; it is nil if they can.
	CannotRegister() error
}

// A ThreadComm is one thread's stream and communicator. All ranks must call theirs
// in the same order and one at a time; only Wait and a buffer's copies are exempt.
// Nothing may be allocated or freed while any of them has an exchange under way.
type ThreadComm interface {
	// Contact is as in [Info].
	Contact() ([]byte, error)
	Join(Rendezvous) error
	// Allocate returns the backend's kind of memory, which the communicator knows if it is registered.
	Allocate(bytes int, registered bool) (*Buffer, error)
	// Exchange starts to send the front of out to one rank, and to receive the front of in from another.
	Exchange(out *Buffer, to int, in *Buffer, from int, bytes int) error
	// Wait returns when the exchange has completed.
	Wait() error
	Close() error
}

// A Buffer is memory outside Go's heap, which starts on a page.
type Buffer struct {
	Address uintptr
	// Bytes is the memory itself, or the CPU's copy of a GPU's.
	Bytes []byte
	// Upload and Download copy the front of Bytes to and from the GPU, if there is one.
	Upload, Download func(bytes int) error
	// Export, if set, returns a dma-buf with the buffer at an offset. The caller closes it.
	Export func() (fd int, offset uint64, ok bool)
	Free   func() error
}

// HostBuffer allocates host memory.
func HostBuffer(bytes int) (*Buffer, error) {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("%w: mmap: %w", ErrNoRoom, err)
	}
	inPlace := func(int) error { return nil }
	return &Buffer{
		Address: uintptr(unsafe.Pointer(&memory[0])), Bytes: memory, Upload: inPlace, Download: inPlace,
		Free: func() error { return unix.Munmap(memory) },
	}, nil
}

package dl

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// A Call is a C function with its arguments, which are integers or addresses
// outside Go's heap. Running it allocates nothing.
type Call struct {
	Symbol
	// Args may be changed between runs.
	Args []uintptr
}

// With prepares a call.
func (s Symbol) With(args ...uintptr) Call { return Call{s, args} }

// Run makes the call, and returns its result as a C int.
func (c Call) Run() int32 {
	result, _, _ := purego.SyscallN(c.Address, c.Args...)
	return int32(result)
}

// OffHeap returns zeroed memory that C may keep pointers to. It is never freed.
func OffHeap[T any](count int) ([]T, error) {
	var element T
	bytes := count * int(unsafe.Sizeof(element))
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mmap: %w", err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count), nil
}

// AddressOf turns a pointer into memory from [OffHeap] into an argument.
func AddressOf[T any](offHeap *T) uintptr { return uintptr(unsafe.Pointer(offHeap)) }

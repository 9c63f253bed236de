package ccl

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// A sharedObject is an open library. Symbols are also found in its dependencies.
type sharedObject struct {
	handle uintptr
	// missing is the first symbol that was required and not found.
	missing string
}

func openShared(name string, flags int) (*sharedObject, error) {
	handle, err := purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_LOCAL|flags)
	if err != nil {
		return nil, err
	}
	return &sharedObject{handle: handle}, nil
}

// optional returns the first of the symbols that exists, or one with address 0.
func (o *sharedObject) optional(names ...string) symbol {
	for _, name := range names {
		if address, err := purego.Dlsym(o.handle, name); err == nil {
			return symbol{name, address}
		}
	}
	return symbol{}
}

func (o *sharedObject) required(name string) symbol {
	found := o.optional(name)
	if found.address == 0 && o.missing == "" {
		o.missing = name
	}
	return found
}

// complete reports the first required symbol that was missing.
func (o *sharedObject) complete() error {
	if o.missing != "" {
		return fmt.Errorf("%s has no symbol %s; it is too old, or not the library it is named after", o.path(), o.missing)
	}
	return nil
}

var libc = &sharedObject{handle: purego.RTLD_DEFAULT}

// path is the file that the loader chose.
func (o *sharedObject) path() string {
	const requestLinkMap = 2
	type linkMap struct {
		_    uintptr
		name *byte
	}
	var dlinfo func(handle uintptr, request int32, out **linkMap) int32
	var entry *linkMap
	if !bind(&dlinfo, libc.optional("dlinfo")) || dlinfo(o.handle, requestLinkMap, &entry) != 0 {
		return ""
	}
	return unix.BytePtrToString(entry.name)
}

// A symbol is a C function that returns an int.
type symbol struct {
	name    string
	address uintptr
}

// file is the library that defines the symbol.
func (s symbol) file() string {
	type dlInfo struct {
		file *byte
		_    [3]uintptr
	}
	var dladdr func(address uintptr, out *dlInfo) int32
	var info dlInfo
	if !bind(&dladdr, libc.optional("dladdr")) || dladdr(s.address, &info) == 0 {
		return ""
	}
	return unix.BytePtrToString(info.file)
}

// bind makes a Go function of a symbol, if it exists. Such a function allocates
// on each call; the timed path uses [fastCall].
func bind[F any](function *F, s symbol) bool {
	if s.address != 0 {
		purego.RegisterFunc(function, s.address)
	}
	return s.address != 0
}

// A fastCall allocates nothing when made. Its arguments must not point into the Go heap.
type fastCall struct {
	symbol
	args []uintptr
}

func (s symbol) with(args ...uintptr) fastCall { return fastCall{s, args} }

func (c fastCall) run() int32 {
	result, _, _ := purego.SyscallN(c.address, c.args...)
	return int32(result)
}

// offHeap returns memory that C may keep pointers to.
func offHeap[T any](count int) ([]T, error) {
	var element T
	memory, err := unix.Mmap(-1, 0, count*int(unsafe.Sizeof(element)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mmap: %w", err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count), nil
}

func addressOf[T any](offHeap *T) uintptr { return uintptr(unsafe.Pointer(offHeap)) }

// lineBufferStdout has C's stdout write each line at once. Into a pipe it would
// hold the library's log back, and lose it in a crash.
func lineBufferStdout() {
	var dlsym func(handle uintptr, name string) *uintptr
	var setlinebuf func(stream uintptr)
	if bind(&dlsym, libc.optional("dlsym")) && bind(&setlinebuf, libc.optional("setlinebuf")) {
		if stdout := dlsym(libc.handle, "stdout"); stdout != nil {
			setlinebuf(*stdout)
		}
	}
}

// Package dl loads shared libraries and calls their functions, without cgo.
package dl

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// Mode is a set of dlopen's flags.
type Mode int

// A mode has Lazy or Now, and may add the others.
const (
	// Lazy resolves a function when it is first called.
	Lazy Mode = purego.RTLD_LAZY
	// Now resolves all symbols at once, so that a missing one fails the load.
	Now Mode = purego.RTLD_NOW
	// Global lets libraries that are loaded later see this one's symbols.
	Global Mode = purego.RTLD_GLOBAL
	// NoLoad succeeds only if the library is already in the process.
	NoLoad Mode = 4
)

// A Library is an open shared library. Symbols are also found in its
// dependencies. It stays loaded for the life of the process.
type Library struct {
	handle uintptr
	// missing is the first symbol that was required and not found.
	missing string
}

// Open loads a library by its path, or by a name that the loader looks up.
func Open(name string, mode Mode) (*Library, error) {
	// The text of dlerror belongs to the thread that called dlopen.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(name, int(mode))
	if err != nil {
		return nil, err
	}
	return &Library{handle: handle}, nil
}

func (l *Library) close() { _ = purego.Dlclose(l.handle) }

// Process returns the global symbols of the process, which include libc's.
func Process() *Library { return &Library{handle: purego.RTLD_DEFAULT} }

// Optional returns the first of the symbols that exists, or else the zero Symbol.
func (l *Library) Optional(names ...string) Symbol {
	for _, name := range names {
		if address, err := purego.Dlsym(l.handle, name); err == nil {
			return Symbol{name, address}
		}
	}
	return Symbol{}
}

// Required is like Optional, but a missing symbol makes [Library.Complete] fail.
func (l *Library) Required(name string) Symbol {
	found := l.Optional(name)
	if !found.Exists() && l.missing == "" {
		l.missing = name
	}
	return found
}

// Complete reports the first required symbol that was missing.
func (l *Library) Complete() error {
	if l.missing != "" {
		return fmt.Errorf("%s has no symbol %s; it is too old, or not the library it is named after", l.Path(), l.missing)
	}
	return nil
}

// Variable returns the address of a data symbol, or nil if there is none.
func (l *Library) Variable(name string) unsafe.Pointer {
	var dlsym func(handle uintptr, name string) unsafe.Pointer
	if !Bind(&dlsym, Process().Optional("dlsym")) {
		return nil
	}
	return dlsym(l.handle, name)
}

// Path is the file that the loader chose.
func (l *Library) Path() string {
	const requestLinkMap = 2
	type linkMap struct {
		_    uintptr
		name *byte
	}
	var dlinfo func(handle uintptr, request int32, out **linkMap) int32
	var entry *linkMap
	if !Bind(&dlinfo, Process().Optional("dlinfo")) || dlinfo(l.handle, requestLinkMap, &entry) != 0 {
		return ""
	}
	return unix.BytePtrToString(entry.name)
}

// A Symbol is a C function.
type Symbol struct {
	Name    string
	Address uintptr
}

// Exists reports whether the library has the symbol.
func (s Symbol) Exists() bool { return s.Address != 0 }

// File is the path of the library that defines the symbol.
func (s Symbol) File() string {
	type dlInfo struct {
		file *byte
		_    [3]uintptr
	}
	var dladdr func(address uintptr, out *dlInfo) int32
	var info dlInfo
	if !Bind(&dladdr, Process().Optional("dladdr")) || dladdr(s.Address, &info) == 0 {
		return ""
	}
	return unix.BytePtrToString(info.file)
}

// Bind makes a Go function of a symbol, and reports whether the symbol exists.
// Such a function allocates on each call, so timed code uses a [Call].
func Bind[F any](function *F, s Symbol) bool {
	if s.Exists() {
		purego.RegisterFunc(function, s.Address)
	}
	return s.Exists()
}

// LineBufferStdout makes C's stdout write each line at once. Otherwise, when it
// is a pipe, it would hold a library's log back and lose it in a crash.
func LineBufferStdout() {
	var setlinebuf func(stream uintptr)
	stdout := (*uintptr)(Process().Variable("stdout"))
	if stdout != nil && Bind(&setlinebuf, Process().Optional("setlinebuf")) {
		setlinebuf(*stdout)
	}
}

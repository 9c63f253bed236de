// Package blas multiplies matrices on a GPU, through cuBLAS or rocBLAS.
package blas

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/schemas"
)

// libraryVariable names the very file to load.
const libraryVariable = "MUSTER_BLAS_LIBRARY"

// A Handle launches products on one stream.
type Handle struct {
	// Info identifies the library.
	Info *schemas.Library

	vendor vendor
	handle uintptr
	// scalars holds a product's two factors as float32 and as float64, where C may read them.
	scalars []uint64
}

// The places in [Handle.scalars]. A zero has the same bits in both types.
const (
	oneFloat32 = iota
	oneFloat64
	zero
	scalarCount
)

// A vendor is one of the two libraries.
type vendor interface {
	// start returns a handle that launches on the stream, and gives the same bits each time.
	start(stream uintptr) (uintptr, error)
	version(handle uintptr) string
	// gemm prepares the call for a product with the given factors.
	gemm(handle uintptr, p Product, alpha, beta uintptr) dl.Call
	check(doing string, status int32) error
}

// An UnavailableError says that the node has no library that can be used. That tells nothing about its GPUs.
type UnavailableError struct{ Cause error }

func (e *UnavailableError) Error() string { return e.Cause.Error() }
func (e *UnavailableError) Unwrap() error { return e.Cause }

// Open loads the library of the stream's vendor. The error is an [*UnavailableError] if there is none that fits.
func Open(stream *gpu.Stream) (*Handle, error) {
	library, err := find(stream.Runtime)
	if err != nil {
		return nil, &UnavailableError{err}
	}
	h := &Handle{Info: dl.Describe(library.Path())}
	if stream.Vendor == gpu.AMD {
		h.vendor = bindROCm(library)
	} else {
		h.vendor = bindCUDA(library)
	}
	if err := library.Complete(); err != nil {
		return nil, &UnavailableError{err}
	}
	h.handle, err = h.vendor.start(stream.Handle)
	if err != nil {
		// The runtime works, so the usual cause is a library that is too new for the driver.
		return nil, &UnavailableError{fmt.Errorf("%w; %s may not fit the driver", err, h.Info.Path)}
	}
	h.Info.Version = h.vendor.version(h.handle)
	h.scalars, err = dl.OffHeap[uint64](scalarCount)
	if err != nil {
		return nil, err
	}
	h.scalars[oneFloat32] = uint64(math.Float32bits(1))
	h.scalars[oneFloat64] = math.Float64bits(1)
	return h, nil
}

func find(runtime *gpu.Runtime) (*dl.Library, error) {
	var library *dl.Library
	var err error
	for _, search := range searches(runtime) {
		library, err = search.Open()
		if !errors.Is(err, dl.ErrNotFound) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("no %s can be loaded: %w", runtime.Vendor.Pick("rocBLAS", "cuBLAS"), err)
	}
	// A second copy of HIP would know nothing of this process's streams and memory.
	own, its := runtime.Library.Optional("hipInit"), library.Optional("hipInit")
	if its.Exists() && its != own {
		return nil, fmt.Errorf("%s uses %s, but muster has loaded %s; put one release of ROCm on LD_LIBRARY_PATH",
			library.Path(), its.File(), own.File())
	}
	return library, nil
}

// searches lists the releases of the library that can work with the runtime, the newest first.
func searches(runtime *gpu.Runtime) (list []dl.Search) {
	if runtime.Vendor == gpu.AMD {
		// ROCm 7 has librocblas.so.5, and each earlier release has the number before.
		const rocBLASBehindHIP = 2
		for _, soname := range []string{fmt.Sprint("librocblas.so.", runtime.Major()-rocBLASBehindHIP), "librocblas.so"} {
			search := gpu.ROCm(soname, libraryVariable)
			release := filepath.Dir(filepath.Dir(runtime.Library.Path()))
			search.Prefixes = append([]string{release}, search.Prefixes...)
			list = append(list, search)
		}
		return list
	}
	// A driver runs the libraries of its own release of CUDA, and those of earlier ones.
	const oldest = 11
	for major := max(runtime.Major(), oldest); major >= oldest; major-- {
		list = append(list, dl.Search{
			Soname: fmt.Sprint("libcublas.so.", major), ExactVariable: libraryVariable,
			HomeVariables: []string{"CUDA_HOME", "CUDA_PATH"}, Prefixes: []string{"/usr/local/cuda", "/usr/local/cuda-*"},
		})
	}
	return list
}

// A Product is C = A B. The matrices are in the GPU's memory, in column-major order and without gaps.
type Product struct {
	Type schemas.GEMMType
	schemas.GEMMShape
	A, B, C uintptr
}

// leading returns the distances between the columns of A and of B, as they are stored.
func (p Product) leading() (a, b uintptr) {
	a, b = uintptr(p.M), uintptr(p.K)
	if p.Transpose.OfA() {
		a = uintptr(p.K)
	}
	if p.Transpose.OfB() {
		b = uintptr(p.N)
	}
	return a, b
}

// Prepare returns a function that starts the product on the stream.
func (h *Handle) Prepare(p Product) func() error {
	alpha := &h.scalars[oneFloat32]
	if p.Type == schemas.FP64 {
		alpha = &h.scalars[oneFloat64]
	}
	call := h.vendor.gemm(h.handle, p, dl.AddressOf(alpha), dl.AddressOf(&h.scalars[zero]))
	doing := fmt.Sprintf("multiplying matrices of %s", p.Type)
	return func() error { return h.vendor.check(doing, call.Run()) }
}

func pick(condition bool, yes, no uintptr) uintptr {
	if condition {
		return yes
	}
	return no
}

package blas

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/dl"
	"muster/schemas"
)

type rocBLAS struct {
	create     func(handle *uintptr) int32
	setStream  func(handle, stream uintptr) int32
	setAtomics func(handle uintptr, mode int32) int32
	getVersion func(text *byte, length uintptr) int32
	statusText func(status int32) string
	gemmEx     dl.Symbol
}

func bindROCm(library *dl.Library) *rocBLAS {
	r := &rocBLAS{gemmEx: library.Required("rocblas_gemm_ex")}
	dl.Bind(&r.create, library.Required("rocblas_create_handle"))
	dl.Bind(&r.setStream, library.Required("rocblas_set_stream"))
	dl.Bind(&r.setAtomics, library.Required("rocblas_set_atomics_mode"))
	dl.Bind(&r.getVersion, library.Required("rocblas_get_version_string"))
	dl.Bind(&r.statusText, library.Required("rocblas_status_to_string"))
	return r
}

func (r *rocBLAS) start(stream uintptr) (uintptr, error) {
	// Before ROCm 7 atomics are allowed by default, and the order of a sum may then differ from call to call.
	const atomicsNotAllowed = 0
	var handle uintptr
	if err := r.check("starting rocBLAS", r.create(&handle)); err != nil {
		return 0, err
	}
	if err := r.check("turning rocBLAS's atomics off", r.setAtomics(handle, atomicsNotAllowed)); err != nil {
		return 0, err
	}
	return handle, r.check("giving rocBLAS a stream", r.setStream(handle, stream))
}

// version also tells whether rocBLAS was told to hand products to hipBLASLt, which changes their speed and their bits.
func (r *rocBLAS) version(uintptr) string {
	const variable = "ROCBLAS_USE_HIPBLASLT"
	var text [256]byte
	if r.getVersion(&text[0], uintptr(len(text))) != 0 {
		return ""
	}
	version := unix.ByteSliceToString(text[:])
	if value := os.Getenv(variable); value != "" {
		version += fmt.Sprintf(" with %s=%s", variable, value)
	}
	return version
}

func (r *rocBLAS) gemm(handle uintptr, p Product, alpha, beta uintptr) dl.Call {
	const (
		plain, transposed                         = 111, 112
		f16, f32, f64, bf16                       = 150, 151, 152, 168
		standardAlgorithm, anySolution, noOptions = 0, 0, 0
	)
	dataType := map[schemas.GEMMType]uintptr{schemas.FP16: f16, schemas.FP32: f32, schemas.FP64: f64, schemas.BF16: bf16}[p.Type]
	leadingA, leadingB := p.leading()
	// The call reads a matrix C and writes a matrix D, which may be the same.
	return r.gemmEx.With(
		handle, pick(p.Transpose.OfA(), transposed, plain), pick(p.Transpose.OfB(), transposed, plain),
		uintptr(p.M), uintptr(p.N), uintptr(p.K),
		alpha, p.A, dataType, leadingA, p.B, dataType, leadingB,
		beta, p.C, dataType, uintptr(p.M), p.C, dataType, uintptr(p.M),
		pick(p.Type == schemas.FP64, f64, f32), standardAlgorithm, anySolution, noOptions)
}

func (r *rocBLAS) check(doing string, status int32) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s (rocBLAS status %d)", doing, r.statusText(status), status)
}

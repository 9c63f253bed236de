package blas

import (
	"fmt"

	"muster/runner/internal/node/dl"
	"muster/schemas"
)

type cuBLAS struct {
	create     func(handle *uintptr) int32
	setStream  func(handle, stream uintptr) int32
	getVersion func(handle uintptr, version *int32) int32
	statusText func(status int32) string // nil before CUDA 11.4
	gemmEx     dl.Symbol
}

func bindCUDA(library *dl.Library) *cuBLAS {
	c := &cuBLAS{gemmEx: library.Required("cublasGemmEx")}
	dl.Bind(&c.create, library.Required("cublasCreate_v2"))
	dl.Bind(&c.setStream, library.Required("cublasSetStream_v2"))
	dl.Bind(&c.getVersion, library.Required("cublasGetVersion_v2"))
	dl.Bind(&c.statusText, library.Optional("cublasGetStatusString"))
	return c
}

// start leaves the modes as they are: by default cuBLAS uses no atomics, and does not round fp32 to TF32.
func (c *cuBLAS) start(stream uintptr) (uintptr, error) {
	var handle uintptr
	if err := c.check("starting cuBLAS", c.create(&handle)); err != nil {
		return 0, err
	}
	return handle, c.check("giving cuBLAS a stream", c.setStream(handle, stream))
}

func (c *cuBLAS) version(handle uintptr) string {
	var code int32
	if c.getVersion(handle, &code) != 0 {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}

func (c *cuBLAS) gemm(handle uintptr, p Product, alpha, beta uintptr) dl.Call {
	const (
		plain, transposed    = 0, 1
		compute32, compute64 = 68, 70
		defaultAlgorithm     = ^uintptr(0) // -1
	)
	dataType := map[schemas.GEMMType]uintptr{schemas.FP32: 0, schemas.FP64: 1, schemas.FP16: 2, schemas.BF16: 14}[p.Type]
	leadingA, leadingB := p.leading()
	return c.gemmEx.With(
		handle, pick(p.Transpose.OfA(), transposed, plain), pick(p.Transpose.OfB(), transposed, plain),
		uintptr(p.M), uintptr(p.N), uintptr(p.K),
		alpha, p.A, dataType, leadingA, p.B, dataType, leadingB,
		beta, p.C, dataType, uintptr(p.M),
		pick(p.Type == schemas.FP64, compute64, compute32), defaultAlgorithm)
}

func (c *cuBLAS) check(doing string, status int32) error {
	switch {
	case status == 0:
		return nil
	case c.statusText == nil:
		return fmt.Errorf("%s: cuBLAS status %d", doing, status)
	default:
		return fmt.Errorf("%s: %s (cuBLAS status %d)", doing, c.statusText(status), status)
	}
}

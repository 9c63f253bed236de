package host

import (
	"unsafe"

	"muster/runner/internal/node/dtype"
	"muster/schemas"
)

// A reducer does a reduction's arithmetic. It averages as the GPU libraries do:
// floats are scaled before they are added, and integers divided afterwards.
type reducer struct {
	format dtype.Format
	op     schemas.Op
	ranks  int
	native func(op schemas.Op, dst, a, b []byte) // nil for floats that Go lacks
}

var nativeCombiners = map[schemas.DataType]func(op schemas.Op, dst, a, b []byte){
	schemas.Int8: combineAs[int8], schemas.Uint8: combineAs[uint8],
	schemas.Int32: combineAs[int32], schemas.Uint32: combineAs[uint32],
	schemas.Int64: combineAs[int64], schemas.Uint64: combineAs[uint64],
	schemas.Float: combineAs[float32], schemas.Double: combineAs[float64],
}

func newReducer(datatype schemas.DataType, op schemas.Op, ranks int) reducer {
	return reducer{dtype.FormatOf(datatype, schemas.OCP), op, ranks, nativeCombiners[datatype]}
}

// contribution returns what this rank adds to the reduction: own, or its scaled copy in scratch.
func (r reducer) contribution(scratch, own []byte) []byte {
	f := r.format
	if r.op != schemas.Avg || !f.IsFloat() {
		return own
	}
	share := f.Round(1 / float64(r.ranks))
	for i := 0; i < len(own); i += f.Bytes {
		f.Store(scratch[i:], f.Encode(f.Decode(f.Load(own[i:]))*share))
	}
	return scratch[:len(own)]
}

// combine sets dst, which may be a or b, to their element-wise reduction.
func (r reducer) combine(dst, a, b []byte) {
	if r.native != nil {
		r.native(r.op, dst, a, b)
		return
	}
	f := r.format
	var x, y [1]float64
	for i := 0; i < len(dst); i += f.Bytes {
		x[0], y[0] = f.Decode(f.Load(a[i:])), f.Decode(f.Load(b[i:]))
		combine(r.op, x[:], x[:], y[:])
		f.Store(dst[i:], f.Encode(x[0]))
	}
}

// finish completes a result that all ranks have contributed to.
func (r reducer) finish(result []byte) {
	f := r.format
	if r.op != schemas.Avg || f.IsFloat() {
		return
	}
	for i := 0; i < len(result); i += f.Bytes {
		f.Store(result[i:], f.Divide(f.Load(result[i:]), r.ranks))
	}
}

type element interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64 | float32 | float64
}

func elements[T element](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(T(0))))
}

func combineAs[T element](op schemas.Op, dst, a, b []byte) {
	combine(op, elements[T](dst), elements[T](a), elements[T](b))
}

func combine[T element](op schemas.Op, dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	switch op {
	case schemas.Prod:
		for i := range dst {
			dst[i] = a[i] * b[i]
		}
	case schemas.Min:
		for i := range dst {
			dst[i] = min(a[i], b[i])
		}
	case schemas.Max:
		for i := range dst {
			dst[i] = max(a[i], b[i])
		}
	default:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	}
}

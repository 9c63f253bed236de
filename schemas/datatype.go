package schemas

// DataType is the type of a buffer's elements, named as in rccl-tests.
type DataType string

// The data types.
const (
	Int8     DataType = "int8"
	Uint8    DataType = "uint8"
	Int32    DataType = "int32"
	Uint32   DataType = "uint32"
	Int64    DataType = "int64"
	Uint64   DataType = "uint64"
	Half     DataType = "half"
	Float    DataType = "float"
	Double   DataType = "double"
	BFloat16 DataType = "bfloat16"
	FP8E4M3  DataType = "fp8_e4m3"
	FP8E5M2  DataType = "fp8_e5m2"
)

// DataTypes lists every data type.
func DataTypes() []DataType {
	return []DataType{Int8, Uint8, Int32, Uint32, Int64, Uint64, Half, Float, Double, BFloat16, FP8E4M3, FP8E5M2}
}

// Choices lists the valid values.
func (DataType) Choices() []string { return names(DataTypes()...) }

// Bytes is the width of one element.
func (t DataType) Bytes() int {
	switch t {
	case Half, BFloat16:
		return 2
	case Int32, Uint32, Float:
		return 4
	case Int64, Uint64, Double:
		return 8
	default:
		return 1
	}
}

// FP8Encoding tells the two families of 8-bit floats apart.
type FP8Encoding string

// The encodings. NVIDIA and gfx950 use OCP; gfx942 uses FNUZ.
const (
	OCP  FP8Encoding = "ocp"
	FNUZ FP8Encoding = "fnuz"
)

// Choices lists the valid values.
func (FP8Encoding) Choices() []string { return names(OCP, FNUZ) }

// Op is a reduction operation.
type Op string

// The operations. NoOp is what the rows of a collective without a reduction say.
const (
	Sum  Op = "sum"
	Prod Op = "prod"
	Min  Op = "min"
	Max  Op = "max"
	Avg  Op = "avg"
	NoOp Op = "none"
)

// Ops lists every operation that a config may name.
func Ops() []Op { return []Op{Sum, Prod, Min, Max, Avg} }

// Choices lists the valid values.
func (Op) Choices() []string { return names(Ops()...) }

func names[T ~string](values ...T) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}

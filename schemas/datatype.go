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

// Aliases gives the data type for each of its other usual spellings: those of nccl-tests, NCCL's header, PyTorch and NumPy.
func (DataType) Aliases() map[string]string {
	aliases := map[string]string{}
	for datatype, spellings := range map[DataType][]string{
		Int8: {"i8", "char"}, Uint8: {"u8"}, Int32: {"i32", "int"}, Uint32: {"u32"}, Int64: {"i64"}, Uint64: {"u64"},
		Half:     {"fp16", "f16", "float16"},
		Float:    {"fp32", "f32", "float32"},
		Double:   {"fp64", "f64", "float64"},
		BFloat16: {"bf16"},
		FP8E4M3:  {"f8e4m3", "fp8e4m3", "float8_e4m3", "e4m3"},
		FP8E5M2:  {"f8e5m2", "fp8e5m2", "float8_e5m2", "e5m2"},
	} {
		for _, spelling := range spellings {
			aliases[spelling] = string(datatype)
		}
	}
	return aliases
}

// Aliases gives the type of a matrix product for each spelling of the same data type.
func (GEMMType) Aliases() map[string]string {
	aliases := map[string]string{}
	for _, t := range GEMMTypes() {
		aliases[string(t.DataType())] = string(t)
		for spelling, datatype := range t.DataType().Aliases() {
			if datatype == string(t.DataType()) && spelling != string(t) {
				aliases[spelling] = string(t)
			}
		}
	}
	return aliases
}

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

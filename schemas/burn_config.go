package schemas

import "slices"

// BurnConfig says how a stage of kind burn loads the GPUs, and what they must reach.
type BurnConfig struct {
	// The tests to run; all by default.
	Tests []BurnTest `json:"tests,omitempty" validate:"omitnil,min=1"`
	// The type of the burn-in's products; bf16 by default.
	Type GEMMType `json:"type,omitempty"`
	// The products of each type, where they differ from the defaults.
	GEMM map[GEMMType]GEMMShape `json:"gemm,omitempty"`
	// How long the speed of each type is measured; 2s by default.
	GEMMTime Duration `json:"gemm_time,omitempty"`
	// The burn-in is judged by its slowest interval of this length; by default a twelfth of its duration, and at most 10s.
	Interval Duration `json:"interval,omitempty"`
	// The first part of the burn-in, whose speed is not judged; by default a quarter of its duration, and at most 1m.
	WarmUp Duration `json:"warm_up,omitempty"`
	// The size of each of the three arrays of memory_bandwidth; 2G by default.
	ArraySize Size `json:"array_size,omitempty"`
	// The size of a copy to or from the host or another GPU; 512M by default.
	CopySize Size `json:"copy_size,omitempty"`
	// The share of the free memory that memory_patterns covers; 0.95 by default.
	MemoryShare float64 `json:"memory_share,omitempty" validate:"omitempty,min=0.9,max=0.99" unit:"share"`
	// How often memory_patterns goes through its patterns; 4 by default.
	MemoryPasses int `json:"memory_passes,omitempty" validate:"omitempty,min=1,max=1000000"`

	// The least value of each figure that every GPU must reach, in GB/s or TFLOPS.
	Limits map[BurnFigure]float64 `json:"limits,omitempty"`
	// The share by which a figure may fall short of its limit; 0 by default.
	Tolerance float64 `json:"tolerance,omitempty" validate:"min=0,max=0.5" unit:"share"`
	// The share by which a figure may fall short of the median of like GPUs; 0.2 by default.
	FleetTolerance float64 `json:"fleet_tolerance,omitempty" validate:"omitempty,min=0.01,max=0.6" unit:"share"`
	// The highest temperatures that a GPU and its memory may reach in the burn-in.
	MaxTemperatureC       int `json:"max_temperature_c,omitempty" validate:"omitempty,min=1,max=150"`
	MaxMemoryTemperatureC int `json:"max_memory_temperature_c,omitempty" validate:"omitempty,min=1,max=150"`
	// The share of its power limit that a GPU must draw on average after the warm-up.
	MinPowerShare float64 `json:"min_power_share,omitempty" validate:"omitempty,min=0.01,max=1" unit:"share"`
	// The share of the time after the warm-up for which heat or the power supply may slow a GPU; 0.1 by default.
	MaxThrottledShare float64 `json:"max_throttled_share,omitempty" validate:"omitempty,min=0.001,max=1" unit:"share"`
	// Whether a node may pass although the runtime does not show all of its GPUs, as in a job that was given only some.
	AllowHiddenGPUs bool `json:"allow_hidden_gpus,omitempty"`
}

// Runs reports whether a test is among those to run.
func (c BurnConfig) Runs(test BurnTest) bool { return slices.Contains(c.Tests, test) }

// BurnTest is one test of a stage of kind burn. Its check has the same name.
type BurnTest string

// The tests.
const (
	BurnMemoryPatterns  BurnTest = "memory_patterns"
	BurnMemoryBandwidth BurnTest = "memory_bandwidth"
	BurnHostCopy        BurnTest = "host_copy"
	BurnPeerCopy        BurnTest = "peer_copy"
	BurnGEMM            BurnTest = "gemm"
	BurnIn              BurnTest = "burn_in"
)

// BurnTests lists the tests in the order in which they run. Bandwidths are low for a moment after
// the patterns, and the copies between GPUs leave memory taken that the patterns would then miss.
func BurnTests() []BurnTest {
	return []BurnTest{BurnMemoryBandwidth, BurnHostCopy, BurnMemoryPatterns, BurnGEMM, BurnPeerCopy, BurnIn}
}

// Choices lists the valid values.
func (BurnTest) Choices() []string { return names(BurnTests()...) }

// BurnFigure names a speed that is measured on each GPU. More is better.
type BurnFigure string

// The figures. Those that end in _bw are in GB/s.
const (
	FigureMemoryCopy   BurnFigure = "memory_copy_bw"
	FigureMemoryTriad  BurnFigure = "memory_triad_bw"
	FigureHostToDevice BurnFigure = "host_to_device_bw"
	FigureDeviceToHost BurnFigure = "device_to_host_bw"
	FigurePeerCopy     BurnFigure = "peer_copy_bw"
	FigureBF16         BurnFigure = "bf16_tflops"
	FigureFP16         BurnFigure = "fp16_tflops"
	FigureFP32         BurnFigure = "fp32_tflops"
	FigureFP64         BurnFigure = "fp64_tflops"
	FigureBurnIn       BurnFigure = "burn_in_tflops"
)

// BurnFigures lists every figure.
func BurnFigures() []BurnFigure {
	return []BurnFigure{
		FigureMemoryCopy, FigureMemoryTriad, FigureHostToDevice, FigureDeviceToHost, FigurePeerCopy,
		FigureBF16, FigureFP16, FigureFP32, FigureFP64, FigureBurnIn,
	}
}

// Choices lists the valid values.
func (BurnFigure) Choices() []string { return names(BurnFigures()...) }

// Test is the one that measures the figure.
func (f BurnFigure) Test() BurnTest {
	switch f {
	case FigureMemoryCopy, FigureMemoryTriad:
		return BurnMemoryBandwidth
	case FigureHostToDevice, FigureDeviceToHost:
		return BurnHostCopy
	case FigurePeerCopy:
		return BurnPeerCopy
	case FigureBurnIn:
		return BurnIn
	default:
		return BurnGEMM
	}
}

// Unit is GB/s or TFLOPS.
func (f BurnFigure) Unit() string {
	if f.Test() == BurnGEMM || f.Test() == BurnIn {
		return "TFLOPS"
	}
	return "GB/s"
}

// GEMMType is the type of the matrices of a product. The two 16-bit types are summed in fp32.
type GEMMType string

// The types.
const (
	BF16 GEMMType = "bf16"
	FP16 GEMMType = "fp16"
	FP32 GEMMType = "fp32"
	FP64 GEMMType = "fp64"
)

// GEMMTypes lists every type.
func GEMMTypes() []GEMMType { return []GEMMType{BF16, FP16, FP32, FP64} }

// Choices lists the valid values.
func (GEMMType) Choices() []string { return names(GEMMTypes()...) }

// DataType is the same type as a collective names it.
func (t GEMMType) DataType() DataType {
	return map[GEMMType]DataType{BF16: BFloat16, FP16: Half, FP32: Float, FP64: Double}[t]
}

// Figure is the speed of products of this type.
func (t GEMMType) Figure() BurnFigure { return BurnFigure(t + "_tflops") }

// GEMMShape describes the product of an m by k matrix A and a k by n matrix B. Its speed depends on all of this.
type GEMMShape struct {
	// Each is a multiple of 8, and 8192 by default.
	M int `json:"m,omitempty" validate:"omitempty,min=8,max=32768"`
	N int `json:"n,omitempty" validate:"omitempty,min=8,max=32768"`
	K int `json:"k,omitempty" validate:"omitempty,min=8,max=32768"`
	// Which of A and B are stored transposed, in column-major order.
	Transpose Transposition `json:"transpose,omitempty"`
	// The values of A and B; normal by default.
	Input GEMMInput `json:"input,omitempty"`
}

// Operations counts the multiplications and additions of one product.
func (s GEMMShape) Operations() float64 { return 2 * float64(s.M) * float64(s.N) * float64(s.K) }

// Transposition says which of a product's two inputs are stored transposed.
type Transposition string

// The transpositions, which BLAS calls NN, TN, NT and TT.
const (
	TransposeNone Transposition = "none"
	TransposeA    Transposition = "a"
	TransposeB    Transposition = "b"
	TransposeBoth Transposition = "both"
)

// Choices lists the valid values.
func (Transposition) Choices() []string {
	return names(TransposeNone, TransposeA, TransposeB, TransposeBoth)
}

// OfA reports whether A is stored transposed.
func (t Transposition) OfA() bool { return t == TransposeA || t == TransposeBoth }

// OfB reports whether B is stored transposed.
func (t Transposition) OfB() bool { return t == TransposeB || t == TransposeBoth }

// GEMMInput says from what the values of a product's inputs are drawn.
type GEMMInput string

// The inputs.
const (
	// InputNormal is the standard normal distribution.
	InputNormal GEMMInput = "normal"
	// InputUniform is the numbers between 0 and 1.
	InputUniform GEMMInput = "uniform"
	// InputIntegers is the whole numbers from -2 to 2.
	InputIntegers GEMMInput = "integers"
)

// Choices lists the valid values.
func (GEMMInput) Choices() []string { return names(InputNormal, InputUniform, InputIntegers) }

package burn

import (
	"math"

	"muster/runner/internal/node/dtype"
	"muster/schemas"
)

// inputs gives the elements of a product's matrices. They follow from their
// places alone, so they are the same on every node, and the CPU can look any of them up.
type inputs struct {
	format dtype.Format
	// levels has the bits of the distribution's values, which are all equally likely.
	levels [1 << 16]uint64
}

// A matrix is one of the two inputs. Its value keeps their elements apart.
type matrix uint64

const (
	matrixA matrix = 1 << 40
	matrixB matrix = 2 << 40
)

func newInputs(gemmType schemas.GEMMType, input schemas.GEMMInput) *inputs {
	in := &inputs{format: dtype.FormatOf(gemmType.DataType(), "")}
	for i := range in.levels {
		quantile := (float64(i) + 0.5) / float64(len(in.levels))
		var value float64
		switch input {
		case schemas.InputUniform:
			// The quantile alone would leave the low bits of the wide types at zero.
			value = quantile * (1 - 1/math.Pi/1e6)
		case schemas.InputIntegers:
			value = math.Floor(5*quantile) - 2
		default:
			value = math.Sqrt2 * math.Erfinv(2*quantile-1)
		}
		in.levels[i] = in.format.Encode(value)
	}
	return in
}

// elementsPerDraw is how many levels one random number chooses.
const elementsPerDraw = 4

// draw is the generator SplitMix64, which can start at any place.
func draw(m matrix, number int64) uint64 {
	z := (uint64(m) + uint64(number)) * randomStep
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// value returns one element.
func (in *inputs) value(m matrix, index int64) float64 {
	level := uint16(draw(m, index/elementsPerDraw) >> (16 * (index % elementsPerDraw)))
	return in.format.Decode(in.levels[level])
}

// fill writes the elements from first on. Both first and their number are multiples of [elementsPerDraw].
func (in *inputs) fill(out []byte, m matrix, first int64) {
	width := in.format.Bytes
	for number := first / elementsPerDraw; len(out) > 0; number++ {
		random := draw(m, number)
		for range elementsPerDraw {
			in.format.Store(out, in.levels[uint16(random)])
			out = out[width:]
			random >>= 16
		}
	}
}

// Package dtype converts between values and the bits of each data type.
package dtype

import (
	"encoding/binary"
	"math"

	"muster/schemas"
)

// Format is the layout of one element.
type Format struct {
	Bytes  int
	Signed bool // for integers
	// Mantissa is the count of stored fraction bits; 0 for integers.
	Mantissa int
	bias     int
}

// FormatOf returns the layout of a type. The encoding matters to 8-bit floats alone.
func FormatOf(datatype schemas.DataType, encoding schemas.FP8Encoding) Format {
	f := Format{Bytes: datatype.Bytes()}
	f.Mantissa = map[schemas.DataType]int{
		schemas.Double: 52, schemas.Float: 23, schemas.Half: 10, schemas.BFloat16: 7, schemas.FP8E4M3: 3, schemas.FP8E5M2: 2,
	}[datatype]
	if !f.IsFloat() {
		f.Signed = datatype == schemas.Int8 || datatype == schemas.Int32 || datatype == schemas.Int64
		return f
	}
	f.bias = 1<<(f.exponentBits()-1) - 1
	if f.Bytes == 1 && encoding == schemas.FNUZ {
		f.bias++
	}
	return f
}

// IsFloat reports whether elements are floating-point numbers.
func (f Format) IsFloat() bool { return f.Mantissa > 0 }

// Mask has a one for each bit of an element.
func (f Format) Mask() uint64 { return math.MaxUint64 >> (64 - 8*f.Bytes) }

// SignBit is an element's highest bit.
func (f Format) SignBit() uint64 { return 1 << (8*f.Bytes - 1) }

func (f Format) exponentBits() int { return 8*f.Bytes - 1 - f.Mantissa }

// Exponents is the range of e for which every number from 2^e to below 2^(e+1)
// is normal and finite. The top exponent is left out, since each encoding uses
// it in its own way.
func (f Format) Exponents() (lowest, highest int) {
	return 1 - f.bias, 1<<f.exponentBits() - 2 - f.bias
}

// Decode returns the value of a finite float.
func (f Format) Decode(bits uint64) float64 {
	if f.Bytes == 8 {
		return math.Float64frombits(bits)
	}
	fraction, exponent := bits&(1<<f.Mantissa-1), int((bits&^f.SignBit())>>f.Mantissa)
	if exponent > 0 {
		fraction |= 1 << f.Mantissa
	}
	value := float64(fraction) * powerOfTwo(max(exponent, 1)-f.bias-f.Mantissa)
	if bits&f.SignBit() != 0 {
		return -value
	}
	return value
}

// Encode rounds to the nearest float, ties to even. It saturates at the end of
// [Format.Exponents], and never gives a negative zero, which FNUZ reads as NaN.
func (f Format) Encode(value float64) uint64 {
	if f.Bytes == 8 {
		return math.Float64bits(value)
	}
	lowest, highest := f.Exponents()
	magnitude := min(math.Abs(value), powerOfTwo(highest+1))
	exponent := max(lowest, int(math.Float64bits(magnitude)>>52)-1023)
	// The leading one of a normal number carries into the exponent field.
	bits := uint64(exponent-lowest)<<f.Mantissa + uint64(math.RoundToEven(magnitude*powerOfTwo(f.Mantissa-exponent)))
	bits = min(bits, uint64(highest+f.bias+1)<<f.Mantissa-1)
	if value < 0 && bits != 0 {
		bits |= f.SignBit()
	}
	return bits
}

// Round returns the float nearest to value.
func (f Format) Round(value float64) float64 { return f.Decode(f.Encode(value)) }

// Divide divides an integer toward zero.
func (f Format) Divide(bits uint64, divisor int) uint64 {
	if !f.Signed {
		return bits & f.Mask() / uint64(divisor)
	}
	unused := 64 - 8*f.Bytes
	return uint64(int64(bits<<unused)>>unused/int64(divisor)) & f.Mask()
}

func powerOfTwo(exponent int) float64 { return math.Float64frombits(uint64(exponent+1023) << 52) }

// Load reads the element at the start of b.
func (f Format) Load(b []byte) uint64 {
	switch f.Bytes {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	default:
		return binary.LittleEndian.Uint64(b)
	}
}

// Store writes an element at the start of b.
func (f Format) Store(b []byte, bits uint64) {
	switch f.Bytes {
	case 1:
		b[0] = byte(bits)
	case 2:
		binary.LittleEndian.PutUint16(b, uint16(bits))
	case 4:
		binary.LittleEndian.PutUint32(b, uint32(bits))
	default:
		binary.LittleEndian.PutUint64(b, bits)
	}
}

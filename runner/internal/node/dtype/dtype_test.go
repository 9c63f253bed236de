package dtype

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/x448/float16"

	"muster/schemas"
)

func TestKnownBits(t *testing.T) {
	for _, test := range []struct {
		datatype schemas.DataType
		encoding schemas.FP8Encoding
		value    float64
		bits     uint64
	}{
		{schemas.FP8E4M3, schemas.OCP, 1, 0x38}, {schemas.FP8E5M2, schemas.OCP, 1, 0x3c},
		{schemas.FP8E4M3, schemas.FNUZ, 1, 0x40}, {schemas.FP8E5M2, schemas.FNUZ, -1, 0xc0},
		{schemas.FP8E4M3, schemas.OCP, 1.0 / 512, 0x01}, {schemas.BFloat16, schemas.FNUZ, -2.5, 0xc020},
	} {
		f := FormatOf(test.datatype, test.encoding)
		if f.Encode(test.value) != test.bits || f.Decode(test.bits) != test.value {
			t.Errorf("%+v: got %#x and %g", test, f.Encode(test.value), f.Decode(test.bits))
		}
	}
}

func TestRoundingAgreesWithOtherImplementations(t *testing.T) {
	half, single := FormatOf(schemas.Half, ""), FormatOf(schemas.Float, "")
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		// Few bits make ties common.
		value := math.Ldexp(float64(1+random.IntN(1<<13)), random.IntN(26)-24)
		if got, want := half.Encode(value), float16.Fromfloat32(float32(value)).Bits(); got != uint64(want) {
			t.Fatalf("half of %g is %#x, want %#x", value, got, want)
		}
		value = random.NormFloat64()
		if got := single.Round(value); got != float64(float32(value)) {
			t.Fatalf("float of %g is %g", value, got)
		}
	}
}

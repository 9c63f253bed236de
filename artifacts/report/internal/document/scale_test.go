package document

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestAnAxisHoldsItsValuesInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scale := rapid.SampledFrom([]Scale{Linear, Logarithmic, Bytes, Seconds}).Draw(t, "scale")
		low := math.Pow(10, rapid.Float64Range(-6, 9).Draw(t, "low"))
		high := low * math.Pow(10, rapid.Float64Range(0, 8).Draw(t, "decades"))
		a := newAxis(scale, []float64{high, low}, 100, 200)
		if !(100 <= a.pixel(low) && a.pixel(low) <= a.pixel(high) && a.pixel(high) <= 200) || len(a.ticks) > 2*maxTicks ||
			len(a.ticks) == 0 && low >= 1 {
			t.Fatalf("%g and %g are at %g and %g, with the ticks %v", low, high, a.pixel(low), a.pixel(high), a.ticks)
		}
	})
}

func TestElapsed(t *testing.T) {
	for seconds, want := range map[float64]string{0.25: "0.25s", 60: "1m", 600: "10m", 630: "10m30s", 36000: "10h", 5405: "1h30m5s"} {
		if got := Elapsed(seconds); got != want {
			t.Errorf("%g s is %q, want %q", seconds, got, want)
		}
	}
}

package document

import (
	"math"
	"strconv"
	"strings"
	"time"

	"muster/schemas"
	"muster/schemas/words"
)

// A Scale says how an axis is divided and worded.
type Scale int

// The scales. Linear ones include zero; Bytes is logarithmic.
const (
	Linear Scale = iota
	Logarithmic
	Bytes
	Seconds
)

// shows reports whether a value has a place on the scale. The bounds keep the arithmetic finite.
func (s Scale) shows(value float64) bool {
	const most = 1e18
	if s == Logarithmic || s == Bytes {
		return value > 1/most && value < most
	}
	return math.Abs(value) < most
}

// An axis maps values to pixels.
type axis struct {
	Scale
	low, high, from, to float64
	ticks               []float64
	// microseconds has the labels carry their own unit of time.
	microseconds bool
}

// newAxis spans the values between two pixels.
func newAxis(scale Scale, values []float64, from, to float64) axis {
	a := axis{Scale: scale, low: math.Inf(1), high: math.Inf(-1), from: from, to: to}
	for _, value := range values {
		if scale.shows(value) {
			a.low, a.high = min(a.low, value), max(a.high, value)
		}
	}
	if a.low > a.high {
		a.low, a.high = 1, 1
	}
	switch scale {
	case Bytes:
		a.divideBytes()
	case Logarithmic:
		a.divideDecades()
	default:
		a.divideEvenly()
	}
	return a
}

const maxTicks = 6

func (a *axis) divideBytes() {
	first, last := math.Floor(math.Log2(a.low)), math.Ceil(math.Log2(a.high))
	// Back from the largest size, which is the one that readers look for.
	for power, stride := last, max(1, math.Ceil((last-first)/maxTicks)); power >= max(first, 0); power -= stride {
		a.ticks = append(a.ticks, math.Exp2(power))
	}
	room := max(last-first, 1) / 25
	a.low, a.high = math.Exp2(first-room), math.Exp2(last+room)
}

func (a *axis) divideDecades() {
	first, last := math.Floor(math.Log10(a.low/1.05)), math.Ceil(math.Log10(a.high*1.05))
	for power := first; power <= last; power += math.Ceil((last - first) / maxTicks) {
		a.ticks = append(a.ticks, math.Pow(10, power))
		if last-first <= 2 && power < last {
			a.ticks = append(a.ticks, 2*math.Pow(10, power), 5*math.Pow(10, power))
		}
	}
	a.low, a.high = math.Pow(10, first), math.Pow(10, last)
}

func (a *axis) divideEvenly() {
	a.low, a.high = 1.04*min(a.low, 0), 1.04*max(a.high, 0)
	if a.high-a.low < 1e-12 {
		a.high = 1
	}
	least := (a.high - a.low) / maxTicks
	decade := math.Pow(10, math.Floor(math.Log10(least)))
	steps := []float64{decade, 2 * decade, 5 * decade, 10 * decade}
	if a.Scale == Seconds && least > 10 {
		const hour = 3600
		steps = []float64{15, 30, 60, 120, 300, 600, 900, 1800, hour, 2 * hour, 4 * hour, 12 * hour * math.Ceil(least/12/hour)}
	}
	for len(steps) > 1 && steps[0] < least {
		steps = steps[1:]
	}
	step := steps[0]
	a.low = step * math.Floor(a.low/step)
	if a.Scale != Seconds {
		a.high = step * math.Ceil(a.high/step)
	}
	for n := math.Round(a.low / step); n*step <= a.high; n++ {
		a.ticks = append(a.ticks, n*step)
	}
}

func (a axis) pixel(value float64) float64 {
	fraction := (value - a.low) / (a.high - a.low)
	if a.Scale == Logarithmic || a.Scale == Bytes {
		fraction = math.Log(value/a.low) / math.Log(a.high/a.low)
	}
	return a.from + fraction*(a.to-a.from)
}

func (a axis) label(tick float64) string {
	short := func(value float64) string { return words.Significant(value, 4) }
	switch {
	case a.microseconds && tick >= 1e6:
		return short(tick/1e6) + " s"
	case a.microseconds && tick >= 1e3:
		return short(tick/1e3) + " ms"
	case a.microseconds:
		return short(tick) + " µs"
	case a.Scale == Bytes:
		return schemas.Size(tick).String()
	case a.Scale == Seconds:
		return Elapsed(tick)
	case tick >= 1e6:
		return short(tick/1e6) + "M"
	case tick >= 1e4, tick == 1e3 && a.Scale == Logarithmic:
		return short(tick/1e3) + "k"
	default:
		return short(tick)
	}
}

// Elapsed words a count of seconds, as in "0.25s", "12m" or "1h30m5s".
func Elapsed(seconds float64) string {
	if seconds < 60 {
		return strconv.FormatFloat(seconds, 'g', 3, 64) + "s"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace((time.Duration(math.Round(seconds)) * time.Second).String())
}

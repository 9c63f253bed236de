package burn

import (
	"math"
	"time"

	work "muster/runner/internal/node/workload/burn"
	"muster/schemas"
)

// maxSpans bounds a node's series, however long its burn-in is.
const maxSpans = 40

// A series is [schemas.BurnSeries] while it grows.
type series struct {
	span                              time.Duration
	tflops, temperature, power, clock band
	throttled                         extremes
}

// extremes has a value for each span so far, or NaN.
type extremes []float64

type band struct{ low, high extremes }

func newSeries(duration, interval time.Duration, earlier *schemas.BurnSeries) *series {
	if earlier == nil || earlier.Span <= 0 {
		return &series{span: max(interval, duration/maxSpans)}
	}
	read := func(b schemas.Band) band { return band{b.Low.Values(), b.High.Values()} }
	return &series{
		span: time.Duration(earlier.Span), tflops: read(earlier.TFLOPS), temperature: read(earlier.TemperatureC),
		power: read(earlier.PowerW), clock: read(earlier.ClockMHz), throttled: earlier.ThrottledPercent.Values(),
	}
}

func (s *series) add(at time.Duration, tflops float64, sensors work.Readings) {
	place := min(int(at/s.span), maxSpans-1)
	s.tflops.add(place, rounded(tflops, 3))
	s.temperature.add(place, math.Round(sensors.TemperatureC))
	s.power.add(place, math.Round(sensors.PowerW))
	s.clock.add(place, math.Round(sensors.ClockMHz))
	for _, samples := range sensors.Throttled {
		s.throttled.keep(place, math.Ceil(100*float64(samples)/float64(max(sensors.ThrottleSamples, 1))), math.Max)
	}
}

// add leaves out a value that the GPU does not show.
func (b *band) add(place int, value float64) {
	if value > 0 {
		b.low.keep(place, value, math.Min)
		b.high.keep(place, value, math.Max)
	}
}

func (e *extremes) keep(place int, value float64, choose func(a, b float64) float64) {
	for len(*e) <= place {
		*e = append(*e, math.NaN())
	}
	if earlier := (*e)[place]; !math.IsNaN(earlier) {
		value = choose(earlier, value)
	}
	(*e)[place] = value
}

// recorded is nil until the burn-in has begun.
func (s *series) recorded() *schemas.BurnSeries {
	if len(s.tflops.low) == 0 {
		return nil
	}
	write := func(b band) schemas.Band {
		return schemas.Band{Low: schemas.FormatNumbers(b.low), High: schemas.FormatNumbers(b.high)}
	}
	return &schemas.BurnSeries{
		Span: schemas.Duration(s.span), TFLOPS: write(s.tflops), TemperatureC: write(s.temperature),
		PowerW: write(s.power), ClockMHz: write(s.clock), ThrottledPercent: schemas.FormatNumbers(s.throttled),
	}
}

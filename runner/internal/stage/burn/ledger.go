package burn

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"

	work "muster/runner/internal/node/workload/burn"
	"muster/runner/verdict"
	"muster/schemas"
)

// figureDigits are the significant digits that run.json has of a figure.
const figureDigits = 4

// A ledger has all that is known of one node so far, unrounded. The record gets copies of it.
type ledger struct {
	config   schemas.BurnConfig
	duration time.Duration

	blas     *schemas.Library
	gpus     []schemas.BurnGPU
	checks   []schemas.Check
	burnedIn time.Duration
	series   *series
}

// openLedger goes on from an earlier attempt's unit if that had the same GPUs and the same library.
func openLedger(earlier schemas.Unit, now schemas.Burn, config schemas.BurnConfig, duration time.Duration) *ledger {
	l := &ledger{config: config, duration: duration, blas: now.BLAS}
	from := now
	if earlier.Burn != nil && isSameNode(*earlier.Burn, now) {
		from = *earlier.Burn
		l.checks = slices.Clone(earlier.Checks)
	}
	l.burnedIn = time.Duration(from.BurnedIn)
	l.series = newSeries(duration, time.Duration(config.Interval), from.Series)
	for _, gpu := range from.GPUs {
		gpu.Figures = filled(gpu.Figures)
		gpu.Hashes = filled(gpu.Hashes)
		gpu.Throttled = filled(gpu.Throttled)
		l.gpus = append(l.gpus, gpu)
	}
	return l
}

func isSameNode(a, b schemas.Burn) bool {
	isSameGPU := func(a, b schemas.BurnGPU) bool {
		return a.Model == b.Model && a.BusID == b.BusID && a.Serial == b.Serial && a.PowerLimitW == b.PowerLimitW
	}
	return reflect.DeepEqual(a.BLAS, b.BLAS) && slices.EqualFunc(a.GPUs, b.GPUs, isSameGPU)
}

// filled returns a copy that can be written to, also of a nil map.
func filled[K comparable, V any](from map[K]V) map[K]V {
	to := map[K]V{}
	maps.Copy(to, from)
	return to
}

func (l *ledger) hasFinished(test schemas.BurnTest) bool {
	return slices.ContainsFunc(l.checks, func(c schemas.Check) bool { return c.Name == schemas.CheckName(test) })
}

// hasBurnedIn also asks for an interval after a warm-up, which a burn-in of many short pieces may lack.
func (l *ledger) hasBurnedIn() bool {
	return l.recordedBurnIn() >= l.duration && !slices.ContainsFunc(l.gpus, func(gpu schemas.BurnGPU) bool { return gpu.Intervals == 0 })
}

func (l *ledger) recordedBurnIn() time.Duration { return l.burnedIn.Truncate(time.Millisecond) }

func (l *ledger) setCheck(check schemas.Check) { l.checks = withCheck(l.checks, check) }

// withCheck returns a copy of the checks in which one takes the place of that of the same name.
func withCheck(checks []schemas.Check, check schemas.Check) []schemas.Check {
	checks = slices.Clone(checks)
	place := slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Name == check.Name })
	if place < 0 {
		return append(checks, check)
	}
	checks[place] = check
	return checks
}

// mergeChecks keeps the worse of each check that is made again and again.
func (l *ledger) mergeChecks(checks []schemas.Check) {
	l.checks = verdict.Worst(slices.Clone(l.checks), checks)
}

func (l *ledger) addInterval(interval work.Interval, began time.Duration, isWarm bool) {
	gpu := &l.gpus[interval.Rank]
	sensors := interval.Sensors
	speed := work.TFLOPS(l.config.GEMM[l.config.Type], interval.Products, interval.Busy)
	gpu.Products += interval.Products
	gpu.MaxC = max(gpu.MaxC, int(math.Round(sensors.TemperatureC)))
	gpu.MaxMemoryC = max(gpu.MaxMemoryC, int(math.Round(sensors.MemoryTemperatureC)))
	l.series.add(began+interval.Busy/2, speed, sensors)
	if !isWarm {
		return
	}

	gpu.Intervals++
	if slowest, known := gpu.Figures[schemas.FigureBurnIn]; !known || speed < slowest {
		gpu.Figures[schemas.FigureBurnIn] = speed
		gpu.SlowestAt = schemas.Duration((began + interval.Busy).Round(time.Second))
	}
	weight := 1 / float64(gpu.Intervals)
	switch {
	case gpu.PowerW == 0:
		gpu.PowerW = sensors.PowerW
	case sensors.PowerW > 0:
		gpu.PowerW += weight * (sensors.PowerW - gpu.PowerW)
	}
	if sensors.ThrottleSamples == 0 {
		gpu.ThrottleUnknown = true
		return
	}
	for cause := range gpu.Throttled {
		gpu.Throttled[cause] *= 1 - weight
	}
	for cause, samples := range sensors.Throttled {
		gpu.Throttled[cause] += weight * float64(samples) / float64(sensors.ThrottleSamples)
	}
}

// recorded returns a rounded copy of the GPUs. They are judged by that, so that run.json explains every verdict.
func (l *ledger) recorded() []schemas.BurnGPU {
	gpus := slices.Clone(l.gpus)
	for i := range gpus {
		gpu := &gpus[i]
		gpu.Figures = roundedValues(gpu.Figures, figureDigits)
		gpu.Throttled = roundedValues(gpu.Throttled, 2)
		gpu.Hashes = maps.Clone(gpu.Hashes)
		gpu.PowerW = rounded(gpu.PowerW, figureDigits)
	}
	return gpus
}

func (l *ledger) writeTo(unit *schemas.Unit) {
	unit.Checks = l.checks
	unit.Burn = &schemas.Burn{BLAS: l.blas, GPUs: l.recorded(), BurnedIn: schemas.Duration(l.recordedBurnIn()), Series: l.series.recorded()}
}

func roundedValues[K comparable](values map[K]float64, digits int) map[K]float64 {
	result := map[K]float64{}
	for key, value := range values {
		result[key] = rounded(value, digits)
	}
	return result
}

// rounded keeps so many significant digits.
func rounded(value float64, digits int) float64 {
	result, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // It parses whatever it formats.
	return result
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"muster/schemas"
)

func init() {
	kinds[schemas.KindBurn] = stageKind{
		withoutRanks: true,
		keys:         []string{"duration", "burn"},
		scopes:       []schemas.Scope{schemas.ScopeNode},
		check:        checkBurn,
		resolve:      resolveBurn,
	}
}

const (
	defaultBurnIn = schemas.Duration(5 * time.Minute)
	leastBurnTime = schemas.Duration(100 * time.Millisecond)
)

func checkBurn(d *document, stagePath string, entry *schemas.StageConfig) {
	path := stagePath + ".burn"
	burn := &entry.Burn
	refuseRepeats(d, path+".tests", burn.Tests)
	if burn.Tests == nil {
		burn.Tests = schemas.BurnTests()
	}
	if d.sound(path + ".tests") {
		checkBurnKeysHaveTests(d, stagePath, *burn)
	}
	checkBurnTimes(d, stagePath, entry)
	checkBurnLimits(d, path, *burn)
	for key, size := range map[string]schemas.Size{"array_size": burn.ArraySize, "copy_size": burn.CopySize} {
		if at := child(path, key); d.has(at) && d.sound(at) && (size < 4096 || size > 64<<30 || size%4096 != 0) {
			d.failf(at, "is %v, but must be a multiple of 4 KiB, and at most 64 GiB", size)
		}
	}
	for key, value := range map[string]float64{
		"memory_share": burn.MemoryShare, "memory_passes": float64(burn.MemoryPasses), "fleet_tolerance": burn.FleetTolerance,
		"max_temperature_c": float64(burn.MaxTemperatureC), "max_memory_temperature_c": float64(burn.MaxMemoryTemperatureC),
		"min_power_share": burn.MinPowerShare, "max_throttled_share": burn.MaxThrottledShare,
	} {
		if at := child(path, key); d.has(at) && d.sound(at) && value == 0 {
			d.failf(at, "is 0; give a larger value, or remove it")
		}
	}

	burn.Type = cmp.Or(burn.Type, schemas.BF16)
	burn.GEMM = gemmShapes(d, path+".gemm", burn.GEMM)
	burn.GEMMTime = cmp.Or(burn.GEMMTime, schemas.Duration(2*time.Second))
	burn.ArraySize = cmp.Or(burn.ArraySize, 2<<30)
	burn.CopySize = cmp.Or(burn.CopySize, 512<<20)
	burn.MemoryShare = cmp.Or(burn.MemoryShare, 0.95)
	burn.MemoryPasses = cmp.Or(burn.MemoryPasses, 4)
	burn.FleetTolerance = cmp.Or(burn.FleetTolerance, 0.2)
	burn.MaxThrottledShare = cmp.Or(burn.MaxThrottledShare, 0.1)
}

// checkBurnKeysHaveTests refuses a duration or a limit that nothing would be held to.
func checkBurnKeysHaveTests(d *document, stagePath string, burn schemas.BurnConfig) {
	needs := func(at string, test schemas.BurnTest) {
		if d.has(at) && d.sound(at) && !burn.Runs(test) {
			d.failf(at, "applies to the test %s, which does not run; add that to burn.tests, or remove this", test)
		}
	}
	for _, key := range []string{"duration", "burn.max_temperature_c", "burn.max_memory_temperature_c", "burn.min_power_share"} {
		needs(stagePath+"."+key, schemas.BurnIn)
	}
	for _, figure := range schemas.BurnFigures() {
		needs(child(stagePath+".burn.limits", string(figure)), figure.Test())
	}
}

func checkBurnTimes(d *document, stagePath string, entry *schemas.StageConfig) {
	burn := &entry.Burn
	// A longer interval would hide a dip, and an interruption would lose too much.
	const longestInterval = schemas.Duration(5 * time.Minute)
	if at := stagePath + ".burn.interval"; burn.Interval > longestInterval && d.sound(at) {
		d.failf(at, "is %v, but must be at most %v", burn.Interval, longestInterval)
	}
	if !burn.Runs(schemas.BurnIn) {
		return
	}
	entry.Duration = cmp.Or(entry.Duration, defaultBurnIn)
	if at := stagePath + ".burn.warm_up"; burn.WarmUp >= entry.Duration && d.sound(at, stagePath+".duration") {
		d.failf(at, "leaves nothing of the duration of %v to judge; shorten it", entry.Duration)
	}
	if at := stagePath + ".burn.interval"; burn.Interval > entry.Duration && d.sound(at, stagePath+".duration") {
		d.failf(at, "is longer than the duration of %v; shorten it", entry.Duration)
	}
}

func checkBurnLimits(d *document, path string, burn schemas.BurnConfig) {
	for _, figure := range schemas.BurnFigures() {
		limit, given := burn.Limits[figure]
		if at := child(path+".limits", string(figure)); given && d.sound(at) && limit <= 0 {
			d.failf(at, "is %g, which every GPU would reach; give the least %s, or remove it", limit, figure.Unit())
		}
	}
}

// gemmShapes fills in the product of every type.
func gemmShapes(d *document, path string, given map[schemas.GEMMType]schemas.GEMMShape) map[schemas.GEMMType]schemas.GEMMShape {
	const defaultSide, longestSide = 8192, 32768
	shapes := map[schemas.GEMMType]schemas.GEMMShape{}
	for _, gemmType := range schemas.GEMMTypes() {
		shape := given[gemmType]
		for key, side := range map[string]*int{"m": &shape.M, "n": &shape.N, "k": &shape.K} {
			if at := child(child(path, string(gemmType)), key); d.has(at) && d.sound(at) && (*side <= 0 || *side > longestSide || *side%8 != 0) {
				d.failf(at, "is %d, but must be a multiple of 8, from 8 to %d", *side, longestSide)
			}
			*side = cmp.Or(*side, defaultSide)
		}
		// cuBLAS is fastest in these layouts, and AMD publishes its figures with A transposed.
		fastest := schemas.TransposeA
		if gemmType == schemas.FP32 {
			fastest = schemas.TransposeB
		}
		shape.Transpose = cmp.Or(shape.Transpose, fastest)
		shape.Input = cmp.Or(shape.Input, schemas.InputNormal)
		shapes[gemmType] = shape
	}
	return shapes
}

// resolveBurn applies --duration, and fills in the times whose defaults follow from the duration.
func resolveBurn(s *Stage, flags Flags) error {
	entry := &s.Entry
	burn := &entry.Burn
	if flags.Duration != 0 {
		if err := checkBurnDurationFlag(flags.Duration, *burn); err != nil {
			return err
		}
		entry.Duration = flags.Duration
	}
	if burn.Runs(schemas.BurnIn) {
		burn.Interval = cmp.Or(burn.Interval, min(entry.Duration/12, schemas.Duration(10*time.Second)))
		burn.WarmUp = cmp.Or(burn.WarmUp, min(entry.Duration/4, schemas.Duration(time.Minute)))
	}
	return nil
}

func checkBurnDurationFlag(duration schemas.Duration, burn schemas.BurnConfig) error {
	switch {
	case !burn.Runs(schemas.BurnIn):
		return errors.New("--duration applies to the test burn_in, which does not run; add that to burn.tests, or leave the flag out")
	case duration < leastBurnTime || duration > schemas.Duration(maxDuration):
		return fmt.Errorf("--duration is %v, but must be from %v to %v", duration, leastBurnTime, maxDuration)
	case duration <= burn.WarmUp || duration < burn.Interval:
		return fmt.Errorf("--duration is %v, too short for the config's burn.warm_up or burn.interval; lengthen it", duration)
	default:
		return nil
	}
}

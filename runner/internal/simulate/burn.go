package simulate

import (
	"fmt"
	"slices"
	"time"

	"muster/runner/internal/node/workload/burn"
	"muster/schemas"
)

// BurnFaults say how a node's GPUs differ from healthy ones in a burn stage. A fault of one GPU is that of [FaultyGPU].
type BurnFaults struct {
	// MissingGPUs are not there at all, and HiddenGPUs of those are still installed.
	MissingGPUs, HiddenGPUs int
	// Speeds multiplies figures of the one GPU. For peer_copy_bw that holds for the copies to it too, and 0 is no access.
	Speeds map[schemas.BurnFigure]float64
	// SlowInterval is the number of an interval, from 1, in which the GPU has half its speed.
	SlowInterval int
	// WrongInterval is the number of an interval with a wrong product, and WrongTest a short test with a wrong bit.
	WrongInterval int
	WrongTest     schemas.BurnTest
	// AlwaysWrong has the GPU compute other bits than all others, the same each time.
	AlwaysWrong bool
	// Uncompared has the GPU leave a part of its data uncompared.
	Uncompared bool
	// HotShare is the share of its samples in which the GPU is throttled by heat.
	HotShare float64
	// NoBLAS and NoSensors hold for the whole node, and BLASVersion takes the place of the usual one.
	NoBLAS, NoSensors bool
	BLASVersion       string
}

// FaultyGPU is the one that a [BurnFaults] is about.
const FaultyGPU = 5

var healthySpeeds = map[schemas.BurnFigure]float64{
	schemas.FigureMemoryCopy: 4200, schemas.FigureMemoryTriad: 3950, schemas.FigureHostToDevice: 55, schemas.FigureDeviceToHost: 53,
	schemas.FigurePeerCopy: 48, schemas.FigureBF16: 620, schemas.FigureFP16: 600, schemas.FigureFP32: 110, schemas.FigureFP64: 75,
	schemas.FigureBurnIn: 580,
}

// A burnTask is one job on a node.
type burnTask struct{ task[burn.Job, burn.Interval] }

func runBurn(t task[burn.Job, burn.Interval]) []burn.Result {
	b := burnTask{t}
	if t.request.Test == schemas.BurnIn {
		b.burnIn()
	}
	results := make([]burn.Result, t.ranks.Count)
	for gpu := range results {
		results[gpu] = b.result(gpu)
	}
	return results
}

// speed differs by up to 6% either way between GPUs, as it does at a power limit, and by 2% from time to time.
func (b burnTask) speed(figure schemas.BurnFigure, gpus ...int) float64 {
	chip := float64((b.number*31+gpus[0]*17)%13-6) / 100
	speed := healthySpeeds[figure] * (1 + chip + (b.noise.Float64()-0.5)/25)
	if factor, differs := b.Burn.Speeds[figure]; differs && slices.Contains(gpus, FaultyGPU) {
		speed *= factor
	}
	return speed
}

func (b burnTask) result(gpu int) burn.Result {
	job := b.request
	if job.Test == "" {
		return burn.Result{Description: b.describe(gpu)}
	}
	result := burn.Result{Figures: map[schemas.BurnFigure]float64{}, Compared: 1 << 40}
	for _, figure := range schemas.BurnFigures() {
		if figure.Test() == job.Test {
			result.Figures[figure] = b.speed(figure, gpu)
		}
	}
	switch job.Test {
	case schemas.BurnMemoryPatterns:
		result.FreeBytes = 191 << 30
		result.TestedBytes = schemas.Size(job.Config.MemoryShare * float64(result.FreeBytes))
	case schemas.BurnPeerCopy:
		result.PeerBW = map[int]float64{}
		for other := range b.ranks.Count {
			speed := b.speed(schemas.FigurePeerCopy, gpu, other)
			if speed == 0 {
				result.Skip = "no direct access"
			} else if other != gpu {
				result.PeerBW[other] = speed
			}
		}
	case schemas.BurnGEMM, schemas.BurnIn:
		// Another release of the library sums in another order.
		result.Hash = fmt.Sprintf("%x", string(job.Type)+b.Burn.BLASVersion)
		if b.Burn.AlwaysWrong && gpu == FaultyGPU {
			result.Hash = "deadbeef"
		}
	}
	if gpu == FaultyGPU && b.Burn.WrongTest == job.Test {
		result.Wrong = "a simulated wrong bit"
	}
	if gpu == FaultyGPU && b.Burn.Uncompared {
		result.Compared = 0
	}
	return result
}

func (b burnTask) describe(gpu int) *burn.Description {
	b.burnIntervals = 0
	description := &burn.Description{NoSensors: "no simulated sensors", NoBLAS: "no rocBLAS can be loaded"}
	if !b.Burn.NoSensors {
		description.Serial = fmt.Sprintf("6923%07d%d", b.number, gpu)
		description.PowerLimitW = 750
		description.NoSensors = ""
	}
	if !b.Burn.NoBLAS {
		description.BLAS = &schemas.Library{
			Path: "/opt/rocm-7.1.0/lib/librocblas.so.5.1.70100", Version: "5.1.0.a1b2c3d4" + b.Burn.BLASVersion, Bytes: 60 << 20,
			BuildID: "cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd",
		}
		description.NoBLAS = ""
	}
	for installed := range gpusPerNode - b.Burn.MissingGPUs + b.Burn.HiddenGPUs {
		description.Installed = append(description.Installed, b.describeGPU(installed).BusID)
	}
	return description
}

// burnIn takes as long as its intervals do.
func (b burnTask) burnIn() {
	for range b.request.Intervals {
		select {
		case <-time.After(time.Duration(b.request.Config.Interval)):
		case <-b.ctx.Done():
			return
		}
		b.burnIntervals++
		var intervals []burn.Interval
		for gpu := range b.ranks.Count {
			intervals = append(intervals, b.interval(gpu))
		}
		b.send(intervals)
	}
}

func (b burnTask) interval(gpu int) burn.Interval {
	const samples = 40
	config := b.request.Config
	shape := config.GEMM[config.Type]
	faults := BurnFaults{}
	if gpu == FaultyGPU {
		faults = b.Burn
	}
	speed := b.speed(schemas.FigureBurnIn, gpu)
	if faults.SlowInterval == b.burnIntervals {
		speed /= 2
	}
	interval := burn.Interval{Rank: gpu, Busy: time.Duration(config.Interval)}
	interval.Products = int64(speed * 1e12 * interval.Busy.Seconds() / shape.Operations())
	interval.Compared = interval.Products * burn.OutputBytes(config.Type, shape)
	if faults.Uncompared {
		interval.Compared--
	}
	if faults.WrongInterval == b.burnIntervals {
		interval.Wrong = "a simulated wrong bit"
	}
	if b.Burn.NoSensors {
		return interval
	}
	warmth := 1 - 1/float64(1+b.burnIntervals)
	interval.Sensors = burn.Readings{
		TemperatureC: 45 + warmth*float64(25+gpu), MemoryTemperatureC: 40 + 20*warmth,
		PowerW: 740 + 10*b.noise.Float64(), ClockMHz: 2.3 * speed, ThrottleSamples: samples,
	}
	if faults.HotShare > 0 {
		interval.Sensors.TemperatureC += 25
		interval.Sensors.Throttled = map[string]int{"thermal": int(faults.HotShare * samples)}
	}
	return interval
}

// Package burn is a rank's side of the burn stage: it measures and loads the rank's own GPU.
//
// Wrong data is a result, so that one bad GPU does not end the tests of the others.
// An error means that the GPU, or the comparison itself, does not work.
package burn

import (
	"errors"
	"fmt"
	"math"
	"time"

	"muster/runner/internal/node/blas"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/gpuinfo"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Work does one job on every rank of a node. The first job must be one without a test.
var Work = wire.Work[Job, Interval, Result]{Verb: wire.Run, Kind: "burn"}

// A Job is one test, or a part of one. Without a test, it asks for the GPU's [Description].
type Job struct {
	Test   schemas.BurnTest `json:",omitempty"`
	Config schemas.BurnConfig
	// Rank is the only one that works in a test of copies, so that it has the links to itself.
	Rank int `json:",omitempty"`
	// Type is that of the products.
	Type schemas.GEMMType `json:",omitempty"`
	// Intervals is how many of them a burn-in goes on for.
	Intervals int `json:",omitempty"`
}

// A Result is what one rank has found in a job.
type Result struct {
	Description *Description                   `json:",omitempty"`
	Figures     map[schemas.BurnFigure]float64 `json:",omitempty"`
	// PeerBW has the GB/s to each GPU that can be reached directly, by its ordinal.
	PeerBW map[int]float64 `json:",omitempty"`
	// Hash is that of the products.
	Hash string `json:",omitempty"`
	// TestedBytes is how much of FreeBytes the patterns have covered.
	TestedBytes, FreeBytes schemas.Size `json:",omitempty"`
	// Compared is the number of bytes that the GPU has counted as compared.
	Compared int64 `json:",omitempty"`
	// Wrong says what was wrong and where. It is empty if everything was right.
	Wrong string `json:",omitempty"`
	// WrongPeer is the other GPU of a wrong copy.
	WrongPeer *int `json:",omitempty"`
	// Skip says why the test cannot be made here, or not in full.
	Skip string `json:",omitempty"`
}

// A Description is what a rank knows of its GPU beside what it told when it started.
type Description struct {
	Serial      string
	PowerLimitW float64
	// NoSensors says why the serial and the sensors cannot be read.
	NoSensors string `json:",omitempty"`
	// Installed has the bus ids of all the node's GPUs, whether the runtime shows them or not. Only the first rank gives it.
	Installed []string `json:",omitempty"`
	// BLAS is nil if no test needs it, or if NoBLAS says why there is none.
	BLAS   *schemas.Library `json:",omitempty"`
	NoBLAS string           `json:",omitempty"`
}

// An Interval is a stretch of one GPU's burn-in. All its products were compared.
type Interval struct {
	Rank int
	// Busy is the time that the GPU's own clock gives for the products and their comparisons.
	Busy     time.Duration
	Products int64
	Sensors  Readings
	// Compared and Wrong are as in [Result]. They come at once, so that an interruption loses no fault.
	Compared int64
	Wrong    string `json:",omitempty"`
}

// Workload returns a rank's side of [Work].
func Workload() workload.OnRank {
	var t *tester
	run := func(r *workload.Rank, job Job, report func(Interval)) (Result, error) {
		if job.Test == "" {
			r.Tracker.Enter(schemas.PhaseInit, 0)
			t = &tester{config: job.Config, rank: r.Setup.LocalRank, tracker: r.Tracker}
			description, err := t.open(r.GPU)
			return Result{Description: description}, err
		}
		if t == nil {
			return Result{}, errors.New("the rank has not been prepared for the burn tests")
		}
		r.Tracker.Enter(schemas.PhaseTimed, 0)
		return t.run(job, report)
	}
	return workload.OnRank{Handler: wire.Handle(Work, run), Needs: lifecycle.NeedsGPU}
}

// A tester is one rank's GPU, with all that the tests keep between jobs.
type tester struct {
	config  schemas.BurnConfig
	rank    int
	tracker *rankstate.Tracker
	stream  *gpu.Stream
	kernels *kernels
	// blas and sensors are nil if the node lacks them.
	blas    *blas.Handle
	sensors gpuinfo.Device
	// burning has the products of a burn-in that has begun.
	burning *products
}

func (t *tester) open(device *gpu.Device) (*Description, error) {
	var err error
	t.stream, err = device.NewStream(t.tracker)
	if err != nil {
		return nil, err
	}
	// The GPU's own clock does the timing, so the thread need not spin for hours.
	t.stream.PollInterval = 100 * time.Microsecond
	t.kernels, err = loadKernels(t.stream, t.tracker)
	if err != nil {
		return nil, err
	}

	description := &Description{}
	t.openSensors(description)
	if !t.config.Runs(schemas.BurnGEMM) && !t.config.Runs(schemas.BurnIn) {
		return description, nil
	}
	t.blas, err = blas.Open(t.stream)
	if unavailable, is := errors.AsType[*blas.UnavailableError](err); is {
		description.NoBLAS = unavailable.Error()
		return description, nil
	}
	if err != nil {
		return nil, err
	}
	description.BLAS = t.blas.Info
	return description, nil
}

func (t *tester) run(job Job, report func(Interval)) (Result, error) {
	isCopy := job.Test == schemas.BurnHostCopy || job.Test == schemas.BurnPeerCopy
	if isCopy && job.Rank != t.rank {
		return Result{}, nil
	}
	switch job.Test {
	case schemas.BurnMemoryPatterns:
		return t.memoryPatterns()
	case schemas.BurnMemoryBandwidth:
		return t.memoryBandwidth()
	case schemas.BurnHostCopy:
		return t.hostCopy()
	case schemas.BurnPeerCopy:
		return t.peerCopy()
	case schemas.BurnGEMM:
		return t.gemmSpeed(job.Type)
	case schemas.BurnIn:
		return t.burnIn(job, report)
	default:
		return Result{}, fmt.Errorf("unknown test %q", job.Test)
	}
}

// timed launches work several times over, and returns the time that the GPU took for each.
// meanwhile, unless nil, is called while the GPU is at work.
func (t *tester) timed(times int, work func() error, meanwhile func()) ([]time.Duration, error) {
	watch, err := t.stream.Stopwatch(times)
	if err != nil {
		return nil, err
	}
	if err := watch.Stamp(); err != nil {
		return nil, err
	}
	for range times {
		if err := errors.Join(work(), watch.Stamp()); err != nil {
			return nil, err
		}
	}
	if meanwhile != nil {
		meanwhile()
	}
	if err := t.kernels.wait(); err != nil {
		return nil, err
	}
	microseconds, err := watch.Laps()
	if err != nil {
		return nil, err
	}
	laps := make([]time.Duration, times)
	for i, lap := range microseconds {
		if !(lap > 0) {
			return nil, fmt.Errorf("the GPU's clock gives %g µs for work that it has done", lap)
		}
		laps[i] = max(time.Duration(math.Round(lap*float64(time.Microsecond))), time.Nanosecond)
	}
	return laps, nil
}

// repeated returns a function that launches work so many times.
func repeated(times int, work func() error) func() error {
	return func() error {
		for range times {
			if err := work(); err != nil {
				return err
			}
		}
		return nil
	}
}

package burn

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"muster/runner/internal/node/gpu"
	"muster/schemas"
)

// The methods of the tests of bandwidth. The first is BabelStream's, and the others are nvbandwidth's.
const (
	// StreamRounds is how often a kernel goes over its arrays. The fastest round after the first counts.
	StreamRounds = 50
	// CopyWarmUps copies are not timed. Then CopiesPerSample are timed together, and the median of CopySamples counts.
	CopyWarmUps     = 4
	CopiesPerSample = 16
	CopySamples     = 3
)

func gigabytesPerSecond(bytes int64, took time.Duration) float64 {
	return float64(bytes) / took.Seconds() / 1e9
}

// note adds what a comparison of plain memory has found. Only the first wrong one is described.
func (r *Result) note(found finding, of string) {
	r.Compared += found.comparedBytes
	if found.wrongBits != 0 && r.Wrong == "" {
		r.Wrong = found.where() + " of " + of
	}
}

func (t *tester) memoryBandwidth() (Result, error) {
	k := t.kernels
	bytes := int64(t.config.ArraySize)
	arrays, err := k.allocate(bytes, bytes, bytes)
	if err != nil {
		return Result{}, err
	}
	out, x, y := arrays[0], arrays[1], arrays[2]
	random := randomPattern()
	// These values give the same sum whether the GPU rounds once or twice.
	const xValue, yValue = 1.0 / 1024, 1234.5625
	result := Result{Figures: map[schemas.BurnFigure]float64{}}
	for _, test := range []struct {
		figure     schemas.BurnFigure
		name       string
		arrays     int64
		x, y, want pattern
		launch     func() error
	}{
		{schemas.FigureMemoryCopy, "copy", 2, random, random, random, func() error { return k.copy(out, x) }},
		{schemas.FigureMemoryTriad, "triad", 3, constant(xValue), constant(yValue), constant(xValue + 3*yValue), func() error { return k.triad(out, x, y) }},
	} {
		if err := errors.Join(k.apply(write, test.x, region{x}), k.apply(write, test.y, region{y})); err != nil {
			return Result{}, err
		}
		rounds, err := t.timed(StreamRounds, test.launch, nil)
		if err != nil {
			return Result{}, err
		}
		result.Figures[test.figure] = gigabytesPerSecond(test.arrays*bytes, slices.Min(rounds[1:]))
		found, err := k.verify(test.want, region{out})
		if err != nil {
			return Result{}, err
		}
		result.note(found, "the output of "+test.name)
	}
	return result, k.free(arrays)
}

// copyBandwidth times a copy of the configured size.
func (t *tester) copyBandwidth(launch func() error) (float64, error) {
	// The warm-ups are not waited for, so that the first sample is queued before the GPU gets to it.
	if err := repeated(CopyWarmUps, launch)(); err != nil {
		return 0, err
	}
	samples, err := t.timed(CopySamples, repeated(CopiesPerSample, launch), nil)
	if err != nil {
		return 0, err
	}
	slices.Sort(samples)
	return gigabytesPerSecond(CopiesPerSample*int64(t.config.CopySize), samples[CopySamples/2]), nil
}

// roundTrip fills a buffer, has it copied away, spoils it, has it copied back, and compares it.
func (t *tester) roundTrip(b buffer, away, back func() error) (finding, error) {
	random := randomPattern()
	for _, step := range []func() error{
		func() error { return t.kernels.apply(write, random, region{b}) },
		away,
		func() error { return t.kernels.apply(write, random.inverse(), region{b}) },
		back,
	} {
		if err := step(); err != nil {
			return finding{}, err
		}
	}
	return t.kernels.verify(random, region{b})
}

func (t *tester) hostCopy() (Result, error) {
	buffers, err := t.kernels.allocate(int64(t.config.CopySize))
	if err != nil {
		return Result{}, err
	}
	device := buffers[0]
	// The thread is bound to the CPUs next to the GPU, so this memory is next to it too.
	host, err := t.stream.AllocatePinned(int(device.bytes))
	if err != nil {
		return Result{}, err
	}
	result := Result{Figures: map[schemas.BurnFigure]float64{}}
	measure := func(figure schemas.BurnFigure, launch func() error) func() error {
		return func() (err error) {
			result.Figures[figure], err = t.copyBandwidth(launch)
			return err
		}
	}
	found, err := t.roundTrip(device,
		measure(schemas.FigureDeviceToHost, func() error { return t.stream.Download(host, device.address) }),
		measure(schemas.FigureHostToDevice, func() error { return t.stream.Upload(device.address, host) }))
	if err != nil {
		return Result{}, err
	}
	result.note(found, "a copy to the host and back")
	return result, t.kernels.free(buffers)
}

func (t *tester) peerCopy() (Result, error) {
	buffers, err := t.kernels.allocate(int64(t.config.CopySize))
	if err != nil {
		return Result{}, err
	}
	result := Result{PeerBW: map[int]float64{}}
	for other := range t.stream.Count {
		if other == t.rank {
			continue
		}
		bandwidth, found, err := t.copyTo(other, buffers[0])
		if errors.Is(err, gpu.ErrNoPeerAccess) {
			result.Skip = err.Error()
			continue
		}
		if err != nil {
			return Result{}, fmt.Errorf("with GPU %d: %w", other, err)
		}
		result.PeerBW[other] = bandwidth
		if found.wrongBits != 0 && result.WrongPeer == nil {
			result.WrongPeer = &other
		}
		result.note(found, "a copy to another GPU and back")
	}
	return result, t.kernels.free(buffers)
}

func (t *tester) copyTo(other int, own buffer) (bandwidth float64, found finding, err error) {
	peer, err := t.stream.Peer(t.rank, other)
	if err != nil {
		return 0, found, err
	}
	remote, err := peer.Allocate(own.bytes)
	if err != nil {
		return 0, found, err
	}
	send := func() (err error) {
		bandwidth, err = t.copyBandwidth(func() error { return peer.Send(remote, own.address, own.bytes) })
		return err
	}
	found, err = t.roundTrip(own, send, func() error { return peer.Fetch(own.address, remote, own.bytes) })
	if err != nil {
		return 0, found, err
	}
	return bandwidth, found, peer.Free(remote)
}

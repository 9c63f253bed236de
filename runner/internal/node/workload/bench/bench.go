// Package bench times collectives and checks their data, on any backend. The
// method is that of nccl-tests, so that its figures carry over.
package bench

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dtype"
	"muster/runner/internal/node/pattern"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// Job is one cycle of one case.
type Job struct {
	Collective schemas.Collective
	DataType   schemas.DataType
	Op         schemas.Op
	Root       int
	// Sizes are as requested, ascending.
	Sizes               []schemas.Size
	Warmups, Iterations int
	GraphLaunches       int
	PerIteration        bool
	SkipCheck           bool `json:",omitempty"`
	ExtraChecks         int  `json:",omitempty"`
}

// Sample is one rank's measurement of one size and placement.
type Sample struct {
	Rank    int
	Size    schemas.Size // as requested
	InPlace bool         `json:",omitempty"`
	// Microseconds is the time for one call.
	Microseconds float64
	// Laps has each call's own time, if asked for.
	Laps []float64 `json:",omitempty"`
	// Compared counts the bytes of output that were checked, and Wrong the wrong elements.
	Compared int64 `json:",omitempty"`
	Wrong    int64 `json:",omitempty"`
	// FirstWrong is a byte offset in the output of one call.
	FirstWrong int64 `json:",omitempty"`
}

// Bench runs jobs on one rank. Every rank must be given the same jobs.
type Bench struct {
	backend backend.Backend
	tracker *rankstate.Tracker
	// worldRank is the rank in the run; rank and ranks refer to its group.
	worldRank, rank, ranks int

	// The arena holds scratch space, then a send and a receive buffer of this size.
	buffer int64
	// round counts the fills, so that data left from an earlier call never passes.
	round       int64
	synchronize backend.Launch
	encoding    schemas.FP8Encoding // once known
}

// alignment is that of the vendors' allocators, which the buffers keep.
const alignment = 2 << 20

// ArenaBytes is the memory that a rank needs for messages up to largest.
func ArenaBytes(largest schemas.Size) schemas.Size {
	return schemas.Size(alignment + 2*roundUp(int64(largest), alignment))
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// New returns a benchmark on a backend that has joined its communicator.
func New(b backend.Backend, tracker *rankstate.Tracker, rank, ranks int) *Bench {
	// With an element for each rank, all leave even a ring at about the same time.
	barrier := backend.Call{Collective: schemas.AllReduce, DataType: schemas.Uint8, Op: schemas.Sum, Count: int64(ranks)}
	return &Bench{backend: b, tracker: tracker, worldRank: rank, rank: rank, ranks: ranks, synchronize: b.Prepare(barrier)}
}

// Split makes jobs run within groups. The barrier still spans all ranks, so
// that the groups load the network at the same time.
func (b *Bench) Split(groups [][]int) error {
	b.tracker.Enter(schemas.PhaseInit, 0)
	group := groups[slices.IndexFunc(groups, func(group []int) bool { return slices.Contains(group, b.worldRank) })]
	b.rank, b.ranks = slices.Index(group, b.worldRank), len(group)
	return b.backend.Split(group)
}

func (b *Bench) sendBuffer() int64 { return alignment }
func (b *Bench) recvBuffer() int64 { return alignment + roundUp(b.buffer, alignment) }

// Run measures each size out of place and then in place. It returns the
// encoding of 8-bit floats if the job depends on it.
func (b *Bench) Run(job Job, report func(Sample)) (schemas.FP8Encoding, error) {
	b.tracker.Enter(schemas.PhaseInit, 0)
	if err := b.reserve(slices.Max(job.Sizes)); err != nil {
		return "", err
	}
	encoding, err := b.loadTiles(job)
	if err != nil {
		return "", err
	}
	for _, size := range job.Sizes {
		if err := b.measurement(job, size).warmUp(); err != nil {
			return "", err
		}
	}
	for _, size := range job.Sizes {
		m := b.measurement(job, size)
		for _, measure := range []func() (Sample, error){m.outOfPlace, m.inPlace} {
			sample, err := measure()
			if err != nil {
				return "", err
			}
			report(sample)
		}
	}
	return encoding, nil
}

func (b *Bench) reserve(largest schemas.Size) error {
	if b.buffer == int64(largest) {
		return nil
	}
	b.buffer = int64(largest)
	err := b.backend.Reserve(int64(ArenaBytes(largest)))
	if errors.Is(err, backend.ErrNoRoom) {
		return fmt.Errorf("size %v does not fit, as it takes a send and a receive buffer of that size; lower end_size: %w", largest, err)
	}
	return err
}

func (b *Bench) loadTiles(job Job) (encoding schemas.FP8Encoding, err error) {
	if !job.Collective.Reduces() {
		return "", b.backend.SetTiles(pattern.ForCopy(job.DataType, b.ranks))
	}
	if (job.DataType == schemas.FP8E4M3 || job.DataType == schemas.FP8E5M2) && b.ranks > 1 {
		if encoding, err = b.fp8Encoding(); err != nil {
			return "", err
		}
	}
	return encoding, b.backend.SetTiles(pattern.ForReduction(dtype.FormatOf(job.DataType, encoding), job.Op, b.rank, b.ranks))
}

// fp8Encoding asks the library, since RCCL's choice varies with GPU and release.
// The byte 0x40 is 1 in FNUZ and 2 in OCP, so only FNUZ has it as its own product.
func (b *Bench) fp8Encoding() (schemas.FP8Encoding, error) {
	if b.encoding != "" {
		return b.encoding, nil
	}
	b.tracker.Enter(schemas.PhaseInit, 0)
	word := bytes.Repeat([]byte{0x40}, pattern.Word)
	scratch := []backend.Region{{Bytes: pattern.Word}}
	if err := b.backend.SetTiles(pattern.NewTiles(word, word, 1)); err != nil {
		return "", err
	}
	if err := b.backend.Fill(pattern.Input, scratch); err != nil {
		return "", err
	}
	product := backend.Call{Collective: schemas.AllReduce, DataType: schemas.FP8E4M3, Op: schemas.Prod, Count: pattern.Word}
	if err := b.once(b.backend.Prepare(product), 0, 0); err != nil {
		return "", err
	}
	mismatch, err := b.backend.Compare(scratch)
	b.encoding = schemas.OCP
	if mismatch.Count == 0 {
		b.encoding = schemas.FNUZ
	}
	return b.encoding, err
}

// once makes one call and waits for it.
func (b *Bench) once(launch backend.Launch, send, recv int64) error {
	if err := launch(send, recv); err != nil {
		return err
	}
	b.tracker.Called()
	return b.wait()
}

func (b *Bench) wait() error {
	b.tracker.SetWaiting(true)
	defer b.tracker.SetWaiting(false)
	return b.backend.Wait()
}

// barrier lines the ranks up on the data path; SSH's skew would swamp small sizes.
func (b *Bench) barrier() error { return b.once(b.synchronize, 0, 0) }

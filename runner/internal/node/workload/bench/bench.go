// Package bench times collectives and checks their data, on any backend. The
// method is that of nccl-tests, so that its figures carry over.
package bench

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dtype"
	"muster/runner/internal/node/pattern"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// Job is one cycle of one case.
type Job struct {
	Case schemas.Resolved
	// WarmUp asks for the case's warm-up calls, which a cycle that directly follows another does without.
	WarmUp bool `json:",omitempty"`
	// ReadMemory asks for the rank's use of memory at the end of the job.
	ReadMemory bool `json:",omitempty"`
}

// NewJob leaves out the case's variables, which the ranks were started with.
func NewJob(c schemas.Resolved, warmUp bool) Job {
	c.Env = nil
	return Job{Case: c, WarmUp: warmUp}
}

// Outcome is how a rank ran a job.
type Outcome struct {
	DataCheck backend.CheckSite
	// FP8Encoding is set if the job depends on it.
	FP8Encoding schemas.FP8Encoding `json:",omitempty"`
	// Memory is set if the job asks for it. Merge leaves it out.
	Memory *probe.MemoryUsage `json:",omitempty"`
}

// Merge adds another rank's outcome.
func (o *Outcome) Merge(other Outcome) {
	o.DataCheck.Merge(other.DataCheck)
	o.FP8Encoding = cmp.Or(o.FP8Encoding, other.FP8Encoding)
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
	schemas.CallCounts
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

	// buffer is the size of the send and of the receive buffer, before alignment.
	buffer int64
	// round advances with every fill, so that data left from an earlier call never passes.
	round        int64
	barrierSteps []backend.Launch
	settled      bool
	// made holds the kinds of call that this process has made.
	made     map[callKind]bool
	encoding schemas.FP8Encoding // once known
}

// A callKind is all that the library's choice of algorithm and peers depends on.
type callKind struct {
	collective schemas.Collective
	datatype   schemas.DataType
	op         schemas.Op
	root       int
	count      int64
}

// The arena holds the send buffer, the receive buffer, the room into which a
// batch's outputs slide, and scratch space for a word from every rank.
const (
	// alignment is that of the vendors' large allocations, which the buffers keep.
	alignment    = 2 << 20
	slideBytes   = maxBatch * sampleBytes
	scratchBytes = 1 << 20
)

// ArenaBytes is the memory that a rank needs for messages up to largest.
func ArenaBytes(largest schemas.Size) schemas.Size {
	return schemas.Size(2*roundUp(int64(largest), alignment) + slideBytes + scratchBytes)
}

func (*Bench) sendBuffer() int64   { return 0 }
func (b *Bench) recvBuffer() int64 { return roundUp(b.buffer, alignment) }
func (b *Bench) scratch() int64    { return 2*b.recvBuffer() + slideBytes }

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// New returns a benchmark on a backend that has joined its communicator.
func New(b backend.Backend, tracker *rankstate.Tracker, rank, ranks, ranksPerNode int) *Bench {
	bench := &Bench{backend: b, tracker: tracker, worldRank: rank, rank: rank, ranks: ranks, made: map[callKind]bool{}}
	for _, call := range barrierCalls(rank, ranks, ranksPerNode, b.Info().AlgorithmsRestricted) {
		bench.barrierSteps = append(bench.barrierSteps, b.Prepare(call))
	}
	return bench
}

// Split makes jobs run within groups. The barrier still spans all ranks, so
// that the groups load the network at the same time.
func (b *Bench) Split(groups [][]int) error {
	b.tracker.Enter(schemas.PhaseInit, 0)
	group := groupOf(b.worldRank, groups)
	b.rank = slices.Index(group, b.worldRank)
	b.ranks = len(group)
	return b.backend.Split(group)
}

// Run measures each size out of place and then in place.
func (b *Bench) Run(job Job, report func(Sample)) (Outcome, error) {
	sizes := job.Case.RequestedSizes()
	b.tracker.Enter(schemas.PhaseInit, 0)
	if err := b.reserve(slices.Max(sizes)); err != nil {
		return Outcome{}, err
	}
	encoding, err := b.loadTiles(job.Case)
	if err != nil {
		return Outcome{}, err
	}
	if job.WarmUp && job.Case.Warmups > 0 {
		for _, size := range sizes {
			if err := b.measurement(job.Case, size).warmUp(); err != nil {
				return Outcome{}, err
			}
		}
	}
	if err := b.settle(); err != nil {
		return Outcome{}, err
	}
	for _, size := range sizes {
		m := b.measurement(job.Case, size)
		for _, inPlace := range []bool{false, true} {
			sample, err := m.measure(inPlace)
			if err != nil {
				return Outcome{}, err
			}
			report(sample)
		}
	}
	return Outcome{DataCheck: b.backend.CheckSite(), FP8Encoding: encoding}, nil
}

func (b *Bench) reserve(largest schemas.Size) error {
	// An empty message still needs a slot.
	largest = max(largest, 1)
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

func (b *Bench) loadTiles(c schemas.Resolved) (encoding schemas.FP8Encoding, err error) {
	if !c.Collective.Collective().Reduces() {
		return "", b.backend.SetTiles(pattern.ForCopy(c.DataType, b.ranks))
	}
	if (c.DataType == schemas.FP8E4M3 || c.DataType == schemas.FP8E5M2) && b.ranks > 1 {
		if encoding, err = b.fp8Encoding(c.Collective.Collective()); err != nil {
			return "", err
		}
	}
	return encoding, b.backend.SetTiles(pattern.ForReduction(dtype.FormatOf(c.DataType, encoding), c.Op, b.rank, b.ranks))
}

// fp8Encoding asks the library, since RCCL's choice varies with GPU and release.
// The byte 0x40 is 1 in FNUZ and 2 in OCP, so only FNUZ has it as its own product.
func (b *Bench) fp8Encoding(collective schemas.Collective) (schemas.FP8Encoding, error) {
	// NVIDIA has only OCP, and some of its algorithms have no product to ask with.
	if b.backend.Info().Backend == schemas.NCCL {
		return schemas.OCP, nil
	}
	if b.encoding != "" {
		return b.encoding, nil
	}
	b.tracker.Enter(schemas.PhaseInit, 0)
	b.tracker.SetConnecting()
	word := bytes.Repeat([]byte{0x40}, pattern.Word)
	if err := b.backend.SetTiles(pattern.NewTiles(word, word, 1)); err != nil {
		return "", err
	}
	input := backend.Region{Offset: b.scratch(), Bytes: int64(b.ranks) * pattern.Word}
	output := []backend.Region{{Offset: b.recvBuffer(), Bytes: pattern.Word}}
	if err := b.backend.Fill(pattern.Poison, output); err != nil {
		return "", err
	}
	if err := b.backend.Fill(pattern.Input, []backend.Region{input}); err != nil {
		return "", err
	}
	// The case's own collective has an algorithm under any NCCL_ALGO. A reduce gives only its root a result.
	if collective == schemas.Reduce {
		collective = schemas.AllReduce
	}
	product := backend.Call{Collective: collective, DataType: schemas.FP8E4M3, Op: schemas.Prod, Count: pattern.Word}
	if err := b.once(b.backend.Prepare(product), backend.Buffers{Send: input.Offset, Recv: output[0].Offset}); err != nil {
		return "", err
	}
	mismatch, err := b.backend.Compare(output)
	b.encoding = schemas.OCP
	if mismatch.Count == 0 {
		b.encoding = schemas.FNUZ
	}
	return b.encoding, err
}

// once makes one call and waits for it.
func (b *Bench) once(launch backend.Launch, buffers backend.Buffers) error {
	if err := launch([]backend.Buffers{buffers}); err != nil {
		return err
	}
	return b.wait()
}

func (b *Bench) wait() error {
	b.tracker.SetWaiting(true)
	defer b.tracker.SetWaiting(false)
	return b.backend.Wait()
}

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
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// Job is one cycle of one case.
type Job struct {
	Case schemas.Resolved
	// WarmUp asks for the case's warm-up calls, which a cycle that directly follows another does without.
	WarmUp bool `json:",omitempty"`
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
	if job.WarmUp {
		for _, size := range sizes {
			if err := b.measurement(job.Case, size).warmUp(); err != nil {
				return Outcome{}, err
			}
		}
	}
	for _, size := range sizes {
		m := b.measurement(job.Case, size)
		for _, measure := range []func() (Sample, error){m.outOfPlace, m.inPlace} {
			sample, err := measure()
			if err != nil {
				return Outcome{}, err
			}
			report(sample)
		}
	}
	return Outcome{DataCheck: b.backend.CheckSite(), FP8Encoding: encoding}, nil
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

func (b *Bench) loadTiles(c schemas.Resolved) (encoding schemas.FP8Encoding, err error) {
	if !c.Collective.Collective().Reduces() {
		return "", b.backend.SetTiles(pattern.ForCopy(c.DataType, b.ranks))
	}
	if (c.DataType == schemas.FP8E4M3 || c.DataType == schemas.FP8E5M2) && b.ranks > 1 {
		if encoding, err = b.fp8Encoding(); err != nil {
			return "", err
		}
	}
	return encoding, b.backend.SetTiles(pattern.ForReduction(dtype.FormatOf(c.DataType, encoding), c.Op, b.rank, b.ranks))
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

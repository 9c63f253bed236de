// Package rankstate lets a rank show where it stands through memory that it
// shares with its worker. That costs the timed loop no system call, and is still
// readable after the rank has crashed or hung.
package rankstate

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

// Tracker is the shared memory. The rank writes it, and the worker reads it.
type Tracker struct {
	beats, ticks, step, calls, size, phase atomic.Int64
	waiting, connecting                    atomic.Bool
}

// Map sizes a file to hold a tracker, and maps it.
func Map(file *os.File) (tracker *Tracker, unmap func(), err error) {
	const size = unsafe.Sizeof(Tracker{})
	if err := file.Truncate(int64(size)); err != nil {
		return nil, nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, nil, os.NewSyscallError("mmap", err)
	}
	return (*Tracker)(unsafe.Pointer(&memory[0])), func() { _ = unix.Munmap(memory) }, nil
}

var phases = []schemas.Phase{schemas.PhaseInit, schemas.PhaseWarmup, schemas.PhaseTimed, schemas.PhaseCheck, schemas.PhaseTeardown}

// Enter starts the next step. All ranks go through the same steps, so that
// their positions compare.
func (t *Tracker) Enter(phase schemas.Phase, size schemas.Size) {
	t.waiting.Store(false)
	t.connecting.Store(false)
	t.calls.Store(0)
	t.phase.Store(int64(slices.Index(phases, phase)))
	t.size.Store(int64(size))
	t.step.Add(1)
	t.Tick()
}

// Called notes that a call of the collective has returned.
func (t *Tracker) Called() { t.calls.Add(1) }

// CallCounter is what Called adds to, for a loop that runs outside Go.
func (t *Tracker) CallCounter() *atomic.Int64 { return &t.calls }

// SetConnecting says that this step makes a call for the first time. The library then
// connects its peers, which may take as long as forming the communicator did.
func (t *Tracker) SetConnecting() { t.connecting.Store(true) }

// Connecting reports whether the rank is in such a step.
func (t *Tracker) Connecting() bool { return t.connecting.Load() }

// Tick notes that work was done within a step.
func (t *Tracker) Tick() { t.ticks.Add(1) }

// SetWaiting says whether the rank needs other ranks in order to go on.
func (t *Tracker) SetWaiting(waiting bool) { t.waiting.Store(waiting) }

// Beat notes that the process runs, whether or not it gets anywhere.
func (t *Tracker) Beat() { t.beats.Add(1) }

// Beats counts the calls of Beat.
func (t *Tracker) Beats() int64 { return t.beats.Load() }

// Ticks changes whenever the rank gets further.
func (t *Tracker) Ticks() int64 { return t.ticks.Load()<<32 + t.calls.Load() }

// Position is where a rank stands.
type Position struct {
	Phase   schemas.Phase
	Size    schemas.Size `json:",omitempty"`
	Step    int64
	Calls   int64 `json:",omitempty"`
	Waiting bool  `json:",omitempty"`
}

// Position reads the tracker.
func (t *Tracker) Position() Position {
	// A rank that has run wild may have written anything here.
	phase := phases[uint64(t.phase.Load())%uint64(len(phases))]
	return Position{phase, schemas.Size(t.size.Load()), t.step.Load(), t.calls.Load(), t.waiting.Load()}
}

// Compare orders positions by how far they have got.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Step, other.Step), cmp.Compare(p.Calls, other.Calls))
}

func (p Position) String() string {
	text := string(p.Phase)
	if p.Size > 0 {
		text += " at " + p.Size.String()
	}
	text += fmt.Sprintf(" (step %d, %d calls returned)", p.Step, p.Calls)
	if p.Waiting {
		return text + ", waiting for other ranks"
	}
	return text + ", busy or inside a library call"
}

// Package host runs collectives on host memory over TCP.
package host

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/pattern"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// segment is how much is received before it is reduced or passed on: small
// enough to stay in the cache, and to keep a chain of ranks busy.
const segment = 256 << 10

// Backend implements [backend.Backend]. Its calls complete before they return.
type Backend struct {
	*mesh
	options backend.Options
	// group is the ranks that calls are prepared for.
	group []int
	arena []byte
	tiles pattern.Tiles
	// Segments in flight during a reduction.
	incoming, partial, scaled []byte
}

// Open starts to listen for the other ranks.
func Open(options backend.Options, tracker *rankstate.Tracker) (*Backend, error) {
	mesh, err := listen(options, tracker)
	if err != nil {
		return nil, err
	}
	everyone := schemas.Split("").Groups(options.Ranks, 1)[0]
	return &Backend{
		mesh: mesh, options: options, group: everyone,
		incoming: make([]byte, segment), partial: make([]byte, segment), scaled: make([]byte, segment),
	}, nil
}

// Info implements [backend.Backend].
func (b *Backend) Info() backend.Info {
	return backend.Info{Backend: schemas.Host, MissingPreloads: dl.MissingPreloads(), Contact: []byte(b.listener.Addr().String())}
}

// Facts implements [backend.Backend].
func (*Backend) Facts() backend.LibraryFacts {
	return backend.LibraryFacts{Networks: []string{"Socket"}}
}

// Split implements [backend.Backend].
func (b *Backend) Split(group []int) error {
	b.group = group
	return nil
}

// Reserve implements [backend.Backend].
func (b *Backend) Reserve(bytes int64) (err error) {
	if b.arena != nil {
		if err := unix.Munmap(b.arena); err != nil {
			return err
		}
	}
	b.arena, err = unix.Mmap(-1, 0, int(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("%w: mmap: %w", backend.ErrNoRoom, err)
	}
	// Huge pages speed up large messages, but take long to clear for small ones.
	if bytes > 8<<20 {
		_ = unix.Madvise(b.arena, unix.MADV_HUGEPAGE)
	}
	return nil
}

// SetTiles implements [backend.Backend].
func (b *Backend) SetTiles(tiles pattern.Tiles) error {
	b.tiles = tiles
	return nil
}

// piece bounds the work between two signs of progress.
const piece = 64 << 20

// Fill implements [backend.Backend].
func (b *Backend) Fill(tile pattern.Tile, regions []backend.Region) error {
	for r := range backend.Pieces(regions, piece) {
		b.tiles.Fill(b.arena[r.Offset:][:r.Bytes], tile, r.TileOffset)
		b.tracker.Tick()
	}
	return nil
}

// Compare implements [backend.Backend].
func (b *Backend) Compare(regions []backend.Region) (pattern.Mismatch, error) {
	var mismatch pattern.Mismatch
	for r := range backend.Pieces(regions, piece) {
		mismatch.Add(b.tiles.Compare(b.arena[r.Offset:][:r.Bytes], r.TileOffset), r.Offset)
		b.tracker.Tick()
	}
	return mismatch, nil
}

// CheckSite implements [backend.Backend].
func (*Backend) CheckSite() backend.CheckSite { return backend.CheckSite{Host: true} }

// EndStartupLog implements [backend.Backend].
func (*Backend) EndStartupLog() error { return nil }

// Mark implements [backend.Backend].
func (*Backend) Mark() error { return nil }

// Wait implements [backend.Backend].
func (*Backend) Wait() error { return nil }

// Capture implements [backend.Backend].
func (*Backend) Capture(func() error) (backend.Graph, error) {
	return nil, errors.New("the host backend has no graphs")
}

type stopwatch struct{ stamps []time.Time }

// Stopwatch implements [backend.Backend].
func (*Backend) Stopwatch(laps int) (backend.Stopwatch, error) {
	return &stopwatch{make([]time.Time, 0, laps+1)}, nil
}

func (s *stopwatch) Stamp() error {
	s.stamps = append(s.stamps, time.Now())
	return nil
}

func (s *stopwatch) Laps() (laps []float64, _ error) {
	for i, stamp := range s.stamps[1:] {
		laps = append(laps, float64(stamp.Sub(s.stamps[i]).Nanoseconds())/1e3)
	}
	return laps, nil
}

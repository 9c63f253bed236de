package ccl

import (
	"fmt"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/pattern"
	"muster/schemas"
)

// stagingBytes of pinned host memory carry everything to and from the GPU.
const stagingBytes = 4 << 20

// selfTestBytes is the arena that the kernel's self-test needs.
const selfTestBytes = 128 << 10

// An allocator is the collective library or the GPU's runtime.
type allocator interface {
	Allocate(bytes int64) (uintptr, error)
	Free(address uintptr) error
}

// memory is the arena on the GPU, and the data check over it.
type memory struct {
	stream    *gpu.Stream
	progress  gpu.Progress
	allocator allocator
	arena     uintptr
	staging   []byte
	tiles     pattern.Tiles
	// kernel is nil where it cannot be used, for the reason given.
	kernel   *kernel
	noKernel error
}

func newMemory(stream *gpu.Stream, progress gpu.Progress, allocator allocator, image kernelImage) (*memory, error) {
	staging, err := stream.AllocatePinned(stagingBytes)
	if err != nil {
		return nil, err
	}
	m := &memory{stream: stream, progress: progress, allocator: allocator, staging: staging}
	m.kernel, m.noKernel = loadKernel(m, image)
	if err := m.Reserve(selfTestBytes); err != nil {
		return nil, err
	}
	if m.noKernel == nil {
		if err := m.proveKernel(); err != nil {
			m.noKernel = fmt.Errorf("it failed its self-test: %w", err)
		}
	}
	if m.noKernel != nil {
		m.kernel = nil
	}
	return m, nil
}

// CheckSite implements [backend.Backend].
func (m *memory) CheckSite() backend.CheckSite {
	if m.kernel == nil {
		return backend.CheckSite{Host: true, Reason: m.noKernel.Error()}
	}
	return backend.CheckSite{Device: true}
}

// Reserve implements [backend.Backend].
func (m *memory) Reserve(bytes int64) (err error) {
	if m.arena != 0 {
		if err := m.allocator.Free(m.arena); err != nil {
			return err
		}
	}
	m.arena, err = m.allocator.Allocate(bytes)
	return m.explainFullMemory(err, bytes)
}

// explainFullMemory looks at the free memory, since the library has no result of its own for a lack of it.
func (m *memory) explainFullMemory(err error, bytes int64) error {
	if err == nil {
		return nil
	}
	if free, unknown := m.stream.FreeBytes(); unknown == nil && free < bytes {
		return fmt.Errorf("%w: %w", backend.ErrNoRoom, &gpu.OutOfMemoryError{Free: free, Needed: bytes})
	}
	return err
}

// SetTiles implements [backend.Backend].
func (m *memory) SetTiles(tiles pattern.Tiles) error {
	m.tiles = tiles
	if m.kernel == nil {
		return nil
	}
	return m.kernel.setTiles(tiles)
}

// Fill implements [backend.Backend].
func (m *memory) Fill(tile pattern.Tile, regions []backend.Region) error {
	if m.kernel == nil {
		return m.fillFromHost(tile, regions)
	}
	_, err := m.kernel.run(tile, regions)
	return err
}

// Compare implements [backend.Backend].
func (m *memory) Compare(regions []backend.Region) (pattern.Mismatch, error) {
	if m.kernel == nil {
		return m.compareOnHost(regions)
	}
	return m.kernel.run(pattern.Expected, regions)
}

func (m *memory) fillFromHost(tile pattern.Tile, regions []backend.Region) error {
	for r := range backend.Pieces(regions, stagingBytes) {
		m.tiles.Fill(m.staging[:r.Bytes], tile, r.TileOffset)
		if err := m.upload(m.arena+uintptr(r.Offset), int(r.Bytes)); err != nil {
			return err
		}
		if err := m.finish(); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) compareOnHost(regions []backend.Region) (mismatch pattern.Mismatch, err error) {
	for r := range backend.Pieces(regions, stagingBytes) {
		// What is left in the staging memory must not pass for a copy that never arrived.
		m.tiles.Fill(m.staging[:r.Bytes], pattern.Poison, r.TileOffset)
		if err := m.download(m.arena+uintptr(r.Offset), int(r.Bytes)); err != nil {
			return mismatch, err
		}
		mismatch.Add(m.tiles.Compare(m.staging[:r.Bytes], r.TileOffset), r.Offset)
	}
	return mismatch, nil
}

// upload starts to copy the front of the staging memory, which is busy until finish.
func (m *memory) upload(to uintptr, bytes int) error {
	return m.stream.Upload(to, m.staging[:bytes])
}

// download copies to the front of the staging memory, and waits.
func (m *memory) download(from uintptr, bytes int) error {
	if err := m.stream.Download(m.staging[:bytes], from); err != nil {
		return err
	}
	return m.finish()
}

func (m *memory) finish() error {
	defer m.progress.Tick()
	return m.stream.Wait()
}

// proveKernel has the host confirm that the kernel writes the right data, and
// the kernel find damage that the host has planted.
func (m *memory) proveKernel() error {
	tiles := pattern.ForCopy(schemas.Half, 1)
	// Longer than a tile, and ending in part of a word.
	region := backend.Region{Offset: pattern.Word, Bytes: tiles.Words()*pattern.Word + 102, TileOffset: 7}
	regions := []backend.Region{region}
	if err := m.SetTiles(tiles); err != nil {
		return err
	}
	if err := m.Fill(pattern.Input, regions); err != nil {
		return err
	}
	filled, err := m.compareOnHost(regions)
	if err != nil {
		return err
	}

	const firstFlip = 1000
	m.staging[firstFlip+1] ^= 0x80
	m.staging[region.Bytes-2] ^= 0x01
	if err := m.upload(m.arena+uintptr(region.Offset), int(region.Bytes)); err != nil {
		return err
	}
	if err := m.finish(); err != nil {
		return err
	}
	found, err := m.Compare(regions)
	planted := pattern.Mismatch{Count: 2, Offset: region.Offset + firstFlip}
	if err == nil && (filled.Count != 0 || found != planted) {
		return fmt.Errorf("it wrote %d wrong elements, and found %d of %d planted ones", filled.Count, found.Count, planted.Count)
	}
	return err
}

package ccl

import (
	"errors"
	"fmt"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/pattern"
	"muster/schemas"
)

// stagingBytes of pinned host memory carry everything to and from the GPU.
const stagingBytes = 4 << 20

// memory is the arena on the GPU, and the data check over it.
type memory struct {
	stream   *gpu.Stream
	progress gpu.Progress
	arena    uintptr
	staging  []byte
	tiles    pattern.Tiles
	// kernel is nil where it cannot be used, for the reason given.
	kernel   *kernel
	noKernel error
}

func newMemory(stream *gpu.Stream, progress gpu.Progress, image kernelImage) (*memory, error) {
	staging, err := stream.AllocatePinned(stagingBytes)
	if err != nil {
		return nil, err
	}
	m := &memory{stream: stream, progress: progress, staging: staging}
	m.kernel, m.noKernel = loadKernel(m, image)
	if m.noKernel == nil {
		m.noKernel = m.proveKernel()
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
		if err := m.stream.Free(m.arena); err != nil {
			return err
		}
	}
	m.arena, err = m.stream.Allocate(bytes)
	if _, full := errors.AsType[*gpu.OutOfMemoryError](err); full {
		return fmt.Errorf("%w: %w", backend.ErrNoRoom, err)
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
// the kernel find damage that the host has planted. A check is worth nothing
// until it has been seen to fail.
func (m *memory) proveKernel() error {
	tiles := pattern.ForCopy(schemas.Half, 1)
	// Longer than a tile, and ending in part of a word.
	region := backend.Region{Offset: pattern.Word, Bytes: tiles.Words()*pattern.Word + 102, TileOffset: 7}
	regions := []backend.Region{region}
	if err := m.Reserve(region.Offset + region.Bytes); err != nil {
		return err
	}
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
	if planted := (pattern.Mismatch{Count: 2, Offset: region.Offset + firstFlip}); err == nil && (filled.Count != 0 || found != planted) {
		return fmt.Errorf("it failed its self-test, writing %d wrong elements and finding %d of %d planted ones", filled.Count, found.Count, planted.Count)
	}
	return err
}

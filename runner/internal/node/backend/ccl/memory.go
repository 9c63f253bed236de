package ccl

import (
	"fmt"
	"unsafe"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/pattern"
	"muster/schemas"
)

// stagingBytes of pinned host memory carry everything to and from the GPU.
const stagingBytes = 4 << 20

// memory is the arena on the GPU, and the data check over it.
type memory struct {
	device  *device
	arena   uintptr
	staging []byte
	tiles   pattern.Tiles
	// kernel is nil where it cannot be used, for the reason given.
	kernel   *kernel
	noKernel error
}

func newMemory(d *device, image kernelImage) (*memory, error) {
	var pinned *byte
	if err := d.check("allocating pinned memory", d.allocateHost(&pinned, stagingBytes, 0)); err != nil {
		return nil, err
	}
	m := &memory{device: d, staging: unsafe.Slice(pinned, stagingBytes)}
	if m.kernel, m.noKernel = loadKernel(m, image); m.noKernel == nil {
		m.noKernel = m.proveKernel()
	}
	if m.noKernel != nil {
		m.kernel = nil
	}
	return m, nil
}

// CheckedOn implements [backend.Backend].
func (m *memory) CheckedOn() string {
	if m.kernel == nil {
		return fmt.Sprintf("host, because the check's kernel cannot be used: %v", m.noKernel)
	}
	return "device"
}

// Reserve implements [backend.Backend].
func (m *memory) Reserve(bytes int64) error {
	d := m.device
	if m.arena != 0 {
		if err := d.check("freeing GPU memory", d.free(m.arena)); err != nil {
			return err
		}
	}
	code := d.allocate(&m.arena, uintptr(bytes))
	if code == deviceOutOfMemory {
		var free, total uint64
		d.memoryInfo(&free, &total)
		return fmt.Errorf("%w: the GPU has %v free, and %v are needed", backend.ErrNoRoom, schemas.Size(free&^(1<<20-1)), schemas.Size(bytes))
	}
	return d.check("allocating GPU memory", code)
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
		m.tiles.Fill(m.staging[:r.Bytes], tile, r.Phase)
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
		mismatch.Add(m.tiles.Compare(m.staging[:r.Bytes], r.Phase), r.Offset)
	}
	return mismatch, nil
}

// upload starts to copy the front of the staging memory, which is busy until finish.
func (m *memory) upload(to uintptr, bytes int) error {
	d := m.device
	return d.check("copying to the GPU", d.upload(to, &m.staging[0], uintptr(bytes), d.stream))
}

// download copies to the front of the staging memory, and waits.
func (m *memory) download(from uintptr, bytes int) error {
	d := m.device
	if err := d.check("copying from the GPU", d.download(&m.staging[0], from, uintptr(bytes), d.stream)); err != nil {
		return err
	}
	return m.finish()
}

func (m *memory) finish() error {
	defer m.device.tracker.Tick()
	return m.device.wait()
}

// proveKernel has the host confirm that the kernel writes the right data, and
// the kernel find damage that the host has planted. A check is worth nothing
// until it has been seen to fail.
func (m *memory) proveKernel() error {
	tiles := pattern.ForCopy(schemas.Half, 1)
	// Longer than a tile, and ending in part of a word.
	region := backend.Region{Offset: pattern.Word, Bytes: tiles.Words()*pattern.Word + 102, Phase: 7}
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

package ccl

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/pattern"
)

var (
	//go:embed tile.ptx
	kernelPTX string
	//go:embed tile.hip
	kernelHIP string
)

// kernelImage is code that the driver can load, or why there is none.
type kernelImage struct {
	code []byte
	err  error
}

func buildKernel(device *gpu.Device) kernelImage {
	code, err := device.Build(gpu.Source{HIP: kernelHIP, PTX: kernelPTX})
	return kernelImage{code, err}
}

// The device memory that the kernel works from: a job, as tile.hip lays it out, then the tiles.
const (
	regionsPerLaunch = 32768
	jobBytes         = 1 << 20
	tileBytes        = 2 << 20
)

// kernel fills and compares regions on the GPU.
type kernel struct {
	*memory
	job   uintptr
	entry *gpu.Kernel
	// receipt is what the last launch had to report.
	receipt uint64
}

const threadsPerBlock = 256

func loadKernel(m *memory, image kernelImage) (*kernel, error) {
	if image.err != nil {
		return nil, image.err
	}
	module, err := m.stream.Load(image.code)
	if err != nil {
		return nil, err
	}
	entry, err := m.stream.Kernel(module, "muster_tile", 1)
	if err != nil {
		return nil, err
	}
	job, err := m.stream.Allocate(jobBytes + int64(len(m.tiles.Data))*tileBytes)
	if err != nil {
		return nil, err
	}
	entry.Args[0] = job
	return &kernel{memory: m, job: job, entry: entry}, nil
}

func (k *kernel) tileAddress(tile pattern.Tile) uintptr {
	return k.job + jobBytes + uintptr(tile)*tileBytes
}

func (k *kernel) setTiles(tiles pattern.Tiles) error {
	for tile, data := range tiles.Data {
		if err := k.upload(k.tileAddress(pattern.Tile(tile)), copy(k.staging, data)); err != nil {
			return err
		}
		if err := k.finish(); err != nil {
			return err
		}
	}
	return nil
}

// The kernel's results are the first words of its job. They come back to the end of
// the staging memory, where nothing that was sent to the GPU can be taken for them.
const resultBytes = 24

// run compares regions with the expected tile, or fills them with another.
func (k *kernel) run(tile pattern.Tile, regions []backend.Region) (total pattern.Mismatch, err error) {
	result := k.staging[len(k.staging)-resultBytes:]
	for batch := range slices.Chunk(regions, regionsPerLaunch) {
		before := k.receipt + 1
		k.receipt = before + rowsOf(batch)
		clear(result)
		if err := k.start(tile, batch, before); err != nil {
			return total, err
		}
		if err := k.stream.Download(result, k.job); err != nil {
			return total, err
		}
		if err := k.finish(); err != nil {
			return total, err
		}
		if receipt := binary.LittleEndian.Uint64(result[16:]); receipt != k.receipt {
			return total, missedWork(receipt, before, k.receipt)
		}
		count := binary.LittleEndian.Uint64(result)
		first := binary.LittleEndian.Uint64(result[8:])
		total.Add(pattern.Mismatch{Count: int64(count), Offset: int64(first - uint64(k.arena))}, 0)
	}
	return total, nil
}

// rowsOf counts what the kernel counts: the rows of one word for each thread of a block.
func rowsOf(regions []backend.Region) (rows uint64) {
	const rowBytes = threadsPerBlock * pattern.Word
	for _, r := range regions {
		rows += uint64((r.Bytes + rowBytes - 1) / rowBytes)
	}
	return rows
}

func missedWork(receipt, before, after uint64) error {
	if receipt < before || receipt > after {
		return errors.New("the data check was not made: the GPU reported its work complete before the check's result had come back")
	}
	return fmt.Errorf("the data check was not made: the GPU accepted its kernel, but ran %d of its %d parts", receipt-before, after-before)
}

// start launches the kernel, which adds the rows that it goes through to receipt. That
// number is higher for each launch, so an earlier launch's result never passes for this one's.
func (k *kernel) start(tile pattern.Tile, regions []backend.Region, receipt uint64) error {
	job := k.staging[:0]
	put := func(values ...uint64) {
		for _, value := range values {
			job = binary.LittleEndian.AppendUint64(job, value)
		}
	}
	var element uint64
	if tile == pattern.Expected {
		element = uint64(k.tiles.Element)
	}
	put(0, math.MaxUint64, receipt, uint64(k.tileAddress(tile)), uint64(k.tiles.Words()), element, k.tiles.Tolerance)
	var longest int64
	for _, r := range regions {
		put(uint64(k.arena)+uint64(r.Offset), uint64(r.Bytes), uint64(r.TileOffset%k.tiles.Words()))
		longest = max(longest, r.Bytes)
	}
	if err := k.upload(k.job, len(job)); err != nil {
		return err
	}

	// Enough blocks to keep any GPU's memory busy, and several words for each thread.
	const maxBlocks, wordsPerThread = 32768, 4
	blocks := min(longest/(pattern.Word*threadsPerBlock*wordsPerThread), int64(maxBlocks/len(regions)))
	return k.entry.Launch(gpu.Grid{Width: int(max(blocks, 1)), Height: len(regions), Threads: threadsPerBlock})
}

package burn

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/rankstate"
)

var (
	//go:embed burn.ptx
	kernelsPTX string
	//go:embed burn.hip
	kernelsHIP string
)

const (
	// wordBytes is what a thread reads at once. Every buffer is a multiple of it.
	wordBytes       = 16
	threadsPerBlock = 256
	// A tally, as burn.hip lays it out, has two results and then its counts.
	tallyCounts = 1024
	tallyBytes  = 8 * (2 + tallyCounts)
	// stagingBytes is the most that goes to or from the GPU in one piece, outside the test of copies.
	stagingBytes = 8 << 20
)

// A buffer is memory on the GPU.
type buffer struct {
	address uintptr
	bytes   int64
}

func (b buffer) words() uintptr { return uintptr(b.bytes / wordBytes) }

// A region is buffers that count as one, each following the one before.
type region []buffer

func (r region) bytes() (total int64) {
	for _, b := range r {
		total += b.bytes
	}
	return total
}

// addressOf returns where the byte at an offset into the region is.
func (r region) addressOf(offset int64) uintptr {
	for _, b := range r {
		if offset < b.bytes {
			return b.address + uintptr(offset)
		}
		offset -= b.bytes
	}
	panic("burn: an offset lies outside its region")
}

// kernels fills and compares memory on the GPU, and keeps count of what the GPU should have compared.
type kernels struct {
	stream  *gpu.Stream
	tracker *rankstate.Tracker

	compareKernel, patternKernel, copyKernel, triadKernel *gpu.Kernel

	tally   uintptr
	staging []byte
	// launchedBytes counts the bytes of the comparisons that were launched since the tally was cleared.
	launchedBytes int64
}

func loadKernels(stream *gpu.Stream, tracker *rankstate.Tracker) (*kernels, error) {
	code, err := stream.Build(gpu.Source{HIP: kernelsHIP, PTX: kernelsPTX})
	if err != nil {
		return nil, err
	}
	module, err := stream.Load(code)
	if err != nil {
		return nil, err
	}
	k := &kernels{stream: stream, tracker: tracker}
	for _, entry := range []struct {
		kernel     **gpu.Kernel
		name       string
		parameters int
	}{
		{&k.compareKernel, "muster_compare", 5}, {&k.patternKernel, "muster_pattern", 9},
		{&k.copyKernel, "muster_copy", 3}, {&k.triadKernel, "muster_triad", 4},
	} {
		*entry.kernel, err = stream.Kernel(module, entry.name, entry.parameters)
		if err != nil {
			return nil, err
		}
	}
	k.staging, err = stream.AllocatePinned(stagingBytes)
	if err != nil {
		return nil, err
	}
	k.tally, err = stream.Allocate(tallyBytes)
	if err != nil {
		return nil, err
	}
	return k, k.clearTally()
}

// wait returns when the GPU has done all that was launched.
func (k *kernels) wait() error {
	defer k.tracker.Tick()
	return k.stream.Wait()
}

// upload writes the first bytes of the staging buffer to the GPU.
func (k *kernels) upload(to uintptr, bytes int) error {
	if err := k.stream.Upload(to, k.staging[:bytes]); err != nil {
		return err
	}
	return k.wait()
}

// download returns bytes of the GPU's memory, which are valid until the staging buffer is used again.
func (k *kernels) download(from uintptr, bytes int) ([]byte, error) {
	if err := k.stream.Download(k.staging[:bytes], from); err != nil {
		return nil, err
	}
	return k.staging[:bytes], k.wait()
}

// allocate returns a buffer of each size.
func (k *kernels) allocate(sizes ...int64) (region, error) {
	var buffers region
	for _, bytes := range sizes {
		address, err := k.stream.Allocate(bytes)
		if err != nil {
			return nil, err
		}
		buffers = append(buffers, buffer{address, bytes})
	}
	return buffers, nil
}

// free releases buffers. After an error nothing is released, since the rank is then killed.
func (k *kernels) free(buffers region) error {
	if err := k.wait(); err != nil {
		return err
	}
	for _, b := range buffers {
		if err := k.stream.Free(b.address); err != nil {
			return err
		}
		k.tracker.Tick()
	}
	return nil
}

// launchOver gives the kernel a thread for each word, in at most so many blocks.
func launchOver(kernel *gpu.Kernel, b buffer, maxBlocks int, more ...uintptr) error {
	kernel.Args[0] = b.address
	kernel.Args[1] = b.words()
	copy(kernel.Args[2:], more)
	blocks := (int(b.words()) + threadsPerBlock - 1) / threadsPerBlock
	return kernel.Launch(gpu.Grid{Width: min(blocks, maxBlocks), Height: 1, Threads: threadsPerBlock})
}

// loopingBlocks fill any GPU, and are few enough that their threads' counts cost no time.
const loopingBlocks = 4096

func (k *kernels) copy(out, x buffer) error {
	return launchOver(k.copyKernel, out, math.MaxInt, x.address)
}

// triad computes out = x + 3 y.
func (k *kernels) triad(out, x, y buffer) error {
	return launchOver(k.triadKernel, out, math.MaxInt, x.address, y.address)
}

// compare starts a comparison. A wrong bit is placed as if data began at the offset origin.
func (k *kernels) compare(data, reference buffer, origin int64) error {
	k.launchedBytes += data.bytes
	return launchOver(k.compareKernel, data, loopingBlocks, k.tally, uintptr(origin/wordBytes), reference.address)
}

// An action is what is done with a pattern.
type action int

const (
	write action = iota
	compare
	compareAndInvert
)

// apply starts an action on a whole region.
func (k *kernels) apply(a action, p pattern, r region) error {
	var tally, rewrite uintptr
	if a != write {
		tally = k.tally
		k.launchedBytes += r.bytes()
	}
	if a == compareAndInvert {
		rewrite = 1
	}
	var origin uintptr
	for _, b := range r {
		err := launchOver(k.patternKernel, b, loopingBlocks, tally, origin,
			uintptr(p.key), uintptr(p.step), uintptr(p.form), uintptr(p.invert), rewrite)
		if err != nil {
			return err
		}
		origin += b.words()
	}
	return nil
}

// A finding is the outcome of some comparisons.
type finding struct {
	comparedBytes, wrongBits int64
	// firstBit is the place of the first wrong bit.
	firstBit int64
}

// String begins a sentence that goes on with the place of the first wrong bit.
func (f finding) String() string {
	if f.wrongBits == 1 {
		return "1 wrong bit,"
	}
	return fmt.Sprintf("%d wrong bits, the first being", f.wrongBits)
}

// where describes the wrong bits of a comparison of plain memory.
func (f finding) where() string {
	return fmt.Sprintf("%v bit %d of the byte at offset %d", f, f.firstBit%8, f.firstBit/8)
}

func (k *kernels) clearTally() error {
	k.launchedBytes = 0
	clear(k.staging[:tallyBytes])
	binary.LittleEndian.PutUint64(k.staging[8:], math.MaxUint64)
	return k.upload(k.tally, tallyBytes)
}

// collect returns what the comparisons since the last time have found. It fails unless the GPU has compared every byte.
func (k *kernels) collect() (finding, error) {
	tally, err := k.download(k.tally, tallyBytes)
	if err != nil {
		return finding{}, err
	}
	field := func(index int) int64 { return int64(binary.LittleEndian.Uint64(tally[8*index:])) }
	found := finding{wrongBits: field(0), firstBit: field(1)}
	for i := range tallyCounts {
		found.comparedBytes += wordBytes * field(2+i)
	}
	if found.comparedBytes != k.launchedBytes || found.comparedBytes == 0 {
		return finding{}, fmt.Errorf("the comparison does not work: the GPU was given %d bytes, and has compared %d",
			k.launchedBytes, found.comparedBytes)
	}
	return found, k.clearTally()
}

// prove plants one wrong bit in data that has just been found right, and fails unless launch finds exactly that one.
func (k *kernels) prove(data region, launch func() error) error {
	bit := rand.Int64N(8 * data.bytes())
	flip := func() error {
		address := data.addressOf(bit / 8)
		content, err := k.download(address, 1)
		if err != nil {
			return err
		}
		content[0] ^= 1 << (bit % 8)
		return k.upload(address, 1)
	}
	if err := flip(); err != nil {
		return err
	}
	if err := launch(); err != nil {
		return err
	}
	found, err := k.collect()
	switch {
	case err != nil:
		return err
	case found.wrongBits == 0:
		return errors.New("the comparison does not work: it has missed a wrong bit that was planted to test it")
	case found.wrongBits != 1 || found.firstBit != bit:
		return fmt.Errorf("a wrong bit was planted in bit %d of the byte at offset %d to test the comparison, which found %s",
			bit%8, bit/8, found.where())
	}
	return flip()
}

// verify compares a region with a pattern and, if it is right, proves that a wrong bit would have shown.
func (k *kernels) verify(p pattern, r region) (finding, error) {
	launch := func() error { return k.apply(compare, p, r) }
	if err := launch(); err != nil {
		return finding{}, err
	}
	found, err := k.collect()
	if err != nil || found.wrongBits != 0 {
		return found, err
	}
	return found, k.prove(r, launch)
}

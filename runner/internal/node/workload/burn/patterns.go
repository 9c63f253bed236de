package burn

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"muster/runner/internal/node/gpu"
	"muster/schemas"
)

// A pattern gives the content of memory, as muster_pattern in burn.hip explains.
type pattern struct {
	name              string
	key, step, invert uint64
	form              form
}

type form uint64

const (
	formPlain form = iota
	formRandom
	formWalking
)

// randomStep is odd, so that no value of a random pattern comes twice.
const randomStep = 0x9e3779b97f4a7c15

// randomPattern differs from every earlier one, so that what memory held before cannot pass for it.
func randomPattern() pattern {
	return pattern{name: "random", key: rand.Uint64(), step: randomStep, form: formRandom}
}

func constant(value float64) pattern { return pattern{key: math.Float64bits(value)} }

func (p pattern) inverse() pattern {
	p.invert = ^p.invert
	return p
}

// patternsOf lists those of one pass. Each is followed by its inverse, so that every bit is held at both values.
func patternsOf(pass int) []pattern {
	return []pattern{
		{name: "own address", step: 8},
		{name: "zeros and ones"},
		{name: "checkerboard", key: 0x5555555555555555},
		{name: "walking bit", key: uint64(pass), step: 1, form: formWalking},
		randomPattern(),
	}
}

// memoryPatterns writes all of the memory before it reads any, so that the reads do not come from a
// cache, and so that two addresses which lead to one cell show.
func (t *tester) memoryPatterns() (Result, error) {
	free, err := t.stream.FreeBytes()
	if err != nil {
		return Result{}, err
	}
	memory, err := t.claim(int64(math.Ceil(t.config.MemoryShare * float64(free))))
	if err != nil {
		return Result{}, err
	}
	result := Result{TestedBytes: schemas.Size(memory.bytes()), FreeBytes: schemas.Size(free)}
	for pass := 0; pass < t.config.MemoryPasses && result.Wrong == ""; pass++ {
		if err := t.patternPass(memory, pass, &result); err != nil {
			return Result{}, err
		}
	}
	if err := t.kernels.free(memory); err != nil {
		return Result{}, err
	}
	// Right after this much memory is freed, an H200 has a tenth less bandwidth. That must not fail the next test.
	const settledBytesPerSecond = 100e9
	time.Sleep(time.Duration(float64(memory.bytes()) / settledBytesPerSecond * float64(time.Second)))
	return result, nil
}

// claim allocates about so many bytes. It takes smaller and smaller pieces once the large ones run out.
func (t *tester) claim(wanted int64) (region, error) {
	const largest, smallest = 1 << 30, 64 << 10
	var memory region
	for piece := int64(largest); piece >= smallest && memory.bytes() < wanted; {
		left := (wanted - memory.bytes() + smallest - 1) / smallest * smallest
		more, err := t.kernels.allocate(min(piece, left))
		t.tracker.Tick()
		if _, full := errors.AsType[*gpu.OutOfMemoryError](err); full {
			piece /= 2
			continue
		}
		if err != nil {
			return nil, err
		}
		memory = append(memory, more...)
	}
	if len(memory) == 0 {
		return nil, errors.New("none of the GPU's memory can be allocated; end what else runs on it")
	}
	return memory, nil
}

func (t *tester) patternPass(memory region, pass int, result *Result) error {
	k := t.kernels
	for _, p := range patternsOf(pass) {
		if err := errors.Join(k.apply(write, p, memory), k.apply(compareAndInvert, p, memory)); err != nil {
			return err
		}
		found, err := k.collect()
		if err == nil && found.wrongBits == 0 {
			result.Compared += found.comparedBytes
			found, err = k.verify(p.inverse(), memory)
		}
		if err != nil {
			return err
		}
		result.Compared += found.comparedBytes
		if found.wrongBits != 0 {
			result.Wrong = fmt.Sprintf("%s of the tested memory, with the pattern %q in pass %d", found.where(), p.name, pass+1)
			return nil
		}
	}
	return nil
}

package ccl

import (
	"sync/atomic"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dl"
)

// maxArgs is the most arguments that a collective has, which is alltoallv's.
const maxArgs = 9

// noArg is the index of a step's spare word, which takes the buffer that the step has no use for.
const noArg = maxArgs

// A step is one library call of a collective, with its buffers left open.
type step struct {
	function uintptr
	args     [maxArgs + 1]uintptr
	// sendArg and recvArg are the indices of the arguments that take the two buffers, each plus offset.
	sendArg, recvArg int
	offset           uintptr
	name             string
}

func newStep(s dl.Symbol, sendArg, recvArg int, args ...uintptr) step {
	made := step{function: s.Address, name: s.Name, sendArg: sendArg, recvArg: recvArg}
	copy(made.args[:maxArgs], args)
	return made
}

// A loop makes a collective's steps once for each pair of buffers. It is the timed path.
type loop struct {
	steps   []step
	buffers []backend.Buffers
	// base is the address that the buffers' offsets count from.
	base uintptr
	// returned counts the collectives whose last step has returned.
	returned *atomic.Int64
	// failed is the step that gave an error, if the loop did.
	failed *step
}

// runInGo returns the first result that is not success. It is what the assembly
// does, but pays for a switch from Go to C in every step.
func (l *loop) runInGo() int32 {
	for _, buffers := range l.buffers {
		for i := range l.steps {
			s := &l.steps[i]
			s.args[s.sendArg] = l.base + uintptr(buffers.Send) + s.offset
			s.args[s.recvArg] = l.base + uintptr(buffers.Recv) + s.offset
			if result := (dl.Symbol{Address: s.function}).With(s.args[:maxArgs]...).Run(); result != 0 {
				l.failed = s
				return result
			}
		}
		l.returned.Add(1)
	}
	return 0
}

// launch starts a collective on each pair of buffers. It allocates nothing.
func (c *communicator) launch(steps []step, base uintptr, buffers []backend.Buffers) error {
	c.loop = loop{steps: steps, buffers: buffers, base: base, returned: c.tracker.CallCounter()}
	if result := c.run(); result != 0 {
		return c.api.check(c.loop.failed.name, result)
	}
	return nil
}

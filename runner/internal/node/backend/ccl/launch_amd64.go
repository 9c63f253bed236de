package ccl

import (
	"runtime"

	"muster/runner/internal/node/dl"
)

// runLoopAddress is set in launch_amd64.s, to a function that C's convention calls with a *loop.
var runLoopAddress uintptr

// run switches to C once for the whole loop. A switch takes about 100 ns, which
// would be several percent of a small call. The loop lies in Go's heap, which
// never moves, and no library keeps a pointer into it.
func (c *communicator) run() int32 {
	c.loopArgs[0] = dl.AddressOf(&c.loop)
	result := dl.Symbol{Address: runLoopAddress}.With(c.loopArgs[:]...).Run()
	runtime.KeepAlive(c)
	return result
}

package suite

import (
	"slices"

	"muster/schemas"
)

// BufferBytes is the memory that a rank allocates for a test: for each thread, a buffer to send from and one to receive into.
func BufferBytes(t schemas.TransportCase) schemas.Size {
	// The sizes that depend on the wiring, and those of the tests with a script of their own, stay below this.
	const smallest = mib
	largest := slices.Max(append(planOf(t.Test, 1, Link{}).Sizes, smallest))
	return 2 * schemas.Size(t.Threads) * largest
}

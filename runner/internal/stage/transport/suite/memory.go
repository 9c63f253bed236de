package suite

import (
	"slices"

	"muster/schemas"
)

// BufferBytes is the memory that a rank allocates for a test: for each thread, a buffer to send from and one to receive into.
func BufferBytes(t schemas.TransportCase) schemas.Size {
	// The sizes that depend on the wiring, and those of the tests with fixed batches, stay below this.
	const smallest = mib
	largest := slices.Max(append(trafficOf(t.Test, 1, Agreement{}).Sizes, smallest))
	if t.Test == schemas.TestLedgerSplit {
		largest = largeMessage
	}
	return 2 * schemas.Size(t.Threads) * largest
}

package config

import (
	"time"

	"muster/schemas"
)

// growTimeouts lets the default timeouts grow with the ranks of a communicator. NCCL has been seen to
// take 2.5 minutes to form one on some thousand GPUs, and longer to connect every pair for an alltoall.
func growTimeouts(d *document, timeouts *schemas.Timeouts, ranks int) {
	const ranksWithoutGrowth = 64
	further := time.Duration(max(0, ranks-ranksWithoutGrowth))
	if !d.has(runPath + ".timeouts.init") {
		timeouts.Init = min(timeouts.Init+schemas.Duration(further*time.Second), schemas.Duration(30*time.Minute))
	}
	if !d.has(runPath + ".timeouts.progress") {
		timeouts.Progress = min(timeouts.Progress+schemas.Duration(further/10*time.Second), schemas.Duration(10*time.Minute))
	}
}

package suite

import (
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Work runs one action of a case on every rank.
var Work = wire.Work[Request, wire.None, Result]{Verb: wire.Run, Kind: "transport"}

// ReadLogs asks a worker what each of its ranks has logged about its connection. The request
// has the peer of each of these ranks, which must have been started with LogConnections.
var ReadLogs = wire.Work[[]int, wire.None, []LogReading]{Verb: wire.RunOnNode, Kind: "transport-logs"}

// A LogReading is what one rank's logs tell.
type LogReading struct {
	Connection ConnectionInfo `json:",omitzero"`
	// Shares are those that the scheduler has logged since the last reading.
	Shares []schemas.QueuePairShare `json:",omitempty"`
}

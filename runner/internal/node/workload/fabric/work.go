// Package fabric moves checked data between RDMA ports, and times it as perftest does.
// One rank serves a node, with a thread for each port.
//
// The runner takes all ports through each test together: Prepare, Connect, Move. It passes the
// endpoints between the nodes, so they need no network but the one under test. Whatever goes
// wrong with a port is part of that port's result, so that the node's other ports carry on.
package fabric

import (
	"net/netip"
	"time"

	"muster/runner/internal/rdma"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// The steps. Open comes once, and Prepare also ends the connections of the test before.
var (
	Open    = wire.Work[Setup, wire.None, Opened]{Verb: wire.Run, Kind: "fabric.open"}
	Prepare = wire.Work[Plan, wire.None, ByRail[Prepared]]{Verb: wire.Run, Kind: "fabric.prepare"}
	Connect = wire.Work[ByRail[Endpoint], wire.None, ByRail[Connected]]{Verb: wire.Run, Kind: "fabric.connect"}
	Move    = wire.Work[ByRail[Role], wire.None, ByRail[Moved]]{Verb: wire.Run, Kind: "fabric.move"}
)

// ByRail has a value for each of a node's ports that takes part in a step.
type ByRail[T any] map[int]T

// Setup says which ports to open.
type Setup struct {
	Ports ByRail[Port]
	// Size and QueuePairs are the largest that a test will have.
	Size       schemas.Size
	QueuePairs int
	// GPU asks for memory on the GPU nearest to each port, beside that on the host.
	GPU bool
}

// A Port is one to open, and how to send from it.
type Port struct {
	Device string
	Number int
	rdma.Source
}

// Opened is the answer to a [Setup].
type Opened struct {
	// NoLibrary says why libibverbs could not be loaded.
	NoLibrary string `json:",omitempty"`
	Ports     ByRail[OpenPort]
}

// An OpenPort is ready for tests, unless it has an Error.
type OpenPort struct {
	Error string `json:",omitempty"`
	// Software says that the kernel emulates the device, as with soft RoCE, so that the port's rate means nothing.
	Software bool `json:",omitempty"`
	// GPU is the bus id of the nearest GPU, and Registration says how its memory was registered. GPUError says why it was not.
	GPU, Registration, GPUError string `json:",omitempty"`
}

// Operation is a kind of RDMA request.
type Operation string

// The operations.
const (
	Write Operation = "write"
	Read  Operation = "read"
	Send  Operation = "send"
)

// A Test is the same on both ends of a connection.
type Test struct {
	Operation Operation
	// Latency has one message in flight at a time.
	Latency    bool
	Memory     schemas.Memory
	Size       schemas.Size
	QueuePairs int
	// Duration is how long an active end posts. With 0, it posts only its first messages.
	Duration time.Duration
	// Timeout is how long an end waits for its peer to start, and for the test to end after Duration.
	Timeout time.Duration
}

// A Plan names the ports that are to run a test.
type Plan struct {
	Test
	Rails []int
}

// An Endpoint is all that a port must know of its peer.
type Endpoint struct {
	GID        netip.Addr
	LID        uint16
	MTU, Reads int
	QueuePairs []uint32
	// Address and Key are those of its memory, and Seed is that of the data which it offers.
	Address uint64
	Key     uint32
	Seed    uint64
}

// Prepared is a port's answer to a [Plan].
type Prepared struct {
	Error string `json:",omitempty"`
	Endpoint
}

// Connected is a port's answer to its peer's endpoint.
type Connected struct {
	Error string `json:",omitempty"`
}

// A Role says whether an end posts the test's requests, or only serves its peer's.
type Role struct{ Active bool }

// Moved is what one end has measured and checked.
type Moved struct {
	Error string `json:",omitempty"`
	// WrongData says that Error is about what arrived.
	WrongData bool `json:",omitempty"`
	// Compared counts the bytes that have arrived here and were found right.
	Compared int64
	// Posted counts the bytes of this end's own requests.
	Posted int64

	// An active end has a Figure: Gbit/s, or the median latency in µs. Halves has the same for each half of the test.
	Figure float64
	Halves [2]float64
	// P99 and Max are further latencies in µs.
	P99, Max float64 `json:",omitempty"`
}

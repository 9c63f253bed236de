// Package suite plans the cases of the transport suite, and reads what the
// ranks' logs tell of their connections. It does no I/O.
package suite

import (
	"time"

	"muster/schemas"
)

// An Action is what the ranks do next in a case. No rank starts one until all have finished the one before.
type Action string

// The actions, in order.
const (
	// Open starts the threads, which give their contacts.
	Open Action = "open"
	// ConnectBeforeAccept, in the test `connect`, calls connect while no peer accepts.
	ConnectBeforeAccept Action = "connect-before-accept"
	Connect             Action = "connect"
	// ReadSchedulers, in the tests of the ledger, asks how the scheduler runs on each connection.
	ReadSchedulers Action = "read-schedulers"
	Transfer       Action = "transfer"
	// Close ends a plugin's connections. Communicators stay for the next case.
	Close Action = "close"
)

// A Request is one action of one case, for every rank.
type Request struct {
	Action  Action
	Part    schemas.TransportPart
	Test    schemas.TransportTest
	Threads int
	Memory  schemas.Memory       `json:",omitempty"`
	Plugin  schemas.PluginConfig `json:",omitzero"`
	// Timeout is how long a rank waits for a plugin.
	Timeout time.Duration

	// Contacts has the addresses that Open gave, by rank and thread, for ConnectBeforeAccept and Connect.
	Contacts [][][]byte `json:",omitempty"`
	Token    string     `json:",omitempty"`
	// Traffic goes with Transfer.
	Traffic Traffic `json:",omitzero"`
}

// A Result is one rank's answer to a request.
type Result struct {
	// Skip says what the case needs and the rank lacks.
	Skip string `json:",omitempty"`

	// For Open.
	Contacts [][]byte        `json:",omitempty"`
	Plugin   *schemas.Plugin `json:",omitempty"`
	// Unloadable says why the plugin's file cannot be used at all.
	Unloadable string `json:",omitempty"`
	// Flaws are those in a plugin's properties.
	Flaws []string `json:",omitempty"`

	// For Connect through the library: the rank that this one sends to.
	Peer int `json:",omitempty"`

	// For ReadSchedulers, by thread.
	Schedulers []Scheduler `json:",omitempty"`

	// For Transfer.
	Counts
	// Ledger is what an audit found right. LedgerFaults has the first fault of each thread that met one.
	Ledger       *schemas.Ledger `json:",omitempty"`
	LedgerFaults []string        `json:",omitempty"`
	// Serial says that the library could not safely run several communicators at once.
	Serial bool `json:",omitempty"`
}

// Counts sums up the work that was done and found right.
type Counts struct {
	Messages, Bytes, FlushRequests int64 `json:",omitempty"`
}

// Add adds another's work.
func (c *Counts) Add(other Counts) {
	c.Messages += other.Messages
	c.Bytes += other.Bytes
	c.FlushRequests += other.FlushRequests
}

// Package suite plans the cases of the transport suite, and reads what the
// ranks' logs tell of their connections. It does no I/O.
package suite

import (
	"time"

	"muster/schemas"
)

// A Step is a stage of a case. No rank starts one until all have ended the one before.
type Step string

// The steps, in order.
const (
	// Open starts the threads, which give their contacts.
	Open Step = "open"
	// ConnectBeforeAccept, in the test `connect`, calls connect while no peer accepts.
	ConnectBeforeAccept Step = "knock"
	Connect             Step = "connect"
	Move                Step = "move"
	// Close ends a plugin's connections. Communicators stay for the next case.
	Close Step = "close"
)

// A Job is one step of one case, for every rank.
type Job struct {
	Step    Step
	Part    schemas.TransportPart
	Test    schemas.TransportTest
	Threads int
	Memory  schemas.Memory       `json:",omitempty"`
	Plugin  schemas.PluginConfig `json:",omitzero"`
	// Timeout is how long a rank waits for a plugin.
	Timeout time.Duration

	// Contacts holds those of each rank, by thread, for ConnectBeforeAccept and Connect.
	Contacts [][][]byte `json:",omitempty"`
	Token    string     `json:",omitempty"`
	// Plan goes with Move.
	Plan Plan `json:",omitzero"`
}

// A Result is one rank's answer to a job.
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

	// For Move.
	Tally
	// Serial says that the library could not be let run several communicators at once.
	Serial bool `json:",omitempty"`
}

// A Tally counts the work that was done and found right.
type Tally struct {
	Messages, Bytes, FlushRequests int64 `json:",omitempty"`
}

// Add adds another's work.
func (t *Tally) Add(other Tally) {
	t.Messages, t.Bytes, t.FlushRequests = t.Messages+other.Messages, t.Bytes+other.Bytes, t.FlushRequests+other.FlushRequests
}

// Package wire is the protocol between the runner and a worker, and between a
// worker and its ranks. Both ends are always the same build.
//
// The package has the framing and the envelope, and knows no kind of work. The
// requests and results inside the envelope get their types from a [Work].
package wire

import (
	"encoding/json"
	"time"

	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// MarkerVariable is in the environment of a worker and of all that it starts. Its
// value is unique to the worker, so that leftover processes can be found by it.
const MarkerVariable = "MUSTER_WORKER_ID"

// BeatInterval is how often each process gives a sign of life.
func BeatInterval(heartbeatTimeout time.Duration) time.Duration { return heartbeatTimeout / 5 }

// ReportInterval is how often a worker reports while its ranks make progress.
func ReportInterval(heartbeatTimeout time.Duration) time.Duration {
	return min(BeatInterval(heartbeatTimeout), 250*time.Millisecond)
}

// Verb says what a command asks for.
type Verb string

// The verbs. Every command but Beat gets one reply, unless a Halt cancels it first.
const (
	Beat      Verb = ""
	Hello     Verb = "hello"       // do nothing but reply
	Configure Verb = "configure"   // source the env script and describe the node
	Spawn     Verb = "spawn"       // start the ranks, without a communicator
	Join      Verb = "join"        // form the communicator
	Run       Verb = "run"         // do a kind of work on every rank
	RunOnNode Verb = "run-on-node" // do a kind of work in the worker, which needs no ranks
	Finish    Verb = "finish"      // destroy the communicator and let the ranks end
	Halt      Verb = "halt"        // cancel all earlier commands, and tell where the ranks stand
	Kill      Verb = "kill"        // kill the ranks
	Inspect   Verb = "inspect"     // report kernel errors and counters since the last Inspect
	Exit      Verb = "exit"        // end everything, and list the processes that would not end
)

// Kind names a kind of work.
type Kind string

// ID ties replies and updates to their command. The IDs that one worker receives
// ascend, and zero stands for no command.
type ID uint64

// A Command goes from the runner to a worker, or from a worker to a rank.
type Command struct {
	ID   ID   `json:",omitempty"`
	Verb Verb `json:",omitempty"`
	// Kind goes with Run and RunOnNode.
	Kind    Kind            `json:",omitempty"`
	Request json.RawMessage `json:",omitempty"`
}

// A Report goes from a rank to its worker, or from a worker to the runner. Every
// report is a sign of life, and all of its parts are optional.
type Report struct {
	// Reply is the command that this report answers.
	Reply ID `json:",omitempty"`
	// Results has one result for each rank, in order, or the one result of the worker
	// itself. It is empty if the command has failed, and a fault then says why.
	Results []json.RawMessage `json:",omitempty"`
	// Library has what the ranks' library has logged, in a worker's reply to Run or Inspect.
	// In a rank's reply to Join it has what the rank can tell by itself.
	Library json.RawMessage `json:",omitempty"`

	// Updates are what the command UpdatesOf has produced since the last report.
	UpdatesOf ID      `json:",omitempty"`
	Updates   Updates `json:"-"`

	// Steps has every rank in the reply to Halt, and otherwise only the node's first.
	Steps []Step `json:",omitempty"`
	// Advanced says that the work has made progress since the last report.
	Advanced bool `json:",omitempty"`
	// Connecting says that a rank is in a first call, in which the library connects its peers.
	Connecting bool     `json:",omitempty"`
	Fault      *Fault   `json:",omitempty"`
	Log        []string `json:",omitempty"`

	// Exit is in the last report of a rank or a worker, even of a worker that was not asked to exit.
	Exit *ExitReport `json:",omitempty"`
}

// An ExitReport tells how a worker's clean-up went.
type ExitReport struct {
	// Leftovers describes the processes that did not end.
	Leftovers []string `json:",omitempty"`
}

// Variables are environment variables to set. Unlike [schemas.Env] they keep their secrets when sent.
type Variables map[schemas.Variable]string

// A Step is where a rank stands.
type Step struct {
	Rank int
	rankstate.Position
}

// NoRank is the rank of a fault that concerns a whole node.
const NoRank = -1

// A Fault is something that went wrong on a node.
type Fault struct {
	Kind schemas.FailureKind
	Step
	Message string
	// Secondary marks an error that another rank or the network has caused.
	Secondary bool `json:",omitempty"`
}

// NodeFault makes a fault that concerns no single rank.
func NodeFault(kind schemas.FailureKind, phase schemas.Phase, message string) *Fault {
	return &Fault{Kind: kind, Step: Step{NoRank, rankstate.Position{Phase: phase}}, Message: message}
}

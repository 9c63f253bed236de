// Package wire is the protocol between the runner and a worker, and between a
// worker and its ranks. Both ends are always the same build.
package wire

import (
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// MarkerVariable is in the environment of a worker and all that it starts, with
// a value of its own, so that what is left of them can be found without names.
const MarkerVariable = "MUSTER_WORKER_ID"

// BeatInterval is how often each process gives a sign of life.
func BeatInterval(heartbeatTimeout time.Duration) time.Duration { return heartbeatTimeout / 5 }

// ReportInterval is how often a worker reports while its ranks get further.
func ReportInterval(heartbeatTimeout time.Duration) time.Duration {
	return min(BeatInterval(heartbeatTimeout), 250*time.Millisecond)
}

// Verb says what a command asks for. Each but Beat gets one reply.
type Verb string

// The verbs.
const (
	Beat      Verb = ""
	Hello     Verb = "hello"     // only reply
	Configure Verb = "configure" // source the env script and look at the node
	Spawn     Verb = "spawn"     // start the ranks, up to but without the communicator
	Join      Verb = "join"      // form the communicator
	Run       Verb = "run"       // run a job
	Finish    Verb = "finish"    // destroy the communicator and let the ranks end
	Halt      Verb = "halt"      // give up the command before, and tell where the ranks stand
	Kill      Verb = "kill"      // kill the ranks
	Inspect   Verb = "inspect"   // report kernel errors and counters since the last time
	Exit      Verb = "exit"      // end everything and say what would not end
)

// Command goes down: from the runner to a worker, or from a worker to a rank.
type Command struct {
	Verb       Verb                `json:",omitempty"`
	Node       *NodeSetup          `json:",omitempty"`
	Ranks      *RankSetup          `json:",omitempty"`
	Rendezvous *backend.Rendezvous `json:",omitempty"`
	// Run has one of these.
	Job       *bench.Job `json:",omitempty"`
	Transport *suite.Job `json:",omitempty"`
}

// Variables are environment variables to set. Unlike [schemas.Env] they keep their secrets when sent.
type Variables map[schemas.Variable]string

// NodeSetup goes with Configure.
type NodeSetup struct {
	// ScriptPath is a file on the node, unless ScriptText is given.
	ScriptPath string
	ScriptText *string
	// ClusterEnv is set before the script, and NodeEnv before and after it.
	ClusterEnv, NodeEnv Variables
	TLSKey              *string
	// Nonce salts the proof of the TLS key.
	Nonce           string
	IgnoreKernelLog []string
}

// RankSetup goes with Spawn. A worker gets its first rank's options, and the count.
type RankSetup struct {
	backend.Options
	Count int
	Split schemas.Split
	Env   Variables
	// PeerAddress lets a worker without a DataAddress find one: that of its route to this other node.
	PeerAddress string `json:",omitempty"`
	// The worker adds these.
	TLSKey       *string
	BeatInterval time.Duration
}

// Report goes up. One without a Reply is a sign of life, and may carry the rest.
type Report struct {
	Reply Verb `json:",omitempty"`

	Node    *NodeInfo     `json:",omitempty"` // for Configure
	Ranks   []RankInfo    `json:",omitempty"` // for Spawn
	Outcome *Outcome      `json:",omitempty"` // for Run
	Health  *probe.Health `json:",omitempty"` // for Inspect
	// Transport has every rank for a Run of the transport suite.
	Transport []suite.Result `json:",omitempty"`
	// Steps has every rank for Halt, and otherwise the node's first.
	Steps []Step `json:",omitempty"`
	// Leftovers describes the processes that did not end, for Exit.
	Leftovers []string `json:",omitempty"`

	Fault   *Fault         `json:",omitempty"`
	Samples []bench.Sample `json:",omitempty"`
	Log     []string       `json:",omitempty"`
	// Advanced says that a rank has got further since the last report.
	Advanced bool `json:",omitempty"`
}

// NodeInfo is a node after its env script.
type NodeInfo struct {
	probe.Node
	ScriptPath, ScriptSHA256 string
	// Vars are the variables that bear on the result.
	Vars schemas.Env
	// KeyProof is equal on nodes with the same TLS key, and empty without one.
	KeyProof, KeyProblem string
}

// RankInfo is a rank that is ready to join.
type RankInfo struct {
	backend.Info
	Limits probe.Limits
}

// Outcome is how a job was run.
type Outcome struct {
	bench.Outcome
	// Transports are the networks that the library has logged as chosen.
	Transports []string `json:",omitempty"`
}

// Step is where a rank stands.
type Step struct {
	Rank int
	rankstate.Position
}

// NoRank is the rank of a fault that concerns a whole node.
const NoRank = -1

// Fault is something that went wrong on a node.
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

// Package lifecycle has the requests and results of the verbs that take a node
// and its ranks from start to end. Both the runner and the node use it.
package lifecycle

import (
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// The verbs with their types. Spawn, Join and Finish have a result for each rank.
var (
	Hello     = wire.Work[wire.None, wire.None, wire.None]{Verb: wire.Hello}
	Configure = wire.Work[NodeSetup, wire.None, NodeInfo]{Verb: wire.Configure}
	Spawn     = wire.Work[RankSetup, wire.None, RankInfo]{Verb: wire.Spawn}
	Join      = wire.Work[backend.Rendezvous, wire.None, wire.None]{Verb: wire.Join}
	Finish    = wire.Work[wire.None, wire.None, wire.None]{Verb: wire.Finish}
	Inspect   = wire.Work[wire.None, wire.None, probe.Health]{Verb: wire.Inspect}
)

// NodeSetup says how to prepare a node's environment.
type NodeSetup struct {
	// ScriptPath is a file on the node, unless ScriptText is given.
	ScriptPath string
	ScriptText *string
	// ClusterEnv is set before the script, and NodeEnv both before and after it.
	ClusterEnv, NodeEnv wire.Variables
	TLSKey              *string
	// Nonce salts the proof of the TLS key.
	Nonce           string
	IgnoreKernelLog []string
	// Capture lists variables to report beside those that always are.
	Capture []schemas.Variable
	// WatchGPUs has an inspection report the growth of the GPUs' error counters.
	WatchGPUs bool
	// InContainer says that the worker runs in a container or a pod, which sees only a part of its node.
	InContainer bool `json:",omitempty"`
	// Run is the name that the worker shows to other musters on the node.
	Run probe.RunName
}

// NodeInfo is a node after its env script.
type NodeInfo struct {
	probe.Node
	ScriptPath, ScriptSHA256 string
	// Vars are the variables that bear on the result.
	Vars schemas.Env
	// KeyProof is equal on nodes with the same TLS key, and empty without one.
	KeyProof, KeyProblem string
	// OtherRuns are the other musters that are using the node.
	OtherRuns []probe.RunName `json:",omitempty"`
}

// Need is what a rank loads when it starts.
type Need int

// The needs. The zero value is none of them, and a rank refuses it.
const (
	// NeedsNothing is a bare process with the node's environment.
	NeedsNothing Need = iota + 1
	// NeedsGPU is a GPU, without RCCL or NCCL.
	NeedsGPU
	// NeedsLibrary is the backend's collective library, and a GPU unless the backend is host.
	NeedsLibrary
)

func (n Need) String() string {
	switch n {
	case NeedsNothing:
		return "nothing"
	case NeedsGPU:
		return "a GPU"
	case NeedsLibrary:
		return "the collective library"
	default:
		return "an unknown need"
	}
}

// RankSetup says how to start ranks. A worker is given the options of its first rank.
type RankSetup struct {
	backend.Options
	Needs Need
	// Count is the number of ranks on the node.
	Count int
	Split schemas.Split
	Env   wire.Variables
	// LogConnections has the library log its connections, and the worker keep track of them.
	LogConnections bool `json:",omitempty"`
	// PeerAddress lets a worker without a DataAddress find one: that of its route to this other node.
	PeerAddress string `json:",omitempty"`

	// The worker fills these in for its ranks.
	TLSKey       *string
	BeatInterval time.Duration
}

// RankInfo is a rank that is ready for work.
type RankInfo struct {
	backend.Info
	Limits probe.Limits
}

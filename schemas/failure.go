package schemas

import (
	"fmt"
	"strings"
)

// Failure says where something broke.
type Failure struct {
	Kind FailureKind `json:"kind"`
	// Null when muster could not tell which node failed first.
	Node *string `json:"node" jsonschema:"nullable"`
	// Null when no single rank is at fault.
	Rank  *int  `json:"rank" jsonschema:"nullable"`
	Phase Phase `json:"phase"`
	// The requested size and the cycle that were being worked on.
	RequestedSize Size `json:"requested_size,omitempty"`
	Cycle         *int `json:"cycle,omitempty"`
	// For wrong data: the first wrong element's byte offset in the rank's output.
	Offset  *int64 `json:"offset,omitempty"`
	Message string `json:"message"`
	// Each rank's last step; ranks at the same step share an entry.
	LastSteps []LastStep `json:"last_steps,omitempty"`
	// The last lines that nodes printed, by node.
	LogTails map[string][]string `json:"log_tails,omitempty"`
}

// LastStep is where some ranks stood when a case broke.
type LastStep struct {
	// Such as "0-6,8".
	Ranks string `json:"ranks"`
	Step  string `json:"step"`
}

// FailureKind says what broke.
type FailureKind string

// The kinds of failure.
const (
	// FailureError is an error that a step or the library reported.
	FailureError FailureKind = "error"
	// FailureCrash is a rank or worker that died.
	FailureCrash FailureKind = "crash"
	// FailureStopped is a rank that exists but does not run.
	FailureStopped FailureKind = "stopped"
	// FailureStall is a deadline passing while every process lives.
	FailureStall FailureKind = "stall"
	// FailureNodeLost is a node that stopped answering.
	FailureNodeLost FailureKind = "node_lost"
	// FailureWrongData is an output that differs from the right result.
	FailureWrongData FailureKind = "wrong_data"
)

// Choices lists the valid values.
func (FailureKind) Choices() []string {
	return names(FailureError, FailureCrash, FailureStopped, FailureStall, FailureNodeLost, FailureWrongData)
}

// Phase is a stage in the life of a node or rank.
type Phase string

// The phases, in order.
const (
	PhaseConnect   Phase = "connect"
	PhaseUpload    Phase = "upload"
	PhaseEnvScript Phase = "env_script"
	PhaseInit      Phase = "init"
	PhaseWarmup    Phase = "warmup"
	PhaseTimed     Phase = "timed"
	PhaseCheck     Phase = "check"
	PhaseTeardown  Phase = "teardown"
)

// Choices lists the valid values.
func (Phase) Choices() []string {
	return names(PhaseConnect, PhaseUpload, PhaseEnvScript, PhaseInit, PhaseWarmup, PhaseTimed, PhaseCheck, PhaseTeardown)
}

// String gives the place and the message, as in "node n3, rank 17, phase timed: ...".
func (f *Failure) String() string {
	var place []string
	if f.Node != nil {
		place = append(place, "node "+*f.Node)
	}
	if f.Rank != nil {
		place = append(place, fmt.Sprint("rank ", *f.Rank))
	}
	place = append(place, "phase "+string(f.Phase))
	if f.RequestedSize > 0 {
		place = append(place, "size "+f.RequestedSize.String())
	}
	if f.Cycle != nil {
		place = append(place, fmt.Sprint("cycle ", *f.Cycle))
	}
	return strings.Join(place, ", ") + ": " + f.Message
}

// Package audit is the worker's side of reading the hardware. The reading itself loads
// NVML and may hang in a driver, so a child process does it, and the worker only asks.
package audit

import (
	"muster/runner/internal/node/workload"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Work audits a node.
var Work = wire.Work[Request, wire.None, Result]{Verb: wire.RunOnNode, Kind: "audit"}

// Request says how to audit.
type Request struct {
	// Sudo allows `sudo -n` for the files that only root can read.
	Sudo bool
}

// Result is an audit that is not compacted.
type Result struct {
	schemas.Audit
	// SudoProblem says why sudo, though allowed, did not work.
	SudoProblem string `json:",omitempty"`
}

// Workload is the node's side of [Work].
func Workload() workload.OnNode {
	return wire.Handle(Work, func(node *workload.Node, request Request, _ func(wire.None)) (Result, error) {
		question := AskAudit
		if request.Sudo {
			question = AskAuditWithSudo
		}
		child, err := startReader(node.Command)
		if err != nil {
			return Result{}, err
		}
		defer child.stop()
		return ask[Result](node.Context, child, question)
	})
}

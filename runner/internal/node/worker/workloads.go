package worker

import (
	"muster/runner/internal/node/workload"
	"muster/runner/internal/node/workload/audit"
	"muster/runner/internal/node/workload/shell"
)

// workloads is the table of what the worker can do on the node itself.
func (w *worker) workloads() []workload.OnNode {
	return []workload.OnNode{
		w.connectionsWorkload(),
		audit.Workload(),
		shell.Workload(),
	}
}

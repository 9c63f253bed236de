package rank

import (
	"muster/runner/internal/node/workload"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/node/workload/burn"
	"muster/runner/internal/node/workload/fabric"
	"muster/runner/internal/node/workload/stress"
)

// workloads is the table of what a rank can do.
func workloads() []workload.OnRank {
	return append([]workload.OnRank{
		bench.Workload(),
		burn.Workload(),
		stress.Workload(),
	}, fabric.Workloads()...)
}

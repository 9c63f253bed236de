package worker

import (
	"fmt"

	"muster/runner/internal/node/workload"
	"muster/runner/internal/stage/transport/suite"
	"muster/runner/internal/wire"
)

// connectionsWorkload is the node's side of [suite.ReadLogs]. It is in this package because the ranks' logs are.
func (w *worker) connectionsWorkload() workload.OnNode {
	return wire.Handle(suite.ReadLogs, func(_ *workload.Node, peers []int, _ func(wire.None)) ([]suite.LogReading, error) {
		ranks := w.ranks.Load()
		if !ranks.usable() {
			return nil, errNoRanks
		}
		if len(peers) != len(ranks.processes) {
			return nil, fmt.Errorf("%d peers were given for %d ranks", len(peers), len(ranks.processes))
		}
		readings := make([]suite.LogReading, len(peers))
		for i, p := range ranks.processes {
			readings[i].Connection, readings[i].Shares = p.log.connections(p.rank, peers[i])
		}
		return readings, nil
	})
}

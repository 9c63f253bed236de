// Package lifecycle has the requests and results of the verbs that take a node
// and its ranks from start to end. Both the runner and the node use it.
package lifecycle

import "muster/runner/internal/wire"

// NodeInfo is a node after its env script.
type NodeInfo = wire.NodeInfo

// RankInfo is a rank that is ready for work.
type RankInfo = wire.RankInfo

package check

import "muster/runner/internal/rdma"

// RDMASettings gives the variables by which the node's ranks choose ports and GIDs. The node must be configured.
func (n Node) RDMASettings() rdma.Settings { return n.settings(n.RankEnv) }

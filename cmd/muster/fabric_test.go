package main

import "testing"

func TestFabricWithoutAPortHasNoVerdict(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	// The filter keeps the test away from any port that this machine has.
	b.prepareRun("fabric", b.config(spec{perNode: 1, script: "export NCCL_IB_HCA==none"})).start().finish().
		exits(3).says("no node has an active RDMA port")
}

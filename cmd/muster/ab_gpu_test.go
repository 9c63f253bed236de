//go:build gpu

package main

import (
	"testing"

	"muster/schemas"
)

// Over sockets, the LL protocol is many times slower at this size.
func TestGPUABFindsASlowerProtocol(t *testing.T) {
	o := gpuBed(t, 2).ab(spec{perNode: 1, run: "backend: nccl, start_size: 16M, end_size: 16M, warmups: 1, iterations: 3"},
		"repeats: 7, baseline: {env: {NCCL_PROTO: Simple}}, candidate: {env: {NCCL_PROTO: LL}}").finish()
	o.exits(1).statuses(passed, passed).compared(schemas.Regression)
	t.Log(o.stdout)
}

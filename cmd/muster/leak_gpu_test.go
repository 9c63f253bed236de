//go:build gpu

package main

import (
	"testing"

	"muster/schemas"
)

// On one rank, NCCL 2.28.3 loses 176 bytes of host memory with each call.
func TestGPUASoakNamesTheLeakOfOneRank(t *testing.T) {
	o := gpuBed(t, 1).run(spec{ranks: 1, run: "backend: nccl, start_size: 8, end_size: 64K, warmups: 5, iterations: 1000, duration: 15s"}).exits(0)
	figures := o.Cases[0].Metrics.Soak.Memory
	t.Logf("%s\n%s%s", asJSON(figures), o.stderr, o.stdout)
	o.expect(figures != nil && figures.PeakGPUBytes > 0, "the GPU's memory was not read")
	if version := o.Cases[0].Observed.Library.Version; version != "2.28.3" {
		t.Skipf("the leak is known of NCCL 2.28.3, and this is %s", version)
	}
	o.expect(len(figures.Leaks) == 1, "want one leak")
	leak := figures.Leaks[0]
	o.expect(leak.Node == "n1" && leak.Memory == schemas.HostMemory && leak.BytesPerSecond > 2e6 && leak.BytesPerSecond < 100e6, "the leak is wrong")
	o.says("warning: n1: rank 0 leaks host memory")
}

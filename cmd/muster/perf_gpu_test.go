//go:build gpu

package main

import "testing"

func TestGPUPerfImportsToItsOwnRows(t *testing.T) {
	b := gpuBed(t, 2)
	for _, line := range []string{"all_reduce -b 8 -e 64M -f 8 -c 2 -a 3", "all_gather -b 0 -e 2M -G 2 -R 1", "alltoall -b 1M -e 1M -c 0"} {
		o := b.perf(line+" --backend auto").exits(0).says("backend=nccl", "NVIDIA", "0 OK")
		o.givesBack(b.write("table", o.stdout), 2)
		t.Log(o.stdout)
	}
}

//go:build gpu

package main

import (
	"fmt"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// The ranks take turns on the one GPU, so their figures say nothing of any network.
func TestGPUDiagnose(t *testing.T) {
	s := spec{ranks: 4, perNode: 1, run: "backend: nccl, start_size: 4M, end_size: 4M, warmups: 2, iterations: 10", checks: "transport: socket"}
	t.Run("healthy", func(t *testing.T) {
		o := gpuBed(t, 4).diagnose(s)
		t.Logf("%s\n%s", o.stdout, asJSON(o.Diagnosis))
		o.suspects().expect(o.Backend == schemas.NCCL && o.code != 1 && len(o.Diagnosis.Nodes[0].Peers) == 3, "got %s", asJSON(o.Diagnosis))
	})
	t.Run("a node that corrupts", func(t *testing.T) {
		b := gpuBed(t, 4)
		testbed.Command(t, "cc", "-shared", "-fPIC", "testdata/flip.c", "-o", b.path("flip.so"), "-Wl,--no-as-needed", "-l:libnccl.so.2")
		// One rehearsal, then the only timed call.
		s.run, s.more = "backend: nccl, start_size: 1M, end_size: 1M, warmups: 0, iterations: 1", untimed
		s.script = fmt.Sprintf("export MUSTER_NCCL_LIBRARY=%q; [ $NCCL_HOSTID != node2 ] || export FLIP_CALL=2", b.path("flip.so"))
		t.Log(b.diagnose(s).exits(1).suspects("node n3").says("wrong data").stdout)
	})
}

package ccl

import (
	"bytes"
	"os"
	"testing"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
)

// realHIP returns the path of AMD's own HIP runtime, which needs no GPU for these tests.
func realHIP(t *testing.T) string {
	path := os.Getenv("MUSTER_TEST_HIP")
	if path == "" && os.Getenv("MUSTER_TEST_NO_SKIP") == "" {
		t.Skip("needs MUSTER_TEST_HIP, the path of a libamdhip64.so")
	}
	return path
}

func TestTheRealHiprtcCompilesTheKernel(t *testing.T) {
	for _, arch := range []string{"gfx942:sramecc+:xnack-", "gfx90a"} {
		code, err := gpu.Compile(realHIP(t), arch, kernelHIP)
		if err != nil || !bytes.HasPrefix(code, []byte("\x7fELF")) || !bytes.Contains(code, []byte("muster_tile.kd")) {
			t.Errorf("%s: %d bytes, %v", arch, len(code), err)
		}
	}
}

func TestLaunchingAllocatesNothing(t *testing.T) {
	args := make([]uintptr, 9)
	steps := []step{{Call: dl.Process().Required("sched_yield").With(args...), sendArg: &args[0], recvArg: &args[1]}}
	if allocations := testing.AllocsPerRun(100, func() { _ = new(communicator).launch(steps, 1, 2) }); allocations > 0 || args[1] != 2 {
		t.Errorf("%g allocations, with the arguments %v", allocations, args)
	}
}

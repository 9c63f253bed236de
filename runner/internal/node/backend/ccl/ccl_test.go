package ccl

import (
	"bytes"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// realHIP returns the path of AMD's own HIP runtime, which needs no GPU for these tests.
func realHIP(t *testing.T) string {
	path := os.Getenv("MUSTER_TEST_HIP")
	if path == "" && os.Getenv("MUSTER_TEST_NO_SKIP") == "" {
		t.Skip("needs MUSTER_TEST_HIP, the path of a libamdhip64.so")
	}
	return path
}

func TestTheRealHIPHasEverySymbol(t *testing.T) {
	runtime.LockOSThread()
	hip, err := openShared(realHIP(t), 0)
	if err != nil {
		t.Fatal(err)
	}
	d, err := bindDevice(amd, hip)
	if err != nil {
		t.Fatal(err)
	}
	if d.getUUID == nil || hip.optional("hipGetDevicePropertiesR0600").address == 0 || !strings.Contains(d.driverVersion(), "HIP ") {
		t.Errorf("an optional symbol is missing from %s", d.driverVersion())
	}
	if err := d.discover(); err != nil && !strings.Contains(err.Error(), "device") {
		t.Errorf("without a GPU: %v", err)
	}
}

func TestTheRealHiprtcCompilesTheKernel(t *testing.T) {
	for _, arch := range []string{"gfx942:sramecc+:xnack-", "gfx90a"} {
		code, err := Compile(realHIP(t), arch)
		if err != nil || !bytes.HasPrefix(code, []byte("\x7fELF")) || !bytes.Contains(code, []byte("muster_tile.kd")) {
			t.Errorf("%s: %d bytes, %v", arch, len(code), err)
		}
	}
}

func TestLaunchingAllocatesNothing(t *testing.T) {
	args := make([]uintptr, 9)
	steps := []step{{fastCall: libc.required("sched_yield").with(args...), sendArg: &args[0], recvArg: &args[1]}}
	if allocations := testing.AllocsPerRun(100, func() { _ = new(communicator).launch(steps, 1, 2) }); allocations > 0 || args[1] != 2 {
		t.Errorf("%g allocations, with the arguments %v", allocations, args)
	}
}

func TestOnlyAllowedCPUsNearTheGPUAreTaken(t *testing.T) {
	var allowed, want unix.CPUSet
	for _, cpu := range []int{0, 2, 3, 5, 96} {
		allowed.Set(cpu)
	}
	for _, cpu := range []int{2, 3, 96} {
		want.Set(cpu)
	}
	if got := intersect("1-4,96", allowed); got != want {
		t.Errorf("got %v", got)
	}
}

package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/dl"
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
	hip, err := dl.Open(realHIP(t), dl.Lazy)
	if err != nil {
		t.Fatal(err)
	}
	r, err := bind(AMD, hip)
	if err != nil {
		t.Fatal(err)
	}
	if r.getUUID == nil || !hip.Optional("hipGetDevicePropertiesR0600").Exists() || !strings.Contains(r.Version(), "HIP ") {
		t.Errorf("an optional symbol is missing from %s", r.Version())
	}
}

func TestTheRealHIPOpensWithoutACollectiveLibrary(t *testing.T) {
	runtime.LockOSThread()
	t.Setenv("LD_LIBRARY_PATH", filepath.Dir(realHIP(t)))
	_, err := Open(AMD, nil)
	if _, isDriver := errors.AsType[*DriverError](err); err != nil && (!isDriver || !strings.Contains(err.Error(), "/dev/kfd")) {
		t.Errorf("without a GPU: %v", err)
	}
}

func TestEachDriverErrorHasItsRemedy(t *testing.T) {
	t.Setenv("ROCR_VISIBLE_DEVICES", "")
	const present, absent = "/dev/null", "/dev/null.absent"
	for _, test := range []struct {
		vendor        Vendor
		code          int32
		control, want string
	}{
		{NVIDIA, 802, present, "fabric manager"},
		{NVIDIA, 803, present, "reboot"},
		{NVIDIA, 34, absent, "stubs"},
		{NVIDIA, 999, present, "nvidia-smi"},
		{NVIDIA, noDevice, absent, "the nvidia module is not loaded"},
		{AMD, invalidDevice, absent, absent + " does not exist"},
		{AMD, noDevice, present, `ROCR_VISIBLE_DEVICES="" may hide`},
	} {
		if got := remedy(test.vendor, test.code, test.control); !strings.Contains(got, test.want) {
			t.Errorf("%+v: %s", test, got)
		}
	}
}

func TestAPartitionHasTheCPUsOfItsGPU(t *testing.T) {
	devices := fstest.MapFS{"0000:c5:00.0/local_cpulist": {Data: []byte("48-95\n")}}
	for busID, want := range map[string]string{"0000:c5:00.0": "48-95", "0000:c5:00.7": "48-95", "0000:c6:00.1": ""} {
		if got := localCPUs(devices, busID); got != want {
			t.Errorf("%s has the CPUs %q, want %q", busID, got, want)
		}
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

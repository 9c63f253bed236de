package testbed

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// gpuModalias matches a PCI device of NVIDIA or AMD whose class is display controller or accelerator.
var gpuModalias = regexp.MustCompile(`^pci:v0000(10DE|1002).*bc(03|12)sc`)

// NeedNoGPU skips a test whose result a real GPU would change. An audit and a burn look
// for GPUs on the PCI bus, and rightly object to one that the stand-in libraries do not offer.
func NeedNoGPU(t testing.TB) {
	t.Helper()
	devices, _ := filepath.Glob("/sys/bus/pci/devices/*/modalias")
	for _, path := range devices {
		modalias, _ := os.ReadFile(path)
		if gpuModalias.Match(modalias) {
			Lacking(t, "a machine without an NVIDIA or AMD GPU")
		}
	}
}

// NeedNoRDMADevice skips a test whose result the machine's own RDMA ports would change.
func NeedNoRDMADevice(t testing.TB) {
	t.Helper()
	devices, _ := filepath.Glob("/sys/class/infiniband/*")
	if len(devices) > 0 {
		Lacking(t, "a machine without an RDMA device")
	}
}

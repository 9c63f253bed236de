package check

import (
	"fmt"
	"testing"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/schemas"
)

func TestNearestPorts(t *testing.T) {
	node := Node{Info: &lifecycle.NodeInfo{Vars: schemas.Env{"NCCL_IB_HCA": "^front"}}}
	node.Info.PCI = probe.PCIPaths{
		"gpu0": "pci0/a/b/gpu0", "front": "pci0/a/b/front", "nic0": "pci0/a/nic0", "nic1": "pci0/c/nic1", "gpu1": "pci0/d/gpu1", "gpu2": "pci1/gpu2",
	}
	for _, name := range []string{"front", "nic1", "nic0"} {
		node.Info.NICs = append(node.Info.NICs, schemas.NIC{Device: name})
	}
	for gpu, want := range map[string]string{"gpu0": "[nic0]", "gpu1": "[nic1 nic0]", "gpu2": "[]", "unknown": "[]"} {
		var got []string
		for _, nic := range node.NearestPorts(&schemas.GPU{BusID: gpu}) {
			got = append(got, nic.Device)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s is nearest to %v, want %s", gpu, got, want)
		}
	}
}

package probe

import (
	"io/fs"
	"path"
	"strings"
)

// PCIPaths has the path from the root complex to each GPU, by bus id, and to each
// RDMA device, by name. A path looks like "pci0000:00/0000:00:01.1/0000:01:00.0".
type PCIPaths map[string]string

// ReadPCIPaths reads the paths of the node whose root directory is given.
func ReadPCIPaths(root fs.FS) PCIPaths {
	paths := PCIPaths{}
	add := func(link string) {
		target, _ := fs.ReadLink(root, link)
		_, below, onPCI := strings.Cut(target, "/pci")
		if onPCI {
			below, _, _ = strings.Cut(below, "/infiniband/")
			paths[path.Base(link)] = "pci" + below
		}
	}
	nics, _ := fs.Glob(root, rdmaClass+"/*")
	for _, nic := range nics {
		add(nic)
	}
	devices, _ := fs.Glob(root, "sys/bus/pci/devices/*")
	for _, device := range devices {
		// A GPU is a display controller or, as recent Instincts are, a processing accelerator.
		class := readText(root, device+"/class")
		if strings.HasPrefix(class, "0x03") || strings.HasPrefix(class, "0x12") {
			add(device)
		}
	}
	return paths
}

// Shared counts the hops that the paths to two devices have in common.
func (p PCIPaths) Shared(first, second string) (steps int) {
	a, b := strings.Split(p[first], "/"), strings.Split(p[second], "/")
	for steps < min(len(a), len(b)) && a[steps] != "" && a[steps] == b[steps] {
		steps++
	}
	return steps
}

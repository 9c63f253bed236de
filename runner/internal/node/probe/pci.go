package probe

import (
	"io/fs"
	"path"
	"strings"
)

// PCIPaths has the way from the root complex to each GPU, by bus id, and to each
// RDMA device, by name; such as "pci0000:00/0000:00:01.1/0000:01:00.0".
type PCIPaths map[string]string

// ReadPCIPaths reads them from the node whose root directory is given.
func ReadPCIPaths(root fs.FS) PCIPaths {
	paths := PCIPaths{}
	add := func(link string) {
		target, _ := fs.ReadLink(root, link)
		if _, way, ok := strings.Cut(target, "/pci"); ok {
			way, _, _ = strings.Cut(way, "/infiniband/")
			paths[path.Base(link)] = "pci" + way
		}
	}
	nics, _ := fs.Glob(root, rdmaClass+"/*")
	for _, nic := range nics {
		add(nic)
	}
	devices, _ := fs.Glob(root, "sys/bus/pci/devices/*")
	for _, device := range devices {
		// Display controllers, and the accelerators that recent Instincts are.
		if class := readText(root, device+"/class"); strings.HasPrefix(class, "0x03") || strings.HasPrefix(class, "0x12") {
			add(device)
		}
	}
	return paths
}

// Shared counts the steps that the ways to two devices have in common.
func (p PCIPaths) Shared(first, second string) (steps int) {
	a, b := strings.Split(p[first], "/"), strings.Split(p[second], "/")
	for steps < min(len(a), len(b)) && a[steps] != "" && a[steps] == b[steps] {
		steps++
	}
	return steps
}

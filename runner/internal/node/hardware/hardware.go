// Package hardware reads a node for an audit, and changes nothing on it. It asks
// the GPUs' drivers, so it runs in a child process of the worker; see [Serve].
package hardware

import (
	"cmp"
	"io/fs"
	"slices"
	"sync"

	"muster/runner/internal/node/gpuinfo"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/sysfs"
	"muster/runner/internal/rdma"
	"muster/schemas"
)

// A Node is what an audit reads.
type Node struct {
	Root   fs.FS
	Getenv func(string) string
	// ReadAsRoot, if set, reads a file that this user may not. The path is relative to Root.
	ReadAsRoot func(path string) ([]byte, error)
}

// Audit reads the devices side by side, since a driver may take a tenth of a second to answer for one.
func (n Node) Audit() schemas.Audit {
	system := gpuinfo.NewSystem(n.Root)
	gpus := system.GPUs(n.Getenv)
	nics := sysfs.Root(n.Root).Glob("sys/class/infiniband/*")
	ports := probe.ReadNICs(n.Root)
	audit := schemas.Audit{GPUs: make([]schemas.AuditedGPU, len(gpus)), NICs: make([]schemas.AuditedNIC, len(nics))}
	audit.Host = n.readHost()
	bus := &bus{Node: n, virtual: audit.Host.Virtual}

	var reading sync.WaitGroup
	for i, gpu := range gpus {
		reading.Go(func() {
			audit.GPUs[i] = gpu.Audit()
			bus.describe(&audit.GPUs[i].PCIDevice, pathOf(sysfs.PCIDevices(n.Root).Link(gpu.BusID)))
		})
	}
	for i, nic := range nics {
		reading.Go(func() { audit.NICs[i] = bus.readNIC(nic, ports) })
	}
	reading.Wait()

	audit.Host.Driver, audit.Host.CUDA = system.Versions(gpus)
	audit.Host.IOMMU = n.iommu(audit)
	return audit
}

// privileged reads a file that only root can read, or read in full. Anybody else gets at most openBytes of it.
func (n Node) privileged(dir sysfs.Dir, name string, openBytes int) []byte {
	content, _ := dir.Bytes(name)
	if len(content) <= openBytes && n.ReadAsRoot != nil && dir.Has(name) {
		content, _ = n.ReadAsRoot(dir.Sub(name).Path)
	}
	if len(content) <= openBytes {
		return nil
	}
	return content
}

func (b *bus) readNIC(dir sysfs.Dir, allPorts []schemas.NIC) schemas.AuditedNIC {
	nic := schemas.AuditedNIC{
		Name: dir.Name(), Board: dir.Text("board_id"), GUID: dir.Text("node_guid"), Firmware: dir.Text("fw_ver"),
	}
	path := pathOf(dir.Link("."))
	// A software device, such as soft RoCE, names the interface that carries it.
	if parent := dir.Text("parent"); len(path) == 0 && parent != "" {
		path = pathOf(sysfs.Root(b.Root).Sub("sys/class/net").Link(parent))
	}
	b.describe(&nic.PCIDevice, path)
	nic.Model = cmp.Or(dir.Text("hca_type"), nic.PCIID)
	if nic.BusID != "" {
		keywords := parseVPD(b.privileged(b.device(nic.BusID), "vpd", 0))
		nic.PartNumber = keywords["PN"]
		nic.Serial = keywords["SN"]
	}

	ports := rdma.SelectPorts(allPorts, func(name schemas.Variable) string { return b.Getenv(string(name)) })
	ports = slices.DeleteFunc(ports, func(port schemas.NIC) bool { return port.Device != nic.Name })
	nic.Unused = len(ports) == 0
	if !nic.Unused {
		slowest := slices.MinFunc(ports, func(a, b schemas.NIC) int { return cmp.Compare(a.RateGbps, b.RateGbps) })
		nic.RateGbps = slowest.RateGbps
		nic.LinkLayer = slowest.LinkLayer
		nic.MTU = slowest.MTU
	}
	return nic
}

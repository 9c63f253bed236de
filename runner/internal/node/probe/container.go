package probe

import (
	"errors"
	"io/fs"
	"path"

	"muster/schemas"
)

// WithholdNICs sets apart the ports whose device file is missing. A container's sysfs lists
// all of its node's RDMA devices, but libibverbs offers only those that the container was given.
func (n *Node) WithholdNICs(root fs.FS) {
	withheld := map[string]bool{}
	entries, _ := fs.Glob(root, "sys/class/infiniband_verbs/uverbs*")
	for _, entry := range entries {
		_, err := fs.Stat(root, "dev/infiniband/"+path.Base(entry))
		withheld[readText(root, entry+"/ibdev")] = err != nil
	}
	var given []schemas.NIC
	for _, nic := range n.NICs {
		if withheld[nic.Device] {
			n.WithheldNICs = append(n.WithheldNICs, nic)
		} else {
			given = append(given, nic)
		}
	}
	n.NICs = given
}

// AdviseForContainer replaces the advice for a kernel log that cannot be opened. In a container, no sysctl helps.
func (w *Watch) AdviseForContainer() {
	if w.logErr != nil {
		w.logErr = errors.New("a container can read the node's kernel log only if it runs as root and is privileged")
	}
}

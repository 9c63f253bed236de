package gpu

import (
	"strings"

	"golang.org/x/sys/unix"
)

// BusID returns a GPU's place on the PCI bus, without making the GPU current.
func (r *Runtime) BusID(ordinal int) (string, error) {
	var handle int32
	if err := r.Check("finding the GPU", r.get(&handle, int32(ordinal))); err != nil {
		return "", err
	}
	var id [256]byte
	err := r.Check("reading the GPU's bus id", r.getBusID(&id[0], int32(len(id)), handle))
	return strings.ToLower(unix.ByteSliceToString(id[:])), err
}

// BindNear keeps this thread on the CPUs next to any PCI device, if sysfs tells which those are.
func BindNear(busID string) { bindNear(busID) }

package gpu

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// bindNear keeps this thread, and those that a library starts from it, on the
// CPUs next to a GPU. It returns their list, or "" if the thread stays unbound.
func bindNear(busID string) string {
	list := localCPUs(os.DirFS("/sys/bus/pci/devices"), busID)
	var allowed unix.CPUSet
	if list == "" || unix.SchedGetaffinity(0, &allowed) != nil {
		return ""
	}
	near := intersect(list, allowed)
	if near.Count() == 0 || unix.SchedSetaffinity(0, &near) != nil {
		return ""
	}
	return list
}

// localCPUs reads the list of CPUs next to a PCI device. The partitions of an AMD
// GPU have function numbers that sysfs lacks, so those are looked up as function 0.
func localCPUs(devices fs.FS, busID string) string {
	slot, _, _ := strings.Cut(busID, ".")
	for _, name := range []string{busID, slot + ".0"} {
		if text, err := fs.ReadFile(devices, name+"/local_cpulist"); err == nil {
			return strings.TrimSpace(string(text))
		}
	}
	return ""
}

// intersect returns the CPUs of a list such as "0-47,96-143" that are allowed.
func intersect(list string, allowed unix.CPUSet) (both unix.CPUSet) {
	for span := range strings.SplitSeq(list, ",") {
		bounds := strings.Split(span, "-")
		first, firstErr := strconv.Atoi(bounds[0])
		last, lastErr := strconv.Atoi(bounds[len(bounds)-1])
		for cpu := first; firstErr == nil && lastErr == nil && cpu <= last; cpu++ {
			if allowed.IsSet(cpu) {
				both.Set(cpu)
			}
		}
	}
	return both
}

// pause gives the CPU away without involving Go's scheduler. With 0 it only yields.
func pause(d time.Duration) {
	if d > 0 {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(d))), nil)
		return
	}
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
}

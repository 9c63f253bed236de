package ccl

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// bindNear keeps this thread, and those that the library starts from it, on the
// CPUs next to a GPU. It returns their list, or "" if the rank stays unbound.
func bindNear(busID string) string {
	text, err := os.ReadFile("/sys/bus/pci/devices/" + busID + "/local_cpulist")
	var allowed unix.CPUSet
	if err != nil || unix.SchedGetaffinity(0, &allowed) != nil {
		return ""
	}
	list := strings.TrimSpace(string(text))
	near := intersect(list, allowed)
	if near.Count() == 0 || unix.SchedSetaffinity(0, &near) != nil {
		return ""
	}
	return list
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

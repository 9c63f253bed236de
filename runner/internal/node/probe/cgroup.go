package probe

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

// cgroupFiles names the memory controller's files in one version of cgroups.
type cgroupFiles struct{ mount, limit, usage, statPrefix string }

var (
	cgroupV1 = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}
	cgroupV2 = cgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", ""}
)

// withinCgroups lowers the machine's available memory to what this process's
// control group and those above it have left. Slurm and containers set such limits.
func withinCgroups(root fs.FS, available schemas.Size) schemas.Size {
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		// "hierarchy:controllers:path"
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		files := cgroupV2
		switch {
		case len(fields) < 3:
			continue
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			files = cgroupV1
		case fields[1] != "":
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			room, limited := files.room(root, path.Join(files.mount, group))
			if limited {
				available = min(available, room)
			}
			if group == "/" {
				break
			}
		}
	}
	return available
}

// room is the memory that a group has left. Cached files count as free, since the
// kernel drops them first. The result is at least 1, because 0 stands for unknown.
func (f cgroupFiles) room(root fs.FS, dir string) (room schemas.Size, limited bool) {
	limit, err := strconv.ParseInt(readText(root, path.Join(dir, f.limit)), 10, 64)
	used, _ := strconv.ParseInt(readText(root, path.Join(dir, f.usage)), 10, 64)
	for line := range strings.Lines(readText(root, path.Join(dir, "memory.stat"))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == f.statPrefix+"active_file" || name == f.statPrefix+"inactive_file" {
			cached, _ := strconv.ParseInt(value, 10, 64)
			used -= cached
		}
	}
	return schemas.Size(max(1, limit-max(0, used))), err == nil
}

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
type cgroupFiles struct{ mount, limit, usage, events, statPrefix string }

var (
	cgroupV1 = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_"}
	cgroupV2 = cgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", "memory.events", ""}
)

// A cgroup is the directory of one control group, which need not exist: a container sees its own group as the root.
type cgroup struct {
	cgroupFiles
	dir string
}

// memoryCgroups lists this process's control group, and then those above it.
func memoryCgroups(root fs.FS) (groups []cgroup) {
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
			groups = append(groups, cgroup{files, path.Join(files.mount, group)})
			if group == "/" {
				break
			}
		}
	}
	return groups
}

// withinCgroups lowers the machine's available memory to what this process's
// control group and those above it have left. Slurm and containers set such limits.
func withinCgroups(root fs.FS, available schemas.Size) schemas.Size {
	for _, group := range memoryCgroups(root) {
		if room, limited := group.room(root, group.dir); limited {
			available = min(available, room)
		}
	}
	return available
}

// OOMKills counts the processes of this process's control group that the kernel has killed for lack of memory.
// Unlike the kernel log, it can be read in a container.
func OOMKills(root fs.FS) int {
	for _, group := range memoryCgroups(root) {
		for line := range strings.Lines(readText(root, path.Join(group.dir, group.events))) {
			if value, found := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); found {
				count, _ := strconv.Atoi(value)
				return count
			}
		}
	}
	return 0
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

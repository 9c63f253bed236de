package probe

import (
	"io/fs"

	"muster/schemas"
)

// MemoryUsage is a rank's memory at one moment. A figure that is not known is 0.
type MemoryUsage struct {
	// HostBytes is what the process holds that the kernel cannot simply drop.
	// HostFree is what it could still get without swapping or passing a cgroup's limit.
	HostBytes, HostFree schemas.Size `json:",omitempty"`
	// GPUBytes is what is in use on the rank's GPU, by any process.
	GPUBytes, GPUFree schemas.Size `json:",omitempty"`
}

// ReadHostMemory returns the host's part of this process's usage.
func ReadHostMemory(root fs.FS) MemoryUsage {
	status := readText(root, "proc/self/status")
	return MemoryUsage{
		HostBytes: memoryField(status, "RssAnon") + memoryField(status, "RssShmem") + memoryField(status, "VmSwap"),
		HostFree:  withinCgroups(root, memoryField(readText(root, "proc/meminfo"), "MemAvailable")),
	}
}

package bench

import (
	"os"
	"runtime"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload"
	"muster/schemas"
)

// A gpuLibrary is a backend whose rank has a GPU.
type gpuLibrary interface {
	FreeGPUBytes() (int64, error)
}

// readMemory is called after a job's last call has completed and been checked, so no timed call waits for it.
func readMemory(r *workload.Rank) *probe.MemoryUsage {
	// Garbage may pile up to the size of the heap before Go collects it, and would look like a leak until then.
	runtime.GC()
	usage := probe.ReadHostMemory(os.DirFS("/"))
	library, hasGPU := r.Library.(gpuLibrary)
	if !hasGPU {
		return &usage
	}
	// A GPU that cannot answer fails the next call, with a better message.
	if free, err := library.FreeGPUBytes(); err == nil {
		usage.GPUFree = schemas.Size(free)
		usage.GPUBytes = r.Library.Info().GPU.MemoryBytes - usage.GPUFree
	}
	return &usage
}

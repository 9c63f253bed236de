package schemas

// CheckMemoryLeak is the check that a soak makes of its ranks' memory.
const CheckMemoryLeak CheckName = "memory_leak"

// SoakMemory is what a soak has seen of its ranks' memory. Cases that share ranks have the same figures.
type SoakMemory struct {
	// How long the same processes were watched, after each of their cases had run once.
	WatchedSeconds float64 `json:"watched_seconds"`
	// The most host memory that one rank held, and the most memory in use on one rank's GPU.
	PeakHostBytes Size `json:"peak_host_bytes"`
	PeakGPUBytes  Size `json:"peak_gpu_bytes,omitempty"`
	// At most 32, beginning with the one that would use up its memory first.
	Leaks []MemoryLeak `json:"leaks,omitempty"`
}

// MemoryLeak is the steady growth of one rank's memory.
type MemoryLeak struct {
	Node           string  `json:"node"`
	Rank           int     `json:"rank"`
	Memory         Memory  `json:"memory"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	// What was left on the GPU, or on the node within its cgroup's limit.
	FreeBytes Size `json:"free_bytes"`
	// When that would be used up, counting all the node's ranks for host memory. Absent if the free memory is not known.
	RunsOutInSeconds float64 `json:"runs_out_in_seconds,omitempty"`
}

package ccl

// FreeGPUBytes is how much of the memory of the rank's GPU is free now. The rank must have joined.
func (b *Backend) FreeGPUBytes() (int64, error) { return b.stream.FreeBytes() }

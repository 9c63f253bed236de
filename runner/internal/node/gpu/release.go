package gpu

// Major is the first number of the runtime's version, such as 7 for ROCm 7.1 and 13 for CUDA 13.0.
func (r *Runtime) Major() int {
	var code int32
	r.apiVersion(&code)
	if r.Vendor == AMD {
		return int(code / 10_000_000)
	}
	return int(code / 1000)
}

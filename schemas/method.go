package schemas

// Method returns what all cases of a run have in common: their sizes, and how they are measured.
func (r RunConfig) Method() Resolved {
	method := Resolved{
		DataType: r.DataType, StartSize: r.StartSize, EndSize: r.EndSize, StepFactor: r.StepFactor, StepBytes: r.StepBytes, Sizes: r.Sizes,
		Warmups: r.Warmups, Iterations: r.Iterations, Cycles: r.Cycles, Duration: r.Duration,
		GraphLaunches: r.GraphLaunches, PerIteration: r.PerIteration, Split: r.Split,
		EmptyMessage: r.EmptyMessage, SkipDataCheck: r.SkipDataCheck, ExtraChecks: r.ExtraChecks, CheckEveryCall: r.CheckEveryCall,
	}
	if r.Average != AverageMean {
		method.Average = r.Average
	}
	if r.Register.On() {
		method.Register = r.Register
	}
	return method
}

// LargestSize is the largest size that a run measures, or 0 if it measures none.
func (r RunConfig) LargestSize() Size {
	sizes := r.Method().RequestedSizes()
	if len(sizes) == 0 {
		return 0
	}
	return sizes[len(sizes)-1]
}

// Topology infers the number of nodes.
func (r RunConfig) Topology() Topology {
	return Topology{NumRanks: r.NumRanks, RanksPerNode: r.RanksPerNode, RequiredNodes: r.NumRanks / r.RanksPerNode}
}

package burn

import (
	"fmt"
	"time"

	work "muster/runner/internal/node/workload/burn"
	"muster/schemas"
)

// methods says how each figure of the stage is measured.
func methods(c schemas.BurnConfig) map[string]string {
	all := map[string]string{}
	for _, figure := range schemas.BurnFigures() {
		if c.Runs(figure.Test()) {
			all[string(figure)] = methodOf(c, figure)
		}
	}
	if c.Runs(schemas.BurnMemoryPatterns) {
		all[string(schemas.BurnMemoryPatterns)] = fmt.Sprintf(
			"own address, zeros and ones, checkerboard, walking bit and random, each with its inverse, over %.4g%% of the free memory; passes: %d",
			100*c.MemoryShare, c.MemoryPasses)
	}
	return all
}

func methodOf(c schemas.BurnConfig, figure schemas.BurnFigure) string {
	stream := fmt.Sprintf("arrays of %v; the best of %d rounds after the first; all GPUs at once", c.ArraySize, work.StreamRounds-1)
	copies := fmt.Sprintf("%v by the runtime's own copy, one way; the median of %d samples of %d copies, after %d warm-ups",
		c.CopySize, work.CopySamples, work.CopiesPerSample, work.CopyWarmUps)
	switch figure {
	case schemas.FigureMemoryCopy:
		return "a kernel computes c = a, and the bytes of both count; " + stream
	case schemas.FigureMemoryTriad:
		return "a kernel computes c = a + 3b in fp64, and the bytes of all three count; " + stream
	case schemas.FigureHostToDevice, schemas.FigureDeviceToHost:
		return copies + "; pinned memory next to the GPU; one GPU at a time"
	case schemas.FigurePeerCopy:
		return copies + "; one pair at a time; the slowest of the GPU's destinations"
	case schemas.FigureBurnIn:
		return fmt.Sprintf("%s, each compared bit for bit within the time; the slowest interval of %v after %v of warm-up; all GPUs at once",
			describeProducts(c, c.Type), rough(c.Interval), rough(c.WarmUp))
	}
	for _, gemmType := range schemas.GEMMTypes() {
		if gemmType.Figure() == figure {
			return fmt.Sprintf("%s, back to back; the mean of %v after %v of warm-up; all GPUs at once",
				describeProducts(c, gemmType), c.GEMMTime, work.GEMMWarmUp(time.Duration(c.GEMMTime)))
		}
	}
	return ""
}

func describeProducts(c schemas.BurnConfig, gemmType schemas.GEMMType) string {
	shape := c.GEMM[gemmType]
	layout := map[schemas.Transposition]string{
		schemas.TransposeNone: "NN", schemas.TransposeA: "TN", schemas.TransposeB: "NT", schemas.TransposeBoth: "TT",
	}[shape.Transpose]
	input := map[schemas.GEMMInput]string{
		schemas.InputNormal: "standard normal values", schemas.InputUniform: "values from 0 to 1", schemas.InputIntegers: "whole numbers from -2 to 2",
	}[shape.Input]
	return fmt.Sprintf("2mnk over the time of %s products of %d x %d x %d (%s) of %s", gemmType, shape.M, shape.N, shape.K, layout, input)
}

func rough(d schemas.Duration) time.Duration { return time.Duration(d).Round(time.Millisecond) }

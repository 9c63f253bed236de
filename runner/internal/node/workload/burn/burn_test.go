package burn

import (
	"bytes"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"

	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/gpuinfo"
	"muster/schemas"
)

func TestTheRealHiprtcCompilesTheKernels(t *testing.T) {
	hip := os.Getenv("MUSTER_TEST_HIP")
	if hip == "" && os.Getenv("MUSTER_TEST_NO_SKIP") == "" {
		t.Skip("needs MUSTER_TEST_HIP, the path of a libamdhip64.so")
	}
	for _, arch := range []string{"gfx942:sramecc+:xnack-", "gfx90a"} {
		code, err := gpu.Compile(hip, arch, kernelsHIP)
		for _, name := range []string{"compare", "pattern", "copy", "triad"} {
			if err != nil || !bytes.Contains(code, []byte("muster_"+name+".kd")) {
				t.Errorf("%s for %s: %d bytes, %v", name, arch, len(code), err)
			}
		}
	}
}

func TestBothSourcesHaveTheSameParameters(t *testing.T) {
	signatures := func(source, pattern string) (all []string) {
		for _, match := range regexp.MustCompile(pattern+` (muster_\w+)\(([^)]*)\)`).FindAllStringSubmatch(source, -1) {
			all = append(all, match[1]+strings.Repeat(" _", strings.Count(match[2], ",")+1))
		}
		return all
	}
	hip, ptx := signatures(kernelsHIP, "KERNEL void"), signatures(kernelsPTX, `\.entry`)
	if len(hip) != 4 || strings.Join(hip, ", ") != strings.Join(ptx, ", ") {
		t.Errorf("HIP has %q, and PTX %q", hip, ptx)
	}
}

func TestInputsHaveTheirDistribution(t *testing.T) {
	const count, first = 1 << 15, 4096
	for _, gemmType := range schemas.GEMMTypes() {
		for input, want := range map[schemas.GEMMInput]struct{ mean, variance float64 }{
			schemas.InputNormal: {0, 1}, schemas.InputUniform: {0.5, 1.0 / 12}, schemas.InputIntegers: {0, 2},
		} {
			in := newInputs(gemmType, input)
			filled := make([]byte, count*in.format.Bytes)
			in.fill(filled, matrixB, first)
			var sum, squares float64
			for i := range count {
				value := in.format.Decode(in.format.Load(filled[i*in.format.Bytes:]))
				if looked := in.value(matrixB, int64(first+i)); looked != value {
					t.Fatalf("%s %s: element %d is %g, but is looked up as %g", gemmType, input, i, value, looked)
				}
				sum += value
				squares += value * value
			}
			mean := sum / count
			if variance := squares/count - mean*mean; math.Abs(mean-want.mean) > 0.03 || math.Abs(variance/want.variance-1) > 0.03 {
				t.Errorf("%s %s has the mean %g and the variance %g", gemmType, input, mean, variance)
			}
		}
	}
}

func TestReadingsLeaveOutWhatFailedAndThePowerLimit(t *testing.T) {
	var r Readings
	r.add(gpuinfo.Sensors{TemperatureC: 70, PowerW: 600})
	r.add(gpuinfo.Sensors{Throttle: gpuinfo.ThrottlePowerCap, ThrottleKnown: true})
	r.add(gpuinfo.Sensors{TemperatureC: 60, PowerW: 700, Throttle: gpuinfo.ThrottleThermal, ThrottleKnown: true})
	if r.TemperatureC != 70 || r.PowerW != 650 || r.ThrottleSamples != 2 || len(r.Throttled) != 1 || r.Throttled["thermal"] != 1 {
		t.Errorf("got %+v", r)
	}
}

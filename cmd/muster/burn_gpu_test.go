//go:build gpu

package main

import (
	"fmt"
	"os"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// burnOnGPU burns this machine's GPUs. stage has further keys of the stage, and script is the env script.
func (b *bed) burnOnGPU(stage, script string) *outcome {
	b.Helper()
	b.env = append(b.env, "LD_LIBRARY_PATH="+os.Getenv("LD_LIBRARY_PATH"))
	config := b.write("config.yaml", fmt.Sprintf(`rccl:
  run: {backend: nccl, env_script_local: %q}
  stages: [{name: burn, kind: burn, %s}]
`, b.write("env.sh", script+"\n"), stage))
	return b.prepareRun("burn", config).start().finish()
}

// flipScript has testdata/burnflip.c flip a bit where the variable says.
func (b *bed) flipScript(variable string) string {
	testbed.Command(b, "cc", "-shared", "-fPIC", "testdata/burnflip.c", "-o", b.path("flip.so"), "-ldl")
	return fmt.Sprintf("export LD_PRELOAD=%q %s", b.path("flip.so"), variable)
}

func TestGPUAHealthyBurnPasses(t *testing.T) {
	o := newBed(t).burnOnGPU("duration: 3s, burn: {gemm_time: 200ms, memory_passes: 1}", "").exits(0)
	gpu := o.Stages[0].Units[0].Burn.GPUs[0]
	free := o.Cluster.Nodes[0].GPUs[0].FreeBytes
	o.expect(float64(gpu.TestedBytes) >= 0.9*float64(free) && len(gpu.Hashes) == 4 && gpu.Products > 0, "got %s", asJSON(gpu))
	o.expect(gpu.Serial != "" && gpu.MaxC > 0 && gpu.PowerW > 0 && gpu.PowerLimitW > 0, "the sensors gave %s", asJSON(gpu))
	t.Log(o.stdout, asJSON(o.Stages[0].Units[0]))
}

func TestGPUBurnLocatesAFlippedBitInAProduct(t *testing.T) {
	b := newBed(t)
	// The first two products are the references. Byte 12345 is the upper one of element 6172.
	o := b.burnOnGPU("duration: 500ms, burn: {tests: [burn_in]}", b.flipScript("FLIP_GEMM=52")).exits(1)
	o.says("1 wrong bit, bit 11 of row 6172, column 0 in bf16 product 50", "serial "+o.Stages[0].Units[0].Burn.GPUs[0].Serial)
	t.Log(o.burnCheck("burn_in", schemas.Failed).Reason)
}

func TestGPUBurnLocatesAFlippedBitInMemory(t *testing.T) {
	b := newBed(t)
	// The first allocation takes the comparisons' results, and each later one a GiB of the tested memory.
	o := b.burnOnGPU("burn: {tests: [memory_patterns]}", b.flipScript("FLIP_ALLOCATION=7")).exits(1)
	o.says(fmt.Sprintf("1 wrong bit, bit 3 of the byte at offset %d of the tested memory", 5<<30+12345))
	t.Log(o.burnCheck("memory_patterns", schemas.Failed).Reason)
}

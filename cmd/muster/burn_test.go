package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// burnStandIn returns a directory with the stand-in for a GPU runtime, and the one below it that has its BLAS library.
// MUSTER_TEST_ROCBLAS_INCLUDE may name a directory with rocblas.h, to which the stand-in for rocBLAS is then held.
func burnStandIn(t testing.TB, backend schemas.Backend) (runtime, blas string) {
	compiler := testbed.Program(t, "cc")
	runtime = filepath.Join(buildDir, "burn-"+string(backend))
	blas = filepath.Join(runtime, "blas")
	build, _ := standIns.LoadOrStore(runtime, sync.OnceValue(func() error {
		flags := []string{"-O1", "-Wall", "-Werror", "-Wno-unused", "-shared", "-fPIC", "-DBURN", "-I../../runner/internal/node/backend/ccl"}
		runtimeFile, blasFile := runtime+"/libamdhip64.so.6", blas+"/librocblas.so.4"
		if backend == schemas.NCCL {
			flags = append(flags, "-DNVIDIA")
			runtimeFile, blasFile = runtime+"/libcuda.so.1", blas+"/libcublas.so.13"
		}
		if headers := os.Getenv("MUSTER_TEST_ROCBLAS_INCLUDE"); headers != "" {
			flags = append(flags, "-DROCBLAS_HEADERS", "-isystem", headers)
		}
		compile := func(args ...string) error {
			if output, err := exec.Command(compiler, slices.Concat(flags, args)...).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		}
		sources, _ := filepath.Glob("testdata/standin/*.c")
		return errors.Join(os.MkdirAll(blas, 0o755),
			compile(append(sources, "-lm", "-lpthread", "-o", runtimeFile)...),
			compile("testdata/standin/burn/blas.c", runtimeFile, "-o", blasFile))
	}))
	testbed.Must(t, build.(func() error)())
	return runtime, blas
}

// smallBurn has each transposition once, and no two sides alike, so that a mixed-up argument gives a wrong product.
const smallBurn = `array_size: 256K, copy_size: 16K, memory_passes: 1, gemm_time: 100ms, gemm: {
  bf16: {m: 16, n: 8, k: 24}, fp16: {m: 8, n: 24, k: 16, transpose: none, input: uniform},
  fp32: {m: 24, n: 16, k: 8}, fp64: {m: 16, n: 24, k: 8, transpose: both, input: integers}}`

// burnOnStandIn burns three GPUs. keys are further ones of the stage's burn, and script is a line of the env script.
func (b *bed) burnOnStandIn(backend schemas.Backend, keys, script string) *outcome {
	b.Helper()
	testbed.NeedNoGPU(b)
	runtime, blas := burnStandIn(b, backend)
	script = fmt.Sprintf("export RUNTIME=%q LD_LIBRARY_PATH=%q STANDIN_GPUS=3 STANDIN_MEMORY=2097152\n%s", runtime, runtime+":"+blas, script)
	duration := "duration: 120ms,"
	if strings.Contains(keys, "tests:") && !strings.Contains(keys, "burn_in") {
		duration = ""
	}
	config := b.write("config.yaml", fmt.Sprintf(`rccl:
  run: {backend: %s, env_script_local: %q}
  checks: {ignore: [kernel_log]}
  stages:
  - {name: burn, kind: burn, %s burn: {%s, %s}}
`, backend, b.write("env.sh", script), duration, strings.ReplaceAll(smallBurn, "\n", ""), keys))
	return b.prepareRun("burn", config).start().finish()
}

// burnCheck wants a check of the first node to have a status.
func (o *outcome) burnCheck(name string, status schemas.CheckStatus) schemas.Check {
	o.Helper()
	checks := o.Stages[0].Units[0].Checks
	place := slices.IndexFunc(checks, func(c schemas.Check) bool { return string(c.Name) == name })
	o.expect(place >= 0 && checks[place].Status == status, "want %s to be %s in %s", name, status, asJSON(checks))
	return checks[place]
}

func TestBurnMeasuresEveryGPUOfEitherVendor(t *testing.T) {
	t.Parallel()
	for _, backend := range []schemas.Backend{schemas.RCCL, schemas.NCCL} {
		t.Run(string(backend), func(t *testing.T) {
			o := parallelBed(t).burnOnStandIn(backend, "limits: {memory_copy_bw: 3990}", "").exits(0).says("3 GPUs tested", "memory_triad_bw")
			burn := o.Stages[0].Units[0].Burn
			o.expect(len(burn.GPUs) == 3 && len(o.Cluster.Nodes[0].GPUs) == 3 && burn.BurnedIn >= o.Stages[0].RequiredDuration, "got %s", asJSON(burn))
			// These are the speeds at which the stand-in's clock runs.
			speeds := map[schemas.BurnTest]float64{
				schemas.BurnMemoryBandwidth: 4000, schemas.BurnHostCopy: 50, schemas.BurnPeerCopy: 45, schemas.BurnGEMM: 1e-5, schemas.BurnIn: 1e-5,
			}
			for _, gpu := range burn.GPUs {
				o.expect(float64(gpu.TestedBytes) >= 0.95*(2<<20) && len(gpu.Hashes) == 4 && gpu.Products >= 90, "got %s", asJSON(gpu))
				for _, figure := range schemas.BurnFigures() {
					got := gpu.Figures[figure]
					o.expect(math.Abs(got/speeds[figure.Test()]-1) < 0.01, "%s is %g", figure, got)
					o.expect(o.Stages[0].Methods[string(figure)] != "", "%s has no method", figure)
				}
			}
			for _, name := range append(schemas.BurnTest("").Choices(), "all_gpus", "limits", "fleet_speed", "fleet_hash") {
				o.burnCheck(name, schemas.Passed)
			}
			testbed.Must(t, conforms("run", []byte(testbed.Read(t, o.runDir+"/run.json"))))
			o.muster("report", o.runDir, "-o", "report.html").exits(0)
			o.expect(strings.Contains(testbed.Read(t, o.path("report.html")), "Speed in TFLOPS"), "the report has no chart")
		})
	}
}

func TestBurnFindsAndLocatesEachFault(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ fault, tests, check, says string }{
		{"stuck-bit", "memory_patterns", "memory_patterns", `1 wrong bit, bit 2 of the byte at offset 12345 of the tested memory`},
		{"idle-triad", "memory_bandwidth", "memory_bandwidth", "of the output of triad"},
		{"bad-link", "peer_copy", "peer_copy", "bit 4 of the byte at offset 77 of a copy to another GPU and back; the other is GPU 0"},
		// The first two products are the references.
		{"once-wrong", "burn_in", "burn_in", "1 wrong bit, bit 0 of row 3, column 5 in bf16 product 5"},
		{"lost-gemm", "burn_in", "burn_in", "in bf16 product 5"},
		{"idle-gemm", "gemm", "gemm", "but the CPU computes"},
		{"always-wrong", "burn_in", "fleet_hash", "as on 2 other GPUs"},
		{"slow-gemm", "burn_in", "fleet_speed", "expected at least 80% of the fleet's median"},
		{"slow-host", "host_copy", "fleet_speed", "host_to_device_bw 16.67 GB/s"},
	} {
		t.Run(test.fault, func(t *testing.T) {
			o := parallelBed(t).burnOnStandIn(schemas.RCCL, "tests: ["+test.tests+"]", "export STANDIN_BURN="+test.fault+"@1").exits(1).says(test.says)
			findings := o.burnCheck(test.check, schemas.Failed).Findings
			for _, finding := range findings {
				o.expect(strings.HasPrefix(finding.Subject, "GPU 1 (ffff:01:00.0, serial"), "got %s", asJSON(findings))
			}
		})
	}
}

func TestBurnFailsClosed(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ fault, tests, says string }{
		{"half-kernel", "memory_patterns", "the comparison does not work: the GPU was given"},
		{"half-kernel", "burn_in", "the comparison does not work: the GPU was given"},
		{"blind-kernel", "memory_patterns", "it has missed a wrong bit that was planted"},
		{"blind-kernel", "gemm", "it has missed a wrong bit that was planted"},
		{"blind-kernel", "burn_in", "it has missed a wrong bit that was planted"},
		{"gemm-error", "gemm", "stand-in error (rocBLAS status 4)"},
	} {
		t.Run(test.fault+" "+test.tests, func(t *testing.T) {
			o := parallelBed(t).burnOnStandIn(schemas.RCCL, "tests: ["+test.tests+"]", "export STANDIN_BURN="+test.fault+"@1").exits(1)
			o.says(test.says, "GPU 1 (ffff:01:00.0")
		})
	}
}

func TestBurnGivesNoVerdictOnWhatItCannotTest(t *testing.T) {
	b := parallelBed(t)
	b.burnOnStandIn(schemas.RCCL, "", "export STANDIN_GPUS=0").exits(3).says("the GPU driver does not start")
	o := b.burnOnStandIn(schemas.RCCL, "", "export MUSTER_BLAS_LIBRARY=/absent/librocblas.so").exits(3).says("no rocBLAS can be loaded")
	o.burnCheck("memory_patterns", schemas.Passed)
	o = b.burnOnStandIn(schemas.RCCL, "tests: [peer_copy]", "export STANDIN_NO_PEERS=1").exits(3)
	o.burnCheck("peer_copy", schemas.NotChecked)

	// A rocBLAS of another release brings its own HIP.
	other := b.path("other-hip.so")
	testbed.Command(t, "cc", "-shared", "-fPIC", "-o", other, b.write("other.c", "int hipInit(void) { return 0; }"))
	b.burnOnStandIn(schemas.RCCL, "tests: [gemm]", "export MUSTER_BLAS_LIBRARY="+other).exits(3).says("put one release of ROCm")
}

func TestBurnReadsSerialsThrottlingAndCountersFromTheDriver(t *testing.T) {
	b := parallelBed(t).withNVML()
	const keys, twoGPUs = "tests: [burn_in]", "export STANDIN_GPUS=2"
	b.burnOnStandIn(schemas.NCCL, keys, "export STANDIN_GPUS=1").exits(3).says("or shows only a part: ffff:01:00.0")
	b.burnOnStandIn(schemas.NCCL, keys, twoGPUs+" STANDIN_BURN=ecc-error@1").exits(1).burnCheck("gpu_counters", schemas.Failed)
	b.write("throttle", "64")
	b.burnOnStandIn(schemas.NCCL, keys, twoGPUs).exits(1).says("GPU 1 (ffff:01:00.0, serial 1652): throttled (thermal) for 100% of the time")
}

func TestTheAcceptancePlansAreValid(t *testing.T) {
	b := parallelBed(t)
	for _, gpu := range []string{"mi300x", "mi355x", "h100"} {
		b.muster("plan", example(t, "acceptance-"+gpu+".yaml"), "--hosts", "gpu[1-4]").exits(0).says("burn-in", "gpu-speed")
	}
}

func TestBurnNeedsNoConfig(t *testing.T) {
	b := parallelBed(t)
	b.muster("burn", "--duration", "0s").exits(2).says("--duration must be above 0")
	runtime, _ := burnStandIn(t, schemas.RCCL)
	b.env = append(b.env, "LD_LIBRARY_PATH="+runtime, "STANDIN_GPUS=2")
	p := b.prepare("burn", "--duration", "90s")
	p.outputDir = b.path("runs")
	// The default arrays are far larger than the stand-in's memory.
	o := p.start().finish().exits(3).says("each rank needs 6 GiB")
	o.expect(o.Stages[0].RequiredDuration.String() == "1m30s" && len(o.Cluster.Nodes[0].GPUs) == 2, "got %s", asJSON(o.Stages))
}

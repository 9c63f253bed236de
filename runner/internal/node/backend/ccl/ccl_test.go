package ccl

import (
	"bytes"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// realHIP returns the path of AMD's own HIP runtime, which needs no GPU for these tests.
func realHIP(t *testing.T) string {
	path := os.Getenv("MUSTER_TEST_HIP")
	if path == "" && os.Getenv("MUSTER_TEST_NO_SKIP") == "" {
		t.Skip("needs MUSTER_TEST_HIP, the path of a libamdhip64.so")
	}
	return path
}

func TestTheRealHiprtcCompilesTheKernel(t *testing.T) {
	for _, arch := range []string{"gfx942:sramecc+:xnack-", "gfx90a"} {
		code, err := gpu.Compile(realHIP(t), arch, kernelHIP)
		if err != nil || !bytes.HasPrefix(code, []byte("\x7fELF")) || !bytes.Contains(code, []byte("muster_tile.kd")) {
			t.Errorf("%s: %d bytes, %v", arch, len(code), err)
		}
	}
}

// absStep calls libc's abs in place of a library's function.
func absStep(sendArg, recvArg int) step {
	return newStep(dl.Process().Required("abs"), sendArg, recvArg)
}

func TestTheLoopStopsAtAnErrorAndCountsWhatReturned(t *testing.T) {
	for name, run := range map[string]func(*communicator) int32{
		"native": (*communicator).run,
		"in Go":  func(c *communicator) int32 { return c.loop.runInGo() },
	} {
		// abs returns its argument, which here is a buffer's address.
		steps := []step{absStep(1, noArg), absStep(noArg, 0)}
		steps[1].offset = 2
		c := &communicator{loop: loop{
			steps: steps, base: 5, returned: new(atomic.Int64),
			buffers: []backend.Buffers{{Send: 1, Recv: -7}, {Send: 2, Recv: -7}, {Send: 3, Recv: 10}, {Send: 4, Recv: -7}},
		}}
		result := run(c)
		if result != 17 || c.loop.failed != &steps[1] || c.loop.returned.Load() != 2 || steps[0].args[1] != 8 {
			t.Errorf("%s: result %d after %d collectives, with %+v", name, result, c.loop.returned.Load(), steps)
		}
	}
}

func TestLaunchingAllocatesNothing(t *testing.T) {
	c := &communicator{tracker: new(rankstate.Tracker)}
	steps, calls := []step{absStep(1, 2)}, make([]backend.Buffers, 3)
	if allocations := testing.AllocsPerRun(100, func() { _ = c.launch(steps, 0, calls) }); allocations > 0 {
		t.Errorf("%g allocations", allocations)
	}
}

// BenchmarkLaunch gives what muster adds to each call of a library.
func BenchmarkLaunch(b *testing.B) {
	c := &communicator{loop: loop{steps: []step{absStep(1, 2)}, buffers: make([]backend.Buffers, 1000), returned: new(atomic.Int64)}}
	for name, run := range map[string]func() int32{"native": c.run, "in Go": c.loop.runInGo} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(c.loop.buffers)), "ns/call")
		})
	}
}

func writeFile(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEachLibraryReadsOnlyItsOwnSettings(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("NCCL_CONF_FILE", "")
	writeFile(t, dir+"/rccl.conf", "A=system\n#B=comment\nC=system")
	writeFile(t, dir+"/.rccl.conf", "A=user")
	writeFile(t, dir+"/nccl.conf", "D=nvidia")
	for i, want := range []schemas.Env{{"A": "user", "C": "system"}, {"D": "nvidia"}} {
		if got := vendors()[i].readConf(dir); !maps.Equal(got, want) {
			t.Errorf("%s reads %v", vendors()[i].backend, got)
		}
	}
}

func TestTheNetPluginIsFoundUnderEachOfItsNames(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	writeFile(t, "libnccl-net.so", "")
	writeFile(t, "librccl-net-anp.so", "")
	for named, want := range map[string]string{
		"": "libnccl-net.so", "anp": "librccl-net-anp.so", "./librccl-net-anp.so": "librccl-net-anp.so",
		"libm.so.6": "libm", "none": "", "absent": "",
	} {
		found := vendors()[0].findNetPlugin(&schemas.Library{Path: dir + "/librccl.so.1"}, schemas.Env{"NCCL_NET_PLUGIN": named})
		if (found == nil) != (want == "") || found != nil && !strings.Contains(found.Path, want) {
			t.Errorf("%q gives %+v", named, found)
		}
	}
}

func TestWhichAlgorithmsMayForbidAnAllReduce(t *testing.T) {
	for algorithms, want := range map[string]bool{
		"": false, "Ring": false, "nvls,TREE": false, "PAT": true, "NVLSTree": true, "^pat,ring": true, "ring;allreduce:nvls": true,
	} {
		if mayForbidAllReduce(algorithms) != want {
			t.Errorf("%q: want %v", algorithms, want)
		}
	}
}

//go:build gpu

package ccl

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/pattern"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// BenchmarkGPUFillAndCheck holds the data check of 1 GiB against a copy of it on an NVIDIA GPU.
func BenchmarkGPUFillAndCheck(b *testing.B) {
	const bytes = 1 << 30
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	runtime.LockOSThread()
	gpu, err := Open(backend.Options{Backend: schemas.NCCL, Ranks: 1}, nil, new(rankstate.Tracker))
	must(err)
	must(gpu.Join(backend.Rendezvous{Contacts: [][]byte{gpu.Info().Contact}}))
	must(gpu.Reserve(2 * bytes))
	must(gpu.SetTiles(pattern.ForCopy(schemas.Float, 1)))
	copyAll := gpu.runtime.Library.Required("cuMemcpyDtoDAsync_v2").With(gpu.arena+bytes, gpu.arena, bytes, gpu.stream.Handle)
	regions := []backend.Region{{Bytes: bytes, TileOffset: 5}}

	var checks, copies []time.Duration
	for b.Loop() {
		start := time.Now()
		must(gpu.Fill(pattern.Input, regions))
		mismatch, err := gpu.Compare(regions)
		checks = append(checks, time.Since(start))
		if must(err); mismatch.Count != 0 || gpu.CheckSite().Host {
			b.Fatalf("%+v on the %s", mismatch, gpu.CheckSite())
		}

		start = time.Now()
		must(gpu.stream.Check("copying", copyAll.Run()))
		must(gpu.Wait())
		copies = append(copies, time.Since(start))
	}
	microseconds := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1e6
	}
	b.ReportMetric(microseconds(checks), "us-fill+check")
	b.ReportMetric(microseconds(copies), "us-copy")
	b.ReportMetric(microseconds(checks)/microseconds(copies), "ratio")
}

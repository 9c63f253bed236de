// Package leak finds ranks whose memory grows steadily during a soak. It does no I/O.
//
// A cache that is still filling looks just like a leak, so nothing fails on a forecast alone.
// A leak is fatal only when the soak would not end in time, and the memory that is left is no
// more than what has just been seen to go at a steady rate.
package leak

import (
	"cmp"
	"math"
	"slices"
	"time"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

const (
	// Interval is the least time between two requests for a reading.
	Interval = 200 * time.Millisecond
	// A leak that is not fatal is named only after half the soak or after longestWait, and never before shortestWait.
	shortestWait = 3 * time.Second
	longestWait  = 5 * time.Minute
	// reserve is the fraction of memory that counts as used up, since a node is in trouble before it has none.
	reserve  = 0.05
	maxLeaks = 32
)

// A Watch follows the memory of one set of processes.
type Watch struct {
	// nodes names the node of each ranksPerNode ranks.
	nodes        []string
	ranksPerNode int
	duration     time.Duration

	host, gpu         []series
	readings          int
	first             time.Duration
	peakHost, peakGPU schemas.Size
}

// NewWatch returns a watch for the ranks of these nodes, in a soak of that duration.
func NewWatch(nodes []string, ranksPerNode int, duration time.Duration) *Watch {
	ranks := len(nodes) * ranksPerNode
	return &Watch{nodes: nodes, ranksPerNode: ranksPerNode, duration: duration, host: make([]series, ranks), gpu: make([]series, ranks)}
}

// An Assessment is what the readings so far show.
type Assessment struct {
	schemas.SoakMemory
	// Fatal says that the leaks would use up memory before the soak ends, and soon. Only those are then listed.
	Fatal bool
	// Left is the time that the soak still had to run.
	Left time.Duration
}

// Add takes a reading of each rank. It returns nil while the ranks have not been watched long enough to tell.
func (w *Watch) Add(elapsed time.Duration, usage []probe.MemoryUsage) *Assessment {
	if w.readings == 0 {
		w.first = elapsed
	}
	watched := elapsed - w.first
	for rank, own := range usage {
		at := reading{index: int32(w.readings), seconds: float32(watched.Seconds())}
		at.bytes = int64(own.HostBytes)
		w.host[rank].add(at)
		at.bytes = int64(own.GPUBytes)
		w.gpu[rank].add(at)
		w.peakHost = max(w.peakHost, own.HostBytes)
		w.peakGPU = max(w.peakGPU, own.GPUBytes)
	}
	w.readings++

	a := &Assessment{
		SoakMemory: schemas.SoakMemory{WatchedSeconds: math.Round(watched.Seconds()), PeakHostBytes: w.peakHost, PeakGPUBytes: w.peakGPU},
		Left:       max(0, w.duration-elapsed),
	}
	// The longest window is the later half of the readings, which leaves the warm-up out.
	longest := (w.readings - 1) / (2 * parts)
	pools := w.pools(usage)
	for _, p := range pools {
		a.Leaks = append(a.Leaks, w.fatalLeaks(p, max(1, longest), a.Left)...)
	}
	a.Fatal = len(a.Leaks) > 0
	if !a.Fatal {
		if longest == 0 || watched < max(shortestWait, min(w.duration/2, longestWait)) {
			return nil
		}
		for _, p := range pools {
			leaks, _ := w.leaksIn(p, longest)
			a.Leaks = append(a.Leaks, leaks...)
		}
	}
	slices.SortStableFunc(a.Leaks, func(a, b schemas.MemoryLeak) int {
		return cmp.Compare(cmp.Or(a.RunsOutInSeconds, math.Inf(1)), cmp.Or(b.RunsOutInSeconds, math.Inf(1)))
	})
	a.Leaks = a.Leaks[:min(len(a.Leaks), maxLeaks)]
	return a
}

// A pool is memory that some ranks draw on together: that of a node, or of one GPU.
type pool struct {
	memory    schemas.Memory
	firstRank int
	ranks     []series
	// free is 0 if it is not known.
	free schemas.Size
}

func (w *Watch) pools(usage []probe.MemoryUsage) []pool {
	var pools []pool
	for first := 0; first < len(usage); first += w.ranksPerNode {
		pools = append(pools, pool{schemas.HostMemory, first, w.host[first : first+w.ranksPerNode], usage[first].HostFree})
	}
	for rank, own := range usage {
		if own.GPUBytes > 0 {
			pools = append(pools, pool{schemas.GPUMemory, rank, w.gpu[rank : rank+1], max(1, own.GPUFree)})
		}
	}
	return pools
}

// leaksIn returns the ranks that have grown steadily over one window, and the sum of their growth.
func (w *Watch) leaksIn(p pool, step int) (leaks []schemas.MemoryLeak, total growth) {
	for i := range p.ranks {
		own, steady := p.ranks[i].steadyGrowth(step)
		if !steady {
			continue
		}
		rank := p.firstRank + i
		leaks = append(leaks, schemas.MemoryLeak{
			Node: w.nodes[rank/w.ranksPerNode], Rank: rank, Memory: p.memory, BytesPerSecond: math.Round(own.perSecond), FreeBytes: p.free,
		})
		total.bytes += own.bytes
		total.perSecond += own.perSecond
	}
	for i := range leaks {
		leaks[i].RunsOutInSeconds = math.Ceil(float64(p.free) / total.perSecond)
	}
	return leaks, total
}

// fatalLeaks also tries the shorter windows, since a leak may begin late in a soak.
func (w *Watch) fatalLeaks(p pool, longest int, left time.Duration) []schemas.MemoryLeak {
	if p.free == 0 || left == 0 {
		return nil
	}
	for step := longest; step > 0; step /= 2 {
		leaks, total := w.leaksIn(p, step)
		room := float64(p.free) - reserve*float64(int64(p.free)+total.bytes)
		if leaks != nil && room <= float64(total.bytes) && room < total.perSecond*left.Seconds() {
			return leaks
		}
	}
	return nil
}

package leak

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

const mb = 1e6

// A soak is two nodes of two ranks. Rank 3 uses the memory that a curve gives for each second.
type soak struct {
	duration, interval float64
	memory             schemas.Memory
	// free is what the node or the GPU has at the start.
	free  float64
	curve func(seconds float64) float64
}

// run returns the last assessment, the memory that was then free, and whether any assessment had a leak.
func (s soak) run() (last *Assessment, free float64, everNamed bool) {
	seconds := func(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }
	w := NewWatch([]string{"n1", "n2"}, 2, seconds(s.duration))
	for now := 0.0; now < s.duration+s.interval; now += s.interval {
		used := s.curve(now)
		free = s.free - used
		usage := make([]probe.MemoryUsage, 4)
		for rank := range usage {
			usage[rank] = probe.MemoryUsage{HostBytes: 500 * mb, HostFree: 1e12, GPUBytes: 900 * mb, GPUFree: 1e11}
		}
		if s.memory == schemas.GPUMemory {
			usage[3].GPUBytes += schemas.Size(used)
			usage[3].GPUFree = schemas.Size(free)
		} else {
			usage[3].HostBytes += schemas.Size(used)
			usage[2].HostFree = schemas.Size(free)
			usage[3].HostFree = schemas.Size(free)
		}
		last = w.Add(seconds(now), usage)
		everNamed = everNamed || last != nil && len(last.Leaks) > 0
		if free <= 0 || last != nil && last.Fatal {
			break
		}
	}
	return last, free, everNamed
}

func between(r *rand.Rand, low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }

func randomSoak(r *rand.Rand) soak {
	s := soak{interval: between(r, 0.2, 60), memory: []schemas.Memory{schemas.HostMemory, schemas.GPUMemory}[r.IntN(2)]}
	s.duration = s.interval * between(r, 200, 2000)
	return s
}

// noise is random, or what a garbage collector or a round of unlike cases makes.
func noise(r *rand.Rand, s soak, height float64) func(float64) float64 {
	if r.IntN(2) == 0 {
		return func(float64) float64 { return height * r.Float64() }
	}
	period := s.interval * between(r, 2, 9)
	return func(now float64) float64 { return height * math.Mod(now, period) / period }
}

func TestWarmUpCachesAndNoiseAreNoLeak(t *testing.T) {
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 1))
		s := randomSoak(r)
		size := between(r, 10*mb, 50_000*mb)
		filled := s.duration * between(r, 0.005, 0.7)
		shapes := []func(float64) float64{
			func(float64) float64 { return 0 },
			func(now float64) float64 { return min(1, now/filled) },
			func(now float64) float64 { return 1 - math.Exp(-4*now/filled) },
			func(now float64) float64 { return min(1, math.Floor(3*now/filled)/3) },
		}
		shape := shapes[seed%4]
		height := between(r, 0.1*mb, 300*mb)
		jitter := noise(r, s, height)
		s.curve = func(now float64) float64 { return size*shape(now) + jitter(now) }
		// At the rate at which most of these fill, the memory would not last the soak.
		s.free = (size + height) * between(r, 2.5, 20)
		if last, _, _ := s.run(); last == nil || last.Fatal || len(last.Leaks) > 0 || last.Check().Status != schemas.Passed {
			t.Errorf("seed %d: got %+v", seed, last)
		}
	}
}

func TestALeakIsNamedAndEndsTheSoakOnlyIfMemoryWouldNotLast(t *testing.T) {
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 2))
		s := randomSoak(r)
		lasts := seed%2 == 0
		begins := s.duration * r.Float64() * 0.4
		// span is the time in which the leak uses up the memory.
		span := (s.duration - begins) * between(r, 1.3, 20)
		if !lasts {
			begins = s.duration * r.Float64() * 0.7
			span = (s.duration - begins) * between(r, 0.4, 0.9)
		}
		s.free = between(r, 2000*mb, 2e12)
		rate := s.free / span
		jitter := noise(r, s, rate*s.interval*between(r, 0.01, 1))
		s.curve = func(now float64) float64 { return rate*max(0, now-begins) + jitter(now) }

		last, free, _ := s.run()
		if last == nil || last.Fatal == lasts || free <= 0 || len(last.Leaks) != 1 {
			t.Errorf("seed %d: with %.0f bytes free, got %+v", seed, free, last)
			continue
		}
		leak := last.Leaks[0]
		rateError := math.Abs(leak.BytesPerSecond/rate - 1)
		if leak.Node != "n2" || leak.Rank != 3 || leak.Memory != s.memory || rateError > 0.3 {
			t.Errorf("seed %d: at %.0f bytes a second, got %+v", seed, rate, leak)
		}
	}
}

func TestAWarmUpIsNotEvenMentioned(t *testing.T) {
	s := soak{duration: 3600, interval: 1, free: 1e11, curve: func(now float64) float64 { return 20 * mb * min(now, 200) }}
	if _, _, named := s.run(); named {
		t.Error("a leak was named")
	}
}

func TestTheRanksOfANodeDrawOnTheSameMemory(t *testing.T) {
	w := NewWatch([]string{"n1"}, 8, 200*time.Second)
	for second := range 100 {
		usage := make([]probe.MemoryUsage, 8)
		for rank := range usage {
			usage[rank] = probe.MemoryUsage{HostBytes: schemas.Size(12 * mb * second), HostFree: schemas.Size(9600*mb - 8*12*mb*second)}
		}
		if a := w.Add(time.Duration(second)*time.Second, usage); a != nil && a.Fatal {
			const want = "n1: rank 0 leaks host memory at 12.0 MB a second; the 3.2 GB that are free would run out in 33s, so muster ended the soak with 2m13s to go"
			if check := a.Check(); check.Status != schemas.Failed || len(check.Findings) != 8 || !strings.HasPrefix(check.Reason, want) {
				t.Errorf("got %+v", check)
			}
			return
		}
	}
	t.Error("the memory ran out")
}

func TestALongLeakTakesLittleRoom(t *testing.T) {
	var s series
	const readings = 200_000
	for i := range int32(readings) {
		s.add(reading{index: i, seconds: float32(i), bytes: int64(i) * 1000})
	}
	if got, steady := s.steadyGrowth(readings / 10); len(s.floor) > 500 || !steady || math.Abs(got.perSecond-1000) > 1 {
		t.Errorf("%d readings are kept, and give %+v", len(s.floor), got)
	}
}

func TestACacheThatIsStillLevellingOffIsNoLeak(t *testing.T) {
	s := soak{duration: 1000, interval: 1, free: 1e11, curve: func(now float64) float64 { return 5000 * mb * (1 - math.Exp(-now/550)) }}
	if last, _, _ := s.run(); len(last.Leaks) > 0 {
		t.Errorf("got %+v", last)
	}
}

package bench

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/backend/host"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

func TestAllToAllVIsUnevenButMovesAsMuchAsAllToAll(t *testing.T) {
	job := schemas.Resolved{Collective: schemas.CollectiveName(schemas.AllToAllV), DataType: schemas.Float}
	var sent []int64
	for _, transfer := range newLayout(job, 36<<10, 2, 4).call.Sends {
		sent = append(sent, int64(transfer.Peer), transfer.Bytes>>10)
	}
	if want := []int64{2, 9, 3, 3, 0, 9, 1, 15}; !slices.Equal(sent, want) {
		t.Errorf("peers and KiB are %v, want %v", sent, want)
	}
	for _, ranks := range []int{1, 3, 7, 80, 65536} {
		l := newLayout(job, 1<<40, ranks/2, ranks)
		for _, regions := range [][]backend.Region{l.inputs, l.outputs} {
			var total int64
			for _, r := range regions {
				total += r.Bytes
			}
			if total != l.size {
				t.Errorf("on %d ranks %d of %d bytes move", ranks, total, l.size)
			}
		}
	}
}

// A rig is ranks of the host backend in this process, on which chosen calls can be made to go wrong.
type rig struct {
	t       *testing.T
	benches []*Bench
	// alter may replace a call. It is told the number of the call among those that the
	// placement times or checks, and returns false to have the call do nothing.
	alter func(inPlace bool, number int, buffers *backend.Buffers) bool
}

// faulty passes the case's calls through the rig's alter.
type faulty struct {
	backend.Backend
	rig        *rig
	tracker    *rankstate.Tracker
	restricted bool
	// armed is false while the barrier is prepared.
	armed, inPlace bool
	number         int
}

func (f *faulty) Info() backend.Info { return backend.Info{AlgorithmsRestricted: f.restricted} }

func (f *faulty) Prepare(call backend.Call) backend.Launch {
	launch := f.Backend.Prepare(call)
	if !f.armed {
		return launch
	}
	one := make([]backend.Buffers, 1)
	return func(calls []backend.Buffers) error {
		if f.rig.alter == nil || f.tracker.Position().Phase == schemas.PhaseWarmup {
			return launch(calls)
		}
		for _, one[0] = range calls {
			f.number++
			if !f.rig.alter(f.inPlace, f.number-1, &one[0]) {
				continue
			}
			if err := launch(one); err != nil {
				return err
			}
		}
		return nil
	}
}

func newRig(t *testing.T, ranks, ranksPerNode int, restricted bool) *rig {
	r := &rig{t: t}
	rendezvous := backend.Rendezvous{Token: "token"}
	var backends []*faulty
	for rank := range ranks {
		tracker := new(rankstate.Tracker)
		b, err := host.Open(backend.Options{Rank: rank, Ranks: ranks, DataAddress: "127.0.0.1"}, tracker)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = b.Close() })
		backends = append(backends, &faulty{Backend: b, rig: r, tracker: tracker, restricted: restricted})
		rendezvous.Contacts = append(rendezvous.Contacts, b.Info().Contact)
	}
	for rank, b := range backends {
		if err := b.Join(rendezvous); err != nil {
			t.Fatal(err)
		}
		r.benches = append(r.benches, New(b, b.tracker, rank, ranks, ranksPerNode))
		b.armed = true
	}

	// A stranger that claims to be rank 0 gets there first, and must be shown out.
	stranger, err := net.Dial("tcp", string(rendezvous.Contacts[1]))
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	_, _ = stranger.Write([]byte("guess\x00\x00\x00\x00"))
	_ = stranger.(*net.TCPConn).CloseWrite()
	return r
}

// run returns the last size's samples out of place and in place, with the wrong elements of all ranks and sizes.
func (r *rig) run(c schemas.Resolved) (samples [2]Sample) {
	var ranks sync.WaitGroup
	var mutex sync.Mutex
	for _, b := range r.benches {
		f := b.backend.(*faulty)
		ranks.Go(func() {
			_, err := b.Run(NewJob(c, true), func(s Sample) {
				mutex.Lock()
				defer mutex.Unlock()
				into := &samples[0]
				if s.InPlace {
					into = &samples[1]
				}
				s.Wrong += into.Wrong
				*into = s
				f.inPlace = !s.InPlace
				f.number = 0
			})
			if err != nil {
				r.t.Error(err)
			}
		})
	}
	ranks.Wait()
	return samples
}

func caseOf(collective schemas.Collective, iterations int, sizes ...schemas.Size) schemas.Resolved {
	return schemas.Resolved{
		Collective: schemas.CollectiveName(collective), DataType: schemas.Int32, Op: schemas.Sum, Sizes: sizes, Iterations: iterations,
	}
}

// fillsTheBuffer is a size of which each buffer holds one message.
const fillsTheBuffer = alignment/2 + 32

func TestTheTimedLoopAllocatesNothing(t *testing.T) {
	r := newRig(t, 2, 1, false)
	for _, collective := range schemas.Collectives() {
		r.run(caseOf(collective, 1, 256))
		allocations := func(calls int) float64 {
			var loops []func() error
			for _, b := range r.benches {
				m := b.measurement(caseOf(collective, calls, 256), 256)
				m.markEvery = 7
				planned := m.planOutOfPlace(int64(calls))
				loops = append(loops, func() error { return m.enqueue(planned.calls, nil) })
			}
			return testing.AllocsPerRun(1, func() {
				other := make(chan error)
				go func() { other <- loops[1]() }()
				if err := errors.Join(loops[0](), <-other); err != nil {
					t.Fatal(err)
				}
			})
		}
		// Go's scheduler allocates now and then, but not once a call.
		if few, many := allocations(1), allocations(500); many > few+100 {
			t.Errorf("%s allocates %g times with 1 iteration and %g with 500", collective, few, many)
		}
	}
}

func TestAHealthyLibraryPassesWithAnyMethod(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	rigs := []*rig{newRig(t, 2, 1, false), newRig(t, 3, 1, true), newRig(t, 4, 2, true)}
	for range 150 {
		largest := 1 + schemas.Size(random.Int64N(1<<(4+random.IntN(13))))
		c := caseOf(pick(random, schemas.Collectives()), 1+random.IntN(12), 1+largest/5, 1+largest)
		c.DataType = pick(random, schemas.DataTypes())
		c.Op = pick(random, schemas.Ops())
		c.Root = new(random.IntN(2))
		c.CheckEveryCall = random.IntN(4) == 0
		c.ExtraChecks = random.IntN(2)
		if samples := pick(random, rigs).run(c); samples[0].Wrong+samples[1].Wrong != 0 {
			t.Errorf("%+v gives %+v", c, samples)
		}
	}
}

func pick[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

func TestEveryCallOutOfPlaceIsSeenToWork(t *testing.T) {
	r := newRig(t, 2, 1, false)
	for _, collective := range schemas.Collectives() {
		for _, size := range []schemas.Size{32, 4100} {
			for idle := -1; idle < 5; idle++ {
				r.alter = func(inPlace bool, number int, _ *backend.Buffers) bool { return inPlace || number != idle }
				if s := r.run(caseOf(collective, 5, size))[0]; (s.Wrong > 0) != (idle >= 0) || s.CallsCompared+s.CallsSampled != 5 {
					t.Errorf("%s of %v without call %d: %+v", collective, size, idle, s)
				}
			}
		}
	}
}

func TestALongLoopIsCheckedInBatches(t *testing.T) {
	r := newRig(t, 2, 1, false)
	for _, idle := range []int{-1, maxBatch - 2, maxBatch + 1} {
		r.alter = func(inPlace bool, number int, _ *backend.Buffers) bool { return !inPlace && number != idle }
		s := r.run(caseOf(schemas.SendRecv, maxBatch+3, 512))[0]
		want := schemas.CallCounts{Calls: maxBatch + 3, CallsCompared: 2, CallsSampled: maxBatch + 1}
		if (s.Wrong > 0) != (idle >= 0) || s.CallCounts != want {
			t.Errorf("without call %d: %+v", idle, s)
		}
	}
}

func TestOneWorkingCallInPlaceIsNeverEnough(t *testing.T) {
	const iterations = 4
	r := newRig(t, 2, 1, false)
	for _, collective := range slices.DeleteFunc(schemas.Collectives(), func(c schemas.Collective) bool { return !c.CheckableInPlace() }) {
		c := caseOf(collective, iterations, fillsTheBuffer)
		r.alter = nil
		if s := r.run(c)[1]; s.Wrong != 0 || s.CallCounts != (schemas.CallCounts{Calls: iterations, CallsCompared: 1, CallsSampled: 1}) {
			t.Errorf("a healthy %s: %+v", collective, s)
		}
		// The call that works is none, the one with a slot of its own, or all but that one.
		for _, works := range [][2]bool{{false, false}, {true, false}, {false, true}} {
			r.alter = func(inPlace bool, _ int, buffers *backend.Buffers) bool {
				ownSlot := buffers.Recv < alignment
				return !inPlace || ownSlot && works[0] || !ownSlot && works[1]
			}
			if s := r.run(c); s[0].Wrong != 0 || s[1].Wrong == 0 {
				t.Errorf("a %s where %v work: %+v", collective, works, s)
			}
		}
	}
}

func TestAnotherSlotsInputIsWrong(t *testing.T) {
	r := newRig(t, 2, 1, false)
	r.alter = func(inPlace bool, _ int, buffers *backend.Buffers) bool {
		if !inPlace {
			buffers.Send = 0
		}
		return true
	}
	for _, collective := range schemas.Collectives() {
		if r.run(caseOf(collective, 3, 256, 1024))[0].Wrong == 0 {
			t.Errorf("a %s that reads the first slot each time passes", collective)
		}
	}
}

func TestCheckEveryCallComparesEachWhole(t *testing.T) {
	r := newRig(t, 2, 1, false)
	c := caseOf(schemas.AllReduce, 5, fillsTheBuffer)
	c.CheckEveryCall = true
	for idle := -1; idle < c.Iterations; idle++ {
		r.alter = func(_ bool, number int, _ *backend.Buffers) bool { return number != idle }
		for _, s := range r.run(c) {
			whole := s.CallCounts == schemas.CallCounts{Calls: 5, CallsCompared: 5} && s.Compared == 5*fillsTheBuffer
			if (s.Wrong > 0) != (idle >= 0) || !whole {
				t.Errorf("without call %d: %+v", idle, s)
			}
		}
	}
}

func TestEachExtraCheckSeesACallOfItsOwn(t *testing.T) {
	r := newRig(t, 2, 1, false)
	for idle, caught := range []bool{true, true, true, false} {
		r.alter = func(_ bool, number int, _ *backend.Buffers) bool { return number != idle }
		c := caseOf(schemas.AllGather, 1, 256)
		c.ExtraChecks = 2
		for _, s := range r.run(c) {
			if (s.Wrong > 0) != caught || s.CallsCompared != 3 {
				t.Errorf("without call %d: %+v", idle, s)
			}
		}
		c.SkipDataCheck = true
		for _, s := range r.run(c) {
			if s.Wrong != 0 || s.CallCounts != (schemas.CallCounts{Calls: 1}) {
				t.Errorf("with the check off: %+v", s)
			}
		}
	}
}

func TestTheBarrierOfSendsHearsFromAllAndKeepsToNodesAndRails(t *testing.T) {
	for _, shape := range [][2]int{{1, 1}, {1, 8}, {5, 1}, {3, 3}, {7, 8}} {
		ranks, perNode := shape[0]*shape[1], shape[1]
		heard := make([]uint64, ranks)
		calls := make([][]backend.Call, ranks)
		for rank := range ranks {
			heard[rank] = 1 << rank
			calls[rank] = barrierCalls(rank, ranks, perNode, true)
		}
		for step := range calls[0] {
			before := slices.Clone(heard)
			for rank := range ranks {
				from := calls[rank][step].Recvs[0].Peer
				if calls[from][step].Sends[0].Peer != rank || from/perNode != rank/perNode && from%perNode != rank%perNode {
					t.Fatalf("%v: rank %d waits for %d", shape, rank, from)
				}
				heard[rank] |= before[from]
			}
		}
		if slices.Min(heard) != 1<<ranks-1 {
			t.Errorf("%v: the ranks have heard from %b", shape, heard)
		}
	}
}

package bench

import (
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

// pair joins two ranks of the host backend in this process, and wraps their backends.
func pair(t *testing.T, wrap func(backend.Backend) backend.Backend) (benches [2]*Bench) {
	rendezvous := backend.Rendezvous{Token: "token"}
	var backends [2]backend.Backend
	for rank := range backends {
		b, err := host.Open(backend.Options{Rank: rank, Ranks: 2, DataAddress: "127.0.0.1"}, new(rankstate.Tracker))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = b.Close() })
		backends[rank], rendezvous.Contacts = b, append(rendezvous.Contacts, b.Info().Contact)
	}
	for rank, b := range backends {
		if err := b.Join(rendezvous); err != nil {
			t.Fatal(err)
		}
		benches[rank] = New(wrap(b), new(rankstate.Tracker), rank, 2)
	}

	// A stranger that claims to be rank 0 gets there first, and must be shown out.
	stranger, err := net.Dial("tcp", string(rendezvous.Contacts[1]))
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	_, _ = stranger.Write([]byte("guess\x00\x00\x00\x00"))
	_ = stranger.(*net.TCPConn).CloseWrite()
	return benches
}

func runBoth(t *testing.T, benches [2]*Bench, job schemas.Resolved) (wrong int64) {
	var ranks sync.WaitGroup
	var found [2]int64
	for rank, b := range benches {
		ranks.Go(func() {
			if _, err := b.Run(NewJob(job, true), func(s Sample) { found[rank] += s.Wrong }); err != nil {
				t.Error(err)
			}
		})
	}
	ranks.Wait()
	return found[0] + found[1]
}

func TestTheTimedLoopAllocatesNothing(t *testing.T) {
	benches := pair(t, func(b backend.Backend) backend.Backend { return b })
	for _, collective := range schemas.Collectives() {
		allocations := func(iterations int) float64 {
			// One slot, so that the tables of regions are the same at any count of iterations.
			job := schemas.Resolved{Collective: schemas.CollectiveName(collective), DataType: schemas.Half, Op: schemas.Avg, Sizes: []schemas.Size{256}, Iterations: iterations}
			return testing.AllocsPerRun(1, func() { runBoth(t, benches, job) })
		}
		// Go's scheduler allocates now and then, but not once a call.
		if few, many := allocations(1), allocations(500); many > few+100 {
			t.Errorf("%s allocates %g times with 1 iteration and %g with 500", collective, few, many)
		}
	}
}

// faulty changes every call but the barrier.
type faulty struct {
	backend.Backend
	change func(backend.Backend, backend.Call) backend.Launch
}

func (f faulty) Prepare(call backend.Call) backend.Launch {
	if call.DataType == schemas.Uint8 {
		return f.Backend.Prepare(call)
	}
	return f.change(f.Backend, call)
}

func TestPlausibleBugsOfALibraryAreCaught(t *testing.T) {
	for name, change := range map[string]func(backend.Backend, backend.Call) backend.Launch{
		"does nothing": func(backend.Backend, backend.Call) backend.Launch { return func(int64, int64) error { return nil } },
		"works only once": func(b backend.Backend, call backend.Call) backend.Launch {
			launch, calls := b.Prepare(call), 0
			return func(send, recv int64) error {
				// The rehearsal, and everything after the timed calls out of place.
				if calls++; calls == 2 {
					return nil
				}
				return launch(send, recv)
			}
		},
		"reads another round's input": func(b backend.Backend, call backend.Call) backend.Launch {
			launch := b.Prepare(call)
			return func(send, recv int64) error {
				if send < 2*alignment {
					send = alignment
				}
				return launch(send, recv)
			}
		},
	} {
		benches := pair(t, func(b backend.Backend) backend.Backend { return faulty{b, change} })
		for _, collective := range schemas.Collectives() {
			job := schemas.Resolved{Collective: schemas.CollectiveName(collective), DataType: schemas.Float, Op: schemas.Sum, Sizes: []schemas.Size{256, 1024}, Iterations: 3}
			if runBoth(t, benches, job) == 0 {
				t.Errorf("a %s that %s passes", collective, name)
			}
		}
	}
}

func TestEachExtraCheckSeesACallOfItsOwn(t *testing.T) {
	// With one iteration and two extra checks, each placement has a rehearsal, a timed call and the checked ones.
	for skipped, caught := range []bool{false, true, true, true, false, false, true, true, true} {
		benches := pair(t, func(b backend.Backend) backend.Backend {
			return faulty{b, func(b backend.Backend, call backend.Call) backend.Launch {
				launch, calls := b.Prepare(call), -1
				return func(send, recv int64) error {
					if calls++; calls == skipped {
						return nil
					}
					return launch(send, recv)
				}
			}}
		})
		job := schemas.Resolved{Collective: schemas.CollectiveName(schemas.AllGather), DataType: schemas.Float, Sizes: []schemas.Size{256}, Iterations: 1, ExtraChecks: 2}
		if wrong := runBoth(t, benches, job); (wrong > 0) != caught {
			t.Errorf("without call %d, %d elements are wrong", skipped, wrong)
		}
		if job.SkipDataCheck, job.ExtraChecks = true, 0; runBoth(t, benches, job) != 0 {
			t.Errorf("without call %d, something is compared although the check is off", skipped)
		}
	}
}

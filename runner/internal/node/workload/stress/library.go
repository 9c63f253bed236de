package stress

import (
	"errors"
	"slices"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// A librarySuite gives each thread a communicator of all ranks, on which it sends
// to one rank and receives from another. The libraries allow several communicators
// on a GPU only if every rank calls them in the same order, so the threads take
// turns to launch. What they have launched then runs at the same time.
type librarySuite struct {
	RankContext
	threadPool
	comms []backend.ThreadComm
	// joined counts the comms that have joined.
	joined int
}

// buffers is a thread's memory for sending and for receiving.
type buffers struct{ out, in *backend.Buffer }

func (s *librarySuite) Do(request suite.Request) (result suite.Result, err error) {
	switch request.Action {
	case suite.Open:
		return s.open(request)
	case suite.Connect:
		if err := s.MultiComm.CannotRegister(); err != nil && request.Test == schemas.TestRegistration {
			result.Skip = err.Error()
		}
		result.Peer, _ = s.peers()
		return result, s.connect(request)
	case suite.Transfer:
		return s.runTraffic(request)
	default:
		return result, nil
	}
}

func (s *librarySuite) open(request suite.Request) (result suite.Result, err error) {
	s.Tracker.Enter(schemas.PhaseInit, 0)
	if request.Threads <= len(s.comms) {
		return result, nil
	}
	s.grow(request.Threads)
	result.Contacts = make([][]byte, request.Threads)
	err = s.inTurn(len(s.comms), request.Threads, func(thread int) error {
		comm, err := s.MultiComm.NewThreadComm()
		if err == nil {
			s.comms = append(s.comms, comm)
			result.Contacts[thread], err = comm.Contact()
		}
		return err
	})
	return result, err
}

// peers are on the next and the previous node, so that every message crosses the network.
func (s *librarySuite) peers() (to, from int) {
	distance := max(1, s.RanksPerNode%s.Ranks)
	return (s.Rank + distance) % s.Ranks, (s.Rank + s.Ranks - distance) % s.Ranks
}

// connect also makes each new communicator's first exchange. The library connects
// and allocates only then, which must not happen beside another's running kernel.
func (s *librarySuite) connect(request suite.Request) error {
	to, from := s.peers()
	first := s.joined
	s.joined = len(s.comms)
	return s.inTurn(first, s.joined, func(thread int) error {
		s.Tracker.Enter(schemas.PhaseInit, 0)
		s.Tracker.SetWaiting(true)
		comm, rendezvous := s.comms[thread], backend.Rendezvous{Token: request.Token}
		for _, contacts := range request.Contacts {
			if thread < len(contacts) && contacts[thread] != nil {
				rendezvous.Contacts = append(rendezvous.Contacts, contacts[thread])
			}
		}
		if err := comm.Join(rendezvous); err != nil {
			return err
		}
		b, err := allocatePair(comm, 1, false)
		if err != nil {
			return err
		}
		if err := comm.Exchange(b.out, to, b.in, from, 1); err != nil {
			return err
		}
		if err := comm.Wait(); err != nil {
			return err
		}
		return b.free()
	})
}

func allocatePair(comm backend.ThreadComm, bytes int, registered bool) (b buffers, err error) {
	b.out, err = comm.Allocate(bytes+guardBytes, registered)
	if err == nil {
		b.in, err = comm.Allocate(bytes+guardBytes, registered)
	}
	return b, err
}

func (b buffers) free() error { return errors.Join(b.out.Free(), b.in.Free()) }

// withBuffers allocates a pair of buffers for each thread, calls use, and frees them.
func (s *librarySuite) withBuffers(request suite.Request, size schemas.Size, use func([]buffers) error) error {
	all := make([]buffers, request.Threads)
	s.Tracker.Enter(schemas.PhaseWarmup, size)
	err := s.inTurn(0, request.Threads, func(thread int) (err error) {
		all[thread], err = allocatePair(s.comms[thread], int(size), request.Traffic.Cycling)
		return err
	})
	if err == nil {
		err = use(all)
	}
	if err != nil {
		return err
	}
	return s.inTurn(0, request.Threads, func(thread int) error { return all[thread].free() })
}

func (s *librarySuite) runTraffic(request suite.Request) (result suite.Result, err error) {
	result.Serial = !s.MultiComm.Concurrent()
	serial := 0
	round := func(size schemas.Size, all []buffers) error {
		serial++
		result.Add(suite.Counts{Messages: int64(request.Threads), Bytes: int64(request.Threads) * int64(size)})
		return s.round(request.Token, serial, int(size), all, result.Serial)
	}
	err = s.withBuffers(request, slices.Max(request.Traffic.Sizes), func(persistent []buffers) error {
		for size := range request.Traffic.Rounds() {
			if request.Traffic.Cycling {
				if err := s.withBuffers(request, size, func(fresh []buffers) error { return round(size, fresh) }); err != nil {
					return err
				}
			}
			if err := round(size, persistent); err != nil {
				return err
			}
		}
		return nil
	})
	return result, err
}

func (s *librarySuite) round(token string, serial, bytes int, all []buffers, oneByOne bool) error {
	to, from := s.peers()
	threads, span := len(all), bytes+guardBytes
	s.Tracker.Enter(schemas.PhaseTimed, schemas.Size(bytes))
	err := s.atOnce(0, threads, func(thread int) error {
		b := all[thread]
		messageID{token, s.Rank, thread, serial}.fill(b.out.Bytes[:span])
		clear(b.in.Bytes[:span])
		return errors.Join(b.out.Upload(span), b.in.Upload(span))
	})
	if err != nil {
		return err
	}

	wait := func(thread int) error {
		s.Tracker.SetWaiting(true)
		defer s.Tracker.Tick()
		return s.comms[thread].Wait()
	}
	err = s.inTurn(0, threads, func(thread int) error {
		s.Tracker.SetWaiting(false)
		err := s.comms[thread].Exchange(all[thread].out, to, all[thread].in, from, bytes)
		s.Tracker.Called()
		if err == nil && oneByOne {
			err = wait(thread)
		}
		return err
	})
	if err == nil && !oneByOne {
		err = s.atOnce(0, threads, wait)
	}
	if err != nil {
		return err
	}

	s.Tracker.Enter(schemas.PhaseCheck, schemas.Size(bytes))
	return s.atOnce(0, threads, func(thread int) error {
		in, sent := all[thread].in, messageID{token, from, thread, serial}
		if err := in.Download(span); err != nil {
			return err
		}
		if err := sent.verify(in.Bytes[:bytes], threads); err != nil {
			return err
		}
		return sent.verifyGuard(in.Bytes[bytes:span], "beyond")
	})
}

func (s *librarySuite) Close() error {
	return s.inTurn(0, len(s.comms), func(thread int) error {
		defer s.Tracker.Tick()
		return s.comms[thread].Close()
	})
}

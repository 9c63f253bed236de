// Package rank is the process that drives one GPU. It does what its worker tells
// it, one command at a time, and is killed rather than asked to stop.
package rank

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/backend/ccl"
	"muster/runner/internal/node/backend/host"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// The files that a rank inherits from its worker.
const (
	ChannelFile = iota
	TrackerFile
)

// OutputMark starts the line that a rank prints before each reply. The command's ID
// follows it. The mark lets the worker read all earlier output before it passes the reply on.
const OutputMark = "\x1emuster "

// The current GPU and the library's groups belong to a thread, and the library may need a
// large stack. Only a lock taken during init is sure to keep main on the main thread, whose
// stack follows `ulimit -s`. Other threads get 2 MiB when that is unlimited.
func init() {
	if len(os.Args) > 1 && os.Args[1] == string(reexec.Rank) {
		runtime.LockOSThread()
	}
}

// Main serves the worker that has started this process. The main goroutine must call it.
func Main() error {
	tracker, _, err := rankstate.Map(reexec.Inherited(TrackerFile))
	if err != nil {
		return err
	}
	s := &server{rank: &workload.Rank{Tracker: tracker}, workloads: workloads()}
	return s.serve(reexec.Inherited(ChannelFile), os.Stderr)
}

// A server is the state of a rank's process.
type server struct {
	rank      *workload.Rank
	workloads []workload.OnRank
}

// serve returns nil once it has answered Finish.
func (s *server) serve(channel io.ReadWriter, output io.Writer) error {
	commands := wire.NewReader[wire.Command](channel)
	for {
		command, err := commands.Read()
		if err != nil {
			return err
		}
		result, err := s.do(command, func(updates wire.Updates) {
			// If this write fails, so does that of the reply.
			_ = wire.Write(channel, wire.Report{UpdatesOf: command.ID, Updates: updates})
		})
		reply := wire.Report{Reply: command.ID}
		if err == nil {
			reply.Results = []json.RawMessage{result}
		} else {
			// The rank stays until it is killed. If it ended, other ranks would get errors that hide this one.
			reply.Fault = workload.FaultOf(err)
		}
		if err == nil && command.Verb == wire.Join {
			reply.Library, _ = json.Marshal(s.rank.Library.Facts()) // the type always encodes
		}
		if err == nil && command.Verb == wire.Finish {
			reply.Exit = &wire.ExitReport{}
		}
		s.rank.Tracker.SetWaiting(reply.Fault == nil || reply.Fault.Secondary)
		fmt.Fprintf(output, "\n%s%d\n", OutputMark, command.ID)
		if err := wire.Write(channel, reply); err != nil {
			return err
		}
		if reply.Exit != nil {
			return nil
		}
	}
}

func (s *server) do(command wire.Command, send func(wire.Updates)) (json.RawMessage, error) {
	table := []workload.OnRank{
		{Handler: wire.Handle(lifecycle.Spawn, open)},
		{Handler: wire.Handle(lifecycle.Join, s.join), Needs: lifecycle.NeedsLibrary},
		{Handler: wire.Handle(lifecycle.Finish, s.finish)},
	}
	for _, row := range append(table, s.workloads...) {
		if !row.Handles(command) {
			continue
		}
		if has := s.rank.Setup.Needs; has < row.Needs {
			return nil, fmt.Errorf("this work needs %v, but the rank was started with %v", row.Needs, has)
		}
		if row.Needs == lifecycle.NeedsGPU && s.rank.GPU == nil {
			return nil, errors.New("this work needs a GPU of the rank's own, without the collective library")
		}
		return row.Do(s.rank, command, send)
	}
	return nil, wire.Unknown(command)
}

// open loads what the rank needs, and no more.
func open(r *workload.Rank, setup lifecycle.RankSetup, _ func(wire.None)) (lifecycle.RankInfo, error) {
	r.Tracker.Enter(schemas.PhaseInit, 0)
	go func() {
		r.Tracker.Beat()
		for range time.Tick(setup.BeatInterval) {
			r.Tracker.Beat()
		}
	}()
	info := lifecycle.RankInfo{Limits: probe.RaiseLimits()}
	switch setup.Needs {
	case lifecycle.NeedsNothing:
	case lifecycle.NeedsGPU:
		var err error
		r.GPU, info.Info, err = openGPU(setup.Options)
		if err != nil {
			return info, err
		}
	case lifecycle.NeedsLibrary:
		library, err := openLibrary(setup, r.Tracker)
		if err != nil {
			return info, err
		}
		r.Library = library
		info.Info = library.Info()
	default:
		return info, fmt.Errorf("cannot start a rank with %v", setup.Needs)
	}
	r.Setup = setup
	return info, nil
}

func openLibrary(setup lifecycle.RankSetup, tracker *rankstate.Tracker) (workload.Library, error) {
	switch {
	case setup.Backend != schemas.Host:
		return ccl.Open(setup.Options, setup.TLSKey, tracker)
	case setup.TLSKey != nil:
		return nil, errors.New("a TLS key is set, but the host backend cannot encrypt; remove the key, or use rccl or nccl")
	default:
		return host.Open(setup.Options, tracker)
	}
}

func (s *server) join(r *workload.Rank, rendezvous backend.Rendezvous, _ func(wire.None)) (wire.None, error) {
	r.Tracker.Enter(schemas.PhaseInit, 0)
	if err := r.Library.Join(rendezvous); err != nil {
		return wire.None{}, err
	}
	for _, row := range s.workloads {
		if row.Joined == nil {
			continue
		}
		if err := row.Joined(r); err != nil {
			return wire.None{}, err
		}
	}
	return wire.None{}, nil
}

func (s *server) finish(r *workload.Rank, _ wire.None, _ func(wire.None)) (wire.None, error) {
	r.Tracker.Enter(schemas.PhaseTeardown, 0)
	for _, row := range s.workloads {
		if row.Close == nil {
			continue
		}
		if err := row.Close(); err != nil {
			return wire.None{}, err
		}
	}
	if r.Library == nil {
		return wire.None{}, nil
	}
	return wire.None{}, r.Library.Close()
}

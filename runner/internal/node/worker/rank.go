package worker

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/backend/ccl"
	"muster/runner/internal/node/backend/host"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/node/workload/stress"
	"muster/runner/internal/reexec"
	"muster/runner/internal/stage/transport/suite"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// outputMark is the line that a rank prints before each reply.
const outputMark = "\x1emuster"

// A rank is the state of a rank's process.
type rank struct {
	channel *os.File
	tracker *rankstate.Tracker
	setup   wire.RankSetup
	backend interface {
		backend.Backend
		backend.MultiComm
	}
	bench *bench.Bench
	// suite is nil until a job of the transport suite has come.
	suite stress.Suite
}

func serveRank([]string) error {
	if os.Getenv(wire.MarkerVariable) == "" {
		return errNotForUsers
	}
	// The current GPU and the library's groups belong to the thread.
	runtime.LockOSThread()
	tracker, _, err := rankstate.Map(reexec.Inherited(trackerFile))
	if err != nil {
		return err
	}
	r := &rank{channel: reexec.Inherited(channelFile), tracker: tracker}
	commands := wire.NewReader[wire.Command](r.channel)
	for {
		command, err := commands.Read()
		if err != nil {
			return err
		}
		reply, err := r.obey(command)
		reply.Reply = command.Verb
		if err != nil {
			// The rank stays, to be killed with the others: its end would give them errors that hide this one.
			reply.Fault = faultOf(err)
		}
		tracker.SetWaiting(err == nil || reply.Fault.Secondary)
		fmt.Fprintln(os.Stderr, "\n"+outputMark)
		if err := wire.Write(r.channel, reply); err != nil || command.Verb == wire.Finish && reply.Fault == nil {
			return err
		}
	}
}

func faultOf(err error) *wire.Fault {
	if finding, ok := errors.AsType[*stress.Finding](err); ok {
		return &wire.Fault{Kind: finding.Kind, Message: err.Error(), Secondary: finding.Secondary}
	}
	return &wire.Fault{Kind: schemas.FailureError, Message: err.Error(), Secondary: errors.Is(err, backend.ErrPeer)}
}

func (r *rank) obey(command wire.Command) (wire.Report, error) {
	switch command.Verb {
	case wire.Spawn:
		return r.open(*command.Ranks)
	case wire.Join:
		r.tracker.Enter(schemas.PhaseInit, 0)
		if err := r.backend.Join(*command.Rendezvous); err != nil {
			return wire.Report{}, err
		}
		r.bench = bench.New(r.backend, r.tracker, r.setup.Rank, r.setup.Ranks)
		if r.setup.Split == "" {
			return wire.Report{}, nil
		}
		return wire.Report{}, r.bench.Split(r.setup.Split.Groups(r.setup.Ranks, r.setup.Count))
	case wire.Run:
		if command.Transport != nil {
			return r.stress(*command.Transport)
		}
		outcome, err := r.bench.Run(*command.Job, func(sample bench.Sample) {
			_ = wire.Write(r.channel, wire.Report{Samples: []bench.Sample{sample}}) // the reply's write reports it
		})
		return wire.Report{Outcome: &wire.Outcome{Outcome: outcome}}, err
	default:
		r.tracker.Enter(schemas.PhaseTeardown, 0)
		if r.suite != nil {
			if err := r.suite.Close(); err != nil {
				return wire.Report{}, err
			}
		}
		return wire.Report{}, r.backend.Close()
	}
}

func (r *rank) stress(job suite.Job) (wire.Report, error) {
	if r.suite == nil {
		r.suite = stress.New(job.Part, stress.RankContext{Options: r.setup.Options, RanksPerNode: r.setup.Count, MultiComm: r.backend, Tracker: r.tracker})
	}
	result, err := r.suite.Do(job)
	if err != nil {
		return wire.Report{}, err // the other threads may still be writing to the result
	}
	return wire.Report{Transport: []suite.Result{result}, Outcome: &wire.Outcome{}}, nil
}

func (r *rank) open(setup wire.RankSetup) (report wire.Report, err error) {
	r.tracker.Enter(schemas.PhaseInit, 0)
	go func() {
		for ; ; time.Sleep(setup.BeatInterval) {
			r.tracker.Beat()
		}
	}()
	limits := probe.RaiseLimits()
	switch r.setup = setup; {
	case setup.Backend != schemas.Host:
		r.backend, err = ccl.Open(setup.Options, setup.TLSKey, r.tracker)
	case setup.TLSKey != nil:
		err = errors.New("a TLS key is set, but the host backend cannot encrypt; remove the key, or use rccl or nccl")
	default:
		r.backend, err = host.Open(setup.Options, r.tracker)
	}
	if err != nil {
		return report, err
	}
	return wire.Report{Ranks: []wire.RankInfo{{Info: r.backend.Info(), Limits: limits}}}, nil
}

package bench

import (
	"errors"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/wire"
)

// Work runs one job on ranks that have joined a communicator.
var Work = wire.Work[Job, Sample, Outcome]{Verb: wire.Run, Kind: "bench"}

// Workload returns a rank's side of [Work].
func Workload() workload.OnRank {
	var bench *Bench
	joined := func(r *workload.Rank) error {
		bench = New(r.Library, r.Tracker, r.Setup.Rank, r.Setup.Ranks, r.Setup.Count)
		if r.Setup.Split == "" {
			return nil
		}
		return bench.Split(r.Setup.Split.Groups(r.Setup.Ranks, r.Setup.Count))
	}
	run := func(r *workload.Rank, job Job, report func(Sample)) (Outcome, error) {
		if bench == nil {
			return Outcome{}, errors.New("the rank has no communicator")
		}
		outcome, err := bench.Run(job, report)
		if err == nil && job.ReadMemory {
			outcome.Memory = readMemory(r)
		}
		return outcome, err
	}
	return workload.OnRank{Handler: wire.Handle(Work, run), Needs: lifecycle.NeedsLibrary, Joined: joined}
}

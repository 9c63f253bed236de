package stress

import (
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/stage/transport/suite"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Workload returns a rank's side of [suite.Work].
func Workload() workload.OnRank {
	var started Suite
	run := func(r *workload.Rank, request suite.Request, _ func(wire.None)) (suite.Result, error) {
		if started == nil {
			started = New(request.Part, RankContext{Options: r.Setup.Options, RanksPerNode: r.Setup.Count, MultiComm: r.Library, Tracker: r.Tracker})
		}
		return started.Do(request)
	}
	closeSuite := func() error {
		if started == nil {
			return nil
		}
		return started.Close()
	}
	return workload.OnRank{Handler: wire.Handle(suite.Work, run), Needs: lifecycle.NeedsLibrary, Close: closeSuite}
}

// Classify implements [workload.Finding].
func (f *Finding) Classify() (schemas.FailureKind, bool) { return f.Kind, f.Secondary }

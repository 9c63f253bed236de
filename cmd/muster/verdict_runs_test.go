package main

import (
	"fmt"
	"slices"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
)

// This file makes runs of every kind in memory, each with at most one fault whose verdict is known.

// A stageFault is something that went wrong in a stage.
type stageFault struct {
	name string
	// kinds are those that can have the fault; nil stands for all.
	kinds []schemas.StageKind
	// status is the verdict on a run that has ended with this fault.
	status schemas.RunStatus
	// onlyGate is true if laxer thresholds take the fault away.
	onlyGate bool
	apply    func(*madeStage)
}

type madeStage struct {
	schemas.Stage
	cases []schemas.Case
	// unclean is true if the stage has left a process behind.
	unclean bool
}

const madeCycles = 8

var (
	madeNodes    = []string{"n1", "n2"}
	madeTopology = schemas.Topology{NumRanks: 2, RanksPerNode: 1, RequiredNodes: 2}
)

func stageFaults() []stageFault {
	only := func(kinds ...schemas.StageKind) []schemas.StageKind { return kinds }
	missGate := func(s *madeStage) {
		s.cases[0].Checks = append(s.cases[0].Checks, schemas.Check{
			Name: schemas.CheckBusBW, Status: schemas.Failed, RequestedSize: 1 << 20, InPlace: new(1), Reason: "too slow",
		})
	}
	findSuspect := func(s *madeStage) {
		s.Diagnosis = madeDiagnosis(schemas.DiagnosisSuspects)
		s.Diagnosis.Suspects = []schemas.Suspect{{Kind: schemas.SuspectNode, Nodes: []string{"n2"}, Evidence: []string{"slow"}}}
	}
	return []stageFault{
		{name: "none", status: schemas.RunPassed, apply: func(*madeStage) {}},
		{name: "gate", kinds: only(schemas.KindCollective), status: schemas.RunFailed, onlyGate: true, apply: missGate},
		{name: "gate and suspect", kinds: only(schemas.KindCollective), status: schemas.RunFailed, apply: func(s *madeStage) {
			missGate(s)
			findSuspect(s)
		}},
		{name: "wrong data", kinds: only(schemas.KindCollective, schemas.KindAB), status: schemas.RunFailed, apply: func(s *madeStage) {
			s.cases[0].Checks[1] = schemas.Check{Name: schemas.CheckData, Status: schemas.Failed, Reason: "1 wrong element"}
		}},
		{name: "crash", kinds: only(schemas.KindCollective, schemas.KindTransport), status: schemas.RunFailed, apply: func(s *madeStage) {
			s.cases[0].Failure = &schemas.Failure{Kind: schemas.FailureCrash, Phase: schemas.PhaseTimed, Message: "SIGSEGV"}
		}},
		{name: "regression", kinds: only(schemas.KindAB), status: schemas.RunFailed, apply: func(s *madeStage) {
			s.Comparison.Status = schemas.RunFailed
		}},
		{name: "noisy sides", kinds: only(schemas.KindAB), status: schemas.RunInconclusive, apply: func(s *madeStage) {
			s.Comparison.Status = schemas.RunInconclusive
		}},
		{name: "suspect", kinds: only(schemas.KindDiagnose), status: schemas.RunFailed, apply: findSuspect},
		{name: "noisy pairs", kinds: only(schemas.KindDiagnose), status: schemas.RunInconclusive, apply: func(s *madeStage) {
			s.Diagnosis.Outcome = schemas.DiagnosisInconclusive
		}},
		{name: "only skips", kinds: only(schemas.KindTransport), status: schemas.RunInconclusive, apply: func(s *madeStage) {
			s.cases = s.cases[1:]
		}},
		{name: "error", status: schemas.RunError, apply: func(s *madeStage) { s.Error = "the disk is full" }},
		{name: "process left", status: schemas.RunFailed, apply: func(s *madeStage) { s.unclean = true }},
	}
}

func madeDiagnosis(outcome schemas.DiagnosisOutcome) *schemas.Diagnosis {
	return &schemas.Diagnosis{
		Outcome: outcome, Mode: "quick", Size: 1 << 20,
		Suspects: []schemas.Suspect{}, Nodes: []schemas.NodeFigures{}, Rounds: []schemas.DiagnosisRound{},
	}
}

func plannedCase(id string) schemas.Case {
	return schemas.Case{
		CaseID: id, Name: id, Progress: schemas.ProgressPending, Checks: []schemas.Check{}, Metrics: schemas.Metrics{Rows: []schemas.Row{}},
		Resolved: schemas.Resolved{
			Collective: "all_reduce", DataType: "float", Op: "sum", StartSize: 1 << 20, EndSize: 1 << 20,
			StepFactor: 2, Iterations: 20, Cycles: madeCycles, Env: schemas.Env{},
		},
	}
}

// measuredCase takes about 100 µs a call, which is 10 GB/s.
func measuredCase(id string) schemas.Case {
	c := plannedCase(id)
	c.Progress = schemas.ProgressComplete
	criteria := verdict.Criteria{Case: c.Resolved, Topology: madeTopology}
	for cycle := range madeCycles {
		var rows []schemas.Row
		for inPlace := range 2 {
			us := 100 + float64(cycle)/10
			bandwidth := float64(1<<20) / us / 1e3
			rows = append(rows, schemas.Row{
				NumCycle: cycle, Name: schemas.AllReduce.RowName(), Type: "float", RedOp: "sum", Ranks: 2, InPlace: inPlace,
				RequestedSize: 1 << 20, Size: 1 << 20, Time: us, AlgBW: bandwidth, BusBW: bandwidth, Wrong: new(int64),
			})
		}
		c.Checks = verdict.Worst(c.Checks, criteria.Judge(rows))
		c.Metrics.Rows = append(c.Metrics.Rows, rows...)
	}
	return c
}

func soundStage(kind schemas.StageKind, name string) *madeStage {
	s := &madeStage{Stage: schemas.Stage{
		Name: name, Kind: kind, Scope: schemas.ScopeCluster, Progress: schemas.ProgressComplete,
		Status: schemas.StageRunning, Units: []schemas.Unit{{Nodes: madeNodes, Status: schemas.StageRunning}},
	}}
	s.Topology = madeTopology
	s.Preflight = []schemas.Check{{Name: schemas.CheckReachable, Status: schemas.Passed}}
	switch kind {
	case schemas.KindCollective:
		s.cases = []schemas.Case{measuredCase("c0")}
	case schemas.KindPreflight:
		s.cases = []schemas.Case{plannedCase("c0")}
	case schemas.KindAB:
		s.cases = []schemas.Case{measuredCase("baseline__c0"), measuredCase("candidate__c0")}
		s.cases[0].Side, s.cases[1].Side = schemas.Baseline, schemas.Candidate
		side := schemas.ComparedSide{Runs: []string{"ab"}, Topology: madeTopology}
		s.Comparison = &schemas.Comparison{Status: schemas.RunPassed, Baseline: side, Candidate: side, Groups: []schemas.ComparedGroup{}}
	case schemas.KindDiagnose:
		s.Diagnosis = madeDiagnosis(schemas.DiagnosisHealthy)
	case schemas.KindTransport:
		s.cases = []schemas.Case{plannedCase("t0"), plannedCase("t1")}
		for i := range s.cases {
			s.cases[i].Transport = &schemas.TransportCase{Part: schemas.PartLibrary, Test: schemas.TestZeroSize, Threads: 1}
		}
		s.cases[0].Progress = schemas.ProgressComplete
		s.cases[0].Checks = []schemas.Check{{Name: schemas.CheckDelivery, Status: schemas.Passed}}
		s.cases[1].Progress = schemas.ProgressInapplicable
	}
	return s
}

// An ending is how the runner came to stop.
type ending string

const (
	endedItself   ending = "finished"
	endedBySignal ending = "interrupted"
	endedByKill   ending = "killed"
)

// A recipe says what run to make.
type recipe struct {
	kinds []schemas.StageKind
	// withoutStages records the one stage as release 0.2.0 did.
	withoutStages bool
	// lastPending adds a stage that was never begun.
	lastPending bool
	fault       stageFault
	faultyStage int
	ending      ending
}

func (r recipe) has(kinds ...schemas.StageKind) bool {
	return slices.ContainsFunc(r.kinds, func(kind schemas.StageKind) bool { return slices.Contains(kinds, kind) })
}

// build records a run as the runner does. It takes the config and the nodes from template.
func (r recipe) build(template *schemas.Run, started time.Time) *schemas.Run {
	run := &schemas.Run{
		SchemaVersion: schemas.RunSchemaVersion, Suite: "muster", Command: "run", Tool: tool(), StartedAt: started,
		Backend: schemas.RCCL, Topology: madeTopology, Cluster: template.Cluster, Config: template.Config,
		Environment: template.Environment, Preflight: []schemas.Check{}, Cases: []schemas.Case{},
		Cleanup: &schemas.Check{Name: schemas.CheckCleanup, Status: schemas.Passed},
	}
	for i, kind := range r.kinds {
		stage := soundStage(kind, fmt.Sprint("stage", i))
		stage.StartedAt = started
		if i == r.faultyStage {
			r.fault.apply(stage)
		}
		addStage(run, stage)
	}
	if r.lastPending {
		stage := soundStage(schemas.KindDiagnose, "pending")
		stage.Progress = schemas.ProgressPending
		stage.StageResult = schemas.StageResult{}
		addStage(run, stage)
	}
	if len(run.Stages) == 1 {
		moveResultToTop(run)
	}

	if r.ending == endedByKill {
		run.Summary = run.Recount()
		run.Summary.OverallStatus = schemas.RunRunning
	} else {
		verdict.Finish(run, r.ending == endedBySignal)
		run.FinishedAt = started.Add(time.Minute)
	}
	if r.withoutStages {
		run.Stages = nil
		for i := range run.Cases {
			run.Cases[i].Stage, run.Cases[i].Progress = "", ""
		}
	}
	return run
}

func addStage(run *schemas.Run, stage *madeStage) {
	for _, c := range stage.cases {
		c.Stage = stage.Name
		c.Status = verdict.CaseStatus(c)
		c.Error = verdict.Problems(c.Checks)
		c.Validation = verdict.Validation(c.Checks)
		run.Cases = append(run.Cases, c)
	}
	run.Stages = append(run.Stages, stage.Stage)
	if stage.unclean {
		run.Cleanup.Status = schemas.Failed
	}
}

func moveResultToTop(run *schemas.Run) {
	stage := &run.Stages[0]
	run.Error = stage.Error
	run.Preflight = stage.Preflight
	run.Diagnosis = stage.Diagnosis
	run.Comparison = stage.Comparison
	stage.StageResult = schemas.StageResult{}
	if stage.Kind != schemas.KindCollective {
		run.Command = string(stage.Kind)
	}
}

package runner

import (
	"context"
	"slices"

	"muster/config"
	"muster/schemas"
)

// A Task is what a run does once its preflight has passed. It is named after its command.
type Task string

// The tasks.
const (
	TaskRun       Task = "run"
	TaskPerf      Task = "perf"
	TaskDiagnose  Task = "diagnose"
	TaskTransport Task = "transport"
	// TaskAB needs a setup that has been through [config.Setup.ForAB].
	TaskAB Task = "ab"
)

type task struct {
	// cases lists those that run.json is to hold.
	cases func(*config.Setup) []schemas.Case
	// prepare, if set, comes before any node is reached.
	prepare func(*session, context.Context) error
	perform func(*session, context.Context)
	// conclude, if set, may change the verdict that the cases, errors and clean-up have given.
	conclude func(*schemas.Run)
}

var tasks = map[Task]task{
	TaskRun:       {cases: configuredCases, perform: (*session).runAndDiagnose},
	TaskPerf:      {cases: configuredCases, perform: (*session).runCases},
	TaskDiagnose:  {cases: diagnosisCases, perform: (*session).diagnose, conclude: concludeDiagnosis},
	TaskTransport: {cases: transportCases, perform: (*session).runTransport, conclude: concludeTransport},
	TaskAB:        {cases: configuredCases, prepare: (*session).prepareSides, perform: (*session).runAB, conclude: concludeAB},
}

func configuredCases(setup *config.Setup) []schemas.Case { return slices.Clone(setup.Cases) }

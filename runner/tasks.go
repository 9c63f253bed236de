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
)

type task struct {
	// cases lists those that run.json is to hold.
	cases   func(*config.Setup) []schemas.Case
	perform func(*session, context.Context)
	// conclude, if set, may change the verdict that the cases, errors and clean-up have given.
	conclude func(*schemas.Run)
}

var tasks = map[Task]task{
	TaskRun:       {cases: configuredCases, perform: (*session).runAndDiagnose},
	TaskPerf:      {cases: configuredCases, perform: (*session).runCases},
	TaskDiagnose:  {diagnosisCases, (*session).diagnose, concludeDiagnosis},
	TaskTransport: {transportCases, (*session).runTransport, concludeTransport},
}

func configuredCases(setup *config.Setup) []schemas.Case { return slices.Clone(setup.Cases) }

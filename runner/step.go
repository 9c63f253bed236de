package runner

import (
	"slices"
	"strings"
	"time"

	"muster/config"
	"muster/runner/internal/launch"
	"muster/runner/internal/record"
	"muster/runner/internal/resume"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/preflight"
	"muster/runner/internal/units"
	"muster/runner/verdict"
	"muster/schemas"
)

// A step is a stage of the plan, together with the code that does its work.
type step struct {
	config.Stage
	work stage.Stage
	// duration is how long the config asks a unit to last.
	duration time.Duration
	// settings is the digest of the stage's config.
	settings string
	// listed says that the stage is one of a config's stages, and not a whole config.
	listed bool
}

func stepsOf(plan *config.Plan, preflightOnly bool) []step {
	var steps []step
	for _, configured := range plan.Stages {
		s := step{Stage: configured, work: kinds[configured.Entry.Kind](configured), listed: len(plan.Config.Stages) > 0}
		if preflightOnly {
			s.work = preflight.Of(s.work)
			s.Entry.Kind = schemas.KindPreflight
			s.Entry.Scope = schemas.ScopeCluster
			if !s.listed {
				s.Entry.Name = string(schemas.KindPreflight)
			}
		}
		s.duration = s.work.Needs().Duration
		s.settings = resume.SettingsOf(s.Recorded())
		steps = append(steps, s)
	}
	return steps
}

// gpuNeed sums up what the steps use on one node.
func gpuNeed(steps []step) (need launch.GPUNeed) {
	for _, s := range steps {
		needs := s.work.Needs()
		need.Ranks = max(need.Ranks, s.Config.Run.RanksPerNode)
		// A stage without ranks looks at the whole node.
		if need.AllFor == "" && !s.Deselected && (needs.AllGPUs || !needs.Ranks) {
			need.AllFor = s.Entry.Name
		}
	}
	return need
}

// planned is the stage's record before it has begun, with the units that it would have on these nodes.
func (s step) planned(nodes []schemas.Node) record.StageState {
	return record.StageState{
		Stage: schemas.Stage{
			Name: s.Entry.Name, Kind: s.Entry.Kind, Scope: s.Entry.Scope, Status: schemas.StageSkipped, Progress: schemas.ProgressPending,
			RequiredDuration: schemas.Duration(s.duration), Settings: s.settings,
			StageResult: schemas.StageResult{Topology: s.topologyOn(len(nodes))},
		},
		Units: s.withCases(units.Plan(s.Entry, nodes, nil)),
	}
}

func (s step) topologyOn(nodes int) schemas.Topology {
	run := s.Config.Run
	run.NumRanks = nodes * run.RanksPerNode
	return run.Topology()
}

// withCases gives each unit its own copy of the stage's cases.
func (s step) withCases(planned []schemas.Unit) []record.UnitState {
	cases := s.work.Cases()
	states := make([]record.UnitState, len(planned))
	for i, unit := range planned {
		states[i] = record.UnitState{Unit: unit, Cases: slices.Clone(cases)}
		for j := range cases {
			c := &states[i].Cases[j]
			c.CaseID = s.caseID(unit, c.CaseID)
			c.Stage = s.Entry.Name
			c.Nodes = unit.Nodes
			c.Status = schemas.CaseSkipped
			c.Progress = schemas.ProgressPending
			c.Error = "not run yet"
			c.Validation = verdict.Validation(nil)
			c.Checks = []schemas.Check{}
			c.Metrics.Rows = []schemas.Row{}
		}
	}
	return states
}

// caseID makes a case's id unique in the run, as in "pairs/n1+n2/c0_all_reduce".
func (s step) caseID(unit schemas.Unit, id string) string {
	switch {
	case !s.listed:
		return id
	case s.Entry.Scope == schemas.ScopeCluster:
		return s.Entry.Name + "/" + id
	case s.Entry.Scope == schemas.ScopeRack:
		return s.Entry.Name + "/" + unit.Rack + "/" + id
	default:
		return s.Entry.Name + "/" + strings.Join(unit.Nodes, "+") + "/" + id
	}
}

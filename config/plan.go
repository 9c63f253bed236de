package config

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
)

// A Plan is the stages that a command runs, in order. Nothing changes it once it is made.
type Plan struct {
	// Config is what run.json records.
	Config schemas.Config
	Stages []Stage
}

// A Stage is one step of a plan.
type Stage struct {
	// Entry has the stage's name, kind and scope, and the keys of its kind.
	Entry schemas.StageConfig
	// Config has the sections that the stage runs with, its own and those of the top level.
	Config schemas.Config
	// Cases are those that the collectives and the matrix give.
	Cases []schemas.Case
	// LocalScript, SideScripts and TLSKey are as in [Setup].
	LocalScript string
	SideScripts map[schemas.Side]string
	TLSKey      string
	// AllNodes says that num_ranks was given as `all`.
	AllNodes bool
	// ThresholdIsLimit says that a limit of the diagnosis was taken from all_reduce's threshold.
	ThresholdIsLimit bool
	// Deselected says that --stage names only other stages.
	Deselected bool
}

// Flags are what a command line adds to a config.
type Flags struct {
	// Kind is the kind of stage that the command runs alone, as in [Sources].
	Kind schemas.StageKind
	// Only names the stages to run; by default, all.
	Only []string
	AB   ABFlags
	// Exhaustive has a diagnosis test every pair.
	Exhaustive bool
	// Duration, unless 0, takes the place of that of a burn-in.
	Duration schemas.Duration
	// Sudo allows an audit to use sudo.
	Sudo bool
}

// Plan applies a command's flags, and refuses a config that the command cannot use. It leaves the setup as it is.
func (s *Setup) Plan(flags Flags) (*Plan, error) {
	plan := &Plan{Config: s.Config, Stages: slices.Clone(s.stages)}
	if s.stages == nil {
		kind := cmp.Or(flags.Kind, schemas.KindCollective)
		plan.Stages = []Stage{s.asStage(implicitEntry(kind))}
	}
	plan.Config.Stages = nil
	for i := range plan.Stages {
		stage := &plan.Stages[i]
		if resolve := kinds[stage.Entry.Kind].resolve; resolve != nil {
			if err := resolve(stage, flags); err != nil {
				return nil, s.inStage(stage.Entry.Name, err)
			}
		}
		stage.Deselected = flags.Only != nil && !slices.Contains(flags.Only, stage.Entry.Name)
		plan.Config.Stages = append(plan.Config.Stages, stage.Recorded())
	}
	if s.stages == nil {
		plan.Config = plan.Stages[0].Config
	} else {
		plan.Config.AB = plan.Stages[0].Config.AB
	}
	return plan, plan.checkNames(flags.Only)
}

func (s *Setup) inStage(name string, err error) error {
	if len(s.stages) > 1 {
		return fmt.Errorf("stage %s: %w", name, err)
	}
	return err
}

// implicitEntry is the one stage of a command whose kind the config has no stage for.
func implicitEntry(kind schemas.StageKind) schemas.StageConfig {
	return schemas.StageConfig{Name: string(kind), Kind: kind, Scope: kinds[kind].allowedScopes()[0], OnFailure: schemas.OnFailureContinue}
}

func (s *Setup) asStage(entry schemas.StageConfig) Stage {
	return Stage{
		Entry: entry, Config: s.Config, Cases: s.Cases, AllNodes: s.allNodes,
		LocalScript: s.LocalScript, SideScripts: s.SideScripts, TLSKey: s.TLSKey,
	}
}

// resolveInPlace serves the callers that change a setup instead of making a plan.
func (s *Setup) resolveInPlace(flags Flags) error {
	plan, err := s.Plan(flags)
	if err != nil {
		return err
	}
	s.Config = plan.Config
	s.Cases = plan.Stages[0].Cases
	return nil
}

// Recorded is the stage's entry with the sections that it runs with.
func (s Stage) Recorded() schemas.StageConfig {
	entry := s.Entry
	entry.Run = s.Config.Run
	entry.Checks = s.Config.Checks
	entry.Matrix = s.Config.Matrix
	entry.Validation = s.Config.Validation
	entry.Diagnose = s.Config.Diagnose
	entry.Transport = s.Config.Transport
	return entry
}

// StartsRanks reports whether ranks_per_node means anything to the stage.
func (s Stage) StartsRanks() bool { return !kinds[s.Entry.Kind].withoutRanks }

// NodeCount is the number of nodes that the stage asks for.
func (s Stage) NodeCount() int { return s.Config.Run.NumRanks / s.Config.Run.RanksPerNode }

func (p *Plan) checkNames(wanted []string) error {
	var names []string
	for _, stage := range p.Stages {
		names = append(names, stage.Entry.Name)
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return fmt.Errorf("--stage: the config has no stage %q; %s", name, suggest(name, names))
		}
	}
	return nil
}

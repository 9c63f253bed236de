// Package ab is the stage that measures a baseline and a candidate in turn, and compares them.
package ab

import (
	"context"
	"maps"
	"slices"

	"muster/config"
	"muster/runner/internal/cluster"
	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/collective"
	"muster/runner/internal/stage/collective/schedule"
	"muster/runner/regression"
	"muster/runner/verdict"
	"muster/schemas"
)

// A side is the baseline or the candidate.
type side struct {
	cluster.Override
	commit string
	// seen is what the nodes had loaded and set for this side.
	seen schemas.Run
}

// ab has one unit, so its Run is called once.
type ab struct {
	config config.Stage
	sides  map[schemas.Side]*side
	// warnings are those about the sides' commits.
	warnings []string
	// configured is the side whose script the nodes have sourced. It is empty if they do not all have the same.
	configured schemas.Side
}

// New returns a stage of kind ab.
func New(config config.Stage) stage.Stage {
	s := &ab{config: config, sides: map[schemas.Side]*side{}, configured: schemas.Baseline}
	settings := config.Config.AB
	for name, own := range map[schemas.Side]schemas.SideConfig{schemas.Baseline: settings.Baseline, schemas.Candidate: settings.Candidate} {
		override := cluster.Override{ScriptPath: string(own.EnvScript), Env: schemas.Env{}}
		maps.Copy(override.Env, own.Env)
		if own.EnvScriptLocal != "" {
			override.ScriptPath = string(own.EnvScriptLocal)
			override.ScriptText = new(config.SideScripts[name])
		}
		s.sides[name] = &side{Override: override}
	}
	return s
}

func (s *ab) Needs() stage.Needs {
	needs := collective.Needs(s.config)
	needs.Override = s.sides[schemas.Baseline].Override
	return needs
}

func (s *ab) Cases() []schemas.Case { return s.config.Cases }

// Run compares whatever it has measured, however the measuring ends.
func (s *ab) Run(ctx context.Context, unit *stage.Unit) error {
	s.sides[schemas.Baseline].note(unit.Nodes)
	if err := s.preflightCandidate(ctx, unit); err != nil {
		return err
	}
	loop := collective.Loop{
		Cases:    s.config.Cases,
		Schedule: schedule.Interleaved(s.config.Cases, s.config.Config.AB.Repeats),
		Before:   func(ctx context.Context, c schemas.Case) error { return s.switchTo(ctx, unit.Nodes, c.Side) },
	}
	err := loop.Run(ctx, unit)
	comparison := s.compare(unit)
	unit.Record.Stage().Update(func(stage *schemas.Stage) { stage.Comparison = comparison })
	return err
}

func (s *side) note(nodes *cluster.Group) {
	cluster.Describe(nodes.Nodes, &s.seen.Cluster)
	s.seen.Environment = nodes.Environment()
	s.seen.Backend = nodes.Nodes[0].Inventory().Backend
}

// preflightCandidate repeats for the candidate what the stage's preflight has done for the baseline.
func (s *ab) preflightCandidate(ctx context.Context, unit *stage.Unit) error {
	candidate := s.sides[schemas.Candidate]
	found, err := unit.Nodes.Preflight(ctx, cluster.PreflightOptions{Override: candidate.Override, Ranks: s.Needs().FirstRanks})
	if err != nil {
		return err
	}
	s.configured = schemas.Candidate
	candidate.note(unit.Nodes)
	unit.Record.Stage().Update(func(stage *schemas.Stage) { stage.Preflight = verdict.Worst(stage.Preflight, found.Checks) })
	if found.Failure != nil {
		return &record.Fault{Message: "the candidate's preflight failed:\n" + found.Problems(), Failure: found.Failure}
	}
	return nil
}

// switchTo has the nodes source a side's script, unless they have already.
func (s *ab) switchTo(ctx context.Context, nodes *cluster.Group, name schemas.Side) error {
	if s.configured == name {
		return nil
	}
	s.configured = ""
	if err := nodes.Configure(ctx, s.sides[name].Override); err != nil {
		return err
	}
	s.configured = name
	return nil
}

// asRun makes a run of one side's cases, as `muster compare` would read it.
func (s *ab) asRun(name schemas.Side, unit *stage.Unit) []*schemas.Run {
	run := s.sides[name].seen
	run.RunID = unit.Record.Stage().RunID()
	run.Topology = unit.Nodes.Topology()
	run.Environment.CapturedVars = maps.Clone(run.Environment.CapturedVars)
	maps.Copy(run.Environment.CapturedVars, s.sides[name].Env)
	run.Cases = slices.DeleteFunc(unit.Record.State().Cases, func(c schemas.Case) bool { return c.Side != name })
	return []*schemas.Run{&run}
}

func (s *ab) compare(unit *stage.Unit) *schemas.Comparison {
	settings := s.config.Config.AB
	comparison := regression.Compare(s.asRun(schemas.Baseline, unit), s.asRun(schemas.Candidate, unit), settings.Sensitivity)
	before := &comparison.Baseline
	after := &comparison.Candidate
	before.Commit = s.sides[schemas.Baseline].commit
	after.Commit = s.sides[schemas.Candidate].commit
	comparison.Warnings = slices.Concat(s.warnings, comparison.Warnings)

	sameFiles := slices.Equal(before.Libraries, after.Libraries) && slices.Equal(before.NetPlugins, after.NetPlugins)
	switch {
	case s.config.Config.Run.Backend == schemas.Host || !sameFiles:
	case settings.Git.Repository != "" && before.Commit != after.Commit:
		// This happens when the nodes cannot see the builds, and both sides fall back to the system's library.
		comparison.Status = schemas.RunInconclusive
		comparison.Reasons = append(comparison.Reasons,
			"both sides loaded the same library and net plugin, so the builds were not what ran; set ab.git.library, and see that the nodes have ab.git.cache_dir")
	case maps.Equal(before.Vars, after.Vars):
		comparison.Warnings = append(comparison.Warnings, "both sides loaded the same library, and agree in every recorded variable")
	}
	return comparison
}

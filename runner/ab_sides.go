package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/stage/ab/builds"
	"muster/runner/internal/wire"
	"muster/schemas"
)

var bothSides = []schemas.Side{schemas.Baseline, schemas.Candidate}

// A side is the baseline or the candidate of `muster ab`.
type side struct {
	// scriptPath is empty if the side has the run's own script.
	scriptPath string
	scriptText *string
	env        schemas.Env
	commit     string
	// seen is what the nodes had loaded and set for this side.
	seen schemas.Run
}

// apply gives a node the side's script and variables. Outside `muster ab` there is no side.
func (s *side) apply(setup *lifecycle.NodeSetup) {
	if s == nil {
		return
	}
	if s.scriptPath != "" {
		setup.ScriptPath, setup.ScriptText = s.scriptPath, s.scriptText
	}
	env := wire.Variables{}
	maps.Copy(env, setup.NodeEnv)
	maps.Copy(env, s.env)
	setup.NodeEnv = env
}

// prepareSides pins and builds the sides, before any node is kept waiting.
func (s *session) prepareSides(ctx context.Context) error {
	ab := s.config.AB
	s.sides = map[schemas.Side]*side{}
	for name, own := range map[schemas.Side]schemas.SideConfig{schemas.Baseline: ab.Baseline, schemas.Candidate: ab.Candidate} {
		s.sides[name] = &side{scriptPath: string(cmp.Or(own.EnvScript, own.EnvScriptLocal)), env: schemas.Env{}}
		maps.Copy(s.sides[name].env, own.Env)
		if own.EnvScriptLocal != "" {
			s.sides[name].scriptText = new(s.Setup.SideScripts[name])
		}
	}
	s.side = s.sides[schemas.Baseline]

	warnings, err := s.pinSides(ctx)
	s.record.update(func(run *schemas.Run) {
		described := func(name schemas.Side) schemas.ComparedSide {
			return schemas.ComparedSide{Runs: []string{run.RunID}, Topology: run.Topology, Commit: s.sides[name].commit}
		}
		run.Comparison = &schemas.Comparison{
			Status: schemas.RunInconclusive, Reasons: []string{"the sides have not been compared"}, Warnings: warnings,
			Baseline: described(schemas.Baseline), Candidate: described(schemas.Candidate), Sensitivity: ab.Sensitivity, Groups: []schemas.ComparedGroup{},
		}
	})
	if err != nil || ab.Git.Repository == "" {
		return err
	}
	for _, name := range bothSides {
		if err := s.buildSide(ctx, name); err != nil {
			return fmt.Errorf("cannot build the %s, commit %.12s: %w", name, s.sides[name].commit, err)
		}
	}
	return nil
}

func (s *session) pinSides(ctx context.Context) (warnings []string, err error) {
	ab := s.config.AB
	commits := builds.Commits{Baseline: ab.BaselineSHA}
	switch {
	case ab.Git.Repository != "":
		if commits, err = builds.Repository(ab.Git.Repository).Resolve(ctx, ab.Git.Base, ab.Git.Head, ab.BaselineSHA); err != nil {
			return nil, err
		}
	case ab.BaselineSHA == "":
		commits.Unpinned = errors.New("neither ab.git nor --baseline-sha is given")
	default:
		commits.Warnings = []string{"the baseline's commit is as it was given: nothing was built from it"}
	}

	s.sides[schemas.Candidate].commit = commits.Candidate
	if commits.Unpinned != nil {
		problem := "the baseline is not pinned to a commit: " + commits.Unpinned.Error()
		switch {
		case ab.RequireBaselineSHA:
			return commits.Warnings, errors.New(problem + " (ab.require_baseline_sha is set)")
		case commits.Baseline != "":
			problem += "; the tip of " + ab.Git.Base + " stands in for it, so other people's changes may read as the candidate's"
		case ab.Git.Repository != "":
			problem += "; it is whatever its script and variables load"
		}
		commits.Warnings = append(commits.Warnings, problem)
	}
	s.sides[schemas.Baseline].commit = commits.Baseline
	return commits.Warnings, nil
}

// buildSide builds a side's commit, and points its variables at the result.
func (s *session) buildSide(ctx context.Context, name schemas.Side) error {
	own, git := s.sides[name], s.config.AB.Git
	if own.commit == "" {
		if variable, refers := refersToBuild(own.env); refers {
			return fmt.Errorf("it has no commit, but its %s refers to %s; give --base or --baseline-sha", variable, schemas.BuildPlaceholder)
		}
		return nil
	}
	s.Observe(Event{Activity: fmt.Sprintf("building the %s, commit %.12s", name, own.commit)})
	tree, err := builds.Build(ctx, git, own.commit, func(line string) { s.log("build-"+string(name), []string{line}) })
	if err != nil {
		return err
	}
	for variable, value := range own.env {
		own.env[variable] = strings.ReplaceAll(value, schemas.BuildPlaceholder, tree)
	}
	own.env[builds.DirVariable], own.env[builds.CommitVariable] = tree, own.commit
	if git.Library == "" {
		return nil
	}
	// An exact file is loaded or fails, where a search would fall back to the system's library.
	library, variable := filepath.Join(tree, git.Library), schemas.Variable("MUSTER_NCCL_LIBRARY")
	if backend := s.config.Run.Backend; backend == schemas.RCCL || backend == schemas.Auto && strings.Contains(filepath.Base(library), "rccl") {
		variable = "MUSTER_RCCL_LIBRARY"
	}
	own.env[variable] = library
	return nil
}

func refersToBuild(env schemas.Env) (schemas.Variable, bool) {
	for variable, value := range env {
		if strings.Contains(value, schemas.BuildPlaceholder) {
			return variable, true
		}
	}
	return "", false
}

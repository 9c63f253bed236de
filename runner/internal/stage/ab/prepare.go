package ab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/ab/builds"
	"muster/schemas"
)

// Prepare pins the sides to commits, and builds them.
func (s *ab) Prepare(ctx context.Context, out *record.Stage, observer stage.Observer) error {
	settings := s.config.Config.AB
	err := s.pinSides(ctx)
	describe := func(name schemas.Side) schemas.ComparedSide {
		return schemas.ComparedSide{Runs: []string{out.RunID()}, Topology: s.config.Config.Run.Topology(), Commit: s.sides[name].commit}
	}
	comparison := &schemas.Comparison{
		Status: schemas.RunInconclusive, Reasons: []string{"the sides have not been compared"}, Warnings: s.warnings,
		Baseline: describe(schemas.Baseline), Candidate: describe(schemas.Candidate),
		Sensitivity: settings.Sensitivity, Groups: []schemas.ComparedGroup{},
	}
	out.Update(func(stage *schemas.Stage) { stage.Comparison = comparison })
	if err != nil || settings.Git.Repository == "" {
		return err
	}
	for _, name := range []schemas.Side{schemas.Baseline, schemas.Candidate} {
		if err := s.buildSide(ctx, name, observer); err != nil {
			return fmt.Errorf("cannot build the %s, commit %.12s: %w", name, s.sides[name].commit, err)
		}
	}
	return nil
}

func (s *ab) pinSides(ctx context.Context) error {
	settings := s.config.Config.AB
	git := settings.Git
	commits := builds.Commits{Baseline: settings.BaselineSHA}
	switch {
	case git.Repository != "":
		resolved, err := builds.Repository(git.Repository).Resolve(ctx, git.Base, git.Head, settings.BaselineSHA)
		if err != nil {
			return err
		}
		commits = resolved
	case settings.BaselineSHA == "":
		commits.Unpinned = errors.New("neither ab.git nor --baseline-sha is given")
	default:
		commits.Warnings = []string{"the baseline's commit is as it was given: nothing was built from it"}
	}

	s.warnings = commits.Warnings
	s.sides[schemas.Candidate].commit = commits.Candidate
	if commits.Unpinned != nil {
		problem := "the baseline is not pinned to a commit: " + commits.Unpinned.Error()
		switch {
		case settings.RequireBaselineSHA:
			return errors.New(problem + " (ab.require_baseline_sha is set)")
		case commits.Baseline != "":
			problem += "; the tip of " + git.Base + " is the baseline instead, so other people's changes may be counted as the candidate's"
		case git.Repository != "":
			problem += "; it is whatever its script and variables load"
		}
		s.warnings = append(s.warnings, problem)
	}
	s.sides[schemas.Baseline].commit = commits.Baseline
	return nil
}

// buildSide builds a side's commit, and points the side's variables at the result.
func (s *ab) buildSide(ctx context.Context, name schemas.Side, observer stage.Observer) error {
	own := s.sides[name]
	git := s.config.Config.AB.Git
	if own.commit == "" {
		if variable, refers := refersToBuild(own.Env); refers {
			return fmt.Errorf("it has no commit, but its %s refers to %s; give --base or --baseline-sha", variable, schemas.BuildPlaceholder)
		}
		return nil
	}
	observer.Progress(stage.Progress{Activity: fmt.Sprintf("building the %s, commit %.12s", name, own.commit)})
	tree, err := builds.Build(ctx, git, own.commit, func(line string) { observer.Log("build-"+string(name), []string{line}) })
	if err != nil {
		return err
	}
	for variable, value := range own.Env {
		own.Env[variable] = strings.ReplaceAll(value, schemas.BuildPlaceholder, tree)
	}
	own.Env[builds.DirVariable] = tree
	own.Env[builds.CommitVariable] = own.commit
	if git.Library != "" {
		// An exact file is either loaded or fails, whereas a search would fall back to the system's library.
		library := filepath.Join(tree, git.Library)
		own.Env[libraryVariable(s.config.Config.Run.Backend, library)] = library
	}
	return nil
}

func libraryVariable(backend schemas.Backend, library string) schemas.Variable {
	if backend == schemas.RCCL || backend == schemas.Auto && strings.Contains(filepath.Base(library), "rccl") {
		return "MUSTER_RCCL_LIBRARY"
	}
	return "MUSTER_NCCL_LIBRARY"
}

func refersToBuild(env schemas.Env) (schemas.Variable, bool) {
	for variable, value := range env {
		if strings.Contains(value, schemas.BuildPlaceholder) {
			return variable, true
		}
	}
	return "", false
}

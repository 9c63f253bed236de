package artifacts

import (
	"fmt"
	"slices"

	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// stageContradictions lists where a run's stages, units and attempts disagree with each other or
// with its cases. All that it asks for holds at every save, also in the middle of a resumed run.
func stageContradictions(run *schemas.Run) (problems []string) {
	for i, attempt := range run.Attempts {
		if attempt.Number != i+1 {
			return []string{fmt.Sprintf("attempt %d is missing from the history", i+1)}
		}
	}
	if len(run.Stages) == 0 {
		return nil
	}
	names := map[string]bool{}
	for _, stage := range run.Stages {
		if names[stage.Name] {
			return []string{fmt.Sprintf("two stages are named %q", stage.Name)}
		}
		names[stage.Name] = true
	}
	for _, entry := range run.Config.Stages {
		if !names[entry.Name] {
			return []string{fmt.Sprintf("stage %q of the config is missing from the results", entry.Name)}
		}
	}
	for _, c := range run.Cases {
		if c.Stage != "" && !names[c.Stage] {
			return []string{fmt.Sprintf("case %s belongs to stage %q, which the run does not have", c.CaseID, c.Stage)}
		}
	}
	for _, view := range run.StageViews() {
		for _, problem := range []string{unitProblem(view), statusProblem(view), historyProblem(view, run.AttemptNumber())} {
			if problem != "" {
				problems = append(problems, fmt.Sprintf("stage %s: %s", view.Name, problem))
			}
		}
	}
	return problems
}

func unitProblem(view schemas.StageView) string {
	units := map[string]bool{}
	for _, unit := range view.Units {
		units[words.Nodes(unit.Nodes)] = true
	}
	for _, c := range view.Cases {
		if len(c.Nodes) > 0 && !units[words.Nodes(c.Nodes)] {
			return fmt.Sprintf("case %s ran on %s, which is none of the stage's units", c.CaseID, words.Nodes(c.Nodes))
		}
	}
	return ""
}

// statusProblem looks only at a stage that has ended, since a unit that has passed can still fail against the others.
func statusProblem(view schemas.StageView) string {
	if view.Progress != schemas.ProgressComplete {
		return ""
	}
	derived := verdict.Stage(view)
	for i, unit := range view.Units {
		if unit.Status == schemas.StagePassed && derived.Units[i].Status == schemas.StageFailed {
			return fmt.Sprintf("the unit of %s is said to have passed, but its results have failed", words.Nodes(unit.Nodes))
		}
	}
	if view.Status == schemas.StagePassed && derived.Status == schemas.StageFailed {
		return "it is said to have passed, but its results have failed"
	}
	return ""
}

// historyProblem takes the number of the run's own attempt.
func historyProblem(view schemas.StageView, last int) string {
	if i := slices.IndexFunc(view.Units, func(unit schemas.Unit) bool { return unit.Attempt > last || unit.Pieces > last }); i >= 0 {
		return fmt.Sprintf("the unit of %s has results of an attempt that is not on record", words.Nodes(view.Units[i].Nodes))
	}
	for _, old := range view.Attempts {
		if old.ReplacedBy > last || old.Unit.Attempt >= old.ReplacedBy {
			return fmt.Sprintf("a result of attempt %d is said to be replaced by attempt %d, of %d on record", old.Unit.Attempt, old.ReplacedBy, last)
		}
	}
	return ""
}

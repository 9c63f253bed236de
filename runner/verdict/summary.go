package verdict

import (
	"maps"
	"slices"

	"muster/schemas"
)

// Summarize gives the verdict in the form that scripts read. The caller adds the runner's state and the paths.
func Summarize(run *schemas.Run) schemas.RunSummary {
	outcome := Conclude(run)
	summary := schemas.RunSummary{
		SchemaVersion: schemas.SummarySchemaVersion, RunID: run.RunID, Command: run.Command, Verdict: outcome.Status,
		StartedAt: run.StartedAt, FinishedAt: run.FinishedAt, Attempt: run.AttemptNumber(),
		Stages: []schemas.StageSummary{}, Reasons: []schemas.ReasonSummary{},
	}
	views := run.StageViews()
	for i := range views {
		views[i].Status = outcome.Stages[i].Status
		views[i].Units = outcome.Stages[i].Units
		summary.Stages = append(summary.Stages, summarizeStage(views[i]))
	}
	summary.Nodes = listNodes(run, views, outcome)
	for _, reason := range outcome.Reasons {
		summary.Reasons = append(summary.Reasons, summarizeReason(run, reason))
	}
	return summary
}

func summarizeStage(view schemas.StageView) schemas.StageSummary {
	stage := schemas.StageSummary{
		Name: view.Name, Kind: view.Kind, Status: view.Status, Units: len(view.Units),
		RequiredDuration: view.RequiredDuration, ActualDuration: view.ActualDuration,
		BadNodes: append([]string{}, FailedNodes(view)...),
	}
	for _, unit := range view.Units {
		if unit.Status == schemas.StagePassed {
			stage.UnitsPassed++
		}
	}
	return stage
}

func summarizeReason(run *schemas.Run, reason Reason) schemas.ReasonSummary {
	summary := schemas.ReasonSummary{Kind: string(reason.Kind), Stage: reason.Stage, Nodes: reason.Nodes, Text: reason.Text}
	if reason.Case != nil {
		summary.CaseID = run.Cases[*reason.Case].CaseID
	}
	if reason.Check != nil {
		summary.Check = reason.Check.Name
	}
	return summary
}

func listNodes(run *schemas.Run, views []schemas.StageView, outcome Outcome) schemas.NodeLists {
	tested, bad, doubtful := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, view := range views {
		for name, node := range Nodes(view) {
			tested[name] = true
			bad[name] = bad[name] || node.AtFault
			// Until a stage has ended, a unit that has passed may be from an earlier attempt, or may yet fail against the others.
			unconfirmed := view.Progress == schemas.ProgressPending || view.Progress == schemas.ProgressPartial
			doubtful[name] = doubtful[name] || node.Status != schemas.StagePassed || unconfirmed
		}
	}
	for _, reason := range outcome.Reasons {
		if reason.Kind == ReasonCleanup {
			for _, name := range reason.Nodes {
				doubtful[name] = true
			}
		}
	}
	trusted := !outcome.Has(ReasonAltered) && !outcome.Has(ReasonRecorded)

	lists := schemas.NodeLists{Good: []string{}, Bad: []string{}, Undecided: []string{}, NotTested: []string{}}
	names := slices.Concat(run.Cluster.SelectedNodes, run.Cluster.UnusedNodes)
	if run.Exclusion != nil {
		names = append(names, run.Exclusion.Nodes...)
	}
	listed := map[string]bool{}
	for _, name := range append(names, slices.Sorted(maps.Keys(tested))...) {
		switch {
		case listed[name]:
		case !tested[name]:
			lists.NotTested = append(lists.NotTested, name)
		case bad[name]:
			lists.Bad = append(lists.Bad, name)
		case doubtful[name] || !trusted:
			lists.Undecided = append(lists.Undecided, name)
		default:
			lists.Good = append(lists.Good, name)
		}
		listed[name] = true
	}
	return lists
}

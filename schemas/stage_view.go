package schemas

// A StageView is a stage with everything that belongs to it, wherever run.json keeps that.
type StageView struct {
	Stage
	// Config is what the stage ran with.
	Config Config
	// Cases are the stage's own, and CaseIndexes their places in [Run.Cases].
	Cases       []Case
	CaseIndexes []int
}

// StageViews lists the run's stages in order. Readers use it instead of
// [Run.Stages], since releases before 0.3.0 and the importer record no stage,
// and since a run of one stage keeps that stage's results at the top level.
func (r *Run) StageViews() []StageView {
	if len(r.Stages) <= 1 {
		return []StageView{r.onlyStage()}
	}
	views := make([]StageView, len(r.Stages))
	byName := map[string]*StageView{}
	for i, stage := range r.Stages {
		views[i] = StageView{Stage: stage, Config: r.Config.ForStage(stage.Name)}
		byName[stage.Name] = &views[i]
	}
	for i, c := range r.Cases {
		if view := byName[c.Stage]; view != nil {
			view.Cases = append(view.Cases, c)
			view.CaseIndexes = append(view.CaseIndexes, i)
		}
	}
	return views
}

func (r *Run) onlyStage() StageView {
	view := StageView{Config: r.Config, Cases: r.Cases}
	for i := range r.Cases {
		view.CaseIndexes = append(view.CaseIndexes, i)
	}
	if len(r.Stages) == 1 {
		view.Stage = r.Stages[0]
		view.Config = r.Config.ForStage(view.Name)
	} else {
		view.Stage = r.impliedStage()
	}
	view.StageResult = StageResult{
		Error: r.Error, Failure: r.Failure, Topology: r.Topology,
		Preflight: r.Preflight, Diagnosis: r.Diagnosis, Comparison: r.Comparison,
	}
	return view
}

// impliedStage is the stage of a run that records none. Its progress is not known, and stays empty.
func (r *Run) impliedStage() Stage {
	kind := KindOfCommand(r.Command)
	status := StageStatus(r.Summary.OverallStatus)
	return Stage{
		Name: string(kind), Kind: kind, Scope: ScopeCluster, Status: status,
		StartedAt: r.StartedAt, FinishedAt: r.FinishedAt,
		Units: []Unit{{Nodes: r.Cluster.SelectedNodes, Status: status}},
	}
}

// KindOfCommand gives the kind of the one stage that a command runs. A command
// that runs one kind alone is named after it; all others time collectives.
func KindOfCommand(command string) StageKind {
	for _, kind := range StageKind("").Choices() {
		if kind == command {
			return StageKind(kind)
		}
	}
	return KindCollective
}

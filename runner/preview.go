package runner

import (
	"time"

	"muster/config"
	"muster/runner/internal/units"
	"muster/runner/verdict"
	"muster/schemas"
)

// A Plan is what a run would do.
type Plan struct {
	// Topology and Nodes are those of the widest stage.
	Topology schemas.Topology `json:"topology"`
	// Nodes is absent if several are needed and no cluster is given.
	Nodes []string `json:"nodes,omitempty"`
	// Container is absent if the workers run on the bare nodes.
	Container *schemas.Container `json:"container,omitempty"`
	// Cases has those of one unit of each stage.
	Cases []PlannedCase `json:"cases"`
	// Stages is absent for a config without stages.
	Stages []PlannedStage `json:"stages,omitempty"`
	// LeastDuration is the time that the stages' durations add up to. The rest takes as long as the cluster needs.
	LeastDuration schemas.Duration `json:"least_duration,omitempty"`
}

// A PlannedStage is one stage of a plan.
type PlannedStage struct {
	Name      string            `json:"name"`
	Kind      schemas.StageKind `json:"kind"`
	Scope     schemas.Scope     `json:"scope"`
	OnFailure schemas.OnFailure `json:"on_failure"`
	Topology  schemas.Topology  `json:"topology"`
	// Units has the nodes that are tested together if all goes well. It is absent if the nodes are not known.
	Units [][]string `json:"units,omitempty"`
	// Cases counts those of one unit.
	Cases         int              `json:"cases"`
	LeastDuration schemas.Duration `json:"least_duration,omitempty"`
}

// A PlannedCase is one case of a plan.
type PlannedCase struct {
	CaseID   string           `json:"case_id"`
	Key      string           `json:"key"`
	Name     string           `json:"name"`
	Stage    string           `json:"stage,omitempty"`
	Resolved schemas.Resolved `json:"resolved"`
	Sizes    []schemas.Size   `json:"sizes"`
	Gates    []schemas.Check  `json:"gates"`
}

// Preview works out what `muster run` would do, without touching any node. The
// result is empty if the config cannot be run, for which [config.Setup.Plan] gives the reason.
func Preview(setup *config.Setup) Plan {
	plan, err := setup.Plan(config.Flags{})
	if err != nil {
		return Plan{}
	}
	preview := Plan{Topology: plan.Config.Run.Topology(), Container: setup.Container.Shown(), Cases: []PlannedCase{}}
	for _, node := range selectNodes(setup, preview.Topology.RequiredNodes) {
		preview.Nodes = append(preview.Nodes, node.Name)
	}
	for _, step := range stepsOf(plan, false) {
		planned := step.preview(selectNodes(setup, step.NodeCount()))
		preview.Cases = append(preview.Cases, step.previewCases(planned)...)
		preview.LeastDuration += planned.LeastDuration
		if step.listed {
			preview.Stages = append(preview.Stages, planned)
		}
	}
	return preview
}

// preview goes through the rounds of a stage in which every unit passes.
func (s step) preview(nodes []schemas.Node) PlannedStage {
	planned := PlannedStage{
		Name: s.Entry.Name, Kind: s.Entry.Kind, Scope: s.Entry.Scope, OnFailure: s.Entry.OnFailure,
		Topology: s.Config.Run.Topology(), Cases: len(s.work.Cases()), LeastDuration: schemas.Duration(s.duration),
	}
	if nodes == nil {
		return planned
	}
	var done []schemas.Unit
	rounds := 0
	for round := units.Plan(s.Entry, nodes, nil); len(round) > 0 || rounds == 0; rounds++ {
		for _, unit := range round {
			unit.Status = schemas.StagePassed
			done = append(done, unit)
			planned.Units = append(planned.Units, unit.Nodes)
		}
		round = units.FollowUps(s.Entry, nodes, done, func(string) bool { return true })
	}
	planned.LeastDuration = schemas.Duration(time.Duration(rounds) * s.duration)
	return planned
}

func (s step) previewCases(planned PlannedStage) (cases []PlannedCase) {
	topology := planned.Topology
	if len(planned.Units) > 0 {
		topology = s.topologyOn(len(planned.Units[0]))
	}
	for _, c := range s.work.Cases() {
		preview := PlannedCase{CaseID: c.CaseID, Key: c.Key, Name: c.Name, Resolved: c.Resolved, Sizes: []schemas.Size{}, Gates: []schemas.Check{}}
		if s.listed {
			preview.Stage = s.Entry.Name
		}
		if verdict.TimesCollectives(s.Entry.Kind) {
			criteria := verdict.Criteria{Case: c.Resolved, Topology: topology, Validation: s.Config.Validation}
			preview.Sizes = c.Resolved.RequestedSizes()
			preview.Gates = append(preview.Gates, criteria.Gates()...)
		}
		cases = append(cases, preview)
	}
	return cases
}

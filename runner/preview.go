package runner

import (
	"muster/config"
	"muster/runner/internal/plan"
	"muster/runner/verdict"
	"muster/schemas"
)

// A Plan is what a run would do.
type Plan struct {
	Topology schemas.Topology `json:"topology"`
	// Nodes is absent if several are needed and no cluster is given.
	Nodes []string      `json:"nodes,omitempty"`
	Cases []PlannedCase `json:"cases"`
}

// A PlannedCase is one case of a plan.
type PlannedCase struct {
	CaseID   string           `json:"case_id"`
	Key      string           `json:"key"`
	Name     string           `json:"name"`
	Resolved schemas.Resolved `json:"resolved"`
	Sizes    []schemas.Size   `json:"sizes"`
	Gates    []schemas.Check  `json:"gates"`
}

// Preview works out a run without touching any node.
func Preview(setup *config.Setup) Plan {
	preview := Plan{Topology: plan.Topology(setup.Config.Run)}
	for _, node := range selectNodes(setup) {
		preview.Nodes = append(preview.Nodes, node.Name)
	}
	for _, c := range setup.Cases {
		standard := verdict.Standard{Case: c.Resolved, Topology: preview.Topology, Validation: setup.Config.Validation}
		preview.Cases = append(preview.Cases, PlannedCase{
			CaseID: c.CaseID, Key: c.Key, Name: c.Name, Resolved: c.Resolved,
			Sizes: c.Resolved.RequestedSizes(), Gates: append([]schemas.Check{}, standard.Gates()...),
		})
	}
	return preview
}

func selectNodes(setup *config.Setup) []schemas.Node {
	switch needed := plan.Topology(setup.Config.Run).RequiredNodes; {
	case setup.Cluster != nil:
		return setup.Cluster.Nodes[:needed]
	case needed == 1:
		return []schemas.Node{{Name: "localhost", Host: "localhost"}}
	default:
		return nil
	}
}

// Package fabric is the stage that tests every RDMA port with verbs of its own, and names those that
// are broken or slow. The ports of each rail are given to the diagnosis's search as if they were nodes.
package fabric

import (
	"context"
	"errors"
	"slices"
	"strings"

	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/stage"
	"muster/schemas"
)

type fabric struct{ settings schemas.FabricConfig }

// New returns a stage of kind fabric.
func New(config config.Stage) stage.Stage { return fabric{config.Entry.Fabric} }

func (f fabric) Needs() stage.Needs {
	needs := check.Needs{Ranks: true, RDMA: true, GPUs: slices.Contains(f.settings.Memory, schemas.GPUMemory)}
	// A port that is down must not keep the others from being tested.
	return stage.Needs{Needs: needs, ToleratesUnfit: true}
}

// Cases is empty, since the pairs depend on what is found.
func (fabric) Cases() []schemas.Case { return nil }

func (f fabric) Run(ctx context.Context, unit *stage.Unit) error {
	s := newSurvey(f.settings, mapRails(unit.Nodes.Checks().Nodes))
	s.announce = unit.Progress
	if len(s.rails) == 0 {
		return errors.New("no node has an active RDMA port that its env script lets the library use, so there is no fabric to test")
	}
	if len(s.nodes) == 1 {
		return errors.New("one node has no link to test; give --cluster or --hosts")
	}
	s.setAside(unit.Preflight)
	ranks := &ranks{survey: s, group: unit.Nodes}
	if err := ranks.open(ctx); err != nil {
		return err
	}
	s.run(ctx, ranks.measure)
	unit.Nodes.ReleaseRanks(ctx)

	var health []schemas.Check
	if ctx.Err() == nil {
		after := unit.Nodes.Inspect(ctx, nil)
		s.takeCounters(after)
		health = unit.Nodes.Checks().AroundCase(after)
	}
	unit.Record.Update(func(unit *schemas.Unit) {
		unit.Fabric = s.result()
		unit.Checks = append(s.checks(), health...)
	})
	return context.Cause(ctx)
}

// setAside leaves out the ports that the preflight has named, and the nodes that it has failed
// for any other reason. Since the stage goes on without them, it lists them among its own faults.
func (s *survey) setAside(preflight cluster.Preflight) {
	for place, node := range s.nodes {
		for _, c := range preflight.Checks {
			if c.Status != schemas.Failed || !slices.Contains(c.Nodes, node.Name) {
				continue
			}
			if c.Name != schemas.CheckRDMAPorts {
				s.loseNode(place, "was not tested, since it failed the check "+strings.Join(check.FindingsFor(c, node.Name), "; "))
				break
			}
			s.setPortsAside(place, c.Findings)
		}
	}
}

func (s *survey) setPortsAside(place int, findings []schemas.Finding) {
	name := s.nodes[place].Name
	findings = slices.DeleteFunc(slices.Clone(findings), func(f schemas.Finding) bool { return f.Node != name && !slices.Contains(f.SameOn, name) })
	before := len(s.faults)
	for _, finding := range findings {
		if index := s.find(place, finding.Subject); index >= 0 {
			s.blame(fault{FabricCase: reachCase, check: schemas.CheckFabricReach, ports: []int{index}, text: "was not tested: " + finding.Text()})
		}
	}
	// A port that is missing altogether has no place in the grid.
	if len(s.faults) == before && len(findings) > 0 {
		s.blame(fault{FabricCase: reachCase, check: schemas.CheckFabricReach, node: &place, text: findings[0].Text()})
	}
}

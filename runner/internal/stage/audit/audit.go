// Package audit is the stage that reads each node, and holds it to the expectations and to the other nodes.
package audit

import (
	"context"
	"errors"
	"slices"

	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	work "muster/runner/internal/node/workload/audit"
	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/schemas"
)

type audit struct{ config.Stage }

// New returns a stage of kind audit.
func New(config config.Stage) stage.Stage { return audit{config} }

func (audit) Needs() stage.Needs    { return stage.Needs{} }
func (audit) Cases() []schemas.Case { return nil }

func (a audit) Run(ctx context.Context, unit *stage.Unit) error {
	unit.Progress(stage.Progress{Activity: "reading the hardware"})
	request := fleet.Same(work.Request{Sudo: a.Entry.Sudo})
	replies, err := cluster.Call(ctx, unit.Nodes, work.Work, request, unit.Nodes.InitLimit(schemas.PhaseTimed), nil)
	if failure := fleet.FailureOf(err); failure != nil {
		return &record.Fault{Message: "the audit did not end: " + failure.String(), Failure: failure}
	}
	if err != nil {
		return err
	}

	result := replies[0].Result()
	inContainer := unit.Nodes.Nodes[0].Image != nil
	if inContainer {
		result.Host.OS = "" // What a container reads as its system is its image's.
	}
	node := schemas.NodeAudit{Node: unit.Nodes.Nodes[0].Name, Audit: result.Audit}
	checks := unit.Nodes.Checks().Audit(check.Audited{NodeAudit: node, SudoProblem: result.SudoProblem, InContainer: inContainer})
	if len(a.Entry.Expect) > 0 {
		checks = append(checks, check.Expect(node, a.Entry.Expect))
	}
	compact := node.Compact()
	unit.Record.Update(func(unit *schemas.Unit) {
		unit.Audit = &compact
		unit.Checks = checks
	})
	return unreadGPUs(node.GPUs)
}

// unreadGPUs keeps a node from passing if it has GPUs, and not one of them could be read.
func unreadGPUs(gpus []schemas.AuditedGPU) error {
	if len(gpus) == 0 || slices.ContainsFunc(gpus, func(gpu schemas.AuditedGPU) bool { return gpu.Unread == "" }) {
		return nil
	}
	return errors.New("none of its GPUs can be read: " + gpus[0].Unread)
}

// Compare gives each node the check of the majority, in place of any from an earlier attempt.
func (a audit) Compare(stage *record.Stage) {
	var units []*record.Unit
	var nodes []schemas.NodeAudit
	for _, unit := range stage.Units() {
		for _, node := range schemas.AuditsOf([]schemas.Unit{unit.State().Unit}) {
			units = append(units, unit)
			nodes = append(nodes, node)
		}
	}
	fleet := check.Cluster{Config: a.Config}
	for i, majority := range fleet.Majority(nodes, a.Entry.Expect) {
		units[i].Update(func(unit *schemas.Unit) {
			others := slices.DeleteFunc(slices.Clone(unit.Checks), func(c schemas.Check) bool { return c.Name == majority.Name })
			unit.Checks = append(others, majority)
		})
	}
}

// Package diagnose is the stage that finds a slow or broken node, rail or link. Package
// search decides what to test and what the results mean, and this package runs the tests.
package diagnose

import (
	"context"
	"fmt"
	"slices"
	"time"

	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/collective/cycle"
	"muster/runner/internal/stage/diagnose/search"
	"muster/runner/internal/stage/fabric"
	"muster/runner/verdict"
	"muster/schemas"
)

type diagnose struct{ config config.Stage }

// New returns a stage of kind diagnose.
func New(config config.Stage) stage.Stage { return diagnose{config} }

func (d diagnose) Needs() stage.Needs {
	return stage.Needs{Needs: cycle.Needs(d.config.Config.Run), ToleratesUnfit: true}
}

// Cases is empty, since what is tested depends on what is found.
func (diagnose) Cases() []schemas.Case { return nil }

func (d diagnose) Run(ctx context.Context, unit *stage.Unit) error {
	return Search(ctx, d.config, unit, "", d.config.Config.Run.Method())
}

// A diagnosis runs the rounds of a search, and keeps the record up with it.
type diagnosis struct {
	config config.Stage
	unit   *stage.Unit
	search search.Search
	// method is what each test runs, apart from its split and the pairs' variables.
	method    schemas.Resolved
	startedBy string
	// library has, by place, what the collective library has told in all rounds.
	library []backend.LibraryFacts
	// checks are those of the nodes' health over all rounds.
	checks []schemas.Check
	// probe has tested the NICs of slow rails by themselves.
	probe fabric.Probe
}

// Search diagnoses a unit with the data type, variables and method of a case.
// startedBy is the id of that case if it has missed a gate.
func Search(ctx context.Context, config config.Stage, unit *stage.Unit, startedBy string, like schemas.Resolved) error {
	nodes := unit.Nodes
	config = config.WithDiagnosisLimits(like)
	d := &diagnosis{
		config: config, unit: unit, startedBy: startedBy, method: testMethod(like, nodes.Needs.Largest),
		library: make([]backend.LibraryFacts, len(nodes.Nodes)),
		search: search.Search{
			RanksPerNode: nodes.Config.Run.RanksPerNode, Settings: config.Config.Diagnose, Tolerance: config.Config.Validation.Tolerance,
		},
	}
	for _, node := range nodes.Nodes {
		d.search.Nodes = append(d.search.Nodes, search.Node{Name: node.Name, Rack: node.Rack, Unfit: unit.Preflight.Unfit[node.Name].Findings})
	}
	nodes.KillRanks(ctx) // The preflight's ranks fit no test.

	err := d.runRounds(ctx)
	if err == nil {
		d.probeNICs(ctx)
	}
	d.inspect(ctx)
	if err == nil {
		err = d.noteLosses(ctx)
	}
	if err != nil {
		d.publish("the search was cut short")
		return err
	}
	d.publish(verdict.Problems(d.checks))
	return nil
}

func (d *diagnosis) runRounds(ctx context.Context) error {
	var due time.Time
	for {
		if err := d.noteLosses(ctx); err != nil {
			return err
		}
		round, more := d.search.Next()
		if !more {
			return nil
		}
		// Late in a search of half a million pairs, a conclusion takes seconds.
		if start := time.Now(); !start.Before(due) {
			d.publish("the search has not ended")
			due = start.Add(20 * time.Since(start))
		}
		d.search.Rounds = append(d.search.Rounds, d.measureRound(ctx, round))
	}
}

// noteLosses tells the search of the nodes that are gone. It returns an error if the search cannot go on.
func (d *diagnosis) noteLosses(ctx context.Context) error {
	nodes := d.unit.Nodes
	if !slices.ContainsFunc(nodes.Nodes, (*cluster.Node).Alive) {
		if loss := nodes.Loss(); loss != nil {
			return &record.Fault{Message: "every node is gone: " + loss.Message, Failure: loss}
		}
	}
	for place, node := range nodes.Nodes {
		if d.search.Nodes[place].Lost == nil {
			d.search.Nodes[place].Lost = nodes.LossOf(node)
		}
	}
	return context.Cause(ctx)
}

// inspect looks at what the tested nodes have logged and counted. That makes
// no suspect by itself, since a broken node causes errors on its partners too.
func (d *diagnosis) inspect(ctx context.Context) {
	var places []int
	var library []backend.LibraryFacts
	for place, node := range d.search.Nodes {
		if node.Unfit == nil {
			places = append(places, place)
			library = append(library, d.library[place])
		}
	}
	tested := d.unit.Nodes.Subset(places)
	after := tested.Inspect(ctx, library)
	if ctx.Err() == nil {
		d.checks = tested.Checks().AroundCase(after)
	}
}

// publish records what is known. With a doubt, the outcome cannot be healthy.
func (d *diagnosis) publish(doubt string) {
	result := d.search.Conclude()
	result.StartedBy = d.startedBy
	result.Size = d.unit.Nodes.Needs.Largest
	result.Checks = d.checks
	result.Env = withRing(d.method.Env)
	if doubt != "" {
		result.Doubts = append(result.Doubts, doubt)
		if result.Outcome == schemas.DiagnosisHealthy {
			result.Outcome = schemas.DiagnosisInconclusive
		}
	}
	for i := range result.Suspects {
		d.describe(&result.Suspects[i])
	}

	site := d.unit.Site
	if site.Nodes == 0 {
		result.Exclude = nil
	} else if len(result.Exclude) > 0 {
		result.Exclude = slices.Concat(site.Excluded, result.Exclude)
	}
	if d.config.ThresholdIsLimit && len(result.MissedLimits) > 0 {
		result.Notes = append(result.Notes, "the limit is all_reduce's threshold, but pairs run with Ring; if only Tree or NVLS can reach it, set diagnose.limits")
	}
	if spares := site.Nodes - len(result.Nodes); spares > 0 {
		result.NotCovered = append(result.NotCovered, fmt.Sprintf("the spares, %d of the cluster's %d nodes", spares, site.Nodes))
	}
	d.unit.Record.Stage().Update(func(stage *schemas.Stage) { stage.Diagnosis = result })
}

// describe adds what the nodes have told of a suspect: its hardware, and its errors.
func (d *diagnosis) describe(suspect *schemas.Suspect) {
	if len(suspect.Nodes) != 1 {
		return
	}
	nodes := d.unit.Nodes.Nodes
	node := nodes[slices.IndexFunc(nodes, func(n *cluster.Node) bool { return n.Name == suspect.Nodes[0] })]
	if rail := suspect.Rail; rail != nil && *rail < len(node.Ranks) && node.Ranks[*rail].GPU != nil {
		suspect.GPU = node.Ranks[*rail].GPU
		suspect.NICs = node.NearestPorts(suspect.GPU)
		suspect.Evidence = append(suspect.Evidence, d.nicEvidence(suspect)...)
	}
	for _, c := range d.checks {
		if c.Status == schemas.Failed {
			suspect.Evidence = append(suspect.Evidence, check.FindingsFor(c, node.Name)...)
		}
	}
}

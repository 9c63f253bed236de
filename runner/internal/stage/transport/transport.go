// Package transport is the stage that stresses the network layer with concurrent
// threads: through the collective library, and through a net plugin directly.
package transport

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

type transport struct {
	settings schemas.TransportConfig
	cases    []schemas.Case
}

// New returns a stage of kind transport.
func New(config config.Stage) stage.Stage {
	return transport{settings: config.Config.Transport, cases: suite.Cases(config.Config.Transport, config.Cases)}
}

func (t transport) Needs() stage.Needs {
	needs := check.Needs{Ranks: true, GPUs: true, Library: true, Network: true, RDMA: slices.Contains(t.settings.Parts, schemas.PartPlugin)}
	for _, c := range t.cases {
		needs.Bytes = max(needs.Bytes, suite.BufferBytes(*c.Transport))
	}
	return stage.Needs{Needs: needs, FirstRanks: cluster.RankOptions{Env: t.cases[0].Resolved.Env}}
}

func (t transport) Cases() []schemas.Case { return t.cases }

// Run goes through the suite until that ends, ctx ends, or a node is gone.
func (t transport) Run(ctx context.Context, unit *stage.Unit) error {
	var agreement suite.Agreement
	// unloadable is the latest case that could not load the plugin, as it is recorded.
	var unloadable *schemas.Case
	for i, c := range t.cases {
		if unloadable != nil && c.Transport.Part == schemas.PartPlugin && maps.Equal(c.Resolved.Env, unloadable.Resolved.Env) {
			unit.Record.UpdateCase(i, func(c *schemas.Case) {
				c.Progress = schemas.ProgressInapplicable
				c.Error = "the plugin cannot be loaded; see " + unloadable.CaseID
			})
			continue
		}
		unit.Progress(stage.Progress{Activity: c.Name, Done: float64(i) / float64(len(t.cases))})
		test := newTest(unit.Nodes, c, agreement)
		test.run(ctx)
		agreement = test.agreement
		lastOnTheseRanks := i+1 == len(t.cases) || !test.sharesRanksWith(newTest(unit.Nodes, t.cases[i+1], agreement))
		if test.failure == nil && ctx.Err() == nil && lastOnTheseRanks {
			test.failure = fleet.FailureOf(unit.Nodes.FinishRanks(ctx))
		}
		after := unit.Nodes.Inspect(ctx, test.library)
		loss := unit.Nodes.Loss()
		test.failure = cmp.Or(test.failure, loss)
		if ctx.Err() != nil && test.failure == nil {
			return context.Cause(ctx)
		}

		recorded := unit.Record.UpdateCase(i, func(c *schemas.Case) { test.record(c, after) })
		unit.CaseEnded(recorded)
		if test.unloadable {
			unloadable = &recorded
		}
		if loss != nil {
			return stage.NodeGone(loss, test.failure)
		}
	}
	return context.Cause(ctx)
}

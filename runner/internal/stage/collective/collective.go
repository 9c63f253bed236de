// Package collective is the stage that times collectives, checks their data and holds them to limits.
package collective

import (
	"context"
	"slices"
	"time"

	"muster/config"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/collective/cycle"
	"muster/runner/internal/stage/collective/schedule"
	"muster/runner/internal/stage/diagnose"
	"muster/schemas"
)

type collective struct{ config config.Stage }

// New returns a stage of kind collective.
func New(config config.Stage) stage.Stage { return collective{config} }

func (c collective) Needs() stage.Needs {
	needs := Needs(c.config)
	needs.Continues = true
	// Nodes are often tested alone before the fabric is cabled.
	needs.Network = c.config.Entry.Scope != schemas.ScopeNode
	return needs
}

// Needs are those of any stage that runs a config's cases.
func Needs(config config.Stage) stage.Needs {
	run := config.Config.Run
	// Every schedule begins with the first case.
	return stage.Needs{Needs: cycle.Needs(run), FirstRanks: cycle.RanksFor(config.Cases[0].Resolved), Duration: time.Duration(run.Duration)}
}

func (c collective) Cases() []schemas.Case { return c.config.Cases }

func (c collective) Run(ctx context.Context, unit *stage.Unit) error {
	loop := Loop{Cases: c.config.Cases, Schedule: c.schedule(unit.Record.State().Cases)}
	if err := loop.Run(ctx, unit); err != nil {
		return err
	}
	if !c.config.Config.Diagnose.OnFailedGate || unit.Nodes.Topology().NumRanks == 1 {
		return nil
	}
	recorded := unit.Record.State().Cases
	missed := slices.IndexFunc(recorded, missedBandwidth)
	if missed < 0 {
		return nil
	}
	return diagnose.Search(ctx, c.config, unit, recorded[missed].CaseID, c.config.Cases[missed].Resolved)
}

// schedule leaves out what an earlier attempt has done.
func (c collective) schedule(recorded []schemas.Case) schedule.Schedule {
	run := c.config.Config.Run
	order := schedule.Counted(c.config.Cases, run.Cycles)
	if run.Duration > 0 {
		cycles := make([]int, len(recorded))
		for i, done := range recorded {
			if done.Metrics.Soak != nil {
				cycles[i] = done.Metrics.Soak.Cycles
			}
		}
		order = schedule.Soak(c.config.Cases, time.Duration(run.Duration), cycles)
	}
	for i, done := range recorded {
		if done.Progress == schemas.ProgressComplete {
			order.Drop(i)
		}
	}
	return order
}

// missedBandwidth passes over a gate that failed because nothing was measured.
func missedBandwidth(c schemas.Case) bool {
	return slices.ContainsFunc(c.Checks, func(gate schemas.Check) bool {
		onBandwidth := gate.Name == schemas.CheckBusBW || gate.Name == schemas.CheckBWDip
		return onBandwidth && gate.Status == schemas.Failed && gate.Measured != nil
	})
}

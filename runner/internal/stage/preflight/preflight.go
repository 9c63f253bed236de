// Package preflight is the stage of `muster preflight`: it checks the nodes as another stage would, and runs nothing.
package preflight

import (
	"context"

	"muster/runner/internal/stage"
	"muster/schemas"
)

type preflight struct{ stage.Stage }

// Of returns a stage that has the needs and the cases of another.
func Of(other stage.Stage) stage.Stage { return preflight{other} }

func (p preflight) Needs() stage.Needs {
	needs := p.Stage.Needs()
	needs.Duration = 0
	needs.ToleratesUnfit = false
	return needs
}

func (preflight) Run(_ context.Context, unit *stage.Unit) error {
	for i := range unit.Record.State().Cases {
		unit.Record.UpdateCase(i, func(c *schemas.Case) { c.Error = "only the preflight was asked for" })
	}
	return nil
}

package runner

import (
	"maps"

	"muster/runner/internal/wire"
	"muster/schemas"
)

// A side is the baseline or the candidate of `muster ab`, as the nodes get it.
type side struct {
	// scriptPath is empty if the side has the run's own script.
	scriptPath string
	scriptText *string
	env        schemas.Env
}

// apply gives a node the side's script and variables. Outside `muster ab` there is no side.
func (s *side) apply(setup *wire.NodeSetup) {
	if s == nil {
		return
	}
	if s.scriptPath != "" {
		setup.ScriptPath, setup.ScriptText = s.scriptPath, s.scriptText
	}
	env := wire.Variables{}
	maps.Copy(env, setup.NodeEnv)
	maps.Copy(env, s.env)
	setup.NodeEnv = env
}

package config

import (
	"slices"

	"muster/schemas"
)

// A stageKind says which keys a kind of stage takes, and how they are checked.
type stageKind struct {
	// timesCollectives says that the kind needs collectives, sizes and a validation.
	timesCollectives bool
	// withoutRanks says that the kind does not need ranks_per_node.
	withoutRanks bool
	// commandOnly keeps the kind out of a config's stages, since only its command can run it.
	commandOnly bool
	// sections are those that the kind takes from the stage, or else from the top level, beside run and checks.
	sections []string
	// keys are the kind's own keys of a stage.
	keys []string
	// scopes are those that the kind allows, the default first. Without any, it is cluster.
	scopes []schemas.Scope
	// check applies the rules for the kind's own keys, and fills in their defaults. path is the stage's.
	check func(d *document, path string, entry *schemas.StageConfig)
	// resolve applies the command's flags to a copy of the loaded stage. It must not write through its slices or maps.
	resolve func(*Stage, Flags) error
}

// kinds has the kinds of stage that take more than the common keys. Each adds itself, in the file that has its rules.
var kinds = map[schemas.StageKind]stageKind{
	schemas.KindCollective: {
		timesCollectives: true,
		sections:         []string{"matrix", "validation", "diagnose"},
		scopes:           []schemas.Scope{schemas.ScopeCluster, schemas.ScopeNode, schemas.ScopePair, schemas.ScopeRack},
		resolve:          resolveDiagnoseOnFailedGate,
	},
	schemas.KindPreflight: {timesCollectives: true, commandOnly: true},
}

func (k stageKind) allowedScopes() []schemas.Scope {
	if len(k.scopes) == 0 {
		return []schemas.Scope{schemas.ScopeCluster}
	}
	return k.scopes
}

// takes reports whether a stage of this kind may have a key.
func (k stageKind) takes(key string) bool {
	common := []string{"name", "kind", "scope", "pairs", "on_failure", "run", "checks"}
	return slices.Contains(common, key) || slices.Contains(k.sections, key) || slices.Contains(k.keys, key)
}

// takesInRun reports whether a stage of this kind uses a key of the section run.
func (k stageKind) takesInRun(key string) bool {
	common := []string{"backend", "env_script", "env_script_local", "num_ranks", "ranks_per_node", "timeouts", "tls"}
	return k.timesCollectives || slices.Contains(common, key)
}

// waived lists the paths of the required keys that this kind does without.
func (k stageKind) waived() []string {
	var paths []string
	if !k.timesCollectives {
		paths = append(paths, runPath+".collectives", validationPath)
	}
	if k.withoutRanks {
		paths = append(paths, runPath, ranksPerNodePath)
	}
	return paths
}

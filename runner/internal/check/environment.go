package check

import (
	"maps"
	"slices"

	"muster/schemas"
)

// A script identifies the env script that a node sourced.
type script struct{ path, sha256 string }

// A setting tells an empty variable from one that is not set.
type setting struct {
	value string
	set   bool
}

// Environment records the script and variables that most nodes have, and how the others differ.
func (c *Cluster) Environment() schemas.Environment {
	nodes := c.configured(&Findings{})
	var scripts []script
	settings := map[schemas.Variable][]setting{}
	for i, n := range nodes {
		scripts = append(scripts, script{n.Info.ScriptPath, n.Info.ScriptSHA256})
		for name, value := range n.Info.Vars {
			if settings[name] == nil {
				settings[name] = make([]setting, len(nodes))
			}
			settings[name][i] = setting{value, true}
		}
	}
	usual, _ := majority(scripts)
	record := schemas.Environment{EnvScript: usual.path, EnvScriptSHA256: usual.sha256, CapturedVars: schemas.Env{}}
	for name, all := range settings {
		common, _ := majority(all)
		if common.set {
			record.CapturedVars[name] = common.value
		}
	}

	names := slices.Sorted(maps.Keys(settings))
	for i, n := range nodes {
		difference := schemas.EnvDifference{Node: n.Name, Set: schemas.Env{}}
		if scripts[i] != usual {
			difference.EnvScript = scripts[i].path
			difference.EnvScriptSHA256 = scripts[i].sha256
		}
		for _, name := range names {
			own := settings[name][i]
			common, set := record.CapturedVars[name]
			switch {
			case own == setting{common, set}:
			case own.set:
				difference.Set[name] = own.value
			default:
				difference.Unset = append(difference.Unset, name)
			}
		}
		if scripts[i] != usual || len(difference.Set)+len(difference.Unset) > 0 {
			record.Differences = append(record.Differences, difference)
		}
	}
	return record
}

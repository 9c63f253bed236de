package config

import (
	"reflect"
	"slices"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// MarshalRecorded writes the config that a run has recorded as a file that loads again. A recorded
// stage is complete, so it inherits nothing here, and it keeps only the keys that its kind takes.
func MarshalRecorded(config schemas.Config) string {
	if len(config.Stages) == 0 {
		return Marshal("rccl", config)
	}
	top := entriesOf(yamlNode(reflect.ValueOf(config)))
	stages := top.value("stages")
	for i, entry := range config.Stages {
		if kind, known := kinds[entry.Kind]; known {
			own := entriesOf(stages.Content[i]).only(kind.takes)
			run := entriesOf(own.value("run")).only(kind.takesInRun)
			timeouts := entriesOf(run.value("timeouts")).only(func(key string) bool { return !isRunWideTimeout(key) })
			stages.Content[i] = own.without("run").with("run", run.without("timeouts").with("timeouts", timeouts)).node()
		}
	}
	run := entriesOf(top.value("run"))
	shared := run.only(func(key string) bool { return key == "num_ranks" || key == "ranks_per_node" })
	shared = shared.with("timeouts", entriesOf(run.value("timeouts")).only(isRunWideTimeout))
	file := top.without("run", "stages", "matrix", "validation", "checks", "diagnose", "transport").with("run", shared)
	file = append(file, pair{key: &yaml.Node{Kind: yaml.ScalarNode, Value: "stages"}, value: stages})
	return encode(under("rccl", compact(file.node())))
}

func isRunWideTimeout(key string) bool { return key == "connect" || key == "heartbeat" }

func (e entries) without(keys ...string) entries {
	return e.only(func(key string) bool { return !slices.Contains(keys, key) })
}

package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// otherNames gives, for a key of a config, the names that other tools or habit have for it.
var otherNames = map[string][]string{
	"iterations":     {"iters", "iter", "niters", "num_iters", "num_iterations", "no_of_iterations"},
	"warmups":        {"warmup_iters", "warmup_iterations", "num_warmups"},
	"cycles":         {"run_cycles", "no_of_cycles", "repeat", "repeats", "loops"},
	"num_ranks":      {"np", "ranks", "nranks", "world_size", "num_gpus", "no_of_global_ranks"},
	"ranks_per_node": {"ppn", "gpus", "ngpus", "gpus_per_node", "nproc_per_node", "ntasks_per_node", "no_of_local_ranks"},
	"start_size":     {"minbytes", "min_bytes", "min_size", "begin_size", "start_msg_size"},
	"end_size":       {"maxbytes", "max_bytes", "max_size", "end_msg_size"},
	"step_factor":    {"step", "factor", "step_function"},
	"sizes":          {"message_size", "message_sizes", "msg_size"},
	"collectives":    {"test", "tests", "rccl_collective"},
	"datatype":       {"dtype", "dtypes", "type", "data_types"},
	"op":             {"ops", "operation", "redop", "reduction"},
	"env_script":     {"script", "env_file", "env_source_script"},
	"thresholds":     {"limits", "results", "expected"},
	"tolerance":      {"margin", "slack"},
	"bus_bw":         {"bandwidth", "bus_bandwidth"},
	"latency_us":     {"time", "time_us"},
	"output_dir":     {"output", "out", "dir", "results_dir"},
}

// People look for these keys in a config, which leaves the nodes to the cluster and the variables to the env script.
var (
	namesForNodes     = []string{"nodes", "nnodes", "num_nodes", "no_of_nodes", "hosts", "hostfile", "cluster"}
	namesForVariables = []string{"env", "envs", "environment", "env_vars", "variables"}
)

// adviseOnKey words the remedy for an unknown key in the mapping at path, which takes keys.
// meant is the one of those that was probably intended, if any.
func adviseOnKey(key, path string, keys []string) (advice, meant string) {
	lower := strings.ReplaceAll(strings.ToLower(key), "-", "_")
	usual := usualName(lower)
	if slices.Contains(keys, usual) {
		return suggest(usual, keys), usual
	}
	meant = nearest(key, keys)
	isSlip := meant != "" && levenshtein.ComputeDistance(lower, meant) <= 1
	inConfig := path == "rccl" || strings.HasPrefix(path, "rccl.") || slices.Contains(keys, "rccl")
	if advice := adviseOnPlace(key, lower, usual, path); advice != "" && inConfig && !isSlip {
		return advice, ""
	}
	const mostKeysToList = 12
	if meant == "" && len(keys) > mostKeysToList {
		return "remove it, or look up the right one in docs/reference/ or with `muster schema config`", ""
	}
	return suggest(key, keys), meant
}

func usualName(key string) string {
	for usual, others := range otherNames {
		if slices.Contains(others, key) {
			return usual
		}
	}
	return key
}

// adviseOnPlace serves a key that is not misspelt, but belongs elsewhere.
func adviseOnPlace(key, lower, usual, path string) string {
	home := cmp.Or(homes()[lower], homes()[usual])
	if section, found := strings.CutPrefix(home, "rccl."); found && strings.HasPrefix(path, stagesPath+"[") && section != "artifacts" {
		home = "the stage's `" + section + "`"
	}
	switch {
	case slices.Contains(namesForNodes, lower):
		return "name the nodes with --hosts or --cluster, and set rccl.run.num_ranks to `all`, or to nodes times ranks_per_node"
	case slices.Contains(namesForVariables, lower) || looksLikeVariable(key):
		return "export variables in the script that rccl.run.env_script names, or list values to compare in `matrix`"
	case homes()[lower] != "":
		return fmt.Sprintf("`%s` belongs under %s", lower, home)
	case homes()[usual] != "":
		return fmt.Sprintf("use `%s` under %s", usual, home)
	default:
		return ""
	}
}

func looksLikeVariable(key string) bool {
	return slices.ContainsFunc([]string{"NCCL_", "RCCL_", "HSA_", "HIP_", "CUDA_"}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// homes gives the place of each key of a config's main sections. The first section that has a key counts.
var homes = sync.OnceValue(func() map[string]string {
	places := map[string]string{}
	for _, section := range []struct {
		place string
		keys  reflect.Type
	}{
		{"rccl", reflect.TypeFor[schemas.Config]()},
		{runPath, reflect.TypeFor[schemas.RunConfig]()},
		{runPath + ".timeouts", reflect.TypeFor[schemas.Timeouts]()},
		{validationPath, reflect.TypeFor[schemas.ValidationConfig]()},
		{"rccl.artifacts", reflect.TypeFor[schemas.ArtifactsConfig]()},
		{"rccl.checks", reflect.TypeFor[schemas.ChecksConfig]()},
		{"an entry of " + stagesPath, reflect.TypeFor[schemas.StageConfig]()},
	} {
		for f := range section.keys.Fields() {
			places[keyOf(f)] = cmp.Or(places[keyOf(f)], section.place)
		}
	}
	return places
})

// adviseOnSingleValue words the remedy for a list or a mapping where the key at path takes one value.
func adviseOnSingleValue(node *yaml.Node, path string) string {
	key := strings.TrimPrefix(path, parent(path)+".")
	switch {
	case node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle:
		return "put quotes around a value that starts with {"
	case node.Kind == yaml.MappingNode:
		return "write the value after the colon, and check the indentation of the next line"
	case strings.HasSuffix(parent(path), ".run") && slices.Contains([]schemas.Dimension{datatypeDimension, opDimension, rootDimension}, schemas.Dimension(key)):
		return fmt.Sprintf("to run each of them, move the list to `matrix: {kind: cartesian, dimensions: {%s: %s}}`", key, shownList(node))
	case strings.HasSuffix(parent(path), ".env") && strings.Contains(path, ".matrix."):
		return fmt.Sprintf("to try each value, use a matrix of kind cartesian with the dimension `env.%s`", key)
	case key == "start_size" || key == "end_size":
		return "list them under `sizes` in place of start_size and end_size"
	case key == "num_ranks" || key == "ranks_per_node" || key == "scope":
		return "to run with each of them, give each its own entry under `stages`"
	default:
		return "give one value, and put quotes around it if it starts with ["
	}
}

func shownList(list *yaml.Node) string {
	const mostShown = 12
	var values []string
	for _, element := range list.Content[:min(len(list.Content), mostShown)] {
		values = append(values, cmp.Or(element.Value, "..."))
	}
	return "[" + strings.Join(values, ", ") + "]"
}

// adviseOnMissingKey shows what to add for a section, since its name alone does not tell.
func adviseOnMissingKey(path string) string {
	switch path {
	case "rccl.artifacts":
		return "add `artifacts: {output_dir: runs}`, or give --output-dir to the run"
	case validationPath:
		return "add it, for example as `validation: {profile: smoke}`"
	default:
		return "add it"
	}
}

// exampleList shows a value as the list that its key takes.
func exampleList(node *yaml.Node) string {
	const longestShown = 80
	if node.Kind != yaml.ScalarNode || node.Value == "" || len(node.Value) > longestShown {
		return "[a, b]"
	}
	return "[" + node.Value + "]"
}

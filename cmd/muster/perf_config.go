package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/schemas"
)

// perfConfigName stands for the file in the messages of config.Load.
const perfConfigName = "the flags"

// load returns the config that the flags stand for, as text and loaded.
func (f *perfFlags) load(cmd *cobra.Command, sources config.Sources) (text string, setup *config.Setup, err error) {
	// The ranks follow from the count of nodes, which only loading tells.
	sources.ConfigText = "rccl: {run: {num_ranks: 1, ranks_per_node: 1, collectives: [all_reduce], sizes: [1M]}, validation: {profile: none}, artifacts: {output_dir: .}}"
	if setup, err = load(cmd, sources, perfConfigName); err != nil {
		return "", nil, inTermsOfFlags(err)
	}
	nodes := 1
	if setup.Cluster != nil {
		nodes = len(setup.Cluster.Nodes)
	}
	if f.envScriptLocal != "" { // so that the printed config may be saved anywhere
		if f.envScriptLocal, err = filepath.Abs(f.envScriptLocal); err != nil {
			return "", nil, err
		}
	}
	sources.ConfigText = f.configText(nodes)
	if setup, err = load(cmd, sources, perfConfigName); err != nil {
		return "", nil, inTermsOfFlags(err)
	}
	if setup.Exclusion != nil { // every node that is left runs, so none stands in for another
		setup.Exclusion.Spares = nil
	}
	return sources.ConfigText, setup, nil
}

// yamlText is a config being written, a key of the current section at a time.
type yamlText struct{ strings.Builder }

func (y *yamlText) section(name string) { fmt.Fprintf(y, "  %s:\n", name) }

func (y *yamlText) keyIf(applies bool, key, value string) {
	if applies {
		fmt.Fprintf(y, "    %s: %s\n", key, value)
	}
}

func (y *yamlText) key(key, value string) { y.keyIf(true, key, value) }

func yamlList(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

func (f *perfFlags) configText(nodes int) string {
	var y yamlText
	number, bytes := strconv.Itoa, func(s perfSize) string { return s.String() }
	y.WriteString("rccl:\n")
	y.section("run")
	y.key("backend", string(f.backend))
	y.keyIf(f.envScript != "", "env_script", strconv.Quote(f.envScript))
	y.keyIf(f.envScriptLocal != "", "env_script_local", strconv.Quote(f.envScriptLocal))
	y.key("num_ranks", number(f.gpus*nodes))
	y.key("ranks_per_node", number(f.gpus))
	y.key("collectives", yamlList([]string{string(f.collective)}))
	y.keyIf(f.datatype != perfAll, "datatype", f.datatype)
	y.keyIf(f.op != perfAll && f.collective.Reduces(), "op", f.op)
	y.keyIf(f.root != perfAll && f.collective.Rooted(), "root", f.root)
	y.keyIf(f.minBytes == 0, "empty_message", "true")
	y.keyIf(f.minBytes == 0, "start_size", bytes(f.stepBytes))
	y.keyIf(f.minBytes != 0, "start_size", bytes(f.minBytes))
	y.key("end_size", bytes(f.maxBytes))
	y.keyIf(f.stepFactor > 1, "step_factor", number(f.stepFactor))
	y.keyIf(f.stepFactor <= 1, "step_bytes", bytes(f.stepBytes))
	y.key("warmups", number(f.warmups))
	y.key("iterations", number(f.iterations))
	y.keyIf(f.cycles != 0, "cycles", number(f.cycles))
	y.keyIf(f.cycles == 0, "duration", "1000h")
	y.keyIf(f.checks == 0, "skip_data_check", "true")
	y.keyIf(f.checks > 1, "extra_checks", number(f.checks-1))
	y.keyIf(f.average != 1, "average", schemas.AverageMean.Choices()[f.average])
	y.keyIf(f.graphLaunches != 0, "graph_launches", number(f.graphLaunches))
	y.keyIf(f.register != 0, "register", schemas.RegisterNone.Choices()[f.register])
	y.keyIf(f.timeoutSeconds != 0, "timeouts", fmt.Sprintf("{progress: %ds}", f.timeoutSeconds))
	if dimensions := f.dimensions(nodes); dimensions != "" {
		y.section("matrix")
		y.key("kind", string(schemas.Cartesian))
		y.WriteString("    dimensions:\n" + dimensions)
	}
	y.section("validation")
	y.key("profile", string(schemas.ProfileSmoke))
	if len(f.ignoredChecks) > 0 {
		var quoted []string
		for _, name := range f.ignoredChecks {
			quoted = append(quoted, strconv.Quote(name))
		}
		y.section("checks")
		y.key("ignore", yamlList(quoted))
	}
	y.section("artifacts")
	y.key("output_dir", strconv.Quote(f.outputDir))
	return y.String()
}

// dimensions spells out each "all". A matrix goes through them in the order of rccl-tests.
func (f *perfFlags) dimensions(nodes int) (lines string) {
	add := func(name string, values ...string) { lines += fmt.Sprintf("      %s: %s\n", name, yamlList(values)) }
	if f.datatype == perfAll {
		add("datatype", schemas.Float.Choices()...)
	}
	if f.op == perfAll && f.collective.Reduces() {
		add("op", string(schemas.Sum), string(schemas.Prod), string(schemas.Max), string(schemas.Min), string(schemas.Avg))
	}
	if f.root == perfAll && f.collective.Rooted() {
		const mostRanks = 1 << 16 // more are refused on loading
		roots := []string{"0"}
		for root := 1; root < min(f.gpus*nodes, mostRanks); root++ {
			roots = append(roots, strconv.Itoa(root))
		}
		add("root", roots...)
	}
	return lines
}

// flagOfKey gives the flag that each key comes from.
var flagOfKey = map[string]string{
	"num_ranks": "-g", "ranks_per_node": "-g", "start_size": "-b", "end_size": "-e", "step_factor": "-f", "step_bytes": "-i",
	"warmups": "-w", "iterations": "-n", "cycles": "-N", "root": "-r", "graph_launches": "-G", "register": "-R", "progress": "-T",
	"env_script": "--env-script", "env_script_local": "--env-script-local", "ignore": "--ignore-check", "output_dir": "--output-dir",
	"matrix": "all",
}

var (
	perfConfigProblem = regexp.MustCompile(`(?m)^` + perfConfigName + `(?::\d+)?: rccl(?:\.\w+)*\.(\w+)(?:\[\d+\])?: (.*)$`)
	keyInMessage      = regexp.MustCompile("`?\\b[a-z]+(_[a-z]+)+\\b`?")
)

// inTermsOfFlags words the mistakes in a config that the user has never seen.
func inTermsOfFlags(err error) error {
	asFlag := func(key string) string {
		if flag, ok := flagOfKey[strings.Trim(key, "`")]; ok {
			return flag
		}
		return key
	}
	text := perfConfigProblem.ReplaceAllStringFunc(err.Error(), func(line string) string {
		parts := perfConfigProblem.FindStringSubmatch(line)
		return asFlag(parts[1]) + ": " + keyInMessage.ReplaceAllStringFunc(strings.ReplaceAll(parts[2], "`duration`", "-N 0"), asFlag)
	})
	// Two keys may come from one flag.
	return errors.New(strings.Join(slices.Compact(strings.Split(text, "\n")), "\n"))
}

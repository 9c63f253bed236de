package perf

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"muster/config"
)

// The runner and the nodes speak of the config that the flags stand for, which the user has never seen.

// flagOfKey gives the flag or the variable that a key of the config comes from.
var flagOfKey = map[string]string{
	"num_ranks": "-g", "ranks_per_node": "-g", "start_size": "-b", "end_size": "-e", "step_factor": "-f", "step_bytes": "-i",
	"warmups": "-w", "iterations": "-n", "cycles": "-N", "root": "-r", "graph_launches": "-G", "register": "-R", "extra_checks": "-c",
	"progress": "-T", "connect": "--connect-timeout", "init": "--init-timeout", "heartbeat": "--heartbeat-timeout",
	"env_script": "--env-script", "env_script_local": "--env-script-local", "ignore": "--ignore-check", "output_dir": "--output-dir",
	"allow_shared_nodes": "--allow-shared-nodes", "split": splitVariable, "matrix": "all",
}

// phrases are the pieces of advice that need more than a flag in the place of a key.
var phrases = strings.NewReplacer(
	"set allow_shared_nodes or give --allow-shared-nodes", "give --allow-shared-nodes",
	"set artifacts.output_dir or --output-dir", "set --output-dir",
	"list firewall under checks.ignore", "give --ignore-check firewall",
	"set `backend: host`", "give --backend host",
	"unset it, and use rccl.run.split", "take it out of the env script, and give it with --env",
	"LD_LIBRARY_PATH in the env script", "LD_LIBRARY_PATH with --env or in the env script",
	"the config ignores", "--ignore-check names",
	"ignored by the config", "ignored through --ignore-check",
	"the config asks for none in checks.transport", "no particular network is asked for",
	"checks.transport asks for no particular network", "no particular network is asked for",
	"checks.transport is not set", "no particular network is asked for",
	"divides num_ranks evenly", "divides the ranks evenly",
	"`duration`", "-N 0",
)

// keyInText finds what may be a key: a word with an underscore or a dot, but no part of a path or of a setting.
var keyInText = regexp.MustCompile("`?[\\w./=-]*[a-z][._][a-z][\\w./=-]*`?")

// InTermsOfFlags puts flags in the place of the keys in a message.
func InTermsOfFlags(message string) string {
	return keyInText.ReplaceAllStringFunc(phrases.Replace(message), func(word string) string {
		trimmed := strings.TrimRight(word, ".")
		path := strings.Trim(trimmed, "`")
		// Without its quotes, this is the name of a check.
		if path == "env_script" && path == trimmed {
			return word
		}
		key := strings.TrimPrefix(path, "rccl.")
		for _, section := range []string{"run.", "timeouts.", "checks.", "artifacts."} {
			key = strings.TrimPrefix(key, section)
		}
		return cmp.Or(flagOfKey[key], trimmed) + word[len(trimmed):]
	})
}

// Rewording returns a writer that puts whole messages in terms of flags.
func Rewording(w io.Writer) io.Writer { return rewording{w} }

type rewording struct{ w io.Writer }

func (r rewording) Write(message []byte) (int, error) {
	if _, err := io.WriteString(r.w, InTermsOfFlags(string(message))); err != nil {
		return 0, err
	}
	return len(message), nil
}

// inTermsOfFlags words the mistakes in the config. Those of a cluster file stay as they are.
func inTermsOfFlags(err error) error {
	mistakes, ok := errors.AsType[config.Mistakes](err)
	if !ok {
		return err
	}
	reworded := slices.Clone(mistakes)
	for i, mistake := range mistakes {
		if mistake.File != configName {
			continue
		}
		flag := flagOfKey[mistake.Key()]
		if strings.Contains(mistake.Path, "env.") {
			flag = "--env"
		}
		message := strings.ReplaceAll(mistake.Message, " env_script ", " --env-script ")
		reworded[i] = config.Mistake{File: cmp.Or(flag, configName), Message: InTermsOfFlags(message)}
	}
	return slices.Compact(reworded) // Two keys may come from one flag.
}

package ccl

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"muster/runner/internal/node/dl"
	"muster/schemas"
)

// setting is a variable's value as the library sees it: the environment overrides the files.
func setting(name schemas.Variable, conf schemas.Env) string {
	if value, set := os.LookupEnv(string(name)); set {
		return value
	}
	return conf[name]
}

// mayForbidAllReduce judges a value of NCCL_ALGO. Only a plain list with Ring or Tree in it is
// sure to leave an algorithm for any all_reduce; exclusions and rules for single collectives may not.
func mayForbidAllReduce(algorithms string) bool {
	if algorithms == "" {
		return false
	}
	listed := strings.Split(strings.ToLower(algorithms), ",")
	return strings.ContainsAny(algorithms, "^:;") || !slices.Contains(listed, "ring") && !slices.Contains(listed, "tree")
}

// readConf returns the settings that the library takes from files, unseen in the
// environment. RCCL reads only its own files, and NCCL only its own.
func (v vendor) readConf(etc string) schemas.Env {
	home, _ := os.UserHomeDir()
	name := string(v.backend) + ".conf"
	files := []string{cmp.Or(os.Getenv("NCCL_CONF_FILE"), filepath.Join(home, "."+name)), filepath.Join(etc, name)}
	settings := schemas.Env{}
	for _, file := range files {
		text, _ := os.ReadFile(file) // most nodes have none
		for line := range strings.Lines(string(text)) {
			variable, value, ok := strings.Cut(strings.TrimSpace(line), "=")
			// As in the library, the first value of a variable holds.
			_, seen := settings[schemas.Variable(variable)]
			if ok && !seen && !strings.HasPrefix(variable, "#") {
				settings[schemas.Variable(variable)] = value
			}
		}
	}
	return settings
}

// findNetPlugin looks where the library will. The library loads its plugin only
// with the first communicator, which is too late to compare nodes.
func (v vendor) findNetPlugin(library *schemas.Library, conf schemas.Env) *schemas.Library {
	wanted, _, _ := strings.Cut(setting("NCCL_NET_PLUGIN", conf), ",")
	if strings.EqualFold(wanted, "none") {
		return nil
	}
	var names []string
	if wanted != "" {
		names = []string{wanted}
		wanted = "-" + wanted
	}
	for _, stem := range v.pluginStems {
		names = append(names, stem+wanted+".so")
	}
	directories := append(dl.LibraryPath(), filepath.Dir(library.Path))
	for _, preload := range dl.Preloads() {
		directories = append(directories, filepath.Dir(preload))
	}
	for _, name := range names {
		if file := dl.Locate(name, directories); file != "" {
			return dl.Describe(file)
		}
	}
	return nil
}

// loadedNetPlugin returns the net plugin that is in the process, or nil if there is none.
func (l *library) loadedNetPlugin() (*schemas.Library, error) {
	const oldest, newest = 4, 20
	var tables []string
	for version := newest; version >= oldest; version-- {
		tables = append(tables, fmt.Sprint("ncclNetPlugin_v", version))
	}
	loaded, err := dl.Loaded()
	for _, candidate := range loaded {
		table := candidate.Optional(tables...)
		if table.Exists() && table.File() != l.file.Path() {
			return dl.Describe(table.File()), nil
		}
	}
	return nil, err
}

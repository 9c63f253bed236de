package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

// forbidden lists what the packages of a folder must not depend on, directly or through others.
// Go itself refuses cycles, so a new package needs no entry.
var forbidden = map[string][]string{
	"schemas":                 {"config", "artifacts", "runner", "ssh"},
	"config":                  {"artifacts", "runner", "ssh"},
	"ssh":                     {"artifacts", "runner", "config"},
	"artifacts":               {"runner/internal", "ssh"},
	"runner/verdict":          {"artifacts", "config", "runner/internal"},
	"runner/regression":       {"artifacts", "config", "runner/internal/stage", "runner/internal/node"},
	"runner/internal/node":    {"artifacts", "config", "ssh", "runner/internal/launch", "runner/internal/fleet", "runner/internal/check"},
	"runner/internal/launch":  {"runner/internal/fleet", "runner/internal/check"},
	"runner/internal/fleet":   {"config", "artifacts", "runner/internal/check", "runner/internal/stage", "runner/internal/node/workload"},
	"runner/internal/wire":    {"runner/internal/stage", "runner/internal/node/workload", "runner/internal/node/backend", "runner/internal/node/probe"},
	"runner/internal/cluster": {"config", "artifacts"},
}

// onlyFor names the folders whose packages alone may import another package.
var onlyFor = map[string][]string{
	"C":                            nil,
	"github.com/melbahja/goph":     {"ssh"},
	"github.com/ebitengine/purego": {"runner/internal/node"},
}

// withoutIO lists the packages that judge and plan. They read and write nothing.
var withoutIO = []string{
	"schemas", "schemas/words", "runner/verdict", "runner/regression", "runner/internal/check", "runner/internal/stats",
	"runner/internal/stage/collective/tally", "runner/internal/node/pattern",
	"cmd/muster/internal/convert", "runner/internal/stage/diagnose/search", "runner/internal/stage/transport/suite",
}

func inFolder(path, folder string) bool { return strings.HasPrefix(path+"/", "muster/"+folder+"/") }

func inAnyFolder(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return inFolder(path, folder) })
}

func TestImportsFlowOneWay(t *testing.T) {
	t.Parallel()
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, "muster/...").Output()
	testbed.Must(t, err)
	for line := range strings.Lines(string(listing)) {
		fields := strings.Split(line, ";")
		name := fields[0]
		pure := slices.Contains(withoutIO, strings.TrimPrefix(name, "muster/"))
		for imported := range strings.FieldsSeq(fields[1]) {
			if owners, restricted := onlyFor[imported]; restricted && !inAnyFolder(name, owners) {
				t.Errorf("%s imports %s, which only %q may", name, imported, owners)
			}
			if pure && slices.Contains([]string{"os", "os/exec", "net", "io"}, imported) {
				t.Errorf("%s imports %s, but must do no I/O", name, imported)
			}
		}
		for folder, others := range forbidden {
			for dependency := range strings.FieldsSeq(fields[2]) {
				if inFolder(name, folder) && inAnyFolder(dependency, others) {
					t.Errorf("%s depends on %s", name, dependency)
				}
			}
		}
	}
}

package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

// layers lists the packages from the bottom up. Each may import only those in layers before its own.
var layers = []string{
	"schemas env_scripts config/examples runner/internal/self runner/internal/slurm cmd/muster/internal/testbed",
	"schemas/words",
	"config ssh artifacts artifacts/report/internal/document runner/verdict runner/regression",
	"artifacts/report artifacts/importer runner/internal/number runner/internal/progress runner/internal/probe runner/internal/search",
	"runner/internal/pattern runner/internal/transport",
	"runner/internal/backend",
	"runner/internal/bench runner/internal/backend/ccl runner/internal/backend/host runner/internal/backend/netplugin",
	"runner/internal/wire runner/internal/plan runner/internal/tally runner/internal/stress",
	"runner/internal/builds runner/internal/launch runner/internal/health",
	"runner/internal/fleet",
	"runner runner/worker",
	"cmd/muster",
}

// onlyFor names the packages that alone may import another.
var onlyFor = map[string]string{
	"C":                            "",
	"github.com/melbahja/goph":     "ssh",
	"github.com/ebitengine/purego": "runner/internal/backend/ccl runner/internal/backend/netplugin",

	"muster/runner/internal/backend/ccl":       "runner/worker",
	"muster/runner/internal/backend/host":      "runner/worker",
	"muster/runner/internal/stress":            "runner/worker",
	"muster/runner/internal/backend/netplugin": "runner/internal/stress",
}

var withoutIO = []string{
	"schemas", "schemas/words", "runner/verdict", "runner/regression", "runner/internal/plan", "runner/internal/health",
	"runner/internal/tally", "runner/internal/pattern", "runner/internal/search", "runner/internal/transport",
}

func TestImportsFlowOneWay(t *testing.T) {
	t.Parallel()
	layerOf := func(path string) int {
		return slices.IndexFunc(layers, func(layer string) bool {
			return slices.Contains(strings.Fields(layer), strings.TrimPrefix(path, "muster/"))
		})
	}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "muster/...").Output()
	testbed.Must(t, err)
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], "muster/")
		if layerOf(name) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, imported := range paths[1:] {
			owners, restricted := onlyFor[imported]
			if strings.HasPrefix(imported, "muster/") && layerOf(imported) >= layerOf(name) || restricted && !slices.Contains(strings.Fields(owners), name) ||
				slices.Contains(withoutIO, name) && slices.Contains([]string{"os", "os/exec", "net", "io"}, imported) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

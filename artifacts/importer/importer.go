// Package importer turns the results of nccl-tests, rccl-tests and CVS into a run.
// It opens no file itself. What a file does not show never passes, and is not made up.
package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"muster/config"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// A File is another tool's output.
type File struct {
	Name    string
	Content []byte
}

// Import is [ImportSources] for files that are in memory.
func Import(files []File, collectives []schemas.CollectiveName) (*schemas.Run, error) {
	var sources []Source
	for _, file := range files {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file.Content)), nil }
		sources = append(sources, Source{Name: file.Name, Open: open})
	}
	return ImportSources(sources, collectives)
}

// ImportSources reads the sources into one run, complete but for its id, tool and times.
// collectives stands in where a test does not name its own: one for all such
// tests, or one for each in order. An error means that the input cannot be used.
func ImportSources(sources []Source, collectives []schemas.CollectiveName) (*schemas.Run, error) {
	return importWithin(usualLimits, sources, collectives)
}

func importWithin(bounds limits, sources []Source, collectives []schemas.CollectiveName) (*schemas.Run, error) {
	run := &schemas.Run{
		SchemaVersion: schemas.RunSchemaVersion, Suite: "muster", Command: "import",
		Preflight: []schemas.Check{}, Imported: &schemas.Import{},
	}
	var tests []*test
	var mistakes []error
	sum := &totals{limits: bounds}
	nameOfText := map[string]string{}
	for _, source := range sources {
		in := &input{record: schemas.ImportedFile{Path: source.Name}, totals: sum}
		own, err := in.read(source)
		if first, twice := nameOfText[in.textSum]; twice && err == nil {
			err = fmt.Errorf("has the same content as %s, and would count twice; give only one", first)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", source.Name, err))
		} else {
			nameOfText[in.textSum] = source.Name
		}
		if sum.check() != nil {
			return nil, errors.Join(mistakes...)
		}
		tests, run.Imported.Files = append(tests, own...), append(run.Imported.Files, in.record)
	}
	if err := errors.Join(append(mistakes, nameTests(tests, collectives))...); err != nil {
		return nil, err
	}

	sum.releaseGarbage()
	run.Cases = make([]schemas.Case, 0, sum.tests)
	var strayFailures []string
	var used []*test
	noted := map[string]bool{}
	for _, t := range tests {
		cases, failures, err := t.cases()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.place(), err)
		}
		if len(cases) > 0 {
			used = append(used, t)
		}
		run.Cases, strayFailures = append(run.Cases, cases...), append(strayFailures, failures...)
		for _, note := range t.notes {
			if note = t.source.File + ": " + note; !noted[note] {
				noted[note] = true
				run.Imported.Notes = append(run.Imported.Notes, note)
			}
		}
		t.sweeps = nil // The rows have taken their place in memory.
	}
	if len(run.Cases) == 0 {
		return nil, errors.New(strings.Join(slices.Concat(run.Imported.Notes, strayFailures, []string{"that leaves nothing to import"}), "\n"))
	}
	describe(run, used)
	sum.releaseGarbage()
	run.Config = config.AdoptCases(run.Cases, run.Topology)
	run.Config.Run.Backend = run.Backend
	run.Error = strings.Join(strayFailures, "\n")
	verdict.Finish(run, false)
	return run, nil
}

// nameTests gives the user's collectives to the tests that name none.
func nameTests(tests []*test, collectives []schemas.CollectiveName) error {
	unnamed := slices.DeleteFunc(slices.Clone(tests), func(t *test) bool { return t.stray || t.program != "" })
	switch {
	case len(collectives) == 0:
		// A test that died at once needs no name to fail the run, if there are others.
		i := slices.IndexFunc(unnamed, func(t *test) bool { return len(t.sweeps) > 0 || len(unnamed) == len(tests) })
		if i >= 0 {
			return fmt.Errorf("%s: the test does not name its collective; give --collective, such as --collective all_reduce", unnamed[i].place())
		}
	case len(unnamed) == 0:
		for _, name := range collectives {
			if len(tests) > 0 && !slices.ContainsFunc(tests, func(t *test) bool { return t.collective() == name.Collective() }) {
				return fmt.Errorf("--collective is %s, but every test names its own and none is that; leave the flag out", name)
			}
		}
	case len(collectives) > 1 && len(collectives) != len(unnamed):
		return fmt.Errorf("--collective has %d names for %s without one; give one for all, or one for each", len(collectives), words.Count(len(unnamed), "test"))
	default:
		for i, t := range unnamed {
			t.program = string(collectives[i%len(collectives)])
			t.notef("names no collective; %s is from --collective", t.program)
		}
	}
	return nil
}

// describe fills in what the tests say of the cluster. The run as a whole has only what they agree on.
func describe(run *schemas.Run, tests []*test) {
	differ := func(what string) {
		run.Imported.Notes = appendNew(run.Imported.Notes, "the tests differ in "+what)
	}
	cluster := &run.Cluster
	cluster.SelectedNodes, cluster.Nodes = []string{}, []schemas.Inventory{}
	listed := map[string]bool{}
	var backends []schemas.Backend
	var topologies []schemas.Topology
	for _, t := range tests {
		for _, node := range t.nodes {
			if !listed[node.name] {
				listed[node.name] = true
				inventory := schemas.Inventory{Name: node.name, Host: cmp.Or(node.host, node.name), GPUs: node.gpus}
				inventory.Library = t.library
				cluster.Nodes, cluster.SelectedNodes = append(cluster.Nodes, inventory), append(cluster.SelectedNodes, node.name)
			}
		}
		cluster.AllowSharedNodes = cluster.AllowSharedNodes || t.sharedNodes
		backends, topologies = appendNew(backends, t.backend), appendNew(topologies, t.topology)

		switch common := &run.Environment; {
		case t.environment.CapturedVars == nil:
		case common.CapturedVars == nil:
			*common = t.environment
			common.CapturedVars = maps.Clone(common.CapturedVars)
		case !maps.Equal(common.CapturedVars, t.environment.CapturedVars) || common.EnvScript != t.environment.EnvScript:
			differ("their environments; the run has the variables that they share")
			common.EnvScript = ""
			maps.DeleteFunc(common.CapturedVars, func(name schemas.Variable, value string) bool { return t.environment.CapturedVars[name] != value })
		}
	}
	cluster.LaunchHosts = make([]string, len(cluster.Nodes))
	for i, node := range cluster.Nodes {
		cluster.LaunchHosts[i] = node.Host
	}

	switch {
	case slices.Contains(backends, schemas.Host): // a warning that must not be lost
		run.Backend = schemas.Host
	case len(backends) == 1:
		run.Backend = backends[0]
	case len(backends) > 1:
		differ("their backends")
	}
	if len(topologies) == 1 {
		run.Topology = topologies[0]
	} else if len(topologies) > 1 {
		differ("their counts of ranks or nodes; the run has no topology, and each row its own")
	}
}

// appendNew adds a value, unless it is zero or in the list.
func appendNew[T comparable](list []T, value T) []T {
	if value == *new(T) || slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

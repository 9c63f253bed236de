package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"muster/cmd/muster/internal/testbed"
	"muster/runner"
)

func example(t *testing.T, name string) string {
	path, err := filepath.Abs("../../config/examples/" + name)
	testbed.Must(t, err)
	return path
}

func TestTheLocalExample(t *testing.T) {
	b := parallelBed(t)
	o := b.prepareRun("run", example(t, "local.yaml")).start().finish()
	o.allCorrect(10)
	o.says("MARGIN", "PASSED", "Host backend").expect(!strings.ContainsAny(o.stdout+o.stderr, "\r\x1b"), "piped output is not plain")

	o = b.prepareRun("run", example(t, "local.yaml"), "--output", "silent").start().finish().exits(0)
	o.expect(o.stdout+o.stderr == "", "a silent run printed")
	entries, _ := os.ReadDir(o.runDir)
	o.expect(len(entries) == 1, "the run's directory holds %v", entries)

	b.prepareRun("run", example(t, "local.yaml")).onTerminal("", "").exits(0).says("% |", "MARGIN", "PASSED")
}

func TestInit(t *testing.T) {
	b := parallelBed(t)
	for _, kind := range siteKinds {
		b.muster("init", kind, kind).exits(0)
		b.muster("validate", kind+"/config.yaml", "--cluster", kind+"/cluster.yaml").exits(0).says("is valid")
	}
	b.prepareRun("run", "host/config.yaml").start().finish().exits(0)

	b.write("mine/cluster.yaml", "precious")
	o := b.muster("init", "cx7", "mine").exits(2).says("never overwrites")
	entries, _ := os.ReadDir(b.path("mine"))
	o.expect(len(entries) == 1 && testbed.Read(t, b.path("mine/cluster.yaml")) == "precious", "the directory holds %v", entries)
}

func TestInitWritesAWholeAcceptance(t *testing.T) {
	b := parallelBed(t)
	for _, plan := range plans {
		b.muster("init", "cx7", plan, "--plan", plan).exits(0)
		o := b.muster("plan", plan+"/config.yaml", "--cluster", plan+"/cluster.yaml").exits(0).says("audit", "each-node", "soak")
		text := testbed.Read(t, b.path(plan+"/config.yaml"))
		o.expect(strings.Contains(text, "env_script_local: cx7.sh"), "the config does not name its script:\n%s", text)
	}
	b.muster("init", "host", "--plan", "h100").exits(2).says("name your NIC")
	b.muster("init", "cx7", "--plan", "a100").exits(2).says("--plan takes one of mi300x")
}

func TestPlan(t *testing.T) {
	b := parallelBed(t)
	b.muster("plan", example(t, "gpu.yaml")).exits(0).says("16 ranks on 2 nodes", "16 GiB", "c8_alltoallv", ">= 304.00 GB/s")
	o := b.muster("plan", example(t, "gpu.yaml"), "--json", "--hosts", "gpu[08-11]").exits(0)
	var plan runner.Plan
	testbed.Must(t, json.Unmarshal([]byte(o.stdout), &plan))
	o.expect(asJSON(plan.Nodes) == `["gpu08","gpu09"]` && plan.Cases[0].CaseID == "c0_all_reduce" && len(plan.Cases[0].Sizes) == 25, "got %+v", plan)
}

func TestBadInputStartsNothing(t *testing.T) {
	b := parallelBed(t)
	config := b.config(spec{run: "ranks_per_nod: 2, iterations: 2.5, \"\\e[2J\": 1"})
	o := b.muster("run", config).exits(2).says("config.yaml:2: rccl.run.ranks_per_nod: unknown key; did you mean `ranks_per_node`?", "rccl.run.iterations", `\x1b[2J`)
	_, err := os.Stat(b.path("runs"))
	o.expect(err != nil && !strings.Contains(o.stderr, "\x1b"), "a run was started, or an escape was printed")

	config = b.config(spec{perNode: 1})
	for _, args := range [][]string{
		{"run"}, {"run", config}, {"run", "missing.yaml"}, {"rnu"}, {"schema", "x"}, {"init", "x"},
		{"run", config, "--hosts", "a,b", "--output", "loud"}, {"validate", config, "--hosts", ""}, {"validate", config, "--hosts", "a"},
		{"validate", config, "--hosts", "a,b", "--cluster", example(t, "cluster.yaml")},
	} {
		o := b.muster(args...)
		o.expect(o.code == 2 && o.stderr != "", "%q is not refused", args)
	}
}

func TestSchemaAndVersion(t *testing.T) {
	b := parallelBed(t)
	for _, name := range []string{"config", "cluster", "run"} {
		o := b.muster("schema", name).exits(0)
		o.expect(o.stdout == testbed.Read(t, "../../schemas/"+name+".schema.json"), "it is not the committed schema")
	}
	b.muster("version").exits(0).says("muster " + version)
}

// yamlAsJSON converts a document, with its keys as text.
func yamlAsJSON(t *testing.T, text string) []byte {
	var root yaml.Node
	testbed.Must(t, yaml.Unmarshal([]byte(text), &root))
	var quoteKeys func(*yaml.Node)
	quoteKeys = func(node *yaml.Node) {
		for i, child := range node.Content {
			if node.Kind == yaml.MappingNode && i%2 == 0 {
				child.Tag = "!!str"
			}
			quoteKeys(child)
		}
	}
	quoteKeys(&root)
	var value any
	testbed.Must(t, root.Decode(&value))
	return []byte(asJSON(value))
}

func TestEveryShownConfigLoadsAndFitsItsSchema(t *testing.T) {
	b := parallelBed(t)
	files, _ := filepath.Glob(example(t, "*.yaml"))
	for _, page := range manualPages() {
		for i, block := range regexp.MustCompile("(?s)```yaml\n((?:rccl|cluster):.*?)```").FindAllStringSubmatch(testbed.Read(t, page), -1) {
			files = append(files, b.write(filepath.Base(page)+string(rune('a'+i)), block[1]))
		}
	}
	for _, file := range files {
		text, kind := testbed.Read(t, file), "config"
		if regexp.MustCompile(`(?m)^cluster:`).MatchString(text) {
			kind = "cluster"
			b.muster("validate", example(t, "local.yaml"), "--cluster", file).exits(0)
		} else {
			b.muster("validate", file).exits(0)
		}
		if err := conforms(kind, yamlAsJSON(t, text)); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}

	good := testbed.Read(t, example(t, "local.yaml"))
	for old, change := range map[string]struct {
		text  string
		valid bool
	}{
		"num_ranks: 2": {"num_ranks: '2'\n    _note: [x]", true}, "backend: host": {"backend: HOST", true},
		"step_factor: 4": {"step_factor: 0", false}, "end_size": {"end_sise", false}, "profile: thresholds": {"profile: lax", false},
	} {
		if err := conforms("config", yamlAsJSON(t, strings.Replace(good, old, change.text, 1))); (err == nil) != change.valid {
			t.Errorf("the schema's verdict on %q is %v", change.text, err)
		}
	}
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-playground/validator/v10"
	"gopkg.in/yaml.v3"

	"muster/schemas"
	"muster/schemas/words"
)

// Paths that several rules refer to.
const (
	runPath          = "rccl.run"
	numRanksPath     = runPath + ".num_ranks"
	ranksPerNodePath = runPath + ".ranks_per_node"
	matrixPath       = "rccl.matrix"
	validationPath   = "rccl.validation"
)

var bounds = sync.OnceValue(func() *validator.Validate {
	v := validator.New(validator.WithRequiredStructEnabled())
	v.RegisterTagNameFunc(keyOf)
	return v
})

// checkBounds applies the `validate` tags of the struct that was read from root.
func (d *document) checkBounds(root string, value any) {
	failures, _ := errors.AsType[validator.ValidationErrors](bounds().Struct(value))
	for _, f := range failures {
		_, below, _ := strings.Cut(f.Namespace(), ".")
		path := child(root, below)
		if !d.has(path) || !d.sound(path) {
			continue
		}
		relation := map[string]string{"min": "at least", "max": "at most", "lt": "less than"}[f.Tag()]
		bound := relation + " " + f.Param()
		switch {
		case d.shares[path]:
			d.failShare(path, f, relation)
		case f.Kind() == reflect.Slice:
			d.failf(path, "has %d entries; list %s", reflect.ValueOf(f.Value()).Len(), bound)
		case f.Kind() == reflect.String:
			d.failf(path, "must have a length of %s", bound)
		default:
			d.failf(path, "is %v, but must be %s", f.Value(), bound)
		}
	}
}

// failShare speaks in percentages, which shows the slip of writing 5 for 5%.
func (d *document) failShare(path string, f validator.FieldError, relation string) {
	share := reflect.Indirect(reflect.ValueOf(f.Value())).Float()
	bound, _ := strconv.ParseFloat(f.Param(), 64)
	advice := ""
	if share >= 1 && share < 100 {
		advice = fmt.Sprintf("; if you mean %v%%, write the %% sign", share)
	}
	d.failf(path, "is %.6g%%, but must be %s %.6g%%%s", 100*share, relation, 100*bound, advice)
}

// refuseOtherLayouts recognises a cluster file and CVS's other layouts, whose every key would
// otherwise be reported as unknown.
func refuseOtherLayouts(d *document) bool {
	rccl := lookup(d.root, "rccl")
	if lookup(rccl, "run") != nil || lookup(rccl, "stages") != nil {
		return false
	}
	const remedy = "`muster convert %s` prints it in muster's layout"
	if nodes := cmp.Or(lookup(d.root, "cluster"), lookup(d.root, "node_dict")); rccl == nil && nodes != nil {
		d.failAt(nodes.Line, "", "this is a cluster file; give it with --cluster, after the name of a config")
		return true
	}
	if host := lookup(d.root, "host"); rccl == nil && host != nil && host.Kind == yaml.MappingNode {
		d.failAt(host.Line, "host", "this is a platform config of CVS; "+remedy, d.file)
		return true
	}
	for _, key := range []string{"mpi_params", "rccl_test_params", "cvs_params", "regression", "rccl_collective"} {
		if value := lookup(rccl, key); value != nil {
			d.failAt(value.Line, "rccl."+key, "this is the layout of CVS's main branch; "+remedy, d.file)
			return true
		}
	}
	return false
}

// exclusive refuses a file that sets both of two keys under path.
func (d *document) exclusive(path, first, second string) {
	if d.has(child(path, first)) && d.has(child(path, second)) {
		d.failf(child(path, second), "cannot be combined with `%s`; remove one", first)
	}
}

func checkRun(d *document, setup *Setup) {
	run := &setup.Config.Run
	if d.sound(numRanksPath, ranksPerNodePath) && run.NumRanks%run.RanksPerNode != 0 {
		d.failf(numRanksPath, "%s cannot be divided into nodes of %d; use a multiple of ranks_per_node, such as %d",
			words.Count(run.NumRanks, "rank"), run.RanksPerNode, (run.NumRanks/run.RanksPerNode+1)*run.RanksPerNode)
	}
	d.exclusive(runPath, "cycles", "duration")
	if run.Duration > 0 {
		run.Cycles = 0
	}

	d.exclusive(runPath, "env_script", "env_script_local")
	setup.LocalScript = d.readNamedFile(runPath+".env_script_local", &run.EnvScriptLocal)
	checkTLS(d, setup)
}

func (d *document) checkRoot(path string, root, ranks int) {
	if d.sound(path) && ranks > 0 && (root < 0 || root >= ranks) {
		d.failf(path, "there is no rank %d; use 0 to %d", root, ranks-1)
	}
}

// readNamedFile returns the text of the local file that the value at path names, if any.
func (d *document) readNamedFile(path string, file *schemas.Path) string {
	if *file == "" {
		return ""
	}
	d.localize(path, file, d.dir())
	text, err := readText(string(*file))
	if err != nil {
		d.failf(path, "cannot read %s: %v", *file, err)
	}
	return text
}

func checkTLS(d *document, setup *Setup) {
	const path = runPath + ".tls"
	tls := &setup.Config.Run.TLS
	if tls.Generate {
		d.exclusive(path, "key_file", "generate")
	}
	if *tls != (schemas.TLS{}) && setup.Config.Run.Backend == schemas.Host {
		d.failf(path, "the host backend cannot encrypt; remove this, or use rccl or nccl")
	}
	setup.TLSKey = strings.TrimSpace(d.readNamedFile(path+".key_file", &tls.KeyFile))
	if tls.KeyFile != "" && d.sound(path+".key_file") {
		if err := schemas.CheckTLSKey(setup.TLSKey); err != nil {
			d.failf(path+".key_file", "%v", err)
		}
	}
}

func checkSettings(d *document, setup *Setup) {
	checks := setup.Config.Checks
	for i, name := range checks.Ignore {
		if name != "" && slices.Contains(checks.Require, name) {
			d.failf(item("rccl.checks.ignore", i), "%s is also listed under `require`; remove one", name)
		}
	}
	for i, name := range checks.MustAgree {
		path := item("rccl.checks.must_agree", i)
		if name.Secret() {
			d.failf(path, "%s looks like a secret, whose value never leaves its node; remove it", name)
		}
	}
	for i, pattern := range checks.IgnoreKernelLog {
		path := item("rccl.checks.ignore_kernel_log", i)
		switch compiled, err := regexp.Compile(pattern); {
		case !d.sound(path):
		case err != nil:
			d.failf(path, "%v; write a regular expression in RE2 syntax", err)
		case compiled.MatchString(""):
			d.failf(path, "matches every line; to ignore the whole log, list kernel_log under `ignore`")
		}
	}

	d.localize("rccl.artifacts.output_dir", &setup.Config.Artifacts.OutputDir, ".")
}

func checkNodeCount(d *document, setup *Setup, sources Sources, clusterDoc *document) {
	if !d.sound(numRanksPath, ranksPerNodePath) {
		return
	}
	run := setup.Config.Run
	needed := run.NumRanks / run.RanksPerNode
	switch {
	case clusterDoc == nil && sources.Local && needed > 1:
		d.failf(numRanksPath, "%d ranks at %d per node need %d nodes, but without a cluster there is only this machine; give --cluster or --hosts",
			run.NumRanks, run.RanksPerNode, needed)
	case setup.Cluster != nil && len(setup.Cluster.Nodes) < needed:
		d.failf(numRanksPath, "%d ranks at %d per node need %d nodes, but %s has %d; add nodes or lower num_ranks",
			run.NumRanks, run.RanksPerNode, needed, clusterDoc.file, len(setup.Cluster.Nodes))
	}
}

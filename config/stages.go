package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

const stagesPath = "rccl.stages"

// A stage's name is part of case ids and of file names.
var stageName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// loadStages checks each stage that the command will run, and returns the documents of the files that they name.
//
// A stage is checked as the config without stages that it amounts to. So every
// rule for such a config holds for a stage too, and is written only once.
func (l loader) loadStages(d *document, setup *Setup) (others []*document) {
	entries := setup.Config.Stages
	checkStageNames(d, entries)
	var chosen []int
	for i := range entries {
		checkEntry(d, item(stagesPath, i), &entries[i])
		if l.sources.Kind == "" || l.sources.Kind == entries[i].Kind {
			chosen = append(chosen, i)
		}
	}
	if len(chosen) == 0 && l.sources.Kind != "" {
		chosen = []int{len(entries)}
		entries = append(entries, implicitEntry(l.sources.Kind))
		if check := kinds[l.sources.Kind].check; check != nil {
			check(d, item(stagesPath, chosen[0]), &entries[chosen[0]])
		}
	}
	checkSettings(d, setup)

	var widest *Setup
	setup.stages = []Stage{}
	for _, i := range chosen {
		path := item(stagesPath, i)
		if d.broken[path] || !d.sound(path+".kind", path+".scope") {
			continue
		}
		own := &Setup{Launch: setup.Launch}
		if setup.Cluster != nil {
			own.Cluster = new(*setup.Cluster) // --exclude takes nodes out of it
		}
		merged := mergeStage(d, i, entries[i].Kind)
		own.Config = l.decode(merged, append(kinds[entries[i].Kind].waived(), numRanksPath))
		others = append(others, l.check(merged, own, entries[i])...)
		d.adoptProblems(merged, path, entries[i].Name)

		setup.stages = append(setup.stages, own.asStage(entries[i]))
		setup.Cases = append(setup.Cases, own.Cases...)
		if len(merged.problems) == 0 && (widest == nil || nodesOf(own) > nodesOf(widest)) {
			widest = own
		}
	}
	if widest != nil {
		setup.takeRunOf(widest)
	}
	return others
}

func nodesOf(setup *Setup) int { return setup.Config.Run.NumRanks / setup.Config.Run.RanksPerNode }

// takeRunOf gives the whole run the nodes and the topology of its widest stage.
func (s *Setup) takeRunOf(widest *Setup) {
	s.Cluster = widest.Cluster
	s.Exclusion = widest.Exclusion
	run := &s.Config.Run
	run.NumRanks = widest.Config.Run.NumRanks
	run.RanksPerNode = widest.Config.Run.RanksPerNode
	if run.Collectives == nil {
		run.Collectives = []schemas.CollectiveName{}
	}
	s.Config.Validation.Profile = cmp.Or(s.Config.Validation.Profile, schemas.ProfileSmoke)
}

func checkStageNames(d *document, entries []schemas.StageConfig) {
	first := map[string]string{}
	for i, entry := range entries {
		path := item(stagesPath, i) + ".name"
		// Some file systems take two spellings for one name.
		folded := strings.ToLower(entry.Name)
		switch {
		case !d.sound(path):
		case !stageName.MatchString(entry.Name):
			d.failf(path, "%q cannot name a stage; use letters, digits, `-`, `_` and `.`, such as each-node", entry.Name)
		case first[folded] != "":
			d.failf(path, "the stage on line %d has this name too; give each its own", d.lines[first[folded]])
		default:
			first[folded] = path
		}
	}
}

// checkEntry checks the keys that a stage has beside its sections, and fills in their defaults.
func checkEntry(d *document, path string, entry *schemas.StageConfig) {
	if d.broken[path] || !d.sound(path+".kind") {
		return
	}
	entry.Kind = cmp.Or(entry.Kind, schemas.KindCollective)
	entry.OnFailure = cmp.Or(entry.OnFailure, schemas.OnFailureContinue)
	kind := kinds[entry.Kind]
	if kind.commandOnly {
		d.failf(path+".kind", "%s cannot be a stage; use the command `muster %[1]s`", entry.Kind)
		return
	}
	for _, key := range d.keysUnder(path) {
		if !kind.takes(key) {
			d.failf(child(path, key), "a stage of kind %s does not use this; remove it, or correct `kind`", entry.Kind)
		}
	}
	for _, key := range d.keysUnder(path + ".run") {
		if !kind.takesInRun(key) {
			d.failf(child(path+".run", key), "a stage of kind %s does not use this; remove it, or correct `kind`", entry.Kind)
		}
	}
	for _, key := range []string{"connect", "heartbeat"} {
		if at := path + ".run.timeouts." + key; d.has(at) {
			d.failf(at, "cannot differ by stage, since all stages use the same connections; set it under rccl.run.timeouts")
		}
	}

	scopes := kind.allowedScopes()
	entry.Scope = cmp.Or(entry.Scope, scopes[0])
	if !slices.Contains(scopes, entry.Scope) {
		d.failf(path+".scope", "a stage of kind %s cannot have scope %s; use %s, or remove this", entry.Kind, entry.Scope, scopes[0])
	}
	if entry.Pairs != "" && entry.Scope != schemas.ScopePair && d.sound(path+".scope") {
		d.failf(path+".pairs", "applies only to `scope: pair`; add that, or remove this")
	}
	if kind.check != nil {
		kind.check(d, path, entry)
	}
}

// keysUnder lists the known keys that the file has in the mapping at path.
func (d *document) keysUnder(path string) (keys []string) {
	for at := range d.lines {
		if key, below := strings.CutPrefix(at, path+"."); below && !strings.ContainsAny(key, ".[") {
			keys = append(keys, key)
		}
	}
	return keys
}

// replacedKeys lists, for a key of a stage's run, the top-level keys that say the same thing in another way.
var replacedKeys = map[string][]string{
	"cycles": {"duration"}, "duration": {"cycles"},
	"env_script": {"env_script_local"}, "env_script_local": {"env_script"},
	"skip_data_check": {"extra_checks", "check_every_call"},
	"extra_checks":    {"skip_data_check"}, "check_every_call": {"skip_data_check"},
	"sizes":       {"start_size", "end_size", "step_factor", "step_bytes"},
	"start_size":  {"sizes"},
	"end_size":    {"sizes"},
	"step_factor": {"sizes", "step_bytes"},
	"step_bytes":  {"sizes", "step_factor"},
}

// mergeStage returns the document of a config that has no stages, and says what
// the index'th stage says. Its values are the file's own, so they keep their lines.
func mergeStage(d *document, index int, name schemas.StageKind) *document {
	kind := kinds[name]
	top := entriesOf(entriesOf(d.root).value("rccl"))
	var own entries
	if list := followAlias(top.value("stages")); list != nil && index < len(list.Content) {
		own = entriesOf(list.Content[index])
	}

	merged := top.only(func(key string) bool { return key == "artifacts" || key == "ab" && name == schemas.KindAB })
	merged = append(merged, top.overriddenBy(own).only(func(key string) bool { return slices.Contains(kind.sections, key) })...)

	ownRun := entriesOf(own.value("run"))
	topRun := entriesOf(top.value("run"))
	run := topRun.only(func(key string) bool {
		return !slices.ContainsFunc(ownRun, func(p pair) bool { return slices.Contains(replacedKeys[p.key.Value], key) })
	})
	run = run.overriddenBy(ownRun).only(kind.takesInRun)
	run = run.with("timeouts", entriesOf(topRun.value("timeouts")).overriddenBy(entriesOf(ownRun.value("timeouts"))))
	merged = merged.with("run", run)
	merged = merged.with("checks", entriesOf(top.value("checks")).overriddenBy(entriesOf(own.value("checks"))))

	stage := newDocument(d.file)
	stage.inherited = map[string]bool{}
	for _, section := range kind.sections {
		stage.inherited[section] = own.value(section) == nil
	}
	stage.root = entries{}.with("rccl", merged).node()
	return stage
}

// entries are the keys and values of a mapping.
type entries []pair

// entriesOf resolves aliases and merge keys. Decoding has already reported what is wrong with them.
func entriesOf(node *yaml.Node) entries {
	node = followAlias(node)
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	return (&decoder{document: newDocument("")}).pairs(node, "", 0)
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (e entries) value(key string) *yaml.Node {
	for _, p := range e {
		if p.key.Value == key {
			return p.value
		}
	}
	return nil
}

func (e entries) only(keep func(key string) bool) entries {
	return slices.DeleteFunc(slices.Clone(e), func(p pair) bool { return !keep(p.key.Value) })
}

func (e entries) overriddenBy(others entries) entries {
	return append(e.only(func(key string) bool { return others.value(key) == nil }), others...)
}

// with sets a key to a mapping, unless that is empty.
func (e entries) with(key string, mapping entries) entries {
	if len(mapping) == 0 {
		return e
	}
	value := mapping.node()
	return e.overriddenBy(entries{{key: &yaml.Node{Kind: yaml.ScalarNode, Value: key, Line: value.Line}, value: value}})
}

func (e entries) node() *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	for _, p := range e {
		mapping.Content = append(mapping.Content, p.key, p.value)
		mapping.Line = p.key.Line
	}
	return mapping
}

// adoptProblems takes over the mistakes of a stage's merged document, each at the key that the file has for it.
func (d *document) adoptProblems(merged *document, stagePath, name string) {
	for _, p := range merged.problems {
		inStage := stagePath + strings.TrimPrefix(p.path, "rccl")
		switch {
		case d.has(p.path) && d.lines[p.path] == p.line && d.lines[inStage] != p.line:
			// The mistake is in a top-level key. Say it once, for the first stage that meets it.
			if !d.broken[p.path] {
				d.failAt(p.line, p.path, "for stage %s: %s", name, p.message)
			}
		case d.broken[inStage] || d.broken[p.path]:
		case !d.has(stagePath):
			d.failf(p.path, "%s", p.message)
		default:
			d.failf(inStage, "%s", p.message)
		}
	}
}

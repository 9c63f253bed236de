package config

import (
	"maps"
	"reflect"
	"slices"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

func init() {
	kinds[schemas.KindAudit] = stageKind{
		withoutRanks: true, keys: []string{"expect", "sudo"}, scopes: []schemas.Scope{schemas.ScopeNode},
		check: checkAudit, resolve: resolveAudit,
	}
}

func checkAudit(d *document, path string, stage *schemas.StageConfig) {
	for _, fact := range schemas.AuditedFacts() {
		name := schemas.FactName(fact.Name)
		expectation, given := stage.Expect[name]
		at := entry(d, path+".expect", name)
		if !given || !d.sound(at) {
			continue
		}
		for key, bound := range map[string]string{"min": expectation.Min, "max": expectation.Max, "below": expectation.Below} {
			if bound == "" && d.has(child(at, key)) {
				d.failf(child(at, key), "is empty; give a bound, or remove it")
			}
		}
		if err := expectation.Validate(fact.Audited.Type); err != nil {
			d.failf(at, "%v", err)
		}
	}
}

func resolveAudit(stage *Stage, flags Flags) error {
	stage.Entry.Sudo = stage.Entry.Sudo || flags.Sudo
	return nil
}

// expandExpectation turns the short forms of an expectation, a value and a list, into the long one.
func expandExpectation(node *yaml.Node, target reflect.Value) *yaml.Node {
	if target.Type() != reflect.TypeFor[schemas.Expectation]() || node.Kind == yaml.MappingNode {
		return node
	}
	if node.Kind == yaml.ScalarNode {
		node = &yaml.Node{Kind: yaml.SequenceNode, Line: node.Line, Content: []*yaml.Node{node}}
	}
	key := &yaml.Node{Kind: yaml.ScalarNode, Value: "values", Line: node.Line}
	return &yaml.Node{Kind: yaml.MappingNode, Line: node.Line, Content: []*yaml.Node{key, node}}
}

// MarshalExpectations writes the `expect` block of a stage, in the short forms. The expectations must have no bounds.
func MarshalExpectations(expectations schemas.Expectations) string {
	block := &yaml.Node{Kind: yaml.MappingNode}
	order := schemas.FactName("").Choices()
	byOrder := func(a, b schemas.FactName) int {
		return slices.Index(order, string(a)) - slices.Index(order, string(b))
	}
	for _, name := range slices.SortedFunc(maps.Keys(expectations), byOrder) {
		values := compact(yamlNode(reflect.ValueOf(expectations[name].Values)))
		// A config goes by the text alone, so a number needs no quotes.
		for _, value := range values.Content {
			if decimalNumber.MatchString(value.Value) {
				value.Tag = ""
			}
		}
		if len(values.Content) == 1 {
			values = values.Content[0]
		}
		block.Content = append(block.Content, textNode(string(name)), values)
	}
	return encode(under("expect", block))
}

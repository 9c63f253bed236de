package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// asYAML writes a part of a config or cluster file as a user would, under its root key.
func asYAML[T any](root string, value T) string {
	// The way through JSON redacts the secrets of a run that is still in memory.
	var recorded T
	text, err := json.Marshal(value)
	err = cmp.Or(err, json.Unmarshal(text, &recorded))

	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := cmp.Or(err, encoder.Encode(map[string]*yaml.Node{root: yamlNode(reflect.ValueOf(recorded))})); err != nil {
		return "# This cannot be written as YAML: " + err.Error()
	}
	return out.String()
}

func yamlNode(value reflect.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	switch value.Kind() {
	case reflect.Struct:
		for field, inner := range value.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			// A size of 0 is one that was not given.
			if !inner.IsZero() || options == "" && field.Type != reflect.TypeFor[schemas.Size]() {
				node.Content = append(node.Content, yamlNode(reflect.ValueOf(name)), yamlNode(inner))
			}
		}
	case reflect.Map:
		for _, key := range slices.SortedFunc(slices.Values(value.MapKeys()), compareKeys) {
			node.Content = append(node.Content, yamlNode(key), yamlNode(value.MapIndex(key)))
		}
	case reflect.Slice:
		node.Kind = yaml.SequenceNode
		for _, item := range value.Seq2() {
			node.Content = append(node.Content, yamlNode(item))
		}
	case reflect.String:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value.String()}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strings.ReplaceAll(fmt.Sprint(reflect.Indirect(value)), " ", "")}
	}
	const maxOnLine = 8
	nested := slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return child.Kind != yaml.ScalarNode })
	if !nested && (node.Kind == yaml.SequenceNode || len(node.Content) <= maxOnLine) {
		node.Style = yaml.FlowStyle
	}
	return node
}

func compareKeys(a, b reflect.Value) int {
	if a.CanInt() {
		return cmp.Compare(a.Int(), b.Int())
	}
	return cmp.Compare(a.String(), b.String())
}

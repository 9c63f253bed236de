package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// Defaults gives the values of the keys that a config leaves out.
func Defaults() schemas.Config { return defaults() }

// Marshal writes a config, a cluster or thresholds as a user would, under the root key. It redacts nothing.
func Marshal[T any](root string, value T) string {
	return encode(under(root, compact(yamlNode(reflect.ValueOf(value)))))
}

// MarshalChanges writes a config file with the required keys, and those that differ from [Defaults].
func MarshalChanges(config schemas.Config) string {
	return encode(under("rccl", changesNode(reflect.ValueOf(config), reflect.ValueOf(defaults()))))
}

// MarshalThresholds writes a thresholds file, with a line for each limit and the units as comments.
func MarshalThresholds(thresholds schemas.Thresholds) string {
	units := map[string]string{"bus_bw": "GB/s, at least", "latency_us": "at most"}
	file := yamlNode(reflect.ValueOf(thresholds))
	commentKeys(file, units)
	return encode(file)
}

func commentKeys(node *yaml.Node, comments map[string]string) {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			child.LineComment = comments[child.Value]
		}
		commentKeys(child, comments)
	}
}

func encode(node *yaml.Node) string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(node); err != nil {
		return "# This cannot be written as YAML: " + strconv.Quote(err.Error()) + "\n"
	}
	return text.String()
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(text, "\uFFFD")}
}

func under(key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(key), value}}
}

func yamlNode(value reflect.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
		}
		return yamlNode(value.Elem())
	case reflect.Struct:
		for field, inner := range value.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			// A size of 0 is one that was not given.
			always := options == "" && field.Type != reflect.TypeFor[schemas.Size]()
			switch {
			case name == "-" || !field.IsExported():
			case field.Anonymous && name == "":
				node.Content = append(node.Content, yamlNode(inner).Content...)
			case always || !isEmpty(inner):
				node.Content = append(node.Content, textNode(name), yamlNode(inner))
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
		return textNode(value.String())
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
	}
	return node
}

func isEmpty(value reflect.Value) bool {
	isList := value.Kind() == reflect.Map || value.Kind() == reflect.Slice
	return value.IsZero() || isList && value.Len() == 0
}

// changesNode keeps each key of a struct on a line of its own, so that the file is easy to edit.
func changesNode(value, base reflect.Value) *yaml.Node {
	if value.Kind() != reflect.Struct {
		return compact(yamlNode(value))
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	for field, inner := range value.Fields() {
		innerBase := base.FieldByIndex(field.Index)
		if field.Tag.Get("config") == "required" || !reflect.DeepEqual(inner.Interface(), innerBase.Interface()) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			node.Content = append(node.Content, textNode(name), changesNode(inner, innerBase))
		}
	}
	return node
}

// compact puts each list of plain values, and each short mapping of them, on one line. A size loses its space.
func compact(node *yaml.Node) *yaml.Node {
	const maxKeysOnLine = 4
	if node.Tag == "" {
		node.Value = strings.ReplaceAll(node.Value, " ", "")
	}
	nested := false
	for _, child := range node.Content {
		nested = compact(child).Kind != yaml.ScalarNode || nested
	}
	short := node.Kind == yaml.MappingNode && len(node.Content) <= 2*maxKeysOnLine
	if !nested && (short || node.Kind == yaml.SequenceNode) {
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

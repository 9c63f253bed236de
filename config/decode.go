package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// A decoder walks a YAML tree beside a Go value. yaml.v3's own decoding stops
// at some mistakes, passes others (2.9 as an int, a null item) and loses lines.
type decoder struct {
	*document
	names placeholders
	// lenient passes over unknown keys, in files that other tools share.
	lenient bool
	visited int
}

// decode fills the value that target points to, keeping what the file leaves out.
func (d *document) decode(target any, names placeholders) {
	(&decoder{document: d, names: names}).decodeRoot(target)
}

func (d *decoder) decodeRoot(target any) {
	d.lines[""] = d.root.Line
	d.value(d.root, "", reflect.ValueOf(target).Elem())
}

// follow resolves an alias, and returns nil once the document has proved too large.
func (d *decoder) follow(node *yaml.Node) *yaml.Node {
	d.visited++
	if d.visited == maxValues {
		d.failAt(node.Line, "", "with its aliases expanded the file has more than %d values; use fewer aliases", maxValues)
	}
	if d.visited >= maxValues {
		return nil
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

var plainTags = []string{"", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq"}

func (d *decoder) value(node *yaml.Node, path string, target reflect.Value) {
	if node = d.follow(node); node == nil {
		return
	}
	if !slices.Contains(plainTags, node.Tag) {
		d.failf(path, "the tag %s has no meaning here; remove it, or quote a value that starts with `!`", node.Tag)
		return
	}
	if isNull(node) {
		d.failf(path, "has no value; give one, or remove it")
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	if host, ok := target.Addr().Interface().(*schemas.Node); ok && node.Kind == yaml.ScalarNode {
		target = reflect.ValueOf(&host.Host).Elem()
	}
	node = expandExpectation(node, target)

	switch kind := target.Kind(); {
	case kind == reflect.Struct && node.Kind == yaml.MappingNode:
		d.structure(node, path, target)
	case kind == reflect.Map && node.Kind == yaml.MappingNode:
		d.table(node, path, target)
	case kind == reflect.Struct || kind == reflect.Map:
		d.failf(path, "is %s, but must hold keys and values (`key: value`)", describe(node))
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		d.list(node, path, target)
	case kind == reflect.Slice:
		d.failf(path, "is %s, but must be a list, such as %s", describe(node), exampleList(node))
	case node.Kind != yaml.ScalarNode:
		d.failf(path, "is %s, but must be a single value; %s", describe(node), adviseOnSingleValue(node, path))
	case strings.HasSuffix(path, ".run.num_ranks") && strings.EqualFold(strings.TrimSpace(node.Value), "all"):
		d.saysAllNodes = true
		target.SetInt(1) // This keeps it within bounds until the nodes are known.
	case d.shares[path]:
		share, err := ParseScalar[Share](node.Value)
		if err != nil {
			d.failf(path, "%v", err)
		}
		target.SetFloat(float64(share))
	default:
		if err := setScalar(node.Value, target, d.names); err != nil {
			d.failf(path, "%v", err)
		}
	}
}

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a set of keys"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}

func (d *decoder) list(node *yaml.Node, path string, target reflect.Value) {
	length := min(len(node.Content), maxValues-d.visited)
	target.Set(reflect.MakeSlice(target.Type(), length, length))
	for i, element := range node.Content[:length] {
		d.lines[item(path, i)] = element.Line
		d.value(element, item(path, i), target.Index(i))
	}
}

type field struct {
	value                     reflect.Value
	required, nullable, share bool
}

func keyOf(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return key
}

func (d *decoder) structure(node *yaml.Node, path string, target reflect.Value) {
	var keys []string
	fields := map[string]field{}
	for f, value := range target.Fields() {
		keys = append(keys, keyOf(f))
		fields[keyOf(f)] = field{value, f.Tag.Get("config") == "required", f.Tag.Get("config") == "nullable", f.Tag.Get("unit") == "share"}
	}
	accounted := map[string]bool{}
	for _, p := range d.pairs(node, path, 0) {
		key, at := p.key.Value, child(path, p.key.Value)
		f, known := fields[key]
		switch {
		case !known && d.lenient, f.nullable && isNull(p.value):
		case !known:
			advice, meant := adviseOnKey(key, path, keys)
			d.failAt(p.key.Line, at, "unknown key; %s", advice)
			// One mistake, one message: the key that was meant is not also missing.
			if meant != "" {
				accounted[meant], d.broken[child(path, meant)] = true, true
			}
		default:
			accounted[key], d.lines[at] = true, p.key.Line
			if f.share {
				d.shares[at] = true
			}
			d.value(p.value, at, f.value)
		}
	}
	for _, key := range keys {
		if fields[key].required && !accounted[key] && !d.mayOmit(child(path, key)) && d.visited < maxValues {
			d.failf(child(path, key), "is required; %s", adviseOnMissingKey(child(path, key)))
		}
	}
}

func (d *decoder) table(node *yaml.Node, path string, target reflect.Value) {
	target.Set(reflect.MakeMap(target.Type()))
	for _, p := range d.pairs(node, path, 0) {
		at := child(path, p.key.Value)
		d.lines[at] = p.key.Line
		key, value := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
		if err := setScalar(p.key.Value, key, d.names); err != nil {
			d.failf(at, "%v", err)
			continue
		}
		parsed := child(path, fmt.Sprint(key))
		if earlier, taken := d.spellings[parsed]; taken {
			if !p.merged {
				d.failf(at, "means the same as the key on line %d; remove one", d.lines[earlier])
			}
			continue
		}
		d.spellings[parsed], d.order[at] = at, len(d.order)
		d.value(p.value, at, value)
		target.SetMapIndex(key, value)
	}
}

type pair struct {
	key, value *yaml.Node
	merged     bool
}

// pairs lists a mapping's own entries and then the merged ones that they do not
// override. Keys that start with "_" are comments.
func (d *decoder) pairs(mapping *yaml.Node, path string, depth int) []pair {
	const maxMergeDepth = 32
	if depth > maxMergeDepth {
		d.failAt(mapping.Line, "", "merge keys (<<) refer to each other in a circle, or nest more than %d deep", maxMergeDepth)
		d.visited = maxValues
		return nil
	}
	var pairs []pair
	var merges []*yaml.Node
	seen := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := d.follow(mapping.Content[i]), mapping.Content[i+1]
		switch {
		case key == nil:
			return nil
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key.Tag == "!!merge":
			merges = append(merges, value)
		case key.Kind != yaml.ScalarNode || isNull(key):
			d.failAt(key.Line, path, "has a key that is not a name; quote it if it starts with { or [")
		case strings.HasPrefix(key.Value, "_"):
		case seen[key.Value] != 0:
			d.failAt(key.Line, child(path, key.Value), "is already set on line %d; remove one", seen[key.Value])
		default:
			seen[key.Value] = key.Line
			pairs = append(pairs, pair{key, value, depth > 0})
		}
	}
	for _, merge := range merges {
		source := d.follow(merge)
		if source == nil {
			return nil
		}
		if source.Kind != yaml.MappingNode {
			d.failAt(merge.Line, path, "`<<` must refer to a set of keys, not to %s", describe(source))
			continue
		}
		for _, p := range d.pairs(source, path, depth+1) {
			if seen[p.key.Value] == 0 {
				seen[p.key.Value] = p.key.Line
				pairs = append(pairs, p)
			}
		}
	}
	return pairs
}

package convert

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// A stage is one stage of the converted config.
type stage struct {
	name  string
	kind  schemas.StageKind
	scope schemas.Scope
	// run has all keys that the stage needs. Those that the stages have in common move to the top level.
	run mapping
	// sections are the stage's other keys.
	sections mapping
}

// position orders the stages from the smallest unit to the largest, whatever the order of the files.
func (s stage) position() int {
	if s.kind == schemas.KindAudit {
		return -1
	}
	return slices.Index([]schemas.Scope{schemas.ScopeNode, schemas.ScopePair, schemas.ScopeCluster}, s.scope)
}

func planNode(stages []stage) *yaml.Node {
	slices.SortStableFunc(stages, func(a, b stage) int { return a.position() - b.position() })
	shared := sharedRun(stages)
	list := &yaml.Node{Kind: yaml.SequenceNode}
	uses := map[string]int{}
	for _, s := range stages {
		uses[s.name]++
		if uses[s.name] > 1 {
			s.name = fmt.Sprintf("%s-%d", s.name, uses[s.name])
		}
		list.Content = append(list.Content, s.node(shared))
	}
	var top mapping
	top.setMapping("run", shared)
	top.set("artifacts", mapping{{"output_dir", plain("runs")}, {"reports", flowList([]schemas.ReportFormat{schemas.HTML})}}.node())
	top.set("stages", list)
	return mapping{{"rccl", top.node()}}.node()
}

// sharedRun gives the keys that all stages of collectives have with the same value.
// num_ranks stays in its stage, so that an audit covers every node.
func sharedRun(stages []stage) mapping {
	stages = slices.DeleteFunc(slices.Clone(stages), func(s stage) bool { return s.kind != schemas.KindCollective })
	if len(stages) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(stages[0].run), func(e entry) bool {
		return e.key == "num_ranks" || slices.ContainsFunc(stages, func(s stage) bool { return !s.run.contains(e) })
	})
}

func (s stage) node(shared mapping) *yaml.Node {
	m := mapping{{"name", text(s.name)}}
	switch {
	case s.kind != schemas.KindCollective:
		m.set("kind", plain(s.kind))
	case s.scope != schemas.ScopeCluster:
		m.set("scope", plain(s.scope))
	}
	m.setMapping("run", slices.DeleteFunc(slices.Clone(s.run), shared.contains))
	return append(m, s.sections...).node()
}

// A mapping is YAML keys in the order in which they are written.
type mapping []entry

type entry struct {
	key   string
	value *yaml.Node
}

func (m *mapping) set(key string, value *yaml.Node) { *m = append(*m, entry{key, value}) }

// setMapping leaves an empty mapping out.
func (m *mapping) setMapping(key string, inner mapping) {
	if len(inner) > 0 {
		m.set(key, inner.node())
	}
}

func (m mapping) contains(wanted entry) bool {
	return slices.ContainsFunc(m, func(e entry) bool { return e.key == wanted.key && sameNode(e.value, wanted.value) })
}

func sameNode(a, b *yaml.Node) bool {
	return a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameNode)
}

func (m mapping) node() *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range m {
		node.Content = append(node.Content, text(e.key), e.value)
	}
	return node
}

func (m mapping) flowNode() *yaml.Node {
	node := m.node()
	node.Style = yaml.FlowStyle
	return node
}

// text is for values from the file. The encoder quotes them where YAML would read them as anything else.
func text(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if strconv.Quote(value) != `"`+value+`"` {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// plain is for numbers and for muster's own words.
func plain[T ~string | int](value T) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

func number(value float64) *yaml.Node { return plain(strconv.FormatFloat(value, 'f', -1, 64)) }

// sizeText gives "16G" or "1000".
func sizeText(size schemas.Size) string {
	return strings.NewReplacer(" B", "", " ", "", "iB", "").Replace(size.String())
}

func flowList[T ~string](values []T) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, v := range values {
		list.Content = append(list.Content, text(string(v)))
	}
	return list
}

func encode(node *yaml.Node) (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(node)
	return out.String(), err
}

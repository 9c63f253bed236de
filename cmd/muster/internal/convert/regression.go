package convert

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/config"
	"muster/schemas"
)

const (
	algorithm   = "NCCL_ALGO"
	minChannels = "NCCL_MIN_NCHANNELS"
	maxChannels = "NCCL_MAX_NCHANNELS"
)

// An axis is a variable with the values that the regression test gives it.
type axis struct {
	field
	variable string
	values   []string
}

// regressionStage is CVS's suite rccl_regression, which always runs on float.
func (r *reader) regressionStage(keys rcclKeys, s sweep, limits *limitTable) (regression stage, found bool) {
	table := keys.top.take("regression")
	axes := r.axes(r.section(table))
	if !keys.grouped && !table.given() {
		axes = r.earlierAxes(keys.top)
	}
	slices.SortFunc(axes, func(a, b axis) int { return strings.Compare(a.variable, b.variable) })
	rules := r.unpairedChannels(axes)
	var dimensions mapping
	for _, a := range axes {
		if slices.ContainsFunc(a.values, func(v string) bool { return v != "" }) {
			dimensions.set("env."+a.variable, flowList(distinct(a.values)))
		} else {
			r.note(notCarried, a.field, "It gives no value to try.")
		}
	}
	if len(dimensions) == 0 {
		return stage{}, false
	}

	collectives := s.collectives
	if keys.grouped {
		collectives = r.regressionCollectives(keys, table, s)
	}
	regression = s.stage("regression", collectives)
	regression.run.set("datatype", plain(schemas.Float))
	regression.sections.set("matrix", cartesian(dimensions, append(rules, treeRules(axes, collectives)...)))
	regression.sections.set("validation", limits.validation(forRegression, runnable(axes, collectives), s.sizes))
	r.note(differs, table, "In muster these values override the env script's. In CVS the env script overrides them.")
	return regression, true
}

// regressionCollectives takes the list where CVS looks for it, and else where CVS's own template has it.
func (r *reader) regressionCollectives(keys rcclKeys, table field, s sweep) []schemas.Collective {
	own := keys.top.take("rccl_collective")
	if !own.given() && !slices.Equal(s.collectives, []schemas.Collective{schemas.AllReduce}) {
		r.note(differs, table, "The stage `regression` runs every collective of the stage `perf`. CVS looks for the list in "+
			"rccl.rccl_collective, finds none, and runs only all_reduce.")
	}
	return r.collectives(own, s.collectives)
}

func (r *reader) axes(table *section) (axes []axis) {
	for _, f := range table.takeAll() {
		name, err := config.ParseScalar[schemas.Variable](f.key)
		switch {
		case err != nil:
			r.failf(f, "%v", err)
		case f.given() && f.node.Kind == yaml.ScalarNode:
			r.note(notCarried, f, "It is not a list, so CVS ignores it too.")
		default:
			axes = append(axes, r.axis(f, string(name)))
		}
	}
	return axes
}

// axis turns a channel count of "default" into an empty variable, which RCCL takes for one that is not set.
func (r *reader) axis(f field, variable string) axis {
	a := axis{field: f, variable: variable}
	for _, item := range r.items(f) {
		setting := r.textToFillIn(item)
		if (variable == minChannels || variable == maxChannels) && strings.EqualFold(setting, "default") {
			setting = ""
		}
		a.values = append(a.values, setting)
	}
	return a
}

// earlierAxes reads the lists that CVS's earlier releases have in place of "regression".
func (r *reader) earlierAxes(top *section) (axes []axis) {
	for _, known := range []struct{ key, variable string }{
		{"rccl_algo", algorithm}, {"rccl_protocol", "NCCL_PROTO"}, {"qp_scale", "NCCL_IB_QPS_PER_CONNECTION"},
		{"nccl_pxn_disable", "NCCL_PXN_DISABLE"},
	} {
		axes = append(axes, r.axis(top.take(known.key), known.variable))
	}
	ranges := r.axis(top.take("channel_config_list"), minChannels)
	least := axis{field: ranges.field, variable: minChannels}
	most := axis{field: ranges.field, variable: maxChannels}
	for _, text := range ranges.values {
		first, last, isRange := strings.Cut(text, "-")
		if !isRange && text != "" {
			r.failf(ranges.field, "%q is not a range of channels; write one such as 16-16, or default", text)
		}
		least.values = append(least.values, first)
		most.values = append(most.values, last)
	}
	return append(axes, least, most)
}

func findAxis(axes []axis, variable string) axis {
	if i := slices.IndexFunc(axes, func(a axis) bool { return a.variable == variable }); i >= 0 {
		return axes[i]
	}
	return axis{}
}

// unpairedChannels excludes the combinations that CVS does not run. It pairs the two lists by position.
func (r *reader) unpairedChannels(axes []axis) (rules []mapping) {
	least := findAxis(axes, minChannels)
	most := findAxis(axes, maxChannels)
	if len(least.values) == 0 || len(most.values) == 0 {
		return nil
	}
	if len(least.values) != len(most.values) {
		r.failf(most.field, "must have as many values as %s, since CVS pairs the two lists", minChannels)
		return nil
	}
	paired := map[[2]string]bool{}
	for i := range least.values {
		paired[[2]string{least.values[i], most.values[i]}] = true
	}
	for _, low := range distinct(least.values) {
		for _, high := range distinct(most.values) {
			if !paired[[2]string{low, high}] {
				rules = append(rules, mapping{{"env." + minChannels, text(low)}, {"env." + maxChannels, text(high)}})
			}
		}
	}
	return rules
}

func isTree(algorithm string) bool { return strings.EqualFold(algorithm, "tree") }

// treeRules leave the algorithm Tree to all_reduce, the only collective that has it.
func treeRules(axes []axis, collectives []schemas.Collective) (rules []mapping) {
	for _, name := range distinct(findAxis(axes, algorithm).values) {
		for _, collective := range collectives {
			if isTree(name) && collective != schemas.AllReduce {
				rules = append(rules, mapping{{"collective", plain(collective)}, {"env." + algorithm, text(name)}})
			}
		}
	}
	return rules
}

// runnable gives the collectives that keep a case under treeRules.
func runnable(axes []axis, collectives []schemas.Collective) []schemas.Collective {
	algorithms := findAxis(axes, algorithm).values
	if len(algorithms) == 0 || slices.ContainsFunc(algorithms, func(name string) bool { return !isTree(name) }) {
		return collectives
	}
	return slices.DeleteFunc(slices.Clone(collectives), func(c schemas.Collective) bool { return c != schemas.AllReduce })
}

func cartesian(dimensions mapping, rules []mapping) *yaml.Node {
	matrix := mapping{{"kind", plain(schemas.Cartesian)}, {"dimensions", dimensions.node()}}
	if len(rules) > 0 {
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, rule := range rules {
			list.Content = append(list.Content, rule.flowNode())
		}
		matrix.set("exclude", list)
	}
	return matrix.node()
}

package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"muster/schemas"
)

// The dimensions other than variables.
const (
	collectiveDimension schemas.Dimension = "collective"
	datatypeDimension   schemas.Dimension = "datatype"
	opDimension         schemas.Dimension = "op"
	rootDimension       schemas.Dimension = "root"
)

func parseDimension(word string) (schemas.Dimension, error) {
	dimension := schemas.Dimension(word)
	if name, ok := dimension.Variable(); ok {
		_, err := parseVariable(string(name))
		return dimension, err
	}
	choices := []string{string(collectiveDimension), string(datatypeDimension), string(opDimension), string(rootDimension)}
	if !slices.Contains(choices, word) {
		return "", fmt.Errorf("is not a dimension; %s", suggest(word, append(choices, "env.<VARIABLE>")))
	}
	return dimension, nil
}

// parameters are what a matrix can vary.
type parameters struct {
	collective schemas.CollectiveName
	datatype   schemas.DataType
	op         schemas.Op
	root       int
	env        schemas.Env
}

// set gives a dimension a value, and returns the value's normal spelling.
func (p *parameters) set(dimension schemas.Dimension, value string) (string, error) {
	var target reflect.Value
	switch dimension {
	case collectiveDimension:
		target = reflect.ValueOf(&p.collective)
	case datatypeDimension:
		target = reflect.ValueOf(&p.datatype)
	case opDimension:
		target = reflect.ValueOf(&p.op)
	case rootDimension:
		target = reflect.ValueOf(&p.root)
	default:
		name, _ := dimension.Variable()
		p.env[name] = value
		return value, nil
	}
	err := setScalar(value, target.Elem(), placeholders{})
	return fmt.Sprint(target.Elem()), err
}

func (p *parameters) matches(selector schemas.Selector) bool {
	for dimension, value := range selector {
		var same bool
		switch collective := p.collective.Collective(); dimension {
		case collectiveDimension:
			same = collective == schemas.CollectiveName(value).Collective()
		case datatypeDimension:
			same = string(p.datatype) == value
		case opDimension:
			same = collective.Reduces() && string(p.op) == value
		case rootDimension:
			same = collective.Rooted() && fmt.Sprint(p.root) == value
		default:
			name, _ := dimension.Variable()
			own, set := p.env[name]
			same = set && own == value
		}
		if !same {
			return false
		}
	}
	return true
}

// respellDataTypes gives the data types their recorded names, also in a matrix that only the stages will check.
func respellDataTypes(matrix *schemas.Matrix) {
	respelled := func(name string) string {
		if datatype, err := ParseScalar[schemas.DataType](name); err == nil {
			return string(datatype)
		}
		return name
	}
	for i, name := range matrix.Dimensions[datatypeDimension] {
		matrix.Dimensions[datatypeDimension][i] = respelled(name)
	}
	for _, selector := range matrix.Exclude {
		if name, given := selector[datatypeDimension]; given {
			selector[datatypeDimension] = respelled(name)
		}
	}
}

// checkMatrix checks the matrix and gives its values their normal spelling.
func checkMatrix(d *document, config *schemas.Config) {
	matrix := &config.Matrix
	own, other := "cases", "dimensions"
	if matrix.Kind == schemas.Cartesian {
		own, other = other, own
	}
	switch {
	case !d.sound(matrixPath + ".kind"):
	case matrix.Kind == "" && (d.has(matrixPath+".cases") || d.has(matrixPath+".dimensions") || d.has(matrixPath+".exclude")):
		d.failf(matrixPath+".kind", "is required; add `kind: cartesian` or `kind: variants`")
	case matrix.Kind == "":
	case d.has(child(matrixPath, other)):
		d.failf(child(matrixPath, other), "does not go with kind %s, which takes `%s`", matrix.Kind, own)
	case len(matrix.Cases)+len(matrix.Dimensions) == 0 && d.sound(child(matrixPath, own)):
		d.failf(child(matrixPath, own), "kind %s needs at least one entry here; add one", matrix.Kind)
	}

	ranks := d.groupSize(config.Run)
	normalize := func(path string, dimension schemas.Dimension, value string) string {
		if !d.sound(path) {
			return value
		}
		p := parameters{env: schemas.Env{}}
		normal, err := p.set(dimension, value)
		if err != nil {
			d.failf(path, "%v", err)
		} else if dimension == rootDimension {
			d.checkRoot(path, p.root, ranks)
		}
		return normal
	}
	for dimension, values := range matrix.Dimensions {
		path := entry(d, matrixPath+".dimensions", dimension)
		if len(values) == 0 && d.sound(path) {
			d.failf(path, "is empty; list at least one value")
		}
		for i, value := range values {
			values[i] = normalize(item(path, i), dimension, value)
		}
	}
	for i, selector := range matrix.Exclude {
		for dimension, value := range selector {
			selector[dimension] = normalize(entry(d, item(matrixPath+".exclude", i), dimension), dimension, value)
		}
	}
}

// A point is one case of the matrix.
type point struct {
	parameters
	id, variant string
}

// countPoints is an upper bound on the cases, that cannot overflow.
func countPoints(config *schemas.Config) float64 {
	count := float64(max(1, len(config.Matrix.Cases)))
	if _, varied := config.Matrix.Dimensions[collectiveDimension]; !varied {
		count *= float64(len(config.Run.Collectives))
	}
	for _, values := range config.Matrix.Dimensions {
		count *= float64(len(values))
	}
	return count
}

// points expands the matrix in CVS's order and with its ids.
func points(config *schemas.Config) []point {
	run, matrix := config.Run, config.Matrix
	base := parameters{datatype: run.DataType, op: run.Op, root: run.Root, env: schemas.Env{}}
	if matrix.Kind == schemas.Cartesian {
		collectives := run.Collectives
		if _, varied := matrix.Dimensions[collectiveDimension]; varied {
			collectives = collectives[:1] // the dimension replaces it
		}
		var all []point
		for _, base.collective = range collectives {
			all = append(all, product(base, matrix.Dimensions)...)
		}
		return all
	}

	variants := matrix.Cases
	if len(variants) == 0 {
		variants = []schemas.Variant{{}}
	}
	var all []point
	for _, variant := range variants {
		for i, collective := range run.Collectives {
			p := point{base, fmt.Sprintf("c%d_%s", i, collective), variant.Name}
			p.collective = collective
			if variant.Name != "" {
				p.id = "v_" + slug(variant.Name) + "__" + p.id
			}
			if variant.Env != nil {
				p.env = variant.Env
			}
			all = append(all, p)
		}
	}
	return all
}

// product lists every combination, with the last of the sorted dimensions
// varying fastest. A collective is not multiplied by an op or a root that it
// does not take.
func product(base parameters, dimensions schemas.Dimensions) []point {
	sorted := slices.Sorted(maps.Keys(dimensions)) // "collective" comes first
	combinations := 1
	for _, values := range dimensions {
		combinations *= len(values)
	}
	var all []point
combination:
	for n := range combinations {
		p, stride := base, combinations
		p.env = schemas.Env{}
		var parts []string
		for _, dimension := range sorted {
			values := dimensions[dimension]
			stride /= len(values)
			index := n / stride % len(values)
			collective := p.collective.Collective()
			if dimension == opDimension && !collective.Reduces() || dimension == rootDimension && !collective.Rooted() {
				if index > 0 {
					continue combination
				}
				continue
			}
			_, _ = p.set(dimension, values[index]) // checkMatrix has accepted the value
			parts = append(parts, slug(string(dimension))+"="+slug(dimension.Shown(values[index])))
		}
		all = append(all, point{parameters: p, id: "x_" + strings.Join(append(parts, string(p.collective)), "__")})
	}
	return all
}

// exclude drops the points that a rule matches. A rule that matches none is a slip.
func exclude(d *document, all []point, rules []schemas.Selector) []point {
	used := make([]bool, len(rules))
	kept := slices.DeleteFunc(all, func(p point) (drop bool) {
		for i, rule := range rules {
			if p.matches(rule) {
				used[i], drop = true, true
			}
		}
		return drop
	})
	for i := range rules {
		if !used[i] {
			d.failf(item(matrixPath+".exclude", i), "matches no case; correct it or remove it")
		}
	}
	if len(kept) == 0 {
		d.failf(matrixPath+".exclude", "leaves no case to run; exclude less")
	}
	return kept
}

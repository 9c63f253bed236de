package schemas

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
)

var update = flag.Bool("update", false, "rewrite the JSON Schemas from the Go types")

func TestSchemasAreTrueToTheTypes(t *testing.T) {
	type configFile struct {
		RCCL Config `json:"rccl" config:"required"`
	}
	type clusterFile struct {
		Cluster Cluster `json:"cluster" config:"required"`
	}
	for name, schema := range map[string]*jsonschema.Schema{
		"config":  inputSchema(t, reflect.TypeFor[configFile]()),
		"cluster": inputSchema(t, reflect.TypeFor[clusterFile]()),
		"run":     outputSchema(t, reflect.TypeFor[Run](), RunSchemaVersion),
		"summary": outputSchema(t, reflect.TypeFor[RunSummary](), SummarySchemaVersion),
	} {
		schema.Title = "muster " + name
		want, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			t.Fatal(err)
		}
		want = append(want, '\n')
		if *update {
			err = os.WriteFile(name+".schema.json", want, 0o644)
		} else if got, _ := JSONSchema(name); !bytes.Equal(got, want) {
			t.Errorf("%s.schema.json is out of date; run go test ./schemas -update", name)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func reflector(t *testing.T, mapper func(reflect.Type) *jsonschema.Schema) *jsonschema.Reflector {
	r := &jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, Mapper: mapper}
	if err := r.AddGoComments("muster/schemas", "."); err != nil {
		t.Fatal(err)
	}
	return r
}

func choicesOf(typ reflect.Type) (choices []string, enum []any) {
	if value, ok := reflect.New(typ).Interface().(interface{ Choices() []string }); ok {
		choices = value.Choices()
	}
	for _, choice := range choices {
		enum = append(enum, choice)
	}
	return choices, enum
}

func outputSchema(t *testing.T, document reflect.Type, version string) *jsonschema.Schema {
	schema := reflector(t, func(typ reflect.Type) *jsonschema.Schema {
		if _, enum := choicesOf(typ); enum != nil || typ == reflect.TypeFor[Duration]() {
			return &jsonschema.Schema{Type: "string", Enum: enum}
		}
		return nil
	}).ReflectFromType(document)
	schema.Properties.Value("schema_version").Const = version
	return schema
}

func anyOf(schemas ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: schemas}
}
func typed(name string) *jsonschema.Schema { return &jsonschema.Schema{Type: name} }
func text(pattern string) *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Pattern: pattern}
}

// anyCase matches the words in any letter case, which JSON Schema has no flag for.
func anyCase(words ...string) *jsonschema.Schema {
	var pattern strings.Builder
	for _, r := range strings.Join(words, "|") {
		if r >= 'a' && r <= 'z' {
			pattern.WriteString("[" + string(r) + string(r-'a'+'A') + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return text("^(" + pattern.String() + ")$")
}

// inputSchema describes a file as people may write it: with comment keys, quoted numbers and any letter case.
func inputSchema(t *testing.T, root reflect.Type) *jsonschema.Schema {
	schema := reflector(t, func(typ reflect.Type) *jsonschema.Schema {
		choices, enum := choicesOf(typ)
		if aliased, ok := reflect.New(typ).Interface().(interface{ Aliases() map[string]string }); ok {
			choices = append(choices, slices.Sorted(maps.Keys(aliased.Aliases()))...)
		}
		switch {
		case enum != nil:
			return anyOf(&jsonschema.Schema{Enum: enum}, anyCase(choices...))
		case typ == reflect.TypeFor[Size]():
			return anyOf(&jsonschema.Schema{Type: "integer", Minimum: "1"}, text(`^[0-9.]+ ?([kKmMgGtT][iI]?)?[bB]?$`))
		case typ == reflect.TypeFor[Duration]():
			return text(`^([0-9.]+ ?([mM]?[sS]|[mM]|[hH]) ?)+$`)
		case typ == reflect.TypeFor[string]() || typ == reflect.TypeFor[ShellCommand]():
			return anyOf(typed("string"), typed("number"), typed("boolean"))
		case typ.Kind() == reflect.Int:
			return anyOf(typed("integer"), text(`^[0-9]+$`))
		case typ.Kind() == reflect.Float64:
			return anyOf(&jsonschema.Schema{Type: "number", Minimum: "0"}, text(`^[0-9.]+([eE][+-]?[0-9]+)?$`))
		case typ.Kind() == reflect.Bool:
			return anyOf(typed("boolean"), anyCase("true", "false"))
		}
		return nil
	}).ReflectFromType(root)
	applyTags(schema, schema.Definitions, root)
	if run := schema.Definitions["RunConfig"]; run != nil {
		describeStages(schema.Definitions["Config"], run)
	}
	if long := schema.Definitions["Expectation"]; long != nil {
		list := long.Properties.Value("values")
		schema.Definitions["Expectation"] = anyOf(list.Items, list, long)
	}
	if node := schema.Definitions["Node"]; node != nil {
		schema.Definitions["Node"] = anyOf(typed("string"), node)
	}
	return schema
}

// describeStages requires the run's keys only of a config without stages, since a stage needs only those that its kind uses.
func describeStages(config, run *jsonschema.Schema) {
	whole := jsonschema.NewProperties()
	whole.Set("run", &jsonschema.Schema{
		Required: run.Required,
		AnyOf:    []*jsonschema.Schema{{Required: []string{"start_size", "end_size"}}, {Required: []string{"sizes"}}},
	})
	config.AnyOf = []*jsonschema.Schema{{Required: config.Required, Properties: whole}, {Required: []string{"stages", "artifacts"}}}
	config.Required = nil
	run.Required = nil
	run.Properties.Set("num_ranks", anyOf(run.Properties.Value("num_ranks"), anyCase("all")))
}

// applyTags carries the `config` and `validate` tags over, and allows comment keys.
func applyTags(schema *jsonschema.Schema, definitions jsonschema.Definitions, typ reflect.Type) {
	if schema.Ref != "" {
		schema = definitions[typ.Name()]
	}
	switch typ.Kind() {
	case reflect.Slice:
		applyTags(schema.Items, definitions, typ.Elem())
		return
	case reflect.Map:
		// The generator takes every key of a map of sizes for a plain integer.
		if values := schema.PatternProperties["^[0-9]+$"]; values != nil {
			schema.AdditionalProperties = values
		}
		applyTags(schema.AdditionalProperties, definitions, typ.Elem())
	case reflect.Struct:
		if schema.PatternProperties != nil { // a type that two keys share
			return
		}
		schema.Required = nil
		for field := range typ.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			property := schema.Properties.Value(key)
			applyTags(property, definitions, field.Type)
			applyBounds(property, field)
			if field.Tag.Get("unit") == "share" {
				property.AnyOf = append(property.AnyOf, text(`^[0-9.]+ ?%$`))
			}
			switch field.Tag.Get("config") {
			case "required":
				schema.Required = append(schema.Required, key)
			case "nullable":
				schema.Properties.Set(key, anyOf(property, typed("null")))
			}
		}
	default:
		return
	}
	schema.PatternProperties = map[string]*jsonschema.Schema{"^_": jsonschema.TrueSchema}
}

func applyBounds(property *jsonschema.Schema, field reflect.StructField) {
	for rule := range strings.SplitSeq(field.Tag.Get("validate"), ",") {
		name, bound, _ := strings.Cut(rule, "=")
		switch kind := field.Type.Kind(); {
		case kind == reflect.Slice && name == "min":
			property.MinItems = new(uint64(1))
		case kind == reflect.String || kind == reflect.Slice:
		case name == "min":
			property.Minimum = json.Number(bound)
		case name == "max":
			property.Maximum = json.Number(bound)
		case name == "lt":
			property.ExclusiveMaximum = json.Number(bound)
		}
	}
}

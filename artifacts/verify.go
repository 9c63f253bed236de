package artifacts

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"muster/schemas"
)

// releaseWithoutChecksum is the only one whose runs may lack a checksum.
const releaseWithoutChecksum = "0.1.0"

// Verify is Read, and lists what is wrong with the file by its checksum, its
// schema and its own sums. A run without problems may still have no checksum.
func Verify(path string) (run *schemas.Run, problems []string, err error) {
	run, text, err := read(path)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case run.Edited:
		problems = append(problems, "the content does not fit the checksum: it was changed after muster wrote it")
	case run.Checksum == "" && run.Tool.Version != releaseWithoutChecksum:
		problems = append(problems, fmt.Sprintf("the checksum was removed: muster %s always writes one", run.Tool.Version))
	}
	if counted := run.Recount(); counted != run.Summary {
		problems = append(problems, fmt.Sprintf("the summary does not fit the cases, of which %d passed, %d failed and %d were skipped",
			counted.CasesPassed, counted.CasesFailed, counted.CasesSkipped))
	} else if counted.OverallStatus == schemas.RunPassed && counted.CasesFailed > 0 {
		problems = append(problems, "the run is said to have passed, but a case failed")
	}
	violations, err := schemaViolations(text)
	return run, append(problems, violations...), err
}

func schemaViolations(text []byte) ([]string, error) {
	schema, err := compileRunSchema()
	if err != nil {
		return nil, err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	invalid, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(document))
	if !ok {
		return nil, nil
	}
	violations := leaves(invalid)
	slices.Sort(violations)
	const most = 10
	if len(violations) > most {
		violations = append(violations[:most], fmt.Sprintf("and %d more breaches of the schema", len(violations)-most))
	}
	return violations, nil
}

func leaves(invalid *jsonschema.ValidationError) (violations []string) {
	if len(invalid.Causes) == 0 {
		return []string{"against the schema, " + strings.TrimSpace(invalid.Error())}
	}
	for _, cause := range invalid.Causes {
		violations = append(violations, leaves(cause)...)
	}
	return violations
}

func compileRunSchema() (*jsonschema.Schema, error) {
	const name = "urn:muster:run"
	text, err := schemas.JSONSchema("run")
	if err != nil {
		return nil, err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	return compiler.Compile(name)
}

package artifacts

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"muster/schemas"
)

// Verify is [Open], and also holds a run that has a checksum to the schema, which the
// other readers do not, so that they can open a run of a later release. A run without
// problems may still be unsealed.
func Verify(path string) (run *schemas.Run, problems []string, err error) {
	archive, text, err := open(path)
	if err != nil {
		return nil, nil, err
	}
	breaches, err := schemaProblems(text)
	if err != nil {
		return nil, nil, err
	}
	// Open has reported the breach already if the run is unsealed.
	return archive.Run, slices.Compact(append(archive.Problems, breaches...)), nil
}

func schemaProblems(text []byte) ([]string, error) {
	schema, err := runSchema()
	if err != nil {
		return nil, err
	}
	var document any
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	if breach := schema.Validate(document); breach != nil {
		return []string{"against the schema, " + innermost(breach)}, nil
	}
	return nil, nil
}

// innermost shortens the validator's message, which lists every enclosing place, to the last of them.
func innermost(breach error) string {
	const step, longest = "validating ", 300
	text := breach.Error()
	if last := strings.LastIndex(text, step); last >= 0 {
		text = strings.NewReplacer("/$defs/", "", "/properties/", ".").Replace(text[last+len(step):])
	}
	return fmt.Sprintf("%.*s", longest, text)
}

// runSchema uses a validator that does no work when the program starts, which every worker and rank would pay for.
var runSchema = sync.OnceValues(func() (*jsonschema.Resolved, error) {
	text, err := schemas.JSONSchema("run")
	if err != nil {
		return nil, err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
})

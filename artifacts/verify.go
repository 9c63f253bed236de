package artifacts

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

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
	schema, err := runSchema()
	if err != nil {
		return nil, nil, err
	}
	var document any
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, nil, err
	}
	if breach := schema.Validate(document); breach != nil {
		problems = append(problems, "against the schema, "+innermost(breach))
	}
	return run, problems, nil
}

// innermost keeps of a breach the last of the places that the validator has gone through.
func innermost(breach error) string {
	const step, longest = "validating ", 300
	text := breach.Error()
	if last := strings.LastIndex(text, step); last >= 0 {
		text = strings.NewReplacer("/$defs/", "", "/properties/", ".").Replace(text[last+len(step):])
	}
	return fmt.Sprintf("%.*s", longest, text)
}

// runSchema uses a validator that does no work when the program starts, which every worker and rank would pay for.
func runSchema() (*jsonschema.Resolved, error) {
	text, err := schemas.JSONSchema("run")
	if err != nil {
		return nil, err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
}

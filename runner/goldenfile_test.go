package runner_test

import (
	"testing"

	"muster/runner/testdata/goldenfile"
)

func TestADocumentMayOnlyGainFields(t *testing.T) {
	const recorded = `{"a": null, "b": [{"c": 1}]}`
	for document, accepted := range map[string]bool{
		recorded: true,
		`{"a": null, "b": [{"c": 1, "d": 2}], "e": 3}`: true,
		`{"b": [{"c": 1}]}`:                            false,
		`{"a": null, "b": [{"c": 2}]}`:                 false,
		`{"a": null, "b": [{"c": "1"}]}`:               false,
		`{"a": null, "b": [{}]}`:                       false,
		`{"a": null, "b": []}`:                         false,
		`{"a": null, "b": [{"c": 1}, {"c": 1}]}`:       false,
	} {
		problems := goldenfile.Lost(t, recorded, document)
		if accepted != (len(problems) == 0) {
			t.Errorf("%s has the problems %q", document, problems)
		}
	}
}

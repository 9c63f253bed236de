package goldenfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// JSON wants the masked document to hold every field of the named file, with the same value. It may have more fields,
// since run.json is allowed to gain them.
//
// The values at the varying paths are not compared. A path looks like "cases/*/duration_s".
func JSON(t testing.TB, name, document string, varying []string, masks ...Mask) {
	t.Helper()
	got := blanked(decode(t, masked(document, masks)), "", varying)
	compare(t, name, layOut(got, "")+"\n", func(recorded string) []string { return lost(decode(t, recorded), got, "") })
}

// Lost lists the fields of a recorded document that another lacks, or has with other values.
func Lost(t testing.TB, recorded, document string) []string {
	return lost(decode(t, recorded), decode(t, document), "")
}

func decode(t testing.TB, document string) any {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// blanked also rounds fractions, whose last digits depend on the processor.
func blanked(value any, at string, varying []string) any {
	for _, pattern := range varying {
		matches, _ := path.Match(pattern, at)
		if matches {
			return "VARIES"
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			value[key] = blanked(field, path.Join(at, key), varying)
		}
	case []any:
		for i, element := range value {
			value[i] = blanked(element, path.Join(at, strconv.Itoa(i)), varying)
		}
	case json.Number:
		if strings.Contains(value.String(), ".") {
			fraction, _ := value.Float64()
			return json.Number(strconv.FormatFloat(fraction, 'g', 10, 64))
		}
	}
	return value
}

// lost describes each part of want that got lacks or has changed.
func lost(want, got any, at string) []string {
	var problems []string
	wantFields, wantObject := want.(map[string]any)
	gotFields, gotObject := got.(map[string]any)
	wantElements, wantList := want.([]any)
	gotElements, gotList := got.([]any)
	switch {
	case wantObject && gotObject:
		for _, key := range slices.Sorted(maps.Keys(wantFields)) {
			field, present := gotFields[key]
			if present {
				problems = append(problems, lost(wantFields[key], field, path.Join(at, key))...)
			} else {
				problems = append(problems, path.Join(at, key)+" is missing")
			}
		}
	case wantList && gotList && len(wantElements) == len(gotElements):
		for i := range wantElements {
			problems = append(problems, lost(wantElements[i], gotElements[i], path.Join(at, strconv.Itoa(i)))...)
		}
	case oneLine(want) != oneLine(got):
		problems = append(problems, fmt.Sprintf("%s is %.600s, want %.600s", at, oneLine(got), oneLine(want)))
	}
	return problems
}

func oneLine(value any) string {
	text, _ := json.Marshal(value) // It was decoded from JSON.
	return string(text)
}

// layOut keeps short values on one line, so that the files stay short and their diffs readable.
func layOut(value any, indent string) string {
	const widest = 240
	line := oneLine(value)
	if len(line) <= widest {
		return line
	}
	inner := indent + " "
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, inner+oneLine(key)+": "+layOut(value[key], inner))
		}
		return "{\n" + strings.Join(parts, ",\n") + "\n" + indent + "}"
	case []any:
		for _, element := range value {
			parts = append(parts, inner+layOut(element, inner))
		}
		return "[\n" + strings.Join(parts, ",\n") + "\n" + indent + "]"
	}
	return line
}

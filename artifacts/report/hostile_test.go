package report

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"pgregory.net/rapid"

	"muster/schemas"
)

const hostileText = "=1+1; @SUM(A1) \"'></title></style></script><img src=leak.png onerror=window.hit=1><script>window.hit=1</script>" +
	"]]>&amp;\x00\x1b[2J\u202e\ufffe\xff\r\n# h\n```\n| a | b |\n[l](leak.html) ![i](leak.png) <b>*x*</b> @team\tEND"

// everythingRun has every part that a run can have.
func everythingRun() *schemas.Run {
	run := failedRun()
	run.Command = "ab"
	run.Error, run.Failure = "stopped", run.Cases[2].Failure
	run.Cases[0].Resolved.Split, run.Cases[0].Source = schemas.SplitNode, &schemas.CaseSource{File: "a.log"}
	for i := range run.Cases[0].Metrics.Rows {
		row := &run.Cases[0].Metrics.Rows[i]
		row.Group, row.IterP50, row.IterP99 = new(i%2), row.Time, 10*row.Time
	}
	run.Diagnosis, run.Comparison = diagnosisOf(run), comparedRun().Comparison
	run.Exclusion, run.Rejudged = &schemas.Exclusion{Nodes: []string{"bad"}}, &schemas.Rejudged{}
	return run
}

// alter calls change on every string and number that the value holds, with the keys of maps.
func alter(value reflect.Value, change func(reflect.Value)) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			alter(value.Elem(), change)
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if field.IsExported() {
				alter(inner, change)
			}
		}
	case reflect.Slice:
		for i := range value.Len() {
			alter(value.Index(i), change)
		}
	case reflect.Map:
		altered := reflect.MakeMap(value.Type())
		for key, element := range value.Seq2() {
			pair := []reflect.Value{reflect.New(key.Type()).Elem(), reflect.New(element.Type()).Elem()}
			pair[0].Set(key)
			pair[1].Set(element)
			alter(pair[0], change)
			alter(pair[1], change)
			altered.SetMapIndex(pair[0], pair[1])
		}
		value.Set(altered)
	default:
		change(value)
	}
}

// hostileRuns have hostileText in every free text. One has it in the words of the format's vocabulary too.
func hostileRuns() []*schemas.Run {
	imported := passedRun()
	imported.Imported = &schemas.Import{Files: make([]schemas.ImportedFile, 1), Notes: []string{""}}
	runs := []*schemas.Run{everythingRun(), everythingRun(), transportRun(), imported,
		stagedRun(transportRun(), diagnosedRun(), laterRun()), checkedRun(3)}
	for i, run := range runs {
		command := run.Command
		alter(reflect.ValueOf(run), func(value reflect.Value) {
			_, fixed := reflect.TypeAssert[interface{ Choices() []string }](value)
			if value.Kind() == reflect.String && (i == 0 || !fixed && value.Type() != reflect.TypeFor[schemas.CheckName]()) &&
				!strings.Contains(value.String(), hostileText) {
				value.SetString(hostileText + value.String())
			}
		})
		run.Command = command // It picks the kind of report.
	}
	return runs
}

func TestHostileTextStaysText(t *testing.T) {
	element := regexp.MustCompile(`<(?:(h[123]|p|ul|li|strong|em|code|pre|blockquote|table|thead|tbody|tr|hr)>|(t[hd])[ >]|/)?`)
	// Some spreadsheets cut a line at semicolons.
	formula := regexp.MustCompile(`(^|;) *[-=+@]`)
	for _, run := range hostileRuns() {
		reports := map[string]string{"the terminal": summary(t, run, true)}
		for _, format := range schemas.HTML.Choices() {
			reports[format] = render(t, run, schemas.ReportFormat(format))
		}
		for format, report := range reports {
			if i := strings.IndexFunc(report, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }); i >= 0 {
				t.Errorf("%s has a raw %q", format, report[i:i+4])
			}
		}
		wantTexts(t, readJUnit(t, run).Cases[0].Output, `<script>window.hit=1</script>]]>&amp;\x00\x1b[2J\u202e`)

		var html bytes.Buffer
		must(t, goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert([]byte(render(t, run, schemas.Markdown)), &html))
		for _, at := range element.FindAllIndex(html.Bytes(), -1) {
			if at[1] == at[0]+1 {
				t.Fatalf("the Markdown has made %.60q", html.Bytes()[at[0]:])
			}
		}
		if headings := strings.Count(html.String(), "<h1>"); headings != 1 {
			t.Errorf("the Markdown has %d titles", headings)
		}

		for _, line := range readCSV(t, run) {
			for _, field := range line {
				if formula.MatchString(field) {
					t.Fatalf("the CSV has a formula in %q", field)
				}
			}
		}
	}
}

// An archive is read years later, and may have been through other hands.
func TestAnyNumbersAreRendered(t *testing.T) {
	single, err := json.Marshal(everythingRun())
	must(t, err)
	staged, err := json.Marshal(checkedRun(3))
	must(t, err)
	coordinates := regexp.MustCompile(` (d|points|x|y)="[^"]*(NaN|Inf)`)
	rapid.Check(t, func(t *rapid.T) {
		var run schemas.Run
		must(t, json.Unmarshal([][]byte{single, staged}[rapid.IntRange(0, 1).Draw(t, "run")], &run))
		every, count := rapid.IntRange(1, 40).Draw(t, "every"), rapid.IntRange(0, 40).Draw(t, "first")
		fraction := rapid.OneOf(rapid.Float64(),
			rapid.SampledFrom([]float64{0, -1, 1e17, math.MaxFloat64, math.SmallestNonzeroFloat64})).Draw(t, "fraction")
		whole := rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{0, -1, 2, math.MaxInt64})).Draw(t, "whole")
		alter(reflect.ValueOf(&run), func(value reflect.Value) {
			if count++; count%every == 0 && value.CanFloat() {
				value.SetFloat(fraction)
			} else if count%every == 0 && value.CanInt() {
				value.SetInt(whole)
			}
		})
		if found := coordinates.FindString(render(t, &run, schemas.HTML)); found != "" {
			t.Fatal("a chart has " + strconv.Quote(found))
		}
		render(t, &run, schemas.Markdown)
		summary(t, &run, true)
		readJUnit(t, &run)
		readCSV(t, &run)
	})
}

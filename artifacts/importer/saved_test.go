package importer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"muster/schemas"
)

func withoutHashes(text string) string { return strings.ReplaceAll(text, "#", "") }

func inUTF16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func inGerman(csv string) string {
	return strings.NewReplacer(",", ";", ".", ",", `"`, "").Replace(csv)
}

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// results is all that an import has found, without where it has found it.
func results(run *schemas.Run) string {
	for i := range run.Cases {
		run.Cases[i].Source.Line = 0
	}
	return asJSON(run.Cases) + asJSON(run.Cluster) + asJSON(run.Summary) + string(run.Backend)
}

func TestEveryFormatReadsTheSameHoweverItWasSaved(t *testing.T) {
	bigEndian := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder()
	for way, save := range map[string]func(string) string{
		"UTF-16":            inUTF16,
		"UTF-16 big-endian": func(text string) string { encoded, _ := bigEndian.String(text); return encoded },
		"a byte order mark": func(text string) string { return "\uFEFF" + text },
		"gzip":              gzipped,
		"gzip of UTF-16":    func(text string) string { return gzipped(inUTF16(text)) },
		"gzip in two parts": func(text string) string { return gzipped(text[:100]) + gzipped(text[100:]) },
		"CRLF":              replacing("\n", "\r\n"),
		"CR":                replacing("\n", "\r"),
	} {
		for format, write := range formats {
			if got, want := results(mustImport(t, save(write(plain)))), results(mustImport(t, write(plain))); got != want {
				t.Errorf("%s with %s gives\n%s\nwant\n%s", format, way, got, want)
			}
		}
	}
}

func TestJSONReadsTheSameAfterAnotherProgramHasSavedIt(t *testing.T) {
	wholeNumber := regexp.MustCompile(`(":\d+)([,}])`)
	for _, text := range []string{plain.report(), plain.jsonArray()} {
		saved := edit(wholeNumber.ReplaceAllString(text, "$1.0$2"), `"float"`, `"Float"`)
		if got, want := results(mustImport(t, saved)), results(mustImport(t, text)); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestATableReadsTheSameWithoutItsHashes(t *testing.T) {
	for v := range withMoreColumns + 1 {
		table := plain.as(v).table()
		for _, text := range []string{
			withoutHashes(table),
			regexp.MustCompile(`(?m)^# ?`).ReplaceAllString(table, ""),
			regexp.MustCompile(` +`).ReplaceAllString(withoutHashes(table), " "),
			"gpu7: " + strings.ReplaceAll(withoutHashes(table), "\n", "\ngpu7: "),
		} {
			if got, want := results(mustImport(t, text, "all_gather")), results(mustImport(t, table, "all_gather")); got != want {
				t.Errorf("got\n%s\nwant\n%s\nfrom\n%s", got, want, text)
			}
		}
	}
	wrong := withoutHashes(edit(plain.table(), firstFigures, "40.00 26.21 25.12 3"))
	if c := mustImport(t, wrong).Cases[0]; !strings.Contains(c.Error, "3 wrong elements") {
		t.Errorf("got %s", asJSON(c))
	}
}

// long has times of more than a thousand microseconds.
var long = script{of2026, schemas.AllReduce, 2, 8, 32 << 20, 128 << 20, 1}

func TestACSVReadsTheSameAfterASpreadsheet(t *testing.T) {
	csv := long.csv()
	for way, text := range map[string]string{
		"semicolons":             replacing(",", ";")(csv),
		"tabs":                   replacing(",", "\t")(csv),
		"decimal commas":         inGerman(csv),
		"quoted decimal commas":  regexp.MustCompile(`(\d+)\.(\d+)`).ReplaceAllString(csv, `"$1,$2"`),
		"trailing separators":    replacing("\n", ",,\n")(csv),
		"an empty first column":  "," + replacing("\n", "\n,")(csv),
		"spaces in the header":   edit(csv, "busbw", " Bus BW (GB/s) ", "inplace", "In place"),
		"title rows":             "sep=;\nRack 7, \"before\" the repair;;\n;;\n" + inGerman(csv),
		"empty rows and a total": edit(csv, "\n0,", "\n,,,\n0,") + "Average,,,,,,,,,,,,91.02,\n",
		"a column of remarks":    edit(csv, "#wrong", "#wrong,remark", "\"0\"\n", "\"0\",cold\n"),
		"thousands":              replacing("33554432", `"33,554,432"`, "1362.00", `"1,362.00"`, "1363.00", `"1,363"`)(csv),
		"German thousands":       replacing("33554432", "33.554.432", "1362,00", "1.362,00", "1363,00", "1.363")(inGerman(csv)),
		"French thousands":       replacing("33554432", "33\u202f554\u202f432", "1362,00", "1 362,00")(inGerman(csv)),
		"whole numbers as 1.00":  replacing("33554432", "33554432.00", `"sum",1,`, `"sum",1.00,`, `"0"`, "0.0")(csv),
		"an exact exponent":      replacing("33554432", "3.3554432E+07")(csv),
		"an older header":        edit(replacing(` "float"`, `" ""float"""`)(long.olderCSV()), "#wrong", "#wrong,"),
	} {
		if text == csv {
			t.Errorf("%s changes nothing", way)
		}
		if got, want := results(mustImport(t, text)), results(mustImport(t, csv)); got != want {
			t.Errorf("%s gives\n%s\nwant\n%s", way, got, want)
		}
	}
}

func TestANumberThatASpreadsheetHasSpoiltIsNotGuessed(t *testing.T) {
	csv := long.csv()
	header := inGerman(lineWith(csv, "busbw"))
	for says, text := range map[string]string{
		`line 2: the size "3.36E+07" has been rounded`:                    edit(csv, "33554432", "3.36E+07"),
		`line 2: the size "3,35544E+07" has been rounded`:                 edit(inGerman(csv), "33554432", "3,35544E+07"),
		`line 4: the time "1.36E+03" has been rounded`:                    edit(csv, "1362.00", "1.36E+03"),
		`line 2: the time "1,024" may have a decimal mark or a separator`: header + "0;AllReduce;1;2;2;1;1024;float;sum;0;1,024;1;1;0\n",
		`line 2: the time "1.024" may have a decimal mark or a separator`: header + "0;AllReduce;1;2;2;1;1024;float;sum;0;1.024;1;1;0\n",
		`"1362.00" has the decimal mark ".", but line 2 has ","`:          edit(inGerman(csv), "1362,00", "1362.00"),
		`the algbw "48.560.000" has lost its decimal point`:               edit(inGerman(csv), "48,56", "48.560.000"),
		`the algbw "04.Sep" is no number`:                                 edit(inGerman(csv), "48,56", "04.Sep"),
		"if it has decimal commas, save it with semicolons":               replacing(".", ",")(csv),
		"the header has the column time twice":                            edit(csv, "numCycle", "time"),
	} {
		if _, err := tryImport(t, text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %s", err, says)
		}
	}
	rounded := mustImport(t, regexp.MustCompile(`\.\d+`).ReplaceAllString(csv, ""))
	if notes := strings.Join(rounded.Imported.Notes, "\n"); !strings.Contains(notes, "may have rounded") {
		t.Errorf("the notes are %s", notes)
	}
	emptied := mustImport(t, replacing(`"0"`, "")(csv)).Cases[0]
	if emptied.Checks[1].Status != schemas.NotChecked {
		t.Errorf("empty counts of wrong elements give %s", asJSON(emptied.Checks))
	}
}

func sourceOf(name, text string) Source {
	return Source{name, func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}
}

func TestTheLimitsHoldInEveryFormat(t *testing.T) {
	for format, write := range formats {
		text := write(plain)
		exact := limits{fileBytes: int64(len(text)), rows: 6, tests: 2}
		for _, saved := range []string{text, gzipped(text)} {
			if _, err := importWithin(exact, []Source{sourceOf("a", saved)}, nil); err != nil {
				t.Errorf("%s at the limits: %v", format, err)
			}
			less := exact
			less.fileBytes--
			if _, err := importWithin(less, []Source{sourceOf("a", saved)}, nil); !errors.Is(err, ErrTooLarge) {
				t.Errorf("%s over the limit of bytes: %v", format, err)
			}
		}
		two := []Source{sourceOf("a", text), sourceOf("b", write(plain.of(schemas.AllReduce)))}
		for says, bounds := range map[string]limits{"b: takes the import over 11 rows": {MaxFileBytes, 11, 9}, "takes the import over 1 tests": {MaxFileBytes, 99, 1}} {
			if _, err := importWithin(bounds, two, nil); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("%s gives %v, want %q", format, err, says)
			}
		}
	}
}

func TestADamagedArchiveAndASecondCopyAreRefused(t *testing.T) {
	for format, write := range formats {
		packed := gzipped(write(plain))
		for _, damaged := range []string{packed[:5], packed[:len(packed)/2], packed[:len(packed)-1], packed[:len(packed)-8] + "12345678"} {
			if _, err := tryImport(t, damaged); err == nil || !strings.Contains(err.Error(), "cannot be decompressed to its end") {
				t.Errorf("%s gives %v", format, err)
			}
		}
		_, err := ImportSources([]Source{sourceOf("a", write(plain)), sourceOf("a.gz", packed)}, nil)
		if err == nil || !strings.Contains(err.Error(), "count twice") {
			t.Errorf("%s gives %v", format, err)
		}
	}
}

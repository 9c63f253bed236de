package importer

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"muster/schemas"
)

// A record is one size and placement, as rccl-tests writes it for -Z.
type record map[string]scalar

// normal has the names in lower case, which is all that the JSON's and the CSV's differ in.
func (r record) normal() record {
	normal := record{}
	for name, value := range r {
		normal[strings.ToLower(name)] = scalar(strings.TrimSpace(string(value)))
	}
	normal["name"] = cmp.Or(normal["name"], normal["collective"])
	return normal
}

// topology counts a rank for each GPU, where the record counts processes.
func (r record) topology() schemas.Topology {
	if r["ranks"] == "" { // built without MPI
		return topologyOf(min(r["gpus"].whole(), mostRanks), 1)
	}
	ranks := min(min(r["ranks"].whole(), mostRanks)*min(max(1, r["gpusperrank"].whole()), mostRanks), mostRanks)
	return topologyOf(ranks, r["nodes"].whole())
}

// addRecord takes a record in its normal form.
func (t *test) addRecord(line int, r record) {
	var c cells
	for name, value := range r {
		if cell := c.named(name); cell != nil {
			*cell = string(value)
		}
	}
	if r["inplace"] != "0" && r["inplace"] != "1" {
		t.failf(line, "the record of %s bytes is neither in place nor out of place", c.size)
		return
	}
	c.inPlace = r["inplace"].whole()
	t.placements[c.inPlace] = true
	t.add(line, c)
}

// A recordList makes a test of each stretch of records with the same collective and topology.
type recordList struct{ tests []*test }

// add reports whether r is a record at all.
func (l *recordList) add(line int, r record) bool {
	r = r.normal()
	if _, ok := r["busbw"]; !ok {
		return false
	}
	if len(l.tests) == 0 || l.last().program != string(r["name"]) || l.last().topology != r.topology() {
		t := &test{source: schemas.CaseSource{Line: line}, program: string(r["name"]), topology: r.topology(), group: r.topology()}
		if t.collective().Rooted() && r["root"] == "" {
			t.resolved.Root = new(0)
			t.notef("names no root; the default, 0, is assumed")
		}
		l.tests = append(l.tests, t)
	}
	l.last().addRecord(line, r)
	return true
}

func (l *recordList) last() *test { return l.tests[len(l.tests)-1] }

// readCSV reads one file of -Z csv, or several joined.
func readCSV(content []byte, file *schemas.ImportedFile) ([]*test, error) {
	file.Format = schemas.ImportCSVRecords
	reader := csv.NewReader(bytes.NewReader(content))
	reader.FieldsPerRecord, reader.TrimLeadingSpace, reader.LazyQuotes = -1, true, true
	var records recordList
	var header []string
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records.tests, nil
		} else if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(fields, func(field string) bool { return strings.EqualFold(field, "busbw") }) {
			header = fields
			continue
		}
		line, _ := reader.FieldPos(0)
		// Some releases write the count of nodes without a name for it.
		if i := slices.Index(header, "ranks"); i >= 0 && !slices.Contains(header, "nodes") && len(fields) == len(header)+1 {
			header = slices.Insert(header, i, "nodes")
		}
		r := record{}
		for i, name := range header[:min(len(header), len(fields))] {
			r[name] = scalar(fields[i])
		}
		switch {
		case len(fields) == len(header) && fields[len(fields)-1] != "" && records.add(line, r):
		case len(fields) == 1 && strings.TrimSpace(fields[0]) == "":
		case len(records.tests) == 0:
			return nil, errors.New("its first record does not fit its header; give a file that rccl-tests wrote for -Z csv")
		default:
			records.last().failf(line, "the record is incomplete, or does not fit the header")
		}
	}
}

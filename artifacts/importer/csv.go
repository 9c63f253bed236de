package importer

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"muster/schemas"
)

// columnName is a header's cell without what a spreadsheet or its user may have added.
func columnName(cell string) string {
	name, _, _ := strings.Cut(strings.ToLower(cell), "(")
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return r
	}, name)
}

// isHeader tells the header of -Z csv from that of a printed table, which may also have tabs.
func isHeader(cells []string) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(cells, func(cell string) bool { return columnName(cell) == name })
	}
	return has("busbw") && has("size") && !has("count")
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

// csvSeparator returns the separator of the header of -Z csv, which may stand below a title. Without such a header it is 0.
func csvSeparator(start []byte) rune {
	for line := range strings.FieldsFuncSeq(string(start), isLineEnd) {
		for _, separator := range ",;\t|" {
			if strings.ContainsRune(line, separator) && isHeader(strings.Split(line, string(separator))) {
				return separator
			}
		}
	}
	return 0
}

// A sheet is a file of -Z csv, or several joined, as rccl-tests wrote it or a spreadsheet has saved it again.
type sheet struct {
	content   []byte
	separator rune
}

// A sheetRow is a row below a header. record is nil if its cells do not fit that.
type sheetRow struct {
	line   int
	record *record
	// remark says that the row is not even a part of a record.
	remark bool
}

func (s sheet) eachRow(visit func(sheetRow) error) error {
	reader := csv.NewReader(bytes.NewReader(s.content))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = s.separator, -1, true
	reader.TrimLeadingSpace = s.separator != '\t'
	var header []string
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		filled := cleanCells(cells)
		switch {
		case filled == 0:
			continue
		case !slices.ContainsFunc(cells, isDigits) && isHeader(cells):
			header, err = readSheetHeader(cells[:filled])
			if err != nil {
				return fmt.Errorf("line %d: %w", line, err)
			}
			continue
		case header == nil:
			continue
		}
		// Some releases write the count of nodes without a name for it.
		if i := slices.Index(header, "ranks"); i >= 0 && !slices.Contains(header, "nodes") && filled == len(header)+1 {
			header = slices.Insert(header, i, "nodes")
		}
		// Some programs save N/A as an empty cell. At the very end of the file, that is a record cut short.
		ended := reader.InputOffset() < int64(len(s.content)) || bytes.HasSuffix(s.content, []byte("\n"))
		if filled == len(header)-1 && len(cells) >= len(header) && header[filled] == "wrong" && ended {
			filled++
		}
		row := newSheetRow(header, cells[:filled])
		row.line = line
		if err := visit(row); err != nil {
			return err
		}
	}
}

// cleanCells trims the cells, and returns how many there are without the empty ones at the end.
func cleanCells(cells []string) (filled int) {
	for i, cell := range cells {
		// A spreadsheet keeps the quotes of a cell that came after a space.
		cells[i] = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
		if cells[i] != "" {
			filled = i + 1
		}
	}
	return filled
}

func readSheetHeader(cells []string) ([]string, error) {
	header := make([]string, len(cells))
	for i, cell := range cells {
		header[i] = columnName(cell)
		if new(record).named(header[i]) != nil && slices.Contains(header[:i], header[i]) {
			return nil, fmt.Errorf("the header has the column %s twice; remove one", header[i])
		}
	}
	for _, needed := range []string{"type", "inplace", "time", "algbw"} {
		if !slices.Contains(header, needed) {
			return nil, fmt.Errorf("the header has no column %s; give the file with all the columns that rccl-tests wrote for -Z csv", needed)
		}
	}
	return header, nil
}

func newSheetRow(header, cells []string) sheetRow {
	first := cells[slices.IndexFunc(cells, func(cell string) bool { return cell != "" })]
	if !isDigits(first[:1]) && !slices.ContainsFunc(cells, func(cell string) bool { return len(cell) < 10 && nameText.MatchString(cell) && dataType(cell) != "" }) {
		return sheetRow{remark: true}
	}
	// A column that the user has added at the end may have empty cells.
	lacksCell := slices.ContainsFunc(header[min(len(cells), len(header)):], func(name string) bool { return new(record).named(name) != nil })
	if len(cells) > len(header) || lacksCell {
		return sheetRow{}
	}
	r := new(record)
	for i, cell := range cells {
		if field := r.named(header[i]); field != nil {
			*field = scalar(cell)
		}
	}
	return sheetRow{record: r}
}

// readCSV goes through the file twice, since any one of its numbers may be the only one that shows the decimal mark.
func (in *input) readCSV(text io.Reader, separator rune) ([]*test, error) {
	in.record.Format = schemas.ImportCSVRecords
	content, err := io.ReadAll(text)
	if err != nil {
		return nil, err
	}
	if !bytes.ContainsRune(content, '\n') { // Excel for the Mac ends lines with a carriage return.
		content = bytes.ReplaceAll(content, []byte("\r"), []byte("\n"))
	}
	s := sheet{content, separator}
	style := numberStyle{separator: separator}
	if err := s.eachRow(style.learn); err != nil {
		return nil, err
	}

	records := recordList{input: in}
	var remarks []int
	err = s.eachRow(func(row sheetRow) error {
		switch {
		case row.remark:
			remarks = append(remarks, row.line)
		case row.record != nil:
			if err := style.restore(row.record); err != nil {
				return fmt.Errorf("line %d: %w", row.line, err)
			}
			records.add(row.line, row.record)
		case len(records.tests) == 0:
			return fmt.Errorf("line %d: the first record does not fit its header; give a file that rccl-tests wrote for -Z csv, "+
				"and if it has decimal commas, save it with semicolons between the cells", row.line)
		default:
			records.last().failf(row.line, "the record is incomplete, or does not fit the header")
		}
		return in.totals.check()
	})
	if err != nil || len(records.tests) == 0 {
		return nil, err
	}
	if len(remarks) > 0 {
		records.last().notef("line %d is no record, and is left out with any others like it", remarks[0])
	}
	if style.mostDecimals < 2 && len(records.tests) > 0 && style.records > 2 {
		records.last().notef("no time or bandwidth has two decimals, so a spreadsheet may have rounded them; they are imported as they stand")
	}
	return records.tests, nil
}

package importer

import (
	"regexp"
	"slices"
	"strings"
)

// A test prints a row in pieces, so another program's text may land anywhere in it. Such a row is put
// together again only where the text cannot have changed a figure. Otherwise the row is lost, and its test fails.

// A printedRow is a row whose cells are still text.
type printedRow struct {
	line  int
	cells []string
	// broken says that foreign text has come into the row.
	broken bool
	// needsLineEnd says that the text after the last cell may hold cells that it has pushed aside.
	// It does not if the test's own line end follows, as an empty line.
	needsLineEnd bool
}

var (
	// cellText matches what may stand in a column of figures, be it a measurement or not.
	cellText = regexp.MustCompile(`^(N/A|-?(nan|inf|(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]+)?))\*?$`)
	// cellPiece also matches a part of a number.
	cellPiece = regexp.MustCompile(`^(N/A|-?nan|-?inf|[.e+-]*[0-9][0-9.e+-]*)\*?$`)
	nameText  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*`)
	// These match a cell whose end is certain, whatever is stuck to it.
	rootAtStart      = regexp.MustCompile(`^(-1|0|[1-9][0-9]*)`)
	noWrongAtStart   = regexp.MustCompile(`^(0|N/A)`)
	deviationAtStart = regexp.MustCompile(`^([0-9]e[+-][0-9]{2}\*?|N/A)`)
	unreadAtStart    = regexp.MustCompile(`^[0-9.]+`)
)

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
func isCell(text string) bool   { return cellText.MatchString(text) }

func startsAsNumber(word string) bool { return word[0] == '-' || isDigits(word[:1]) }

func endsAsCell(word string) bool { return strings.ContainsAny(word[len(word)-1:], "0123456789A*") }

// fits reports whether a word may be the cell of a column.
func fits(column, text string) bool {
	switch column {
	case "size", "count":
		return isDigits(text) && (text == "0" || text[0] != '0')
	case "type", "redop":
		return nameText.FindString(text) == text
	case "root":
		return rootAtStart.FindString(text) == text
	}
	return isCell(text)
}

// beforeForeignText returns the cell that a word starts with, or "" if the foreign text after it could be a part of it.
func (c *columns) beforeForeignText(column, text string) string {
	switch column {
	case "size", "count", "time", "algbw", "busbw":
		return ""
	case "type", "redop":
		return nameText.FindString(text)
	case "root":
		return rootAtStart.FindString(text)
	case "#wrong":
		if c.deviation {
			return deviationAtStart.FindString(text)
		}
		return noWrongAtStart.FindString(text)
	}
	return unreadAtStart.FindString(text)
}

// extend adds the cells that a line has for a row. It reports whether they are beyond doubt.
func (c *columns) extend(row *printedRow, fields []string) bool {
	stuck, lastWord := false, fields[len(fields)-1]
	for len(fields) > 0 && len(row.cells) < len(c.names) && !stuck {
		column, cell := c.names[len(row.cells)], fields[0]
		// Some releases leave the reduction blank for a collective that has none.
		if column == "redop" && startsAsNumber(cell) {
			row.cells = append(row.cells, "")
			continue
		}
		if !fits(column, cell) {
			cell, stuck = c.beforeForeignText(column, cell), true
			if cell == "" && startsAsNumber(fields[0]) { // The rest of that number may come on a later line.
				return false
			}
		}
		if cell != "" {
			row.cells, fields = append(row.cells, cell), fields[1:]
		}
	}
	complete := len(row.cells) == len(c.names)
	certain := c.endsForCertain(row)
	if complete && !stuck && (len(fields) == c.tail || len(fields) < c.tail && certain) {
		return true
	}
	row.broken = true
	if !complete || !certain {
		return certain
	}
	// Numbers in the foreign text push the row's own cells to the right.
	if c.tail > 0 && len(fields) > c.tail || !stuck && isCell(fields[0]) {
		return false
	}
	row.needsLineEnd = endsAsCell(lastWord)
	return true
}

// endsForCertain reports whether a row's last cell so far is one that text after it cannot have changed.
func (c *columns) endsForCertain(row *printedRow) bool {
	last := len(row.cells) - 1
	return last >= 0 && row.cells[last] != "" && c.beforeForeignText(c.names[last], row.cells[last]) == row.cells[last]
}

// rowStart finds a size, a count and a type among the fields, or returns -1.
func (p *printer) rowStart(fields []string) int {
	c := &p.columns
	for i := 0; i+2 < len(fields); i++ {
		if !isDigits(fields[i]) || !isDigits(fields[i+1]) || isCell(fields[i+2]) {
			continue
		}
		known := dataType(nameText.FindString(fields[i+2])) != ""
		whole := len(fields)-i >= max(len(c.names)-1, 6) && hasFigures(fields[i+3:])
		switch {
		case p.stage != stageRows || c.names == nil:
			if known && whole {
				return i
			}
		// A whole row where rows belong may be of a type that came after this release.
		case i <= c.prefix && (known || whole && i == c.prefix):
			return i
		// Foreign text without a line end may stand before a row.
		case i > c.prefix && known && whole && !isDigits(fields[c.prefix]) && !isCell(fields[i-1]):
			return i
		}
	}
	return -1
}

// hasFigures finds a time, two bandwidths and a further cell in a row.
func hasFigures(fields []string) bool {
	const group = 4
	inARow := 0
	for _, field := range fields {
		inARow++
		if !isCell(field) {
			inARow = 0
		}
		if inARow == group {
			return true
		}
	}
	return false
}

// readRow takes a line that is a row, or a piece of one. It reports whether the line has nothing else.
func (p *printer) readRow(line string) bool {
	fields := strings.Fields(line)
	if start := p.rowStart(fields); start >= 0 {
		p.settleRow()
		if p.stage != stageRows || p.columns.names == nil {
			p.failf(p.line, "a row stands here without its header")
			return true
		}
		p.row = &printedRow{line: p.line, cells: make([]string, 0, len(p.columns.names)), broken: start > p.columns.prefix}
		if !p.columns.extend(p.row, fields[start:]) {
			p.loseRow()
		}
		return p.row != nil && !p.row.broken
	}
	if p.stage != stageRows {
		return false
	}
	rest := fields[min(p.columns.prefix, len(fields)):]
	switch {
	case len(rest) == 0:
		p.endLine()
	case p.continueRow(rest):
	case p.row != nil && p.isRestOfRow(rest):
		p.loseRow()
	case p.isPieceOfRow(rest):
		p.failf(p.line, "this is a piece of a row that is cut off, or that other text has broken")
	}
	return false
}

// continueRow takes the fields if they go on with a broken row, by a group of figures at least.
func (p *printer) continueRow(fields []string) bool {
	const shortestGroup = 3
	if p.row == nil || len(p.row.cells) == len(p.columns.names) {
		return false
	}
	longer := *p.row
	if !p.columns.extend(&longer, fields) || len(longer.cells) < len(p.row.cells)+shortestGroup {
		return false
	}
	*p.row = longer
	return true
}

// isRestOfRow finds cells that are left over. Then the last row has taken foreign numbers in their place.
func (p *printer) isRestOfRow(fields []string) bool {
	read := fields[:max(0, len(fields)-p.columns.tail)]
	if len(read) == 0 {
		return false
	}
	if !slices.ContainsFunc(read, func(field string) bool { return !cellPiece.MatchString(field) }) {
		return true
	}
	// They may also follow the last line of a message, if that has no line end.
	last := read[len(read)-1]
	if !p.columns.endsForCertain(p.row) {
		return endsAsCell(last)
	}
	return len(read) > 1 && endsAsCell(read[len(read)-2]) && p.columns.beforeForeignText("#wrong", last) == last
}

// isPieceOfRow finds the end of a row whose start is past recognition.
func (p *printer) isPieceOfRow(fields []string) bool {
	const group = 4
	end := len(fields) - p.columns.tail
	return end >= group && hasFigures(fields[end-group:end]) && strings.Contains(strings.Join(fields[end-group:end], ""), ".")
}

func (p *printer) endLine() {
	if p.row != nil {
		p.row.needsLineEnd = false
	}
}

func (p *printer) loseRow() {
	p.failf(p.row.line, "this row is cut off, or other text has broken it, so its figures are left out")
	p.row = nil
}

// settleRow accepts the last row, now that no more pieces of it can come.
func (p *printer) settleRow() {
	switch {
	case p.row == nil:
	case len(p.row.cells) < len(p.columns.names):
		p.failf(p.line, "the row of %s bytes before this is incomplete", p.row.cells[0])
	case p.row.needsLineEnd:
		p.loseRow()
	default:
		p.addRow(p.row)
	}
	p.row = nil
}

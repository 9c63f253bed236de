package importer

import (
	"cmp"
	"slices"
	"strings"
)

// columns is a table's header.
type columns struct {
	// names ends with the last that muster reads, and tail counts the words that a row has after those.
	names []string
	tail  int
	// prefix counts the words that a launcher puts before each line.
	prefix int
	// firstPlacement is the inPlace of the first group of figures.
	firstPlacement int
	// deviation says that the check's column has the largest error, not a count.
	deviation, milliseconds bool
}

// The columns' names in earlier releases, and in a table that has lost every #.
var columnNames = map[string]string{
	"bytes": "size", "N": "count", "op": "redop", "cputime": "time", "error": "#wrong", "res": "#wrong", "wrong": "#wrong",
}

// wordsBefore counts the words of a line before the part that a marker has found, which reaches to the line's end.
func wordsBefore(line, found string) int { return len(strings.Fields(strings.TrimSuffix(line, found))) }

func (p *printer) readHeader(line string, parts []string) {
	names := strings.Fields(parts[1])
	c := columns{
		prefix:       wordsBefore(line, parts[0]),
		deviation:    !slices.Contains(names, "#wrong") && !slices.Contains(names, "wrong"),
		milliseconds: slices.Contains(names, "res"),
	}
	if slices.Contains(names, "cputime") {
		p.setCPUTime()
	}
	groups, end := 0, 0
	for i, name := range names {
		names[i] = cmp.Or(columnNames[name], name)
		if names[i] == "time" {
			groups++
		}
		if names[i] == "busbw" || names[i] == "#wrong" {
			end = i + 1
		}
	}
	if groups == 1 && p.inPlaceOnly {
		c.firstPlacement = 1
	}
	if groups < 1 || groups > 2 || end == 0 {
		p.failf(p.line, "the header has %d columns of times, where muster knows of 1 or 2", groups)
		return
	}
	c.names, c.tail = names[:end], len(names)-end
	if slices.Contains(names[end:], "timestamp") { // It is a date and a time.
		c.tail++
	}
	p.columns, p.placements = c, [2]bool{c.firstPlacement == 0, c.firstPlacement+groups == 2}
}

// addRow reads each placement's figures, which start with its time.
func (p *printer) addRow(row *printedRow) {
	var shared cells
	groups := make([]cells, 0, 2)
	for i, name := range p.columns.names {
		if name == "time" {
			groups = append(groups, shared)
			groups[len(groups)-1].inPlace = p.columns.firstPlacement + len(groups) - 1
		}
		c := &shared
		if len(groups) > 0 {
			c = &groups[len(groups)-1]
		}
		if cell := c.named(name); cell != nil {
			*cell = row.cells[i]
		}
	}
	for _, c := range groups {
		// An asterisk is how rccl-tests once marked too large an error.
		deviation, marked := strings.CutSuffix(c.wrong, "*")
		c.wrong = deviation
		if marked {
			p.failf(row.line, "the error at %s bytes is marked as out of bounds", c.size)
		}
		r := p.add(row.line, c)
		if r == nil {
			continue
		}
		r.mended = row.broken
		if p.columns.milliseconds {
			r.time *= 1e3
			r.lastDigit.time += 3
		}
		if p.columns.deviation && isWrong(*r) {
			r.wrong, r.deviates = nil, true
		}
	}
}

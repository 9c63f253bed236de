package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// columns is a table's header.
type columns struct {
	// names ends with the last that muster reads.
	names []string
	// prefix counts the words that a launcher puts before each line.
	prefix int
	// firstPlacement is the inPlace of the first group of figures.
	firstPlacement int
	// deviation says that the check's column has the largest error, not a count.
	deviation, milliseconds bool
}

// The columns' names in earlier releases.
var columnNames = map[string]string{"bytes": "size", "N": "count", "op": "redop", "cputime": "time", "error": "#wrong", "res": "#wrong"}

func (p *printer) readHeader(line string, parts []string) {
	names := strings.Fields(parts[1])
	c := columns{
		prefix:    len(strings.Fields(strings.TrimSuffix(line, parts[0]))),
		deviation: !slices.Contains(names, "#wrong"), milliseconds: slices.Contains(names, "res"),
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
	c.names = names[:end]
	p.columns, p.placements = c, [2]bool{c.firstPlacement == 0, c.firstPlacement+groups == 2}
}

var (
	digits = regexp.MustCompile(`^[0-9]+$`)
	// cellText matches what may stand in a column of figures, be it a measurement or not.
	cellText = regexp.MustCompile(`^(N/A|-?(nan|inf|[0-9][0-9.]*(e[+-]?[0-9]+)?))\*?$`)
)

// readRow takes a line that is a row, or a piece of one.
func (p *printer) readRow(line string) bool {
	fields := strings.Fields(line)
	if start := p.rowStart(fields); start >= 0 {
		p.dropPending()
		if p.stage != stageRows || p.columns.names == nil {
			p.failf(p.line, "a row stands here without its header")
			return true
		}
		p.pending = fields[start:]
	} else if rest := fields[min(p.columns.prefix, len(fields)):]; p.pending != nil && len(rest) > 0 && p.continues(rest) {
		p.pending = append(p.pending, rest...)
	} else {
		return false
	}
	// Some releases leave the reduction blank for a collective that has none.
	if i := slices.Index(p.columns.names, "redop"); i >= 0 && i < len(p.pending) && cellText.MatchString(p.pending[i]) {
		p.pending = slices.Insert(p.pending, i, "")
	}
	if failureLine.MatchString(line) { // of a test that died in the middle of a row
		p.pending = nil
		return false
	}
	if len(p.pending) >= len(p.columns.names) {
		p.addRow(p.pending)
		p.pending = nil
	}
	return true
}

// rowStart finds a size, a count and a type among the fields, or returns -1.
func (p *printer) rowStart(fields []string) int {
	for i := 0; i+2 < len(fields); i++ {
		if !digits.MatchString(fields[i]) || !digits.MatchString(fields[i+1]) || cellText.MatchString(fields[i+2]) {
			continue
		}
		// A whole row where rows belong may be of a type that came after this release.
		whole := p.stage == stageRows && i == p.columns.prefix && len(fields)-i >= len(p.columns.names) && cellText.MatchString(fields[len(fields)-1])
		if whole || dataType(fields[i+2]) != "" {
			return i
		}
	}
	return -1
}

// continues reports whether fields go on with the pending row: a group of figures at least.
func (p *printer) continues(fields []string) bool {
	const shortestGroup = 3
	needed := fields[:min(len(fields), len(p.columns.names)-len(p.pending))]
	return len(needed) >= shortestGroup && !slices.ContainsFunc(needed, func(field string) bool { return !cellText.MatchString(field) })
}

func (p *printer) dropPending() {
	if p.pending != nil {
		p.failf(p.line, "the row of %s bytes before this is incomplete", p.pending[0])
		p.pending = nil
	}
}

// addRow reads each placement's figures, which start with its time.
func (p *printer) addRow(fields []string) {
	var shared cells
	var groups []cells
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
			*cell = fields[i]
		}
	}
	for _, c := range groups {
		// An asterisk is how rccl-tests once marked too large an error.
		deviation, marked := strings.CutSuffix(c.wrong, "*")
		if c.wrong = deviation; marked {
			p.failf(p.line, "the error at %s bytes is marked as out of bounds", c.size)
		}
		r := p.add(p.line, c)
		if r == nil {
			continue
		}
		if p.columns.milliseconds {
			r.time = figure{r.time.value * 1e3, r.time.slack * 1e3}
		}
		if p.columns.deviation && isWrong(*r) {
			r.wrong, r.deviates = nil, true
		}
	}
}

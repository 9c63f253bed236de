package importer

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"muster/schemas"
)

// cells are the texts of one size and placement. Those that a format lacks are empty.
type cells struct {
	size, count, datatype, op, root string
	inPlace                         int
	time, algBW, busBW, wrong       string
}

// named returns the cell under a column's name in lower case, or nil.
func (c *cells) named(column string) *string {
	switch column {
	case "size":
		return &c.size
	case "count":
		return &c.count
	case "type":
		return &c.datatype
	case "redop":
		return &c.op
	case "root":
		return &c.root
	case "time":
		return &c.time
	case "algbw":
		return &c.algBW
	case "busbw":
		return &c.busBW
	case "wrong", "#wrong":
		return &c.wrong
	}
	return nil
}

// A sweep is what stays the same while a test goes through its sizes.
type sweep struct{ datatype, op, root string }

// A reading is the figures of one size and placement.
type reading struct {
	sweep
	size schemas.Size
	// count is -1 if the format has none.
	count              int64
	inPlace            int
	time, algBW, busBW figure
	// wrong is nil if the data was not checked.
	wrong *int64
	// deviates marks output that differed from the right result, by an amount that only the footer judges.
	deviates bool
}

// largestSize is far beyond any real one, and keeps the arithmetic from overflowing.
const largestSize = 1 << 42

// add reads cells, and returns the reading; or else it fails the test and returns nil.
func (t *test) add(line int, c cells) *reading {
	r := reading{sweep: sweep{c.datatype, c.op, strings.TrimSpace(c.root)}, count: -1, inPlace: c.inPlace}
	sound := true
	number := func(column, text string) figure {
		f, ok := parseFigure(text)
		if !ok {
			t.failf(line, "the %s at size %s is %q, which is no measurement", column, c.size, text)
		}
		sound = sound && ok
		return f
	}
	r.size = schemas.Size(min(number("size", c.size).value, largestSize))
	r.time, r.algBW, r.busBW = number("time", c.time), number("algbw", c.algBW), number("busbw", c.busBW)
	if c.count != "" {
		r.count = int64(min(number("count", c.count).value, largestSize))
	}
	if c.wrong != "" && !strings.EqualFold(c.wrong, "N/A") {
		r.wrong = new(int64(min(math.Ceil(number("count of wrong elements", c.wrong).value), largestSize)))
	}
	if !sound {
		return nil
	}
	t.readings = append(t.readings, r)
	return &t.readings[len(t.readings)-1]
}

// A figure is a printed number. What was measured lies within slack of it.
type figure struct{ value, slack float64 }

var figureText = regexp.MustCompile(`^[0-9]+(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]{1,2}))?$`)

// parseFigure takes only finite numbers that are not negative.
func parseFigure(text string) (figure, bool) {
	const longest = 40
	parts := figureText.FindStringSubmatch(text)
	if parts == nil || len(text) > longest {
		return figure{}, false
	}
	value, _ := strconv.ParseFloat(text, 64)
	exponent, _ := strconv.Atoi(parts[2]) // 0 if there is none
	return figure{value, math.Pow10(exponent-len(parts[1])) / 2}, true
}

// whole reads a count or a size of the file's preamble. One that cannot be read is 0, as if not given.
func whole(text string) int {
	f, _ := parseFigure(text)
	return int(min(f.value, largestSize))
}

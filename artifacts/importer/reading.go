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
	case "#wrong":
		return &c.wrong
	}
	return nil
}

// A setting is what stays the same while a test goes through its sizes.
type setting struct{ datatype, op, root string }

// A sweep is the readings of one setting.
type sweep struct {
	setting
	readings []reading
}

// A reading is the figures of one size and placement. It is kept small, since there may be a million.
type reading struct {
	size schemas.Size
	// count is -1 if the format has none.
	count              int64
	time, algBW, busBW float64
	// wrong is nil if the data was not checked.
	wrong     *int64
	lastDigit struct{ time, algBW, busBW int8 }
	inPlace   int8
	// deviates marks output that differed from the right result, by an amount that only the footer judges.
	deviates bool
	// mended says that the row was put together from pieces.
	mended bool
}

// largestSize is far beyond any real one, and keeps the arithmetic from overflowing.
const largestSize = 1 << 42

// add reads cells, and returns the reading; or else it fails the test and returns nil.
func (t *test) add(line int, c cells) *reading {
	r := reading{count: -1, inPlace: int8(c.inPlace)}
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
	time, algBW, busBW := number("time", c.time), number("algbw", c.algBW), number("busbw", c.busBW)
	r.time, r.algBW, r.busBW = time.value, algBW.value, busBW.value
	r.lastDigit.time, r.lastDigit.algBW, r.lastDigit.busBW = time.lastDigit, algBW.lastDigit, busBW.lastDigit
	if c.count != "" {
		r.count = int64(min(number("count", c.count).value, largestSize))
	}
	if c.wrong != "" && !strings.EqualFold(c.wrong, "N/A") {
		r.wrong = new(int64(min(math.Ceil(number("count of wrong elements", c.wrong).value), largestSize)))
	}
	if !sound {
		return nil
	}
	t.totals.rows++
	s := t.sweepOf(setting{strings.ToLower(c.datatype), strings.ToLower(c.op), c.root})
	s.readings = append(s.readings, r)
	return &s.readings[len(s.readings)-1]
}

func (t *test) sweepOf(key setting) *sweep {
	if s := t.bySetting[key]; s != nil {
		return s
	}
	if t.bySetting == nil {
		t.bySetting = map[setting]*sweep{}
	} else {
		t.totals.tests++ // Each further sweep is a case, as a test is.
	}
	s := &sweep{setting: key}
	t.sweeps, t.bySetting[key] = append(t.sweeps, s), s
	return s
}

// A figure is a printed number, whose last digit stands for that power of ten.
type figure struct {
	value     float64
	lastDigit int8
}

// bounds are the least and the most that may have been measured.
func (f figure) bounds() (least, most float64) {
	slack := math.Pow10(int(f.lastDigit)) / 2
	return max(0, f.value-slack), f.value + slack
}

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
	return figure{value, int8(max(exponent-len(parts[1]), math.MinInt8))}, true
}

// whole reads a count or a size of the file's preamble. One that cannot be read is 0, as if not given.
func whole(text string) int {
	f, _ := parseFigure(text)
	return int(min(f.value, largestSize))
}

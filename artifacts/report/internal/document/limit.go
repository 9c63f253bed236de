package document

import (
	"cmp"
	"math"
	"slices"

	g "maragu.dev/gomponents"

	"muster/schemas/words"
)

// A Limit is drawn at X, or right across if it holds Throughout.
type Limit struct {
	X, Y                      float64
	Throughout, Upper, Missed bool
}

func (l Limit) String() string {
	relation := "≥ "
	if l.Upper {
		relation = "≤ "
	}
	return relation + words.Significant(l.Y, 6)
}

// The outlines of a limit, whose wedge is on the side that fails, and of a failure.
const (
	lowerLimit = "m-8 0h16m-8 0l4 6h-8z"
	upperLimit = "m-8 0h16m-8 0l4-6h-8z"
	cross      = "m-4-4l8 8m0-8l-8 8"
)

func (l Limit) outline() string {
	switch {
	case l.Throughout:
		return "m-11 0h22"
	case l.Upper:
		return upperLimit
	default:
		return lowerLimit
	}
}

// limits draws each limit, with its label at the end of a stem that clears the curves. Labels that would
// overlap are moved apart. A label for which there is no room is left out, and shows on hover.
func (p plot) limits() (marks g.Group) {
	const step, width = 14, 56
	middle := (p.x.from + p.x.to) / 2
	fromMiddle := func(l Limit) float64 { return math.Abs(p.x.pixel(l.X) - middle) }
	type spot struct{ x, y float64 }
	var taken []spot
	middleFirst := func(a, b Limit) int { return cmp.Compare(fromMiddle(a), fromMiddle(b)) }
	for _, limit := range slices.SortedStableFunc(slices.Values(p.Limits), middleFirst) {
		x, y, outline := p.x.pixel(limit.X), p.y.pixel(limit.Y), limit.outline()
		if limit.Throughout {
			x, outline = p.x.to, "H"+pixels(p.x.from)
		}
		missed, sign, anchor, gap := "", "", " start", 4.0
		if limit.Missed {
			missed, sign = " missed", "✕ "
		}
		if x > middle {
			anchor, gap = " end", -gap
		}
		marks = append(marks, shape("path", "limit"+missed, "d", "M"+at(x, y)+outline))

		label, away := p.clearOfCurves(limit)
		for _, other := range taken {
			if math.Abs(other.x-x) < width && away*(label-other.y) < step {
				label = other.y + away*step
			}
		}
		if label > plotTop && label < plotBottom-step/2 {
			taken = append(taken, spot{x, label})
			marks = append(marks, g.If(!limit.Throughout, shape("path", "stem", "d", "M"+at(x, y)+"V"+pixels(label+away*5))),
				caption("figure"+anchor+missed, x+gap, label+4, sign+limit.String()))
		}
	}
	return marks
}

// clearOfCurves gives the nearest pixel beyond both the limit and the points at it, on the side with more room.
func (p plot) clearOfCurves(limit Limit) (y, away float64) {
	const clearance = 18
	top, bottom := p.y.pixel(limit.Y), p.y.pixel(limit.Y)
	if i := slices.IndexFunc(p.Stops, func(stop Stop) bool { return stop.X == limit.X }); i >= 0 {
		for _, series := range p.Series {
			if point := series.Points[i]; point != nil && p.Y.shows(point.Y) {
				top, bottom = min(top, p.y.pixel(point.Y)), max(bottom, p.y.pixel(point.Y))
			}
		}
	}
	switch above, below := top-plotTop, plotBottom-bottom; {
	case max(above, below) < 2*clearance:
		return (top + bottom) / 2, 1
	case above > below:
		return top - clearance, -1
	default:
		return bottom + clearance, 1
	}
}

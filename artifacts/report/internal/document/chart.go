package document

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"muster/schemas/words"
)

// Charts stand two to a row. Markdown leaves them out.
type Charts []Chart

// A Chart has up to two series, which differ in line and marker as well as in colour.
type Chart struct {
	Title, Unit string
	X, Y        Scale
	// Wide takes a whole row.
	Wide bool
	// Stops are the places along X at which the series have values, ascending.
	Stops  []Stop
	Series []Series
	Limits []Limit
	// Alarms are places along X at which something failed.
	Alarms []float64
}

// Microseconds is the unit of a chart whose axis is labelled in µs, ms and s.
const Microseconds = "µs"

// A Stop is a place along X, and what hovering there calls it.
type Stop struct {
	X     float64
	Label string
}

// A Series has one point for each stop; nil is a gap.
type Series struct {
	Name   string
	Points []*Point
}

// A Point has a band around it if Low and High differ.
type Point struct{ Y, Low, High float64 }

const (
	chartHeight                                = 236
	plotLeft, plotTop, plotBottom, rightMargin = 54, 12, 210, 18
)

func pixels(value float64) string { return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) }

func at(x, y float64) string { return pixels(x) + " " + pixels(y) }

// shape makes an SVG element with the given names and values of attributes.
func shape(element, classes string, attributes ...string) g.Node {
	children := []g.Node{class(classes)}
	for pair := range slices.Chunk(attributes, 2) {
		children = append(children, g.Attr(pair[0], pair[1]))
	}
	return g.El(element, children...)
}

func caption(classes string, x, y float64, content string) g.Node {
	return g.El("text", class(classes), g.Attr("x", pixels(x)), g.Attr("y", pixels(y)), text(content))
}

// chartMarkers are what the style sheet puts on the points of every chart.
func chartMarkers() g.Node {
	marker := func(id string, symbol g.Node) g.Node {
		return g.El("marker", h.ID(id), g.Attr("markerUnits", "userSpaceOnUse"), g.Attr("overflow", "visible"), symbol)
	}
	return h.SVG(h.ID("markers"), h.Aria("hidden", "true"),
		marker("dot", shape("circle", "", "r", "2.4")), marker("box", shape("path", "", "d", "M-3.2-3.2h6.4v6.4h-6.4z")))
}

func (c Charts) html() g.Node { return h.Div(h.Class("charts"), g.Map(c, Chart.html)) }

// A plot is a chart with its axes laid out.
type plot struct {
	Chart
	x, y axis
}

func (c Chart) html() g.Node {
	width := 480.0
	if c.Wide {
		width = 984
	}
	xs, ys := slices.Clone(c.Alarms), []float64{}
	for _, stop := range c.Stops {
		xs = append(xs, stop.X)
	}
	for _, series := range c.Series {
		for _, point := range series.Points {
			if point != nil {
				ys = append(ys, point.Y, point.Low, point.High)
			}
		}
	}
	for _, limit := range c.Limits {
		xs, ys = append(xs, limit.X), append(ys, limit.Y)
	}
	p := plot{c, newAxis(c.X, xs, plotLeft, width-rightMargin), newAxis(c.Y, ys, plotBottom, plotTop)}
	p.y.microseconds = c.Unit == Microseconds
	unit := " " + c.Unit
	if p.y.microseconds {
		unit = ""
	}
	p.Limits = slices.DeleteFunc(slices.Clone(c.Limits), func(l Limit) bool { return !c.X.shows(l.X) || !c.Y.shows(l.Y) })

	drawing := g.Group{p.grid()}
	// The first series is drawn last: its dots show inside the second's boxes.
	for i, series := range slices.Backward(c.Series) {
		drawing = append(drawing, p.curve(series, fmt.Sprint("s", i)))
	}
	return h.Figure(g.If(c.Wide, h.Class("wide")),
		h.FigCaption(h.B(text(c.Title)), text(unit)),
		h.SVG(h.Class("chart"), g.Attr("viewBox", "0 0 "+at(width, chartHeight)), h.Role("img"), h.TabIndex("0"),
			h.Aria("label", words.OneLine(c.Title+" in "+c.Unit)), h.Data("values", p.hoverValues()), drawing, p.limits(), p.alarms()),
		p.legend(),
	)
}

func (p plot) grid() g.Node {
	var lines, base strings.Builder
	var labels g.Group
	across := func(y float64) string { return "M" + at(p.x.from, y) + "H" + pixels(p.x.to) }
	for _, tick := range p.y.ticks {
		lines.WriteString(across(p.y.pixel(tick)))
		labels = append(labels, caption("y", plotLeft-7, p.y.pixel(tick)+4, p.y.label(tick)))
	}
	base.WriteString(across(plotBottom))
	if p.y.low < 0 {
		base.WriteString(across(p.y.pixel(0)))
	}
	for _, tick := range p.x.ticks {
		base.WriteString("M" + at(p.x.pixel(tick), plotBottom) + "v4")
		labels = append(labels, caption("", p.x.pixel(tick), plotBottom+18, p.x.label(tick)))
	}
	return g.Group{shape("path", "grid", "d", lines.String()), shape("path", "base", "d", base.String()), labels}
}

func (p plot) curve(series Series, classes string) g.Node {
	const maxMarkers = 48
	var line strings.Builder
	var upper, lower []string
	pen := "M"
	for i, point := range series.Points {
		if point == nil || !p.X.shows(p.Stops[i].X) || !p.Y.shows(point.Y) {
			pen = "M"
			continue
		}
		x := p.x.pixel(p.Stops[i].X)
		line.WriteString(pen + at(x, p.y.pixel(point.Y)))
		pen = "L"
		if p.Y.shows(point.Low) && p.Y.shows(point.High) {
			upper, lower = append(upper, at(x, p.y.pixel(point.High))), append(lower, at(x, p.y.pixel(point.Low)))
		}
	}
	var band g.Node
	if !slices.Equal(upper, lower) {
		slices.Reverse(lower)
		band = shape("polygon", "band "+classes, "points", strings.Join(append(upper, lower...), " "))
	}
	if len(p.Stops) <= maxMarkers {
		classes += " marked"
	}
	return g.Group{band, shape("path", "line "+classes, "d", line.String())}
}

func (p plot) alarms() g.Node {
	return g.Map(p.Alarms, func(x float64) g.Node {
		return g.If(p.X.shows(x), shape("path", "alarm", "d", "M"+at(p.x.pixel(x), plotBottom-9)+cross))
	})
}

func (p plot) legend() g.Node {
	var entries g.Group
	add := func(name, classes, outline string) {
		entries = append(entries, h.Span(h.SVG(g.Attr("viewBox", "-14 -7 28 14"), shape("path", classes, "d", outline)), text(name)))
	}
	for i, series := range p.Series {
		add(series.Name, fmt.Sprint("line key s", i), "M-13 0h13h13")
	}
	if len(p.Limits) > 0 {
		add("limit", "limit", "M0 0"+p.Limits[0].outline())
	}
	if len(p.Alarms) > 0 || slices.ContainsFunc(p.Limits, func(l Limit) bool { return l.Missed }) {
		add("failed", "alarm", "M0 0"+cross)
	}
	return h.Div(h.Class("legend"), entries)
}

// hoverValues is for the script: a line of the unit and the names, then one for each
// stop with its pixel, its label and its values. Tabs part the fields.
func (p plot) hoverValues() string {
	names := []string{p.Unit}
	for _, series := range p.Series {
		names = append(names, series.Name)
	}
	lines := [][]string{append(names, "limit")}
	for i, stop := range p.Stops {
		if !p.X.shows(stop.X) {
			continue
		}
		fields := []string{pixels(p.x.pixel(stop.X)), stop.Label}
		for _, series := range p.Series {
			fields = append(fields, series.Points[i].words())
		}
		if l := slices.IndexFunc(p.Limits, func(l Limit) bool { return l.Throughout || l.X == stop.X }); l >= 0 {
			fields = append(fields, p.Limits[l].String())
		}
		lines = append(lines, fields)
	}
	joined := make([]string, len(lines))
	for i, fields := range lines {
		for j := range fields {
			fields[j] = words.OneLine(fields[j])
		}
		joined[i] = strings.Join(fields, "\t")
	}
	return strings.Join(joined, "\n")
}

func (p *Point) words() string {
	switch {
	case p == nil:
		return ""
	case p.Low == p.High:
		return words.Figure(p.Y)
	default:
		return fmt.Sprintf("%s (%s to %s)", words.Figure(p.Y), words.Figure(p.Low), words.Figure(p.High))
	}
}

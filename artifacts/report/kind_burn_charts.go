package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
)

// maxBurnSpans bounds the points of a chart, whatever a file holds.
const maxBurnSpans = 500

// chartBlocks has the course of the whole fleet, and then that of single nodes, the failed ones first.
func (b burnView) chartBlocks() []doc.Block {
	const maxNodes = 8
	nodes := filter(b.nodes, func(unit schemas.Unit) bool { return unit.Burn.Series != nil })
	if len(nodes) == 0 {
		return nil
	}
	blocks := []doc.Block{
		doc.Aside("Each chart shows the lowest and the highest value of any GPU in each time span, so that short dips stay visible."),
		b.charts(each(nodes, func(unit schemas.Unit) schemas.BurnSeries { return *unit.Burn.Series })),
	}
	if len(nodes) == 1 {
		return blocks
	}
	for _, unit := range first(nodes, maxNodes) {
		title := fmt.Sprintf("%s alone (%s)", strings.Join(unit.Nodes, ", "), spaced(unit.Status))
		blocks = append(blocks, doc.Fold{Title: title, Blocks: []doc.Block{b.charts([]schemas.BurnSeries{*unit.Burn.Series})}})
	}
	return append(blocks, doc.Aside(when(len(nodes) > maxNodes, fmt.Sprintf("run.json has these values for all %d nodes.", len(nodes)))))
}

func (b burnView) charts(all []schemas.BurnSeries) (charts doc.Charts) {
	span := time.Duration(all[0].Span).Seconds()
	for _, quantity := range []struct {
		title, unit string
		band        func(schemas.BurnSeries) schemas.Band
		limit       doc.Limit
	}{
		{"Speed", "TFLOPS", func(s schemas.BurnSeries) schemas.Band { return s.TFLOPS }, doc.Limit{Y: b.config.Limits[schemas.FigureBurnIn]}},
		{"Temperature", "°C", func(s schemas.BurnSeries) schemas.Band { return s.TemperatureC }, doc.Limit{Y: float64(b.config.MaxTemperatureC), Upper: true}},
		{"Power", "W", func(s schemas.BurnSeries) schemas.Band { return s.PowerW }, doc.Limit{}},
		{"Clock", "MHz", func(s schemas.BurnSeries) schemas.Band { return s.ClockMHz }, doc.Limit{}},
		{"Throttled by heat or the power supply", "% of the time", func(s schemas.BurnSeries) schemas.Band { return schemas.Band{High: s.ThrottledPercent} }, doc.Limit{}},
	} {
		low := extremesOf(each(all, func(s schemas.BurnSeries) schemas.Numbers { return quantity.band(s).Low }), math.Min)
		high := extremesOf(each(all, func(s schemas.BurnSeries) schemas.Numbers { return quantity.band(s).High }), math.Max)
		if len(high) == 0 {
			continue
		}
		chart := doc.Chart{Title: quantity.title, Unit: quantity.unit, X: doc.Seconds, Series: []doc.Series{{Name: "highest", Points: high}}}
		if len(low) == len(high) {
			chart.Series = append(chart.Series, doc.Series{Name: "lowest", Points: low})
		}
		for i := range high {
			end := span * float64(i+1)
			chart.Stops = append(chart.Stops, doc.Stop{X: end, Label: "up to " + doc.Elapsed(end)})
		}
		if quantity.limit.Y > 0 {
			quantity.limit.Throughout = true
			chart.Limits = []doc.Limit{quantity.limit}
		}
		charts = append(charts, chart)
	}
	return charts
}

// extremesOf merges the nodes' values of each span. A span in which no node has one is nil.
func extremesOf(nodes []schemas.Numbers, choose func(a, b float64) float64) (points []*doc.Point) {
	for _, numbers := range nodes {
		values := first(numbers.Values(), maxBurnSpans)
		points = append(points, slices.Repeat([]*doc.Point{nil}, max(0, len(values)-len(points)))...)
		for i, value := range values {
			if math.IsNaN(value) {
				continue
			}
			if points[i] != nil {
				value = choose(points[i].Y, value)
			}
			points[i] = &doc.Point{Y: value, Low: value, High: value}
		}
	}
	return points
}

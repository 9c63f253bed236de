package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func (v *view) caseBlocks() []doc.Block {
	if len(v.cases) == 0 {
		return nil
	}
	if v.cases[0].Transport != nil {
		return v.transportBlocks()
	}
	bandwidth := algBandwidth
	if slices.ContainsFunc(v.cases, func(c *caseView) bool { return c.measured() && c.bandwidth.gate != "" }) {
		bandwidth = busBandwidth
	}
	over := bandwidth.name + " (GB/s)"
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name},
		{Title: "size", Over: over, Kind: doc.Number}, {Title: "out of place", Over: over, Kind: doc.Number}, {Title: "in place", Over: over, Kind: doc.Number},
		{Title: "size", Over: "Latency", Kind: doc.Number}, {Title: "µs", Over: "Latency", Kind: doc.Number},
		{Title: "Wrong", Kind: doc.Number},
	}}
	for _, c := range v.worstCasesFirst() {
		figures := make([]string, 5)
		if c.measured() {
			smallest, largest := c.sizes[0], c.sizes[len(c.sizes)-1]
			quickest, _ := c.slowestAt(smallest)
			figures = []string{largest.String(), c.figure(bandwidth, rowKey{largest, 0}), c.figure(bandwidth, rowKey{largest, 1}), smallest.String(), figure(quickest.Time)}
		}
		table.Add(c.statusCells(), doc.Cells(figures...), []doc.Cell{wrongCell(c.wrong, c.measured())})
	}
	return []doc.Block{table}
}

// statusCells start a case's line in a table.
func (c *caseView) statusCells() []doc.Cell {
	name := c.nameCell()
	name.Note = brief(c.Error, 1)
	return []doc.Cell{statusCell(c.Status), name}
}

func (c *caseView) figure(m metric, key rowKey) string {
	if s := c.spans[key]; s != nil {
		return words.Figure(m.of(s.slowest))
	}
	return ""
}

func wrongCell(wrong *int64, measured bool) doc.Cell {
	if wrong == nil {
		return doc.Cell{Text: when(measured, "unchecked")}
	}
	return doc.Cell{Text: fmt.Sprint(*wrong), Tone: badIf(*wrong != 0)}
}

// mostFailures is how many crashes and hangs get a section. The others are on their sheets.
const mostFailures = 3

func (v *view) leadingFailures() []*caseView {
	return first(v.casesThat(func(c *caseView) bool { return c.Failure != nil }), mostFailures)
}

func (v *view) failureBlocks() (blocks []doc.Block) {
	if v.Failure != nil {
		blocks = titled(true, "The run", failureDetails(v.Failure)...)
	}
	for _, c := range v.leadingFailures() {
		blocks = append(blocks, titled(true, c.title(), failureDetails(c.Failure)...)...)
	}
	return blocks
}

func failureDetails(f *schemas.Failure) []doc.Block {
	const mostLogs, mostLines = 3, 20
	node := "cannot be told from its victims"
	logs := slices.Sorted(maps.Keys(f.LogTails))
	if f.Node != nil {
		if node = *f.Node; len(f.LogTails[node]) > 0 {
			logs = []string{node}
		}
	}
	steps := doc.Table{Columns: []doc.Column{{Title: "Ranks", Kind: doc.Name}, {Title: "Last step", Kind: doc.Prose}}}
	for _, step := range f.LastSteps {
		steps.Add(doc.Cells(step.Ranks, step.Step))
	}
	blocks := []doc.Block{doc.Facts{
		{Label: "Kind", Text: spaced(f.Kind)},
		{Label: "Node", Text: node + when(f.Rank != nil, ", rank "+optional(f.Rank))},
		{Label: "Phase", Text: joined(", ", spaced(f.Phase), when(f.RequestedSize > 0, "size "+f.RequestedSize.String()), when(f.Cycle != nil, "cycle "+optional(f.Cycle)))},
		{Label: "First wrong byte", Text: optional(f.Offset)},
		{Label: "Message", Text: f.Message},
	}, steps}
	for _, name := range first(logs, mostLogs) {
		tail := f.LogTails[name]
		blocks = append(blocks, doc.Code{Caption: "The last lines from " + name, Text: strings.Join(tail[max(0, len(tail)-mostLines):], "\n")})
	}
	return blocks
}

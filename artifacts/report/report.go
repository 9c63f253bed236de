// Package report renders a run, or a comparison of runs, for people and for
// other programs. It works from run.json alone, and judges nothing anew.
package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
)

// Write renders a run.
func Write(w io.Writer, run *schemas.Run, format schemas.ReportFormat) error {
	v := newView(run)
	switch format {
	case schemas.JUnit:
		return v.writeJUnit(w)
	case schemas.CSV:
		return v.writeCSV(w)
	default:
		return writeDocument(w, v.document(), format)
	}
}

// WriteComparison renders a comparison by itself, as HTML or Markdown.
func WriteComparison(w io.Writer, c *schemas.Comparison, format schemas.ReportFormat) error {
	return writeDocument(w, comparisonDocument(c), format)
}

func writeDocument(w io.Writer, d doc.Document, format schemas.ReportFormat) error {
	buffered := bufio.NewWriter(w)
	switch format {
	case schemas.HTML:
		return cmp.Or(d.WriteHTML(buffered), buffered.Flush())
	case schemas.Markdown:
		return cmp.Or(d.WriteMarkdown(buffered), buffered.Flush())
	default:
		return fmt.Errorf("this cannot be written as %q; use html or markdown", format)
	}
}

func (v *view) document() doc.Document {
	title := "Cluster acceptance report"
	switch {
	case v.Command == commandPreflight:
		title = "Preflight report"
	case v.Command == commandDiagnose:
		title = "Diagnosis report"
	case v.Command == commandTransport:
		title = "Transport test report"
	case v.Command == commandAB:
		title = comparisonTitle
	case v.Imported != nil:
		title = "Report on imported results"
	}
	return doc.Document{
		Title: title, Subject: "Run " + v.RunID,
		Verdict: v.verdict(), Notices: v.notices(), Figures: v.figures(), Facts: v.facts(),
		Sections: []doc.Section{
			{ID: comparisonID, Title: "Comparison", Blocks: comparisonBlocks(v.Comparison)},
			{ID: "gates", Title: "Gates", Blocks: v.gateBlocks()},
			{ID: "failures", Title: "What broke", Blocks: v.failureBlocks()},
			{ID: diagnosisID, Title: "Diagnosis", Blocks: v.diagnosisBlocks()},
			{ID: casesID, Title: "Cases", Blocks: v.caseBlocks()},
			{ID: "matrix", Title: "Matrix", Blocks: v.matrixBlocks()},
			{ID: "soak", Title: "Soak", Blocks: v.soakBlocks()},
			{ID: "measurements", Title: "Measurements", Blocks: v.sheetBlocks()},
			{ID: "inventory", Title: "Inventory", Blocks: v.inventoryBlocks()},
			{ID: checksID, Title: "Checks", Blocks: v.checkBlocks()},
			{ID: "not-checked", Title: "Not checked", Blocks: v.uncheckedBlocks()},
			{ID: "reproduce", Title: "How to reproduce", Blocks: v.reproduceBlocks()},
		},
		Footer: "Made by muster from run.json, which is the record. muster verify holds that file to its checksum, which shows up damage and edits but is no signature.",
	}
}

// The sections that the verdict links to.
const (
	comparisonID = "comparison"
	diagnosisID  = "diagnosis"
	casesID      = "cases"
	checksID     = "checks"
)

// Package report renders a run, or a comparison of runs, for people and for
// other programs. It works from run.json alone, and takes every status from [verdict.Conclude].
package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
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

// Text is the format of a comparison for a terminal.
const Text schemas.ReportFormat = "text"

// WriteComparison renders a comparison by itself, as HTML, Markdown or [Text].
func WriteComparison(w io.Writer, c *schemas.Comparison, format schemas.ReportFormat) error {
	if format != Text {
		return writeDocument(w, comparisonDocument(c), format)
	}
	verdictLine := strings.ToUpper(string(outcomeOf(c.Status))) + ": " + words.Keys(c.Total())
	return doc.WriteText(w, append(terminalComparison(c), doc.Lines{verdictLine})...)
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
	overall := v.overall()
	chapters := []doc.Section{{ID: "stages", Title: "Stages", Blocks: v.stageBlocks()}}
	for _, s := range v.parts {
		chapters = append(chapters, s.section.chapters()...)
	}
	chapters = append(chapters,
		doc.Section{ID: "inventory", Title: "Inventory", Blocks: v.inventoryBlocks()},
		doc.Section{ID: checksID, Title: "Checks", Blocks: v.checkBlocks()},
		doc.Section{ID: "not-checked", Title: "Not checked", Blocks: v.uncheckedBlocks()},
		doc.Section{ID: "reproduce", Title: "How to reproduce", Blocks: v.reproduceBlocks()},
	)
	if v.Imported != nil {
		overall.title = "Report on imported results"
	}
	return doc.Document{
		Title: overall.title, Subject: "Run " + v.RunID,
		Verdict: withoutDeadLinks(v.headline(), v.targets(chapters)), Notices: v.notices(), Figures: doc.Facts(overall.figures).Filled(), Facts: v.facts(),
		Sections: chapters,
		Footer: "Made by muster from run.json, which is the record. " +
			"muster verify holds that file to its checksum, which shows up damage and edits but is no signature.",
	}
}

// targets has the ids that a link can lead to. A kind of stage need not have every chapter.
func (v *view) targets(chapters []doc.Section) map[string]bool {
	ids := map[string]bool{}
	for _, chapter := range chapters {
		ids[chapter.ID] = len(chapter.Blocks) > 0
		for _, block := range chapter.Blocks {
			sheets, _ := block.(doc.Sheets)
			for _, sheet := range sheets {
				ids[sheet.ID] = true
			}
		}
	}
	return ids
}

func withoutDeadLinks(headline doc.Verdict, targets map[string]bool) doc.Verdict {
	for i, reason := range headline.Reasons {
		headline.Reasons[i].Link = when(targets[reason.Link], reason.Link)
	}
	return headline
}

// overall has the title, command, tallies and figures of the whole run. Those of a single stage are the stage's own.
func (v *view) overall() section {
	if !v.staged() {
		return v.stages[0].section
	}
	passed := filter(v.stages, func(s *stage) bool { return s.Status == schemas.StagePassed })
	tally := fmt.Sprintf("%d of %s passed", len(passed), words.Count(len(v.stages), "stage"))
	return section{
		title: acceptanceTitle, command: "run",
		tally: tally + withTopology(v.Topology) + ".", shortTally: tally,
		figures: append(v.gateFigures(), v.wrongFigures()...),
	}
}

func (v *view) stageBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Stage", Kind: doc.Name}, {Title: "Kind"}, {Title: "Detail", Kind: doc.Prose},
	}}
	for _, s := range v.listedStages() {
		table.Add([]doc.Cell{statusCell(s.Status)}, doc.Cells(s.Name, string(s.Kind), s.detail()))
	}
	return unlessEmpty(table)
}

const acceptanceTitle = "Cluster acceptance report"

// The ids of the chapters that the verdict links to.
const (
	comparisonID = "comparison"
	diagnosisID  = "diagnosis"
	casesID      = "cases"
	checksID     = "checks"
)

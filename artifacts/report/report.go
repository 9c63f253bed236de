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
	if c.Audits != nil && len(c.Groups) == 0 {
		return writeAuditComparison(w, c, format)
	}
	if format != Text {
		return writeDocument(w, comparisonDocument(c), format)
	}
	verdictLine := strings.ToUpper(string(outcomeOf(c.Status))) + ": " + words.Keys(c.Total())
	return doc.WriteText(w, append(append(terminalChanges(c.Audits), terminalComparison(c)...), doc.Lines{verdictLine})...)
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
	d := doc.Document{
		Title: overall.title, Subject: "Run " + v.RunID,
		Notices: v.notices(), Figures: doc.Facts(overall.figures).Filled(), Facts: v.facts(),
		Footer: "muster made this report from run.json. " +
			"muster verify compares that file with its checksum. A checksum reveals damage and edits, but is not a signature.",
	}
	if v.acceptance {
		d.Parties = v.parties()
		d.Cover = append([]doc.Block{v.stageTable()}, v.attemptBlocks()...)
		d.SignOff = v.signOff()
		d.Sections = []doc.Section{
			{ID: nodesID, Title: "Nodes by stage", Blocks: v.nodeBlocks()},
			{ID: failuresID, Title: "Failures", Blocks: v.failureBlocks()},
			{ID: limitsID, Title: "Limits", Blocks: v.limitBlocks()},
			{ID: historyID, Title: "History", Blocks: v.historyBlocks()},
		}
	}
	if d.SignOff == nil {
		d.Facts = append(d.Facts, v.checksumFact())
	}
	for _, s := range v.parts {
		chapters := s.section.chapters()
		for i := range chapters {
			chapters[i].Group = when(v.staged(), s.Name)
		}
		d.Sections = append(d.Sections, chapters...)
	}
	d.Sections = append(d.Sections,
		doc.Section{ID: "inventory", Title: "Inventory", Blocks: v.inventoryBlocks()},
		doc.Section{ID: checksID, Title: "Checks", Blocks: v.checkBlocks()},
		doc.Section{ID: "not-checked", Title: "Not checked", Blocks: v.uncheckedBlocks()},
		doc.Section{ID: "reproduce", Title: "How to reproduce", Blocks: v.reproduceBlocks()},
	)
	d.Verdict = withoutDeadLinks(v.headline(), v.targets(d.Sections))
	return d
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

const acceptanceTitle = "Cluster acceptance report"

// The ids of the chapters that the verdict links to.
const (
	comparisonID = "comparison"
	diagnosisID  = "diagnosis"
	casesID      = "cases"
	checksID     = "checks"
	nodesID      = "nodes"
	failuresID   = "failed-units"
	limitsID     = "limits"
	historyID    = "history"
)

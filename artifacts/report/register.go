package report

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// registerFile stands beside report.csv.
const registerFile = "register.csv"

// WriteRegister writes a line for each host, GPU and NIC, as the run's last audit of its node found it.
func WriteRegister(w io.Writer, run *schemas.Run) error {
	out := csv.NewWriter(w)
	// Scripts rely on these columns: add new ones only at the end.
	_ = out.Write([]string{"run_id", "node", "part", "place", "model", "part_number", "serial", "id", "firmware", "other_firmware", "notice"})
	for _, audit := range schemas.LatestAudits(run) {
		for _, p := range audit.Parts() {
			fields := []string{
				run.RunID, audit.Node, string(p.Kind), p.Place, p.Model, p.PartNumber, p.Serial, p.ID, p.Firmware, p.OtherFirmware,
				when(run.Altered(), "altered"),
			}
			_ = out.Write(each(fields, csvText)) // Error reports it.
		}
	}
	out.Flush()
	return out.Error()
}

// registerBlocks leaves a GPU's other firmware to the table of facts and to the CSV, since it would not fit a page.
func registerBlocks(audits []schemas.NodeAudit) []doc.Block {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Node", Kind: doc.Name}, {Title: "Part", Kind: doc.Name}, {Title: "Model", Kind: doc.Name},
		{Title: "Serial", Kind: doc.Name}, {Title: "UUID, GUID or board serial", Kind: doc.Name}, {Title: "Firmware", Kind: doc.Name},
	}}
	for _, audit := range audits {
		for _, p := range audit.Parts() {
			table.Add(doc.Cells(audit.Node, p.Name(), p.Model, p.Serial, p.ID, p.Firmware))
		}
	}
	if len(table.Rows) == 0 {
		return nil
	}
	const about = "Only root can read the serial numbers of hosts and NICs. muster register prints this table as CSV, with part numbers and all firmware."
	return []doc.Block{doc.Paragraph(about), table}
}

// changeBlocks list what differs between two audits. Nodes and parts with the very same change share a row.
func changeBlocks(audits *schemas.AuditComparison, table doc.Table) []doc.Block {
	if audits == nil {
		return nil
	}
	same := func(c schemas.PartChange) [3]string { return [3]string{c.What, c.Before, c.After} }
	for _, group := range groupBy(audits.Changes, same) {
		nodes := distinct(each(group.items, func(c schemas.PartChange) string { return c.Node }))
		parts := distinct(each(group.items, func(c schemas.PartChange) string { return c.Part }))
		table.Add(doc.Cells(words.Nodes(nodes), words.Some(parts, 2), group.key[0], cmp.Or(group.key[1], "none"), cmp.Or(group.key[2], "none")))
	}
	return append(unlessEmpty(table), doc.Lines{changeTally(audits) + "."})
}

func changeTally(audits *schemas.AuditComparison) string {
	changed := distinct(each(audits.Changes, func(c schemas.PartChange) string { return c.Node }))
	return fmt.Sprintf("Parts, firmware or settings have changed on %d of the %s that both sides have audited", len(changed), words.Count(audits.Nodes, "node"))
}

func changeChapter(audits *schemas.AuditComparison) doc.Section {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Nodes", Kind: doc.Name}, {Title: "Part", Kind: doc.Name}, {Title: "Change", Kind: doc.Name},
		{Title: "Before", Kind: doc.Prose}, {Title: "After", Kind: doc.Prose},
	}}
	return doc.Section{ID: "changes", Title: "Swapped or upgraded", Blocks: changeBlocks(audits, table)}
}

func terminalChanges(audits *schemas.AuditComparison) []doc.Block {
	return changeBlocks(audits, terminalTable("NODES", "PART", "CHANGE", "BEFORE", "AFTER"))
}

// writeAuditComparison renders a comparison in which no times were compared.
func writeAuditComparison(w io.Writer, c *schemas.Comparison, format schemas.ReportFormat) error {
	if format == Text {
		reasons := doc.Lines(each(c.Reasons, func(reason string) string { return "Caveat: " + reason }))
		return doc.WriteText(w, append(terminalChanges(c.Audits), reasons)...)
	}
	runs := func(side schemas.ComparedSide) string { return strings.Join(last(side.Runs, 1), "") }
	return writeDocument(w, doc.Document{
		Title: "Comparison of audits", Subject: runs(c.Candidate) + " against " + runs(c.Baseline),
		Verdict: doc.Verdict{
			Tone: doc.Open, Word: words.Count(len(c.Audits.Changes), "change"), Summary: changeTally(c.Audits) + ".", Reasons: comparisonReasons(c),
		},
		Sections: []doc.Section{changeChapter(c.Audits)},
		Footer:   "Made by muster compare from the runs that are named above.",
	}, format)
}

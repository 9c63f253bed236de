package report

import (
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindTransport] = transportSection }

func transportSection(s *stage) section {
	transport := basicSection(s)
	transport.title = "Transport test report"
	transport.command = "transport"
	transport.mayUseRDMA = slices.ContainsFunc(s.cases, func(c *caseView) bool { return valueOf(c.Transport).Part == schemas.PartPlugin })
	transport.listsCaseNotes = true
	transport.gaps = []gap{{what: "speed", why: "the transport suite tests delivery only"}}
	messages := 0
	for _, c := range s.cases {
		messages += int(valueOf(c.Transport).Messages)
	}
	if messages > 0 {
		text := words.Count(messages, "message") + " arrived intact, each in the right buffer."
		transport.grounds = []doc.Fact{{Tone: doc.Good, Label: "Delivery", Text: text}}
	}
	transport.chapters = func() []doc.Section {
		return []doc.Section{s.failureChapter(), s.chapter(casesID, "Cases", s.transportBlocks()), s.sheetChapter()}
	}
	transport.terminal = func() []doc.Block { return append(s.terminalTransport(), s.terminalFailures()...) }
	return transport
}

func (s *stage) transportBlocks() []doc.Block {
	if len(s.cases) == 0 {
		return nil
	}
	const over = "Verified"
	cases := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name}, {Title: "messages", Over: over, Kind: doc.Number},
		{Title: "bytes", Over: over, Kind: doc.Number},
		{Title: "Flushes", Kind: doc.Number}, {Title: "Time", Kind: doc.Number}, {Title: "Connection", Kind: doc.Name},
	}}
	weights := doc.Table{Columns: []doc.Column{
		{Title: "Case", Kind: doc.Name}, {Title: "Rank", Kind: doc.Number}, {Title: "Queue pair", Kind: doc.Number},
		{Title: "Device", Kind: doc.Name},
		{Title: "Share", Kind: doc.Number}, {Title: "Range", Kind: doc.Number}, {Title: "Latency µs", Kind: doc.Number},
	}}
	ledgers := doc.Table{Columns: []doc.Column{
		{Title: "Case", Kind: doc.Name}, {Title: "Sends verified", Kind: doc.Number}, {Title: "Tokens taken", Kind: doc.Number},
		{Title: "Shares of the queue pairs", Kind: doc.Name},
	}}
	var plugin schemas.Plugin
	for _, c := range s.worstCasesFirst() {
		t := valueOf(c.Transport)
		cases.Add(c.statusCells(), doc.Cells(
			when(t.Messages > 0, fmt.Sprint(t.Messages)), when(t.Messages > 0, roughSize(t.Bytes)),
			when(t.FlushRequests > 0, fmt.Sprint(t.FlushRequests)),
			when(t.Seconds > 0, doc.Elapsed(t.Seconds)), c.connection()))
		for _, s := range t.Shares {
			weights.Add([]doc.Cell{c.nameCell()},
				doc.Cells(fmt.Sprint(s.Rank), fmt.Sprint(s.QueuePair), s.Device, plainPercent(s.Share),
					plainPercent(s.Min)+" to "+plainPercent(s.Max), figure(s.LatencyUS)))
		}
		if t.Ledger != nil {
			ledgers.Add([]doc.Cell{c.nameCell()}, doc.Cells(fmt.Sprint(t.Ledger.Sends), fmt.Sprint(t.Ledger.TokensTaken), ledgerShares(t.Ledger.Shares)))
		}
		if t.Plugin != nil && len(t.Plugin.Devices) > len(plugin.Devices) {
			plugin = *t.Plugin
		}
	}
	// One line for each rank and queue pair of each case would swamp a browser.
	const maxWeights = 5000
	var cut doc.Paragraph
	if len(weights.Rows) > maxWeights {
		cut = doc.Paragraph(fmt.Sprintf("These are the first %d of %d; run.json has all.", maxWeights, len(weights.Rows)))
	}
	weights.Rows = first(weights.Rows, maxWeights)
	return slices.Concat([]doc.Block{cases},
		titled(len(weights.Rows) > 0, "The scheduler's weights", cut, weights),
		titled(len(ledgers.Rows) > 0, "The token ledger", ledgers),
		titled(len(plugin.Devices) > 0, pluginTitle(plugin), deviceTable(plugin.Devices)))
}

func ledgerShares(shares []schemas.LedgerShare) string {
	describe := func(share schemas.LedgerShare) string {
		return fmt.Sprintf("%v taken of %v set", share.Taken, share.Tokens)
	}
	return strings.Join(each(shares, describe), "; ")
}

func pluginTitle(plugin schemas.Plugin) string {
	kind := "plugin"
	if plugin.Builtin {
		kind = "built-in transport"
	}
	return fmt.Sprintf("The %s %s, through version %d of the interface", kind, plugin.Name, plugin.Version)
}

func (c *caseView) connection() string {
	t := valueOf(c.Transport)
	return joined(", ", strings.Join(c.Observed.Transports, ", "), strings.Join(t.Devices, ", "),
		when(t.Wiring.QueuePairs > 0, words.Count(t.Wiring.QueuePairs, "queue pair")),
		when(t.Wiring.FusedNICs > 1, fmt.Sprint(t.Wiring.FusedNICs, " fused NICs")),
		when(t.SplitThreshold > 0, "split from "+t.SplitThreshold.String()))
}

func deviceTable(devices []schemas.PluginDevice) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Index"}, {Title: "Device", Kind: doc.Name}, {Title: "Gbit/s", Kind: doc.Number}, {Title: "Connections", Kind: doc.Number},
		{Title: "Grouped receives", Kind: doc.Number}, {Title: "Largest message", Kind: doc.Number}, {Title: "Registers", Kind: doc.Name},
		{Title: "Notes", Kind: doc.Name},
	}}
	for _, d := range devices {
		table.Add([]doc.Cell{{Text: fmt.Sprint(d.Index)}, {Text: d.Name, Note: d.PCIPath}}, doc.Cells(
			fmt.Sprint(float64(d.SpeedMbps)/1000), fmt.Sprint(d.MaxComms), fmt.Sprint(d.MaxRecvs), when(d.MaxBytes > 0, roughSize(d.MaxBytes)),
			joined(", ", when(d.HostMemory, "host memory"), when(d.GPUMemory, "GPU memory"), when(d.DMABuf, "dma-buf")),
			joined(", ", when(len(d.Members) > 1, fmt.Sprint("fused of ", d.Members)), when(d.ForceFlush, "always flushes"),
				when(d.Offload, "offloads"))))
	}
	return table
}

// terminalTransport gives each reason and note once, as a footnote, since many cases share one.
func (s *stage) terminalTransport() []doc.Block {
	if !slices.ContainsFunc(s.cases, func(c *caseView) bool { return len(c.Checks) > 0 }) {
		return nil
	}
	var remarks []string
	counterRemark := s.counterRemark()
	table := terminalTable("CASE", "RESULT", "MESSAGES", "NETWORK", "DEVICES", "QUEUE PAIRS", "SECONDS")
	for _, c := range s.cases {
		result := []string{string(c.Status)}
		for _, remark := range c.transportRemarks(counterRemark) {
			if !slices.Contains(remarks, remark) {
				remarks = append(remarks, remark)
			}
			result = append(result, fmt.Sprintf("(%d)", slices.Index(remarks, remark)+1))
		}
		t := valueOf(c.Transport)
		table.Add(doc.Cells(c.CaseID, strings.Join(result, " "), countOrDash(t.Messages),
			orDash(strings.Join(c.Observed.Transports, ", ")),
			orDash(deviceNames(t)), countOrDash(int64(t.Wiring.QueuePairs)), fmt.Sprintf("%.1f", t.Seconds)))
	}
	var footnotes doc.List
	for i, remark := range remarks {
		footnotes = append(footnotes, fmt.Sprintf("(%d) %s", i+1, remark))
	}
	return []doc.Block{table, footnotes}
}

// transportRemarks say why a case was skipped, or what the checks of one that passed have noted.
// counterRemark stands for all its notes on the RDMA counters.
func (c *caseView) transportRemarks(counterRemark string) (remarks []string) {
	if c.skipped() {
		return []string{c.Error}
	}
	if c.Status != schemas.CasePassed {
		return nil
	}
	for _, check := range c.Checks {
		if notesCounters(check) {
			remarks = append(remarks, counterRemark)
		} else {
			remarks = append(remarks, check.Notes...)
		}
	}
	return remarks
}

func notesCounters(check schemas.Check) bool {
	return check.Name == schemas.CheckRDMACounters && len(check.Notes) > 0
}

// counterRemark sums up the notes on the RDMA counters of all cases that passed. Under load,
// retry counters grow by another amount in every case, and each would get a footnote of its own.
func (s *stage) counterRemark() string {
	var notes []string
	for _, c := range s.casesThat(func(c *caseView) bool { return c.Status == schemas.CasePassed }) {
		for _, check := range filter(c.Checks, notesCounters) {
			notes = append(notes, check.Notes...)
		}
	}
	notes = distinct(notes)
	if len(notes) <= 1 {
		return strings.Join(notes, "")
	}
	return fmt.Sprintf("%s (and %s on counters, which the report lists)", notes[0], words.Count(len(notes)-1, "more note"))
}

func countOrDash(count int64) string { return orDash(when(count != 0, fmt.Sprint(count))) }

func deviceNames(t schemas.TransportCase) string {
	const maxNamed = 2
	pluginDevices := each(valueOf(t.Plugin).Devices, func(device schemas.PluginDevice) string { return device.Name })
	names := slices.Concat(t.Devices, pluginDevices)
	if len(names) > maxNamed {
		return words.Some(names, 1)
	}
	return strings.Join(names, ", ")
}

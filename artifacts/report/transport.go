package report

import (
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func (v *view) messages() (count int) {
	for _, c := range v.cases {
		count += int(valueOf(c.Transport).Messages)
	}
	return count
}

// transportBlocks stand in for the table of cases.
func (v *view) transportBlocks() []doc.Block {
	const over = "Found right"
	cases := doc.Table{Columns: []doc.Column{
		{Title: "Result"}, {Title: "Case", Kind: doc.Name}, {Title: "messages", Over: over, Kind: doc.Number}, {Title: "bytes", Over: over, Kind: doc.Number},
		{Title: "Flushes", Kind: doc.Number}, {Title: "Time", Kind: doc.Number}, {Title: "Connection", Kind: doc.Name},
	}}
	shares := doc.Table{Columns: []doc.Column{
		{Title: "Case", Kind: doc.Name}, {Title: "Rank", Kind: doc.Number}, {Title: "Queue pair", Kind: doc.Number}, {Title: "Device", Kind: doc.Name},
		{Title: "Share", Kind: doc.Number}, {Title: "Range", Kind: doc.Number}, {Title: "Latency µs", Kind: doc.Number},
	}}
	var plugin schemas.Plugin
	for _, c := range v.worstCasesFirst() {
		t := valueOf(c.Transport)
		cases.Add(c.statusCells(), doc.Cells(
			when(t.Messages > 0, fmt.Sprint(t.Messages)), when(t.Messages > 0, roughSize(t.Bytes)), when(t.FlushRequests > 0, fmt.Sprint(t.FlushRequests)),
			when(t.Seconds > 0, doc.Elapsed(t.Seconds)), c.connection()))
		for _, s := range t.Shares {
			shares.Add([]doc.Cell{c.nameCell()},
				doc.Cells(fmt.Sprint(s.Rank), fmt.Sprint(s.QueuePair), s.Device, plainPercent(s.Share), plainPercent(s.Min)+" to "+plainPercent(s.Max), figure(s.LatencyUS)))
		}
		if t.Plugin != nil && len(t.Plugin.Devices) > len(plugin.Devices) {
			plugin = *t.Plugin
		}
	}
	// One line for each rank and queue pair of each case would swamp a browser.
	const mostShares = 5000
	cut := doc.Paragraph(when(len(shares.Rows) > mostShares, fmt.Sprintf("These are the first %d of %d; run.json has all.", mostShares, len(shares.Rows))))
	shares.Rows = first(shares.Rows, mostShares)
	return slices.Concat([]doc.Block{cases},
		titled(len(shares.Rows) > 0, "The scheduler's weights", cut, shares),
		titled(len(plugin.Devices) > 0, fmt.Sprintf("The plugin %s, through version %d of the interface", plugin.Name, plugin.Version), deviceTable(plugin.Devices)))
}

func (c *caseView) connection() string {
	t := valueOf(c.Transport)
	return joined(", ", strings.Join(c.Observed.Transports, ", "), strings.Join(t.Devices, ", "),
		when(t.Wiring.QueuePairs > 0, words.Count(t.Wiring.QueuePairs, "queue pair")), when(t.Wiring.FusedNICs > 1, fmt.Sprint(t.Wiring.FusedNICs, " fused NICs")),
		when(t.SplitThreshold > 0, "split from "+t.SplitThreshold.String()))
}

func deviceTable(devices []schemas.PluginDevice) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Index"}, {Title: "Device", Kind: doc.Name}, {Title: "Gbit/s", Kind: doc.Number}, {Title: "Connections", Kind: doc.Number},
		{Title: "Grouped receives", Kind: doc.Number}, {Title: "Largest message", Kind: doc.Number}, {Title: "Registers", Kind: doc.Name}, {Title: "Notes", Kind: doc.Name},
	}}
	for _, d := range devices {
		table.Add([]doc.Cell{{Text: fmt.Sprint(d.Index)}, {Text: d.Name, Note: d.PCIPath}}, doc.Cells(
			fmt.Sprint(float64(d.SpeedMbps)/1000), fmt.Sprint(d.MaxComms), fmt.Sprint(d.MaxRecvs), when(d.MaxBytes > 0, roughSize(d.MaxBytes)),
			joined(", ", when(d.HostMemory, "host memory"), when(d.GPUMemory, "GPU memory"), when(d.DMABuf, "dma-buf")),
			joined(", ", when(len(d.Members) > 1, fmt.Sprint("fused of ", d.Members)), when(d.ForceFlush, "always flushes"), when(d.Offload, "offloads"))))
	}
	return table
}

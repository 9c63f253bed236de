package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindBurn] = burnSection }

// A burnView is a stage of kind burn, with its GPUs in one list.
type burnView struct {
	*stage
	config schemas.BurnConfig
	// nodes are the units that have results, and gpus are their GPUs. Those that failed come first.
	nodes []schemas.Unit
	gpus  []burnedGPU
}

type burnedGPU struct {
	schemas.BurnGPU
	node  string
	index int
	// status is failed only if a finding names this GPU. The others of a node that has not passed have none.
	status schemas.StageStatus
}

func (g burnedGPU) name() string { return fmt.Sprintf("%s GPU %d", g.node, g.index) }

func newBurnView(s *stage) burnView {
	entry, _ := s.Config.StageNamed(s.Name)
	b := burnView{stage: s, config: entry.Burn}
	b.nodes = filter(s.Units, func(unit schemas.Unit) bool { return unit.Burn != nil })
	slices.SortStableFunc(b.nodes, func(a, b schemas.Unit) int { return failedFirst(a.Status, b.Status) })
	for _, unit := range b.nodes {
		for i, gpu := range unit.Burn.GPUs {
			burned := burnedGPU{BurnGPU: gpu, node: strings.Join(unit.Nodes, ", "), index: i}
			switch {
			case blamesGPU(unit, gpu.Label(i), i):
				burned.status = schemas.StageFailed
			case unit.Status != schemas.StageFailed:
				burned.status = unit.Status
			}
			b.gpus = append(b.gpus, burned)
		}
	}
	return b
}

func failedFirst(a, b schemas.StageStatus) int {
	return worstFirst(schemas.CheckStatus(a), schemas.CheckStatus(b))
}

func blamesGPU(unit schemas.Unit, label string, index int) bool {
	if rank := valueOf(unit.Failure).Rank; rank != nil && *rank == index {
		return true
	}
	return slices.ContainsFunc(unit.Checks, func(check schemas.Check) bool {
		isOwn := func(finding schemas.Finding) bool { return finding.Subject == label }
		return check.Status == schemas.Failed && slices.ContainsFunc(check.Findings, isOwn)
	})
}

func burnSection(s *stage) section {
	b := newBurnView(s)
	burn := basicSection(s)
	burn.title = "Burn-in report"
	burn.command = "burn"
	burn.choosesRanks = true
	passed := len(filter(s.Units, func(unit schemas.Unit) bool { return unit.Status == schemas.StagePassed }))
	burn.shortTally = fmt.Sprintf("%d of %s passed, %s tested", passed, words.Count(len(s.Units), "node"), words.Count(len(b.gpus), "GPU"))
	burn.tally = burn.shortTally + "."
	burn.figures = b.headFigures()
	burn.grounds = b.grounds()
	burn.gaps = b.gaps()
	burn.chapters = func() []doc.Section {
		return []doc.Section{
			s.failureChapter(),
			s.chapter("gpu-figures", "GPU figures", b.figureBlocks()),
			s.chapter("burn-in", "Burn-in", b.chartBlocks()),
			s.chapter("gpus", "Each GPU", b.gpuBlocks()),
		}
	}
	burn.terminal = b.terminalBlocks
	return burn
}

// burnedIn is the time for which every node was loaded.
func (b burnView) burnedIn() schemas.Duration {
	if len(b.nodes) == 0 {
		return 0
	}
	return slices.Min(each(b.nodes, func(unit schemas.Unit) schemas.Duration { return unit.Burn.BurnedIn }))
}

func (b burnView) products() (count int) {
	for _, gpu := range b.gpus {
		count += int(gpu.Products)
	}
	return count
}

func (b burnView) headFigures() (facts []doc.Fact) {
	if len(b.gpus) > 0 {
		facts = append(facts, doc.Fact{Label: "GPUs tested", Text: fmt.Sprint(len(b.gpus))})
	}
	if all := b.spreadOf(schemas.FigureBurnIn); all.count > 0 {
		facts = append(facts,
			doc.Fact{Label: "Burn-in", Text: doc.Elapsed(b.secondsBurnedIn()), Note: "on every GPU"},
			doc.Fact{Label: "Slowest interval", Text: fmt.Sprintf("%g TFLOPS", all.least), Note: all.slowest.name()})
	}
	return facts
}

func (b burnView) secondsBurnedIn() float64 { return time.Duration(b.burnedIn()).Seconds() }

func (b burnView) grounds() []doc.Fact {
	if b.products() == 0 {
		return nil
	}
	text := fmt.Sprintf("Every GPU computed for %s, and all %d matrix products were correct in every bit.", doc.Elapsed(b.secondsBurnedIn()), b.products())
	return []doc.Fact{{Tone: doc.Good, Label: "Burn-in", Text: text}}
}

func (b burnView) gaps() (gaps []gap) {
	for _, test := range schemas.BurnTests() {
		if !b.config.Runs(test) {
			gaps = append(gaps, gap{what: string(test), why: "burn.tests leaves it out"})
		}
	}
	if len(b.config.Limits) == 0 {
		gaps = append(gaps, gap{what: "the GPUs' absolute speed", why: "burn.limits is not set, so the GPUs would pass if all were equally slow"})
	}
	return gaps
}

// A spread is one figure over all GPUs that have it.
type spread struct {
	count               int
	least, median, most float64
	slowest             burnedGPU
}

func (b burnView) spreadOf(figure schemas.BurnFigure) spread {
	gpus := filter(b.gpus, func(gpu burnedGPU) bool { return gpu.Figures[figure] > 0 })
	if len(gpus) == 0 {
		return spread{}
	}
	slices.SortStableFunc(gpus, func(a, b burnedGPU) int { return cmp.Compare(a.Figures[figure], b.Figures[figure]) })
	at := func(place int) float64 { return gpus[place].Figures[figure] }
	return spread{count: len(gpus), least: at(0), median: at(len(gpus) / 2), most: at(len(gpus) - 1), slowest: gpus[0]}
}

// exact gives a figure as run.json has it, and nothing for one that was not measured.
func exact[T int | int64 | float64](value T) string { return when(value != 0, fmt.Sprint(value)) }

func (b burnView) figureBlocks() []doc.Block {
	const over = "Over all GPUs"
	table := doc.Table{Columns: []doc.Column{
		{Title: "Figure"}, {Title: "Unit"}, {Title: "least", Over: over, Kind: doc.Number}, {Title: "median", Over: over, Kind: doc.Number},
		{Title: "most", Over: over, Kind: doc.Number}, {Title: "Limit", Kind: doc.Number}, {Title: "Margin", Kind: doc.Number},
		{Title: "Slowest", Kind: doc.Name},
	}}
	for _, figure := range schemas.BurnFigures() {
		all := b.spreadOf(figure)
		if all.count == 0 {
			continue
		}
		var margin doc.Cell
		limit := b.config.Limits[figure]
		if limit > 0 {
			margin = doc.Cell{Text: percent(all.least/limit - 1), Tone: doc.Good}
		}
		if all.least < limit*(1-b.config.Tolerance) {
			margin.Tone = doc.Bad
		}
		table.Add(doc.Cells(string(figure), figure.Unit(), exact(all.least), exact(all.median), exact(all.most), exact(limit)),
			[]doc.Cell{margin, {Text: all.slowest.name(), Note: all.slowest.Serial}})
	}
	methods := doc.Table{Columns: []doc.Column{{Title: "Of"}, {Title: "Method", Kind: doc.Prose}}}
	for _, name := range slices.Sorted(maps.Keys(b.Methods)) {
		methods.Add(doc.Cells(name, b.Methods[name]))
	}
	libraries := distinct(each(b.nodes, func(unit schemas.Unit) string { return libraryFile(valueOf(unit.Burn.BLAS)) }))
	if text := joined("\n", first(libraries, maxShown)...); text != "" {
		methods.Add(doc.Cells("the BLAS library", text))
	}
	return slices.Concat(unlessEmpty(table), titled(len(b.Methods) > 0, "Methods", methods))
}

func (b burnView) gpuBlocks() []doc.Block {
	// A browser stays quick with this many rows.
	const maxGPUs = 1024
	if len(b.gpus) == 0 {
		return nil
	}
	identity := []doc.Column{{Title: "Result"}, {Title: "GPU", Kind: doc.Name}}
	speeds := doc.Table{Columns: slices.Clone(identity)}
	titles := []string{"copy", "triad", "to GPU", "to host", "to a peer", "bf16", "fp16", "fp32", "fp64", "burn-in"}
	for i, figure := range schemas.BurnFigures() {
		speeds.Columns = append(speeds.Columns, doc.Column{Title: titles[i], Over: figure.Unit(), Kind: doc.Number})
	}
	const hottest, power = "Hottest, °C", "Power, W"
	states := doc.Table{Columns: append(identity, []doc.Column{
		{Title: "Bus id"}, {Title: "Memory tested", Kind: doc.Number}, {Title: "Products", Kind: doc.Number},
		{Title: "GPU", Over: hottest, Kind: doc.Number}, {Title: "memory", Over: hottest, Kind: doc.Number},
		{Title: "mean", Over: power, Kind: doc.Number}, {Title: "limit", Over: power, Kind: doc.Number}, {Title: "Throttled", Kind: doc.Name},
	}...)}
	gpus := slices.SortedStableFunc(slices.Values(b.gpus), func(a, b burnedGPU) int { return failedFirst(a.status, b.status) })
	for _, gpu := range first(gpus, maxGPUs) {
		who := []doc.Cell{{Text: "no finding"}, {Text: gpu.name(), Note: gpu.Serial}}
		if gpu.status != "" {
			who[0] = statusCell(gpu.status)
		}
		speeds.Add(who, doc.Cells(each(schemas.BurnFigures(), func(f schemas.BurnFigure) string { return exact(gpu.Figures[f]) })...))
		states.Add(who, doc.Cells(gpu.BusID, when(gpu.TestedBytes > 0, roughSize(gpu.TestedBytes)), exact(gpu.Products),
			exact(gpu.MaxC), exact(gpu.MaxMemoryC), exact(gpu.PowerW), exact(gpu.PowerLimitW), gpu.throttling()))
	}
	cut := when(len(gpus) > maxGPUs, fmt.Sprintf("These are the first %d of %d; run.json has all.", maxGPUs, len(gpus)))
	return []doc.Block{doc.Paragraph(cut), speeds, states}
}

func (g burnedGPU) throttling() string {
	return strings.Join(each(slices.Sorted(maps.Keys(g.Throttled)), func(cause string) string {
		return spaced(cause) + " " + plainPercent(g.Throttled[cause])
	}), ", ")
}

func (b burnView) terminalBlocks() []doc.Block {
	table := terminalTable("FIGURE", "UNIT", "LEAST", "MEDIAN", "MOST", "LIMIT", "SLOWEST")
	for _, figure := range schemas.BurnFigures() {
		if all := b.spreadOf(figure); all.count > 0 {
			table.Add(doc.Cells(string(figure), figure.Unit(), exact(all.least), exact(all.median), exact(all.most),
				orDash(exact(b.config.Limits[figure])), all.slowest.name()))
		}
	}
	var lines doc.Lines
	if b.products() > 0 {
		hottest := slices.MaxFunc(b.gpus, func(a, b burnedGPU) int { return cmp.Compare(a.MaxC, b.MaxC) })
		weakest := slices.MinFunc(b.gpus, func(a, b burnedGPU) int { return cmp.Compare(a.PowerW, b.PowerW) })
		lines = append(lines, joined("; ",
			fmt.Sprintf("Burn-in: %s on every GPU, %s compared", doc.Elapsed(b.secondsBurnedIn()), words.Count(b.products(), "product")),
			when(hottest.MaxC > 0, fmt.Sprintf("at most %d °C", hottest.MaxC)),
			when(weakest.PowerW > 0, fmt.Sprintf("mean power at least %.0f of %d W", weakest.PowerW, weakest.PowerLimitW))))
	}
	return []doc.Block{table, lines}
}

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindFabric] = fabricSection }

// A fabricView is a stage's result, with the nodes that its lists go by.
type fabricView struct {
	schemas.FabricResult
	nodes  []string
	checks []schemas.Check
}

// fabricOf leaves out the lists that do not have an entry for each port, since a file may have been edited.
func fabricOf(s *stage) (view fabricView) {
	if len(s.Units) == 0 || s.Units[0].Fabric == nil {
		return view
	}
	unit := s.Units[0]
	view = fabricView{FabricResult: *unit.Fabric, nodes: unit.Nodes, checks: unit.Checks}
	ports := len(view.nodes) * len(view.Rails)
	if len(view.Ports) != ports {
		return fabricView{}
	}
	view.Tests = filter(view.Tests, func(t schemas.FabricFigures) bool {
		return len(t.Values) == ports && (!t.Test.Latency() || len(t.P99) == ports && len(t.Max) == ports)
	})
	view.Counters = filter(view.Counters, func(c schemas.FabricCounter) bool { return len(c.Grew) == ports })
	return view
}

func fabricSection(s *stage) section {
	view := fabricOf(s)
	entry, _ := s.Config.StageNamed(s.Name)
	fabric := basicSection(s)
	fabric.title = "Fabric report"
	fabric.command = "fabric"
	fabric.mayUseRDMA = true
	fabric.listsUnitChecks = true
	fabric.shortTally = view.tally()
	fabric.tally = "In the test of the RDMA links, " + fabric.shortTally + "."
	fabric.gaps = view.gaps(entry.Fabric)
	if len(view.Tests) > 0 {
		fabric.grounds = []doc.Fact{{
			Tone: doc.Good, Label: "Fabric", Text: "every RDMA port delivered correct data, and none missed a limit or was slower than its peers.",
		}}
	}
	fabric.chapters = func() []doc.Section {
		return []doc.Section{s.failureChapter(), s.chapter("fabric", "Fabric", view.blocks(entry.Fabric))}
	}
	fabric.terminal = func() []doc.Block {
		summary := terminalTable("TEST", "UNIT", "MEDIAN PORT", "WORST PORT", "P99", "MAX", "RESULT")
		view.summarize(&summary)
		blocks := []doc.Block{summary}
		for _, c := range view.checks {
			if c.Status == schemas.Failed {
				blocks = append(blocks, doc.Code{Caption: joined(" ", "Failed", string(c.Name), c.Subject), Text: c.Reason})
			}
		}
		return blocks
	}
	return fabric
}

func isMeasured(value float64) bool { return value > 0 }

func (v fabricView) tally() string {
	if len(v.Tests) == 0 {
		return "no port was tested"
	}
	reached := len(filter(v.Tests[0].Values, isMeasured))
	text := fmt.Sprintf("%d of %s on %s reached a peer", reached, words.Count(len(v.Ports), "port"), words.Count(len(v.Rails), "rail"))
	faulty := map[int]bool{}
	for _, t := range v.Tests {
		for _, index := range t.Failed {
			faulty[index] = true
		}
	}
	return joined(", ", text, when(len(faulty) > 0, fmt.Sprint(len(faulty), " with a fault")))
}

func (v fabricView) gaps(settings schemas.FabricConfig) (gaps []gap) {
	if len(v.Tests) == 0 {
		return nil
	}
	if !slices.Contains(settings.Memory, schemas.GPUMemory) {
		gaps = append(gaps, gap{what: "RDMA to and from GPU memory", why: "fabric.memory does not list gpu"})
	}
	if settings.Reach != schemas.ReachMesh && len(v.Rails) > 1 {
		gaps = append(gaps, gap{what: "Paths from one rail to another", why: "fabric.reach is not mesh"})
	}
	return gaps
}

// medianAndWorst is over the ports that were measured.
func medianAndWorst(test schemas.FabricTest, values []float64) (median, worst float64) {
	sorted := slices.Sorted(slices.Values(filter(values, isMeasured)))
	switch {
	case len(sorted) == 0:
		return 0, 0
	case test.Latency():
		worst = sorted[len(sorted)-1]
	default:
		worst = sorted[0]
	}
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2, worst
}

// summarize adds a row for each test that has figures. The percentile and the maximum are the worst port's.
func (v fabricView) summarize(table *doc.Table) {
	for _, t := range v.Tests {
		if t.Test == schemas.FabricReachable {
			continue
		}
		median, worst := medianAndWorst(t.Test, t.Values)
		_, p99 := medianAndWorst(t.Test, t.P99)
		_, longest := medianAndWorst(t.Test, t.Max)
		result := doc.Cell{}
		for _, c := range v.checks {
			if c.Subject == t.String() {
				result = statusCell(c.Status)
			}
		}
		table.Add(doc.Cells(t.String(), t.Test.Unit(), figure(median), figure(worst), figure(p99), figure(longest)), []doc.Cell{result})
	}
}

func (v fabricView) blocks(settings schemas.FabricConfig) []doc.Block {
	if len(v.Tests) == 0 {
		return nil
	}
	method := fmt.Sprintf("Each bandwidth measurement lasted %v, with messages of %v on %s. All rails ran at the same time. "+
		"A port's figure is its best result with any partner. One-way tests give the slower direction, and two-way tests the sum of both.",
		settings.Duration, settings.Size, words.Count(settings.QueuePairs, "queue pair"))
	summary := doc.Table{Columns: []doc.Column{
		{Title: "Test", Kind: doc.Name}, {Title: "Unit"}, {Title: "Median port", Kind: doc.Number}, {Title: "Worst port", Kind: doc.Number},
		{Title: "p99", Kind: doc.Number}, {Title: "Max", Kind: doc.Number}, {Title: "Result"},
	}}
	v.summarize(&summary)
	blocks := []doc.Block{doc.Paragraph(method), summary}
	blocks = append(blocks, titled(len(v.Doubts) > 0, "Undecided", doc.List(v.Doubts))...)

	// The first test with figures gets a map, and so does each that has a fault.
	shown := min(1, len(v.Tests)-1)
	for i, t := range v.Tests {
		if i == shown || len(t.Failed) > 0 {
			blocks = append(blocks, v.railMap(t))
		}
	}
	counters := v.counterTable()
	return append(blocks, titled(len(counters.Rows) > 0, "Error counters that grew", counters)...)
}

// railMap has a row for each node, and puts those with a fault first.
func (v fabricView) railMap(t schemas.FabricFigures) doc.HeatMap {
	heat := doc.HeatMap{Title: fmt.Sprintf("%v by node and rail, in %s", t, t.Test.Unit()), Against: "the median", Columns: v.Rails}
	if t.Test == schemas.FabricReachable {
		heat.Title = "Reachability by node and rail"
	}
	failed := map[int]bool{}
	for _, index := range t.Failed {
		failed[index] = true
	}
	median, _ := medianAndWorst(t.Test, t.Values)
	var sound []doc.HeatRow
	for node, name := range v.nodes {
		row := doc.HeatRow{Label: doc.Cell{Text: name}, Tiles: make([]*doc.Tile, len(v.Rails))}
		hasFault := false
		for rail := range v.Rails {
			index := node*len(v.Rails) + rail
			hasFault = hasFault || failed[index]
			if t.Values[index] > 0 || failed[index] {
				row.Tiles[rail] = portTile(t, index, median, name+" "+v.Ports[index])
				row.Tiles[rail].Failed = failed[index]
			}
		}
		if hasFault {
			heat.Rows = append(heat.Rows, row)
		} else {
			sound = append(sound, row)
		}
	}
	heat.Rows = append(heat.Rows, sound...)
	return heat
}

func portTile(t schemas.FabricFigures, index int, median float64, port string) *doc.Tile {
	value := t.Values[index]
	switch {
	case value <= 0:
		return &doc.Tile{Text: "none", Hover: port}
	case t.Test == schemas.FabricReachable:
		return &doc.Tile{Text: "yes", Hover: port, Fraction: 1}
	case t.Test.Latency():
		hover := fmt.Sprintf("%s\np99 %s, max %s", port, figure(t.P99[index]), figure(t.Max[index]))
		return &doc.Tile{Text: figure(value), Hover: hover, Fraction: median / value}
	default:
		return &doc.Tile{Text: figure(value), Hover: port, Fraction: value / median}
	}
}

// counterTable lists the ports whose counters grew most. run.json has all.
func (v fabricView) counterTable() doc.Table {
	const mostListed = 64
	totals := make([]float64, len(v.Ports))
	var ports []int
	for index := range v.Ports {
		for _, counter := range v.Counters {
			totals[index] += float64(counter.Grew[index])
		}
		if totals[index] > 0 {
			ports = append(ports, index)
		}
	}
	slices.SortStableFunc(ports, func(a, b int) int { return cmp.Compare(totals[b], totals[a]) })
	table := doc.Table{Columns: []doc.Column{{Title: "Node", Kind: doc.Name}, {Title: "Port", Kind: doc.Name}, {Title: "Growth", Kind: doc.Prose}}}
	for _, index := range first(ports, mostListed) {
		var growth []string
		for _, counter := range v.Counters {
			if counter.Grew[index] > 0 {
				growth = append(growth, fmt.Sprint(counter.Name, " ", counter.Grew[index]))
			}
		}
		table.Add(doc.Cells(v.nodes[index/len(v.Rails)], v.Ports[index], strings.Join(growth, ", ")))
	}
	return table
}

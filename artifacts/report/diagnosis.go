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

func diagnosisReasons(d *schemas.Diagnosis) (reasons []doc.Fact) {

	if d == nil {
		return nil
	}
	for _, s := range first(d.Suspects, maxReasons) {
		evidence := brief(strings.Join(first(s.Evidence, 1), ""), 2)
		reasons = append(reasons, doc.Fact{Tone: doc.Bad, Label: "Suspect " + words.Suspect(s), Link: diagnosisID, Text: evidence})
	}
	if more := len(d.Suspects) - maxReasons; more > 0 {
		reasons = append(reasons, doc.Fact{Tone: doc.Bad, Label: words.Count(more, "more suspect"), Link: diagnosisID, Text: "see the diagnosis."})
	}
	for _, text := range first(d.MissedLimits, maxReasons) {
		reasons = append(reasons, doc.Fact{Tone: doc.Bad, Label: "Missed limit", Link: diagnosisID, Text: text})
	}
	for _, text := range first(d.Doubts, maxReasons) {
		reasons = append(reasons, doc.Fact{Tone: doc.Open, Label: "Undecided", Link: diagnosisID, Text: text})
	}
	return reasons
}

func (s *stage) diagnosisChapter() doc.Section {
	return s.chapter(diagnosisID, "Diagnosis", s.run.diagnosisBlocks(s.Diagnosis))
}

func (v *view) diagnosisBlocks(d *schemas.Diagnosis) []doc.Block {
	if d == nil {
		return nil
	}
	blocks := []doc.Block{
		doc.Paragraph(fmt.Sprintf("The %s search%s found %s. Every figure is the bus bandwidth of an all_reduce of %v%s.",
			d.Mode, when(d.StartedBy != "", ", which a failed gate of "+d.StartedBy+" started,"), words.Diagnosis(d),
			d.Size, when(len(d.Env) > 0, "; pairs ran with "+d.Env.String()))),
		suspectTable(d.Suspects),
		doc.List(slices.Concat(d.MissedLimits, d.Doubts, d.Notes)),
	}
	if len(d.Exclude) > 0 {
		blocks = append(blocks, doc.Code{Caption: "To run without the suspects", Text: v.excludeFlags(d.Exclude)})
	}
	for _, s := range first(filter(d.Suspects, func(s schemas.Suspect) bool { return s.Failure != nil }), maxFailures) {
		blocks = append(blocks, titled(true, "How "+words.Suspect(s)+" broke", failureDetails(s.Failure, false)...)...)
	}
	racks := doc.Table{Columns: []doc.Column{
		{Title: "Rack", Kind: doc.Name}, {Title: "Within, GB/s", Kind: doc.Number}, {Title: "Across, GB/s", Kind: doc.Number},
	}}
	for _, rack := range d.Racks {
		racks.Add(doc.Cells(rack.Name, figure(rack.Within), figure(rack.Across)))
	}
	return slices.Concat(blocks, v.pairMap(d), railMap(d),
		titled(len(d.Fleet) > 0, "The fleet", fleetTable(d.Fleet)), titled(len(d.Racks) > 0, "Racks", racks))
}

func suspectTable(suspects []schemas.Suspect) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Suspect", Kind: doc.Name}, {Title: "GB/s", Kind: doc.Number}, {Title: "Fleet", Kind: doc.Number},
		{Title: "Evidence", Kind: doc.Prose},
	}}
	for _, s := range suspects {
		gpu := valueOf(s.GPU)
		parts := append([]string{joined(" ", gpu.Model, gpu.BusID, gpu.UUID)}, each(s.NICs, portName)...)
		table.Add([]doc.Cell{{Text: words.Suspect(s), Note: joined(", ", parts...)}},
			doc.Cells(figure(s.BusBW), figure(s.FleetBusBW), strings.Join(s.Evidence, "\n")))
	}
	return table
}

func fleetTable(fleet []schemas.FleetFigure) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Test"}, {Title: "Healthy, GB/s", Kind: doc.Number}, {Title: "Noise", Kind: doc.Number},
		{Title: "Slow below", Kind: doc.Number}, {Title: "Limit", Kind: doc.Number},
	}}
	for _, f := range fleet {
		table.Add(doc.Cells(testName(f), figure(f.BusBW), plainPercent(f.Noise), slowBelow(f), figure(f.Limit)))
	}
	return table
}

// fleetFigure is what healthy parts reach in a test like the given one; 0 if that is not known.
func fleetFigure(d *schemas.Diagnosis, like schemas.FleetFigure) (busBW float64) {
	for _, f := range d.Fleet {
		if f.Test == like.Test && valueOf(f.Rail) == valueOf(like.Rail) && (busBW == 0 || f.AcrossRacks == like.AcrossRacks) {
			busBW = f.BusBW
		}
	}
	return busBW
}

// A reading is one test's figure, which is 0 if the test broke, and the fleet's.
type reading struct{ busBW, fleet float64 }

func (r reading) fraction() float64 { return r.busBW / cmp.Or(r.fleet, r.busBW, 1) }

func (r reading) tile(what string) *doc.Tile {
	if r.busBW == 0 {
		return &doc.Tile{Failed: true, Hover: words.OneLine(what) + "\nthe test broke"}
	}
	ofFleet := when(r.fleet > 0, fmt.Sprintf(", %.0f%% of the fleet's", 100*r.fraction()))
	hover := fmt.Sprintf("%s\n%s GB/s%s", words.OneLine(what), words.Figure(r.busBW), ofFleet)
	return &doc.Tile{Text: short(r.busBW), Fraction: r.fraction(), Hover: hover}
}

// brokenNodes are the suspects that have no figure because they could not be tested.
func brokenNodes(d *schemas.Diagnosis) map[string]bool {
	broken := map[string]bool{}
	for _, s := range d.Suspects {
		if s.Kind == schemas.SuspectNode && s.BusBW == 0 && len(s.Nodes) == 1 {
			broken[s.Nodes[0]] = true
		}
	}
	return broken
}

func brokenTile(node string) *doc.Tile {
	return &doc.Tile{Failed: true, Hover: words.OneLine(node) + "\nthe node could not be tested"}
}

// pairMap has the nodes on both axes. Of many nodes a tile stands for several, and shows the slowest pair among them.
func (v *view) pairMap(d *schemas.Diagnosis) []doc.Block {
	const maxTiles = 64
	if !slices.ContainsFunc(d.Nodes, func(n schemas.NodeFigures) bool { return len(n.Peers) > 0 }) {
		return nil
	}
	perTile := (len(d.Nodes) + maxTiles - 1) / maxTiles
	heat := doc.HeatMap{Square: true, Against: "the fleet's figure", Title: "Pairs of nodes, in GB/s" +
		when(perTile > 1, fmt.Sprintf(": a row or column stands for %d nodes from the one named, and a tile for its slowest pair", perTile))}
	for block := range slices.Chunk(d.Nodes, perTile) {
		heat.Columns = append(heat.Columns, block[0].Name)
	}
	heat.Rows = each(heat.Columns, func(name string) doc.HeatRow {
		return doc.HeatRow{Label: doc.Cell{Text: name}, Tiles: make([]*doc.Tile, len(heat.Columns))}
	})
	racks := map[string]string{}
	for _, n := range v.Cluster.Nodes {
		racks[n.Name] = n.Rack
	}
	for i, n := range d.Nodes {
		for p, peer := range first(n.Peers, len(n.PeerBusBW)) {
			if peer < 0 || peer >= len(d.Nodes) {
				continue
			}
			row, column := i/perTile, peer/perTile
			like := schemas.FleetFigure{Test: schemas.TestPair, AcrossRacks: racks[n.Name] != racks[d.Nodes[peer].Name]}
			pair := reading{n.PeerBusBW[p], fleetFigure(d, like)}
			if old := heat.Rows[row].Tiles[column]; old == nil || pair.fraction() < old.Fraction {
				tile := pair.tile(n.Name + " and " + d.Nodes[peer].Name)
				heat.Rows[row].Tiles[column], heat.Rows[column].Tiles[row] = tile, tile
			}
		}
	}
	broken := brokenNodes(d)
	for i, n := range d.Nodes {
		if !broken[n.Name] {
			continue
		}
		own := i / perTile
		heat.Rows[own].Tiles[own] = brokenTile(n.Name)
		// Where a row stands for several nodes, the others' figures must stay.
		for other := 0; other < len(heat.Rows) && perTile == 1; other++ {
			tile := cmp.Or(heat.Rows[own].Tiles[other], brokenTile(n.Name))
			heat.Rows[own].Tiles[other], heat.Rows[other].Tiles[own] = tile, tile
		}
	}
	return []doc.Block{heat}
}

// railMap has each node alone and on each rail, the slowest nodes first.
func railMap(d *schemas.Diagnosis) []doc.Block {
	rails, alone := 0, false
	for _, n := range d.Nodes {
		rails, alone = max(rails, len(n.Rails)), alone || n.Alone > 0
	}
	if rails == 0 && !alone {
		return nil
	}
	heat := doc.HeatMap{
		Title:   "Each node alone and at its best on each rail, in GB/s, the slowest first",
		Against: "the fleet's figure", Columns: []string{"alone"},
	}
	broken := brokenNodes(d)
	for rail := range rails {
		heat.Columns = append(heat.Columns, fmt.Sprint("rail ", rail))
	}
	for _, n := range d.Nodes {
		row := doc.HeatRow{Label: doc.Cell{Text: n.Name}, Tiles: make([]*doc.Tile, 1+rails)}
		for i, value := range append([]float64{n.Alone}, n.Rails...) {
			like := schemas.FleetFigure{Test: schemas.TestNode}
			if i > 0 {
				like = schemas.FleetFigure{Test: schemas.TestRail, Rail: new(i - 1)}
			}
			if value > 0 {
				row.Tiles[i] = reading{value, fleetFigure(d, like)}.tile(n.Name + ", " + heat.Columns[i])
			}
		}
		if broken[n.Name] {
			row.Tiles = each(row.Tiles, func(t *doc.Tile) *doc.Tile { return cmp.Or(t, brokenTile(n.Name)) })
		}
		heat.Rows = append(heat.Rows, row)
	}
	least := func(row doc.HeatRow) float64 {
		return slices.Min(each(row.Tiles, func(t *doc.Tile) float64 { return cmp.Or(t, &doc.Tile{Fraction: 1}).Fraction }))
	}
	slices.SortStableFunc(heat.Rows, func(a, b doc.HeatRow) int { return cmp.Compare(least(a), least(b)) })
	return []doc.Block{heat}
}

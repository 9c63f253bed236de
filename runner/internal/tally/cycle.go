// Package tally turns the ranks' samples into rows, and a soak's rows into a
// summary of bounded size.
package tally

import (
	"cmp"
	"slices"

	"muster/runner/internal/bench"
	"muster/schemas"
)

// A Cycle gathers the samples of one cycle of a case.
type Cycle struct {
	// Rows has a row for each size and placement that all ranks have reported.
	Rows []schemas.Row
	// FirstWrong is the earliest sample with wrong data; of several ranks', the lowest.
	FirstWrong *bench.Sample

	resolved schemas.Resolved
	topology schemas.Topology
	number   int
	pending  map[key]*partial
}

type key struct {
	size    schemas.Size
	inPlace int
}

type partial struct {
	reported         []bool
	ranks            int
	total            float64
	fastest, slowest bench.Sample
	compared, wrong  int64
}

// NewCycle starts a cycle.
func NewCycle(resolved schemas.Resolved, topology schemas.Topology, number int) *Cycle {
	return &Cycle{resolved: resolved, topology: topology, number: number, pending: map[key]*partial{}}
}

func keyOf(s bench.Sample) key {
	if s.InPlace {
		return key{s.Size, 1}
	}
	return key{s.Size, 0}
}

// Add takes in a sample. One that no rank of this run should have sent is dropped.
func (c *Cycle) Add(s bench.Sample) {
	k := keyOf(s)
	p := c.pending[k]
	if p == nil {
		p = &partial{reported: make([]bool, c.topology.NumRanks), fastest: s, slowest: s}
		c.pending[k] = p
	}
	if s.Rank < 0 || s.Rank >= len(p.reported) || p.reported[s.Rank] {
		return
	}
	p.reported[s.Rank] = true
	p.ranks, p.total, p.compared, p.wrong = p.ranks+1, p.total+s.Microseconds, p.compared+s.Compared, p.wrong+s.Wrong
	if s.Microseconds < p.fastest.Microseconds {
		p.fastest = s
	}
	if s.Microseconds > p.slowest.Microseconds {
		p.slowest = s
	}
	if first := c.FirstWrong; s.Wrong > 0 && (first == nil || cmp.Or(cmp.Compare(s.Size, first.Size), k.inPlace-keyOf(*first).inPlace, s.Rank-first.Rank) < 0) {
		c.FirstWrong = &s
	}
	if p.ranks == c.topology.NumRanks {
		c.Rows = append(c.Rows, c.row(k, p))
		delete(c.pending, k)
	}
}

func (c *Cycle) row(k key, p *partial) schemas.Row {
	collective, ranks := c.resolved.Collective.Collective(), c.topology.NumRanks
	row := schemas.Row{
		NumCycle: c.number, Name: collective.RowName(), Type: c.resolved.DataType, RedOp: string(cmp.Or(c.resolved.Op, schemas.NoOp)),
		InPlace: k.inPlace, RequestedSize: k.size,
		Nodes: c.topology.RequiredNodes, Ranks: ranks, RanksPerNode: c.topology.RanksPerNode, GPUsPerRank: 1,
		Time: p.total / float64(ranks), TimeMin: p.fastest.Microseconds, TimeMax: p.slowest.Microseconds, SlowestRank: p.slowest.Rank,
	}
	row.Size, row.Count = collective.Extent(k.size, row.Type, ranks)
	if row.Time > 0 {
		row.AlgBW = float64(row.Size) / row.Time / 1e3
		row.BusBW = row.AlgBW * collective.BusFactor(ranks)
	}
	// Between them the ranks hold at least one whole message; less is no check.
	if p.wrong != 0 || p.compared >= int64(row.Size) && (k.inPlace == 0 || collective.CheckableInPlace()) {
		row.Wrong = new(p.wrong)
	}
	return row
}

// Raw lists samples as they are exported.
func Raw(samples []bench.Sample, cycle int, node func(rank int) string) []schemas.RankRow {
	rows := make([]schemas.RankRow, len(samples))
	for i, s := range samples {
		rows[i] = schemas.RankRow{NumCycle: cycle, RequestedSize: s.Size, InPlace: keyOf(s).inPlace, Node: node(s.Rank), Rank: s.Rank, Time: s.Microseconds}
		if s.Compared > 0 {
			rows[i].Wrong = new(s.Wrong)
		}
	}
	slices.SortFunc(rows, func(a, b schemas.RankRow) int {
		return cmp.Or(cmp.Compare(a.RequestedSize, b.RequestedSize), a.InPlace-b.InPlace, a.Rank-b.Rank)
	})
	return rows
}

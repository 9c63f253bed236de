// Package tally turns the ranks' samples into rows, and a soak's rows into a
// summary of bounded size.
package tally

import (
	"cmp"
	"slices"

	"muster/runner/internal/node/workload/bench"
	"muster/schemas"
)

// A Cycle gathers the samples of one cycle of a case.
type Cycle struct {
	// FirstWrong is the earliest sample with wrong data; of several ranks', the lowest.
	FirstWrong *bench.Sample

	resolved     schemas.Resolved
	ranksPerNode int
	number       int
	groups       [][]int
	// places holds each rank's group, and its place in that.
	places  [][2]int
	pending map[key]*partial
	rows    []schemas.Row
	// groupsDone counts, for each size and placement, the groups that have a row for it.
	groupsDone map[schemas.RowKey]int
	measured   int
}

// A key is a row's place in a cycle.
type key struct {
	schemas.RowKey
	group int
}

func keyOfRow(row schemas.Row) key { return key{row.Key(), *cmp.Or(row.Group, new(0))} }

func (k key) compare(other key) int { return cmp.Or(k.Compare(other.RowKey), k.group-other.group) }

type partial struct {
	reported         []bool
	ranks            int
	total, ofFirst   float64
	fastest, slowest bench.Sample
	compared, wrong  int64
	counts           schemas.CallCounts
	// laps has each call's time on its slowest rank.
	laps []float64
}

// NewCycle starts a cycle.
func NewCycle(resolved schemas.Resolved, topology schemas.Topology, number int) *Cycle {
	c := &Cycle{
		resolved: resolved, ranksPerNode: topology.RanksPerNode, number: number, pending: map[key]*partial{},
		groups: resolved.Split.Groups(topology.NumRanks, topology.RanksPerNode), places: make([][2]int, topology.NumRanks),
		groupsDone: map[schemas.RowKey]int{},
	}
	for group, ranks := range c.groups {
		for place, rank := range ranks {
			c.places[rank] = [2]int{group, place}
		}
	}
	return c
}

// Rows has a row for each size, placement and group that all its ranks have reported, in that order.
func (c *Cycle) Rows() []schemas.Row {
	slices.SortFunc(c.rows, func(a, b schemas.Row) int { return keyOfRow(a).compare(keyOfRow(b)) })
	return c.rows
}

// Groups counts the groups of the split.
func (c *Cycle) Groups() int { return len(c.groups) }

// Measured counts the sizes and placements that every group has a row for. Their rows come first in [Cycle.Rows].
// One group's samples may arrive several sizes ahead of another's.
func (c *Cycle) Measured() int { return c.measured }

func placement(s bench.Sample) int {
	if s.InPlace {
		return 1
	}
	return 0
}

// Add takes in a sample. One that no rank of this run should have sent is dropped.
func (c *Cycle) Add(s bench.Sample) {
	if s.Rank < 0 || s.Rank >= len(c.places) {
		return
	}
	group, place := c.places[s.Rank][0], c.places[s.Rank][1]
	k := key{schemas.RowKey{RequestedSize: s.Size, InPlace: placement(s)}, group}
	p := c.pending[k]
	if p == nil {
		p = &partial{reported: make([]bool, len(c.groups[group])), fastest: s, slowest: s, laps: make([]float64, len(s.Laps))}
		c.pending[k] = p
	}
	if p.reported[place] || len(s.Laps) != len(p.laps) {
		return
	}
	p.reported[place] = true
	p.add(s)
	if place == 0 {
		p.ofFirst = s.Microseconds
	}
	if first := c.FirstWrong; s.Wrong > 0 && (first == nil || cmp.Or(cmp.Compare(s.Size, first.Size), k.InPlace-placement(*first), s.Rank-first.Rank) < 0) {
		c.FirstWrong = new(s)
	}
	if p.ranks < len(p.reported) {
		return
	}
	c.rows = append(c.rows, c.row(k, p))
	delete(c.pending, k)
	c.groupsDone[k.RowKey]++
	if c.groupsDone[k.RowKey] == len(c.groups) {
		c.measured++
	}
}

func (p *partial) add(s bench.Sample) {
	p.ranks++
	p.total += s.Microseconds
	p.compared += s.Compared
	p.wrong += s.Wrong
	// All ranks plan the same calls, so each counts the same.
	p.counts = s.CallCounts
	if s.Microseconds < p.fastest.Microseconds {
		p.fastest = s
	}
	if s.Microseconds > p.slowest.Microseconds {
		p.slowest = s
	}
	for i, lap := range s.Laps {
		p.laps[i] = max(p.laps[i], lap)
	}
}

func (p *partial) time(average schemas.Average) float64 {
	switch average {
	case schemas.AverageRank0:
		return p.ofFirst
	case schemas.AverageMin:
		return p.fastest.Microseconds
	case schemas.AverageMax:
		return p.slowest.Microseconds
	default:
		return p.total / float64(p.ranks)
	}
}

func (c *Cycle) row(k key, p *partial) schemas.Row {
	collective, ranks := c.resolved.Collective.Collective(), p.ranks
	row := schemas.Row{
		NumCycle: c.number, Name: collective.RowName(), Type: c.resolved.DataType, RedOp: string(cmp.Or(c.resolved.Op, schemas.NoOp)),
		InPlace: k.InPlace, RequestedSize: k.RequestedSize, Ranks: ranks, GPUsPerRank: 1,
		Time: p.time(c.resolved.Average), TimeMin: p.fastest.Microseconds, TimeMax: p.slowest.Microseconds, SlowestRank: p.slowest.Rank,
		CallCounts: p.counts,
	}
	lastNode := -1
	for _, rank := range c.groups[k.group] {
		if node := rank / c.ranksPerNode; node != lastNode {
			row.Nodes, lastNode = row.Nodes+1, node
		}
	}
	row.RanksPerNode = (ranks + row.Nodes - 1) / row.Nodes
	if c.resolved.Split != "" {
		row.Group = new(k.group)
	}

	row.Size, row.Count = collective.Extent(k.RequestedSize, row.Type, ranks)
	if row.Time > 0 {
		row.AlgBW = float64(row.Size) / row.Time / 1e3
		row.BusBW = row.AlgBW * collective.BusFactor(ranks)
	}
	if calls := len(p.laps); calls > 0 {
		slices.Sort(p.laps)
		nearestRank := func(percent int) float64 { return p.laps[(calls*percent+99)/100-1] }
		row.IterP50, row.IterP99, row.IterMax = nearestRank(50), nearestRank(99), nearestRank(100)
	}
	// Between them the ranks hold at least one whole message; less is no check.
	if p.wrong != 0 || !c.resolved.SkipDataCheck && p.compared >= int64(row.Size) && (k.InPlace == 0 || collective.CheckableInPlace()) {
		row.Wrong = new(p.wrong)
	}
	return row
}

// Raw lists samples as they are exported.
func Raw(samples []bench.Sample, cycle int, node func(rank int) string) []schemas.RankRow {
	rows := make([]schemas.RankRow, len(samples))
	for i, s := range samples {
		rows[i] = schemas.RankRow{NumCycle: cycle, RequestedSize: s.Size, InPlace: placement(s), Node: node(s.Rank), Rank: s.Rank, Time: s.Microseconds}
		if s.Compared > 0 {
			rows[i].Wrong = new(s.Wrong)
		}
	}
	slices.SortFunc(rows, func(a, b schemas.RankRow) int {
		return cmp.Or(cmp.Compare(a.RequestedSize, b.RequestedSize), a.InPlace-b.InPlace, a.Rank-b.Rank)
	})
	return rows
}

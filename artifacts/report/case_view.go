package report

import (
	"cmp"
	"maps"
	"slices"

	"muster/schemas"
)

// A caseView is a case with its rows summed up.
type caseView struct {
	*schemas.Case
	// Status is the verdict's, which may be worse than the one on record.
	Status schemas.CaseStatus
	stage  *stage
	// anchor is the id of its sheet, or empty if it has none.
	anchor string
	sizes  []schemas.Size
	spans  map[rowKey]*span
	// bandwidth is that of the bus, unless one rank makes that 0 by definition.
	bandwidth metric
	wrong     *int64
}

type rowKey struct {
	size    schemas.Size
	inPlace int
}

// A span is the rows of one size and placement over all cycles and groups.
// Reports show the slowest, since that is the one that gates judge.
type span struct {
	slowest, fastest schemas.Row
	wrong            *int64
}

type gate struct {
	schemas.Check
	of *caseView
}

// A metric is a figure of a row, and the gate that bounds it.
type metric struct {
	name, unit string
	gate, dip  schemas.CheckName
	of         func(schemas.Row) float64
}

var (
	busBandwidth = metric{"Bus bandwidth", "GB/s", schemas.CheckBusBW, schemas.CheckBWDip, func(r schemas.Row) float64 { return r.BusBW }}
	algBandwidth = metric{"Algorithm bandwidth", "GB/s", "", "", func(r schemas.Row) float64 { return r.AlgBW }}
	latency      = metric{"Latency", "µs", schemas.CheckLatency, schemas.CheckLatencyDip, func(r schemas.Row) float64 { return r.Time }}
)

func newCaseView(record *schemas.Case) *caseView {
	c := &caseView{Case: record, spans: map[rowKey]*span{}, bandwidth: busBandwidth}
	sizes := map[schemas.Size]bool{}
	onBus := false
	for _, row := range c.Metrics.Rows {
		key := rowKey{row.RequestedSize, row.InPlace}
		s := cmp.Or(c.spans[key], &span{slowest: row, fastest: row})
		if row.Time > s.slowest.Time {
			s.slowest = row
		}
		if row.Time < s.fastest.Time {
			s.fastest = row
		}
		s.wrong = addWrong(s.wrong, row.Wrong)
		c.wrong = addWrong(c.wrong, row.Wrong)
		c.spans[key] = s
		sizes[key.size] = true
		onBus = onBus || row.BusBW != 0
	}
	c.sizes = slices.Sorted(maps.Keys(sizes))
	if c.measured() && !onBus {
		c.bandwidth = algBandwidth
	}
	// A soak keeps no row of its fastest cycles.
	for _, size := range valueOf(c.Metrics.Soak).Sizes {
		s := c.spans[rowKey{size.RequestedSize, size.InPlace}]
		if s != nil && size.TimeUS.Min > 0 && size.TimeUS.Min < s.fastest.Time {
			s.fastest.AlgBW = s.fastest.AlgBW * s.fastest.Time / size.TimeUS.Min
			s.fastest.BusBW = size.BusBW.Max
			s.fastest.Time = size.TimeUS.Min
		}
	}
	return c
}

// addWrong keeps nil, which is "not checked", apart from 0.
func addWrong(sum, more *int64) *int64 {
	if more == nil {
		return sum
	}
	return new(valueOf(sum) + *more)
}

func isGate(check schemas.Check) bool { return check.Name.Gate() }

// isThreshold tells the gates that the config gave a limit from the dips between them.
func isThreshold(check schemas.Check) bool {
	return isGate(check) && check.Name != schemas.CheckBWDip && check.Name != schemas.CheckLatencyDip
}

// worstFirst orders failed before whatever else is not passed.
func worstFirst[Status schemas.CaseStatus | schemas.CheckStatus](a, b Status) int {
	rank := map[Status]int{Status(schemas.Failed): -1, Status(schemas.Passed): 1}
	return cmp.Compare(rank[a], rank[b])
}

func (c *caseView) failed() bool   { return c.Status == schemas.CaseFailed }
func (c *caseView) skipped() bool  { return c.Status != schemas.CasePassed && !c.failed() }
func (c *caseView) measured() bool { return len(c.sizes) > 0 }

// title tells apart the two cases that `muster ab` has of each name.
func (c *caseView) title() string {
	if c.Side == "" {
		return c.Name
	}
	return string(c.Side) + ": " + c.Name
}

// slowestRows has one for each size and placement, in order.
func (c *caseView) slowestRows() (rows []schemas.Row) {
	for _, size := range c.sizes {
		for inPlace := range 2 {
			if s := c.spans[rowKey{size, inPlace}]; s != nil {
				rows = append(rows, s.slowest)
			}
		}
	}
	return rows
}

// slowestAt is the slower placement's row of a size.
func (c *caseView) slowestAt(size schemas.Size) (row schemas.Row, ok bool) {
	for inPlace := range 2 {
		if s := c.spans[rowKey{size, inPlace}]; s != nil && (!ok || s.slowest.Time > row.Time) {
			row, ok = s.slowest, true
		}
	}
	return row, ok
}

func (c *caseView) collective() schemas.Collective { return c.Resolved.Collective.Collective() }

func (c *caseView) checksButGates() []schemas.Check {
	return filter(c.Checks, func(check schemas.Check) bool { return !isGate(check) })
}

// nodeOf is empty where the run does not tell.
func (c *caseView) nodeOf(rank int) string {
	nodes := c.Nodes
	if len(nodes) == 0 {
		nodes = c.stage.run.Cluster.SelectedNodes
	}
	perNode := c.stage.Topology.RanksPerNode
	if perNode <= 0 || rank < 0 || rank/perNode >= len(nodes) {
		return ""
	}
	return nodes[rank/perNode]
}

package report

import (
	"cmp"
	"maps"
	"slices"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// A caseView is a case with its rows summed up.
type caseView struct {
	*schemas.Case
	// Status is the verdict's, which may be worse than the one on record.
	Status schemas.CaseStatus
	stage  *stage
	unit   schemas.Unit
	// quoted says that an earlier part of the report has the case's message in full.
	quoted bool
	// groupNodes has the nodes of each group of its split, once they have been asked for.
	groupNodes [][]string
	// anchor is the id of its sheet, or empty if it has none.
	anchor string
	sizes  []schemas.Size
	spans  map[rowKey]*span
	// bandwidth is the bus bandwidth, or the algorithm bandwidth on a single rank, where the former is always 0.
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

// A gate is a check with a limit. It is of no case if its unit has it.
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
	latency      = metric{"Latency", doc.Microseconds, schemas.CheckLatency, schemas.CheckLatencyDip, func(r schemas.Row) float64 { return r.Time }}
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
			s.fastest.Group = size.Group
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

// worstFirst puts failed first and passed last.
func worstFirst[Status schemas.CaseStatus | schemas.CheckStatus](a, b Status) int {
	rank := map[Status]int{Status(schemas.Failed): -1, Status(schemas.Passed): 1}
	return cmp.Compare(rank[a], rank[b])
}

func (c *caseView) failed() bool   { return c.Status == schemas.CaseFailed }
func (c *caseView) skipped() bool  { return c.Status != schemas.CasePassed && !c.failed() }
func (c *caseView) measured() bool { return len(c.sizes) > 0 }

// title tells apart the cases of one name that each unit has, and each side of `muster ab`.
func (c *caseView) title() string {
	title := c.sideAndName()
	if c.stage != nil && c.stage.hasUnits() {
		title += " on " + unitName(c.stage.Scope, c.unit)
	}
	return title
}

func (c *caseView) sideAndName() string { return joined(": ", string(c.Side), c.Name) }

// why says why the case did not pass. For missed gates it quotes their worst cycles, where release 0.2.0 recorded the first.
func (c *caseView) why() string {
	if c.FailedOnlyGates() {
		return verdict.Problems(c.Checks)
	}
	if c.Error == "" && c.Failure != nil {
		return c.Failure.String()
	}
	return cmp.Or(c.Error, verdict.Problems(c.Checks))
}

// unquoted is why, unless the report has said that already.
func (c *caseView) unquoted() string { return when(!c.quoted, c.why()) }

// nodesOfGroup is empty for a group that has ranks on every node, and where the run does not tell.
func (c *caseView) nodesOfGroup(group int) []string {
	if c.groupNodes == nil {
		c.groupNodes = c.Resolved.Split.GroupNodes(c.unit.Nodes, c.stage.Topology.RanksPerNode)
	}
	if group < 0 || group >= len(c.groupNodes) {
		return nil
	}
	return c.groupNodes[group]
}

// groupName is empty for nil.
func (c *caseView) groupName(group *int) string {
	if group == nil {
		return ""
	}
	return words.Group(c.Resolved.Split, *group, c.nodesOfGroup(*group))
}

// rowsOf picks one row for each size and placement, in order.
func (c *caseView) rowsOf(pick func(*span) schemas.Row) (rows []schemas.Row) {
	for _, size := range c.sizes {
		for inPlace := range 2 {
			if s := c.spans[rowKey{size, inPlace}]; s != nil {
				rows = append(rows, pick(s))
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
	nodes := c.unit.Nodes
	perNode := c.stage.Topology.RanksPerNode
	if perNode <= 0 || rank < 0 || rank/perNode >= len(nodes) {
		return ""
	}
	return nodes[rank/perNode]
}

package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"muster/schemas"
)

// The commands whose runs are reported in a way of their own.
const (
	commandPreflight = "preflight"
	commandDiagnose  = "diagnose"
	commandTransport = "transport"
	commandAB        = "ab"
)

// A view is a run, with what every format needs of it worked out once.
type view struct {
	*schemas.Run
	// counts come from the cases themselves, whatever the summary says.
	counts schemas.Summary
	cases  []*caseView
	// gates has the failed ones first, and then the narrowest margins.
	gates []gate
}

type caseView struct {
	*schemas.Case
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

func newView(run *schemas.Run) *view {
	v := &view{Run: run, counts: run.Recount()}
	for i := range run.Cases {
		c := newCaseView(&run.Cases[i])
		v.cases = append(v.cases, c)
		for _, check := range c.Checks {
			if isGate(check) {
				v.gates = append(v.gates, gate{check, c})
			}
		}
	}
	slices.SortStableFunc(v.gates, func(a, b gate) int {
		return cmp.Or(worstFirst(a.Status, b.Status), cmp.Compare(valueOf(a.Margin), valueOf(b.Margin)))
	})

	// A browser stays quick with curves over this many sizes in all. The cases that failed get theirs first.
	room := 50_000
	for i, c := range v.worstCasesFirst() {
		if len(c.sizes) <= room && (c.measured() || c.failed()) {
			c.anchor, room = fmt.Sprint("case-", i+1), room-len(c.sizes)
		}
	}
	return v
}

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
		s.wrong, c.wrong = addWrong(s.wrong, row.Wrong), addWrong(c.wrong, row.Wrong)
		c.spans[key], sizes[key.size], onBus = s, true, onBus || row.BusBW != 0
	}
	if c.sizes = slices.Sorted(maps.Keys(sizes)); len(sizes) > 0 && !onBus {
		c.bandwidth = algBandwidth
	}
	// A soak keeps no row of its fastest cycles.
	for _, size := range valueOf(c.Metrics.Soak).Sizes {
		if s := c.spans[rowKey{size.RequestedSize, size.InPlace}]; s != nil && size.TimeUS.Min > 0 && size.TimeUS.Min < s.fastest.Time {
			s.fastest.Time, s.fastest.BusBW, s.fastest.AlgBW = size.TimeUS.Min, size.BusBW.Max, s.fastest.AlgBW*s.fastest.Time/size.TimeUS.Min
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

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func isGate(check schemas.Check) bool { return check.InPlace != nil }

// isThreshold tells the gates that the config gave a limit from the dips between them.
func isThreshold(check schemas.Check) bool {
	return isGate(check) && (check.Name == schemas.CheckBusBW || check.Name == schemas.CheckLatency)
}

// worstFirst orders failed before whatever else is not passed.
func worstFirst[Status schemas.CaseStatus | schemas.CheckStatus](a, b Status) int {
	rank := map[Status]int{Status(schemas.Failed): -1, Status(schemas.Passed): 1}
	return cmp.Compare(rank[a], rank[b])
}

func (v *view) worstCasesFirst() []*caseView {
	return slices.SortedStableFunc(slices.Values(v.cases), func(a, b *caseView) int { return worstFirst(a.Status, b.Status) })
}

func (v *view) casesThat(are func(*caseView) bool) []*caseView {
	return slices.DeleteFunc(slices.Clone(v.cases), func(c *caseView) bool { return !are(c) })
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

// nodeOf is empty where the run does not tell.
func (v *view) nodeOf(rank int) string {
	if per := v.Topology.RanksPerNode; per > 0 && rank >= 0 && rank/per < len(v.Cluster.SelectedNodes) {
		return v.Cluster.SelectedNodes[rank/per]
	}
	return ""
}

// A bucket is things that have something in common.
type bucket[Key comparable, Item any] struct {
	key   Key
	items []Item
}

// groupBy keeps the order in which the keys first come.
func groupBy[Key comparable, Item any](items []Item, keyOf func(Item) Key) (buckets []bucket[Key, Item]) {
	index := map[Key]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := index[key]; !seen {
			index[key], buckets = len(buckets), append(buckets, bucket[Key, Item]{key: key})
		}
		buckets[index[key]].items = append(buckets[index[key]].items, item)
	}
	return buckets
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func first[List ~[]T, T any](items List, most int) List { return items[:min(len(items), most)] }

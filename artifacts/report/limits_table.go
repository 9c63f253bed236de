package report

import (
	"cmp"
	"fmt"
	"slices"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// A heldLimit is one limit of a stage, with every measurement that was held to it. The worst comes first.
type heldLimit struct {
	stage   *stage
	results []limitResult
}

// A limitResult is a check with a limit, and the unit that it was made on.
type limitResult struct {
	gate
	unit schemas.Unit
}

func hasLimit(check schemas.Check) bool { return isGate(check) || check.Limit != nil }

// findLimits gathers the checks of all the stage's units by their limit.
func (s *stage) findLimits() (limits []heldLimit) {
	if s.Status == schemas.StageSkipped {
		return nil
	}
	var results []limitResult
	for _, same := range s.sameCases() {
		results = append(results, caseResults(same.items)...)
	}
	for _, unit := range s.Units {
		for _, check := range filter(unit.Checks, hasLimit) {
			results = append(results, limitResult{gate{Check: check}, unit})
		}
	}
	what := func(r limitResult) [3]string { return [3]string{r.test(), r.quantity(), r.Unit} }
	for _, same := range groupBy(results, what) {
		// A limit that follows from other measurements, as that of a dip does, differs from unit to unit.
		const maxValues = 8
		byValue := groupBy(same.items, func(r limitResult) string { return fmt.Sprint(valueOf(r.Limit)) })
		if len(byValue) > maxValues || isGate(same.items[0].Check) && !isThreshold(same.items[0].Check) {
			byValue = []bucket[string, limitResult]{{items: same.items}}
		}
		for _, value := range byValue {
			slices.SortStableFunc(value.items, worstResultFirst)
			limits = append(limits, heldLimit{s, value.items})
		}
	}
	return limits
}

// caseResults has the results of one case on all units. A unit that never ran the case gets the others' limits, not checked.
func caseResults(copies []*caseView) (results []limitResult) {
	var limits []schemas.Check
	for _, c := range copies {
		own := filter(c.Checks, hasLimit)
		if len(limits) == 0 {
			limits = own
		}
		for _, check := range own {
			results = append(results, limitResult{gate{check, c}, c.unit})
		}
	}
	for _, c := range filter(copies, func(c *caseView) bool { return len(c.Checks) == 0 && c.Status != schemas.CasePassed }) {
		for _, like := range limits {
			check := schemas.Check{
				Name: like.Name, Status: schemas.NotChecked, RequestedSize: like.RequestedSize, InPlace: like.InPlace,
				Limit: like.Limit, Unit: like.Unit,
			}
			results = append(results, limitResult{gate{check, c}, c.unit})
		}
	}
	return results
}

func worstResultFirst(a, b limitResult) int {
	return cmp.Or(
		trueFirst(a.Measured != nil, b.Measured != nil), worstFirst(a.Status, b.Status), cmp.Compare(valueOf(a.Margin), valueOf(b.Margin)))
}

// test is the case's name, without its unit.
func (r limitResult) test() string {
	if r.of == nil {
		return ""
	}
	return r.of.sideAndName()
}

// quantity says what the limit is on, as in "bus bandwidth at 1 GiB in place".
func (r limitResult) quantity() string {
	return joined(" at ", checkWords(r.Name), joined(" ", r.size(), r.placement()))
}

// place says where the measurement was made.
func (l heldLimit) place(r limitResult) string {
	unit := unitName(l.stage.Scope, r.unit)
	if len(unit) > maxShortList && l.stage.Scope == schemas.ScopeCluster {
		unit = words.Count(len(r.unit.Nodes), "node") + " together"
	}
	return joined(", ", cmp.Or(r.group(), unit), r.Subject, r.cycle())
}

func (l heldLimit) worst() limitResult { return l.results[0] }

func (l heldLimit) countMet() int {
	return len(filter(l.results, func(r limitResult) bool { return r.Status == schemas.Passed }))
}

func (l heldLimit) met() bool { return l.countMet() == len(l.results) }

func (l heldLimit) statusCell() doc.Cell {
	switch worst := l.worst(); {
	case l.met():
		return doc.Cell{Text: "met", Tone: doc.Good, Note: when(worst.tolerated(), "within tolerance")}
	case worst.Status == schemas.Failed && worst.Measured != nil:
		return doc.Cell{Text: "missed", Tone: doc.Bad}
	default:
		return doc.Cell{Text: "not shown", Tone: doc.Open}
	}
}

// unmeasured names or counts the nodes that have no measurement for the limit.
func (l heldLimit) unmeasured() string {
	var nodes []string
	for _, r := range l.results {
		if r.Measured == nil {
			nodes = append(nodes, r.unit.Nodes...)
		}
	}
	if list := words.Nodes(nodes); len(list) <= maxShortList {
		return list
	}
	return words.Count(len(distinct(nodes)), "node")
}

func (v *view) limits() []heldLimit {
	return slices.Concat(each(v.stages, func(s *stage) []heldLimit { return s.limits })...)
}

// narrowestMargin is the stage's worst measurement against a limit of the config. It is nil if there is none.
func (s *stage) narrowestMargin() *limitResult {
	worst := filter(each(s.limits, heldLimit.worst), func(r limitResult) bool {
		return r.Margin != nil && (isThreshold(r.Check) || !isGate(r.Check))
	})
	if len(worst) == 0 {
		return nil
	}
	return new(slices.MinFunc(worst, worstResultFirst))
}

// limitBlocks has a row for each limit, however many units were held to it. Those that were not met come first.
func (v *view) limitBlocks() []doc.Block {
	limits := v.limits()
	if len(limits) == 0 {
		return nil
	}
	slices.SortStableFunc(limits, func(a, b heldLimit) int { return trueFirst(!a.met(), !b.met()) })
	table := doc.Table{Pinned: len(limits), Columns: []doc.Column{
		{Title: "Result"}, {Title: "Stage", Kind: doc.Name}, {Title: "Limit on", Kind: doc.Name}, {Title: "Limit", Kind: doc.Number},
		{Title: "Worst", Kind: doc.Number}, {Title: "Margin", Kind: doc.Number}, {Title: "Measured on", Kind: doc.Name},
		{Title: "Met", Kind: doc.Number},
	}}
	for _, l := range limits {
		worst := l.worst()
		tolerance := valueOf(worst.Tolerance)
		unmeasured := l.unmeasured()
		table.Add([]doc.Cell{
			l.statusCell(),
			{Text: when(v.staged(), l.stage.Name)},
			{Text: worst.quantity(), Note: worst.test()},
			{Text: typeset(worst.bound()), Note: when(tolerance > 0, plainPercent(tolerance)+" tolerance")},
			{Text: worst.measurement()},
			{Text: worst.margin(), Bar: worst.Margin},
			{Text: when(worst.Measured != nil, l.place(worst)), Note: when(unmeasured != "", "no figure for "+unmeasured)},
			{Text: fmt.Sprintf("%d of %d", l.countMet(), len(l.results))},
		})
	}
	const explanation = "Each row shows the worst measurement in the stage. The margin says how much better than the limit it was."
	return []doc.Block{doc.Paragraph(explanation), table}
}

// terminalLimits is the table of gates for a stage with several units.
func (s *stage) terminalLimits() doc.Table {
	table := terminalTable("CASE", "GATE", "LIMIT", "WORST", "ON", "MARGIN", "MET")
	for _, l := range s.limits {
		worst := l.worst()
		measured := when(worst.Measured != nil, words.Figure(valueOf(worst.Measured))+" "+worst.Unit)
		table.Add(doc.Cells(orDash(worst.test()), worst.quantity(), worst.bound(), orDash(measured),
			orDash(when(measured != "", l.place(worst))), orDash(worst.margin()), fmt.Sprintf("%d of %d", l.countMet(), len(l.results))))
	}
	return table
}

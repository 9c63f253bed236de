package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/config"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// cases makes a case of each sweep. What run.json has no name for is left out with
// a note, but never hides a failure: those are returned apart.
func (t *test) cases() (cases []schemas.Case, strayFailures []string, err error) {
	if t.stray {
		if len(t.problems) > 0 {
			strayFailures = []string{t.place() + ": apart from the tests that it shows, the job had one that failed or could not start:\n" + strings.Join(t.problems, "\n")}
		}
		return nil, strayFailures, nil
	}
	if t.printed {
		t.dropForeignRows()
	}
	hasWrong := func(s *sweep) bool { return slices.ContainsFunc(s.readings, isWrong) }
	if t.outOfBounds && !slices.ContainsFunc(t.sweeps, hasWrong) {
		t.failf(0, "the test says of its values that they FAILED")
	}
	collective := t.collective()
	if len(t.sweeps) == 0 && collective != "" {
		return []schemas.Case{t.newCase(t.resolved, nil)}, nil, nil
	}

	lost := false
	for _, s := range t.sweeps {
		resolved, unknown, err := t.resolve(s.setting)
		switch {
		case err != nil:
			return nil, nil, err
		case unknown != "":
			t.notef("muster has no %q, so its rows are left out", unknown)
			lost = lost || hasWrong(s)
		default:
			cases = append(cases, t.newCase(resolved, s.readings))
		}
	}
	if lost {
		strayFailures = append(strayFailures, t.place()+": rows that are left out have wrong data")
	}
	if len(cases) == 0 && len(t.problems) > 0 {
		strayFailures = append(strayFailures, t.place()+": a test that has no case failed: "+strings.Join(t.problems, "\n"))
	}
	return cases, strayFailures, nil
}

func isWrong(r reading) bool { return r.wrong != nil && *r.wrong > 0 }

// resolve adds a sweep's parameters to the test's, or returns the name that muster does not know.
func (t *test) resolve(s setting) (resolved schemas.Resolved, unknown string, err error) {
	resolved = t.resolved
	collective := t.collective()
	if collective == "" {
		return resolved, t.program, nil
	}
	if resolved.DataType = dataType(s.datatype); resolved.DataType == "" {
		return resolved, cmp.Or(s.datatype, "rows without a type"), nil
	}
	if collective.Reduces() {
		if s.op == "" || s.op == string(schemas.NoOp) {
			return resolved, "", fmt.Errorf("the rows have no reduction, so they are not of %s; check --collective", collective)
		}
		op, err := config.ParseScalar[schemas.Op](s.op)
		if resolved.Op = op; err != nil {
			unknown = s.op
		}
	}
	if collective.Rooted() && resolved.Root == nil {
		root, err := strconv.Atoi(s.root)
		if err != nil || root < 0 {
			return resolved, "", fmt.Errorf("the rows have no root, so they are not of %s; check --collective", collective)
		}
		resolved.Root = &root
	}
	return resolved, unknown, nil
}

var dataTypeNames = schemas.Float.Choices()

// dataType is "" for a name that muster does not know.
func dataType(name string) schemas.DataType {
	if slices.Contains(dataTypeNames, name) { // This is the way of nearly every row, and the quick one.
		return schemas.DataType(name)
	}
	ofNCCL1 := map[string]string{"char": string(schemas.Int8), "int": string(schemas.Int32)}
	datatype, _ := config.ParseScalar[schemas.DataType](cmp.Or(ofNCCL1[name], name))
	return datatype
}

func (t *test) newCase(resolved schemas.Resolved, readings []reading) schemas.Case {
	collective := t.collective()
	resolved.Collective = cmp.Or(resolved.Collective, schemas.CollectiveName(collective))
	source := t.source
	for _, node := range t.nodes {
		source.Nodes = append(source.Nodes, node.name)
	}
	c := schemas.Case{CaseID: t.caseID, Name: t.caseName, Source: &source, Observed: schemas.Observed{Library: t.library}}
	c.Metrics.Rows = []schemas.Row{}

	gap := "nothing was measured"
	if len(readings) > 0 {
		c.Metrics.Rows, gap = t.rows(&resolved, readings)
	}
	// The missing rows are an effect of the problems.
	results := outcome(schemas.CheckResults, cmp.Or(strings.Join(t.problems, "\n"), gap), "the test ended well, and no row is missing")
	c.Resolved = resolved
	c.Checks = []schemas.Check{results, verdict.Criteria{Case: resolved}.Data(c.Metrics.Rows), t.sanity(readings)}
	c.Validation = verdict.Validation(c.Checks)
	c.Error = verdict.Problems(c.Checks)
	// A test that was cut short has failed its check of the results, so nothing is left to wait for.
	c.Status = verdict.CaseStatus(schemas.Case{Checks: c.Checks, Progress: schemas.ProgressComplete})
	return c
}

func outcome(name schemas.CheckName, problem, evidence string) schemas.Check {
	if problem != "" {
		return schemas.Check{Name: name, Status: schemas.Failed, Reason: problem}
	}
	return schemas.Check{Name: name, Status: schemas.Passed, Reason: evidence}
}

// rows completes resolved from the readings, and says what is amiss with their sizes.
func (t *test) rows(resolved *schemas.Resolved, readings []reading) (rows []schemas.Row, gap string) {
	collective := t.collective()
	rounding := newRounding(collective, resolved.DataType, t.group.NumRanks, readings)
	sizes := t.requestedSizes(resolved, rounding, readings)
	rows = make([]schemas.Row, 0, len(readings))
	// A size's n'th row is of the n'th cycle; few formats number them.
	seen := [2][]int{make([]int, len(sizes)), make([]int, len(sizes))}
	previous := [2]int{-1, -1}
	for _, r := range readings {
		i := rounding.match(sizes, r.size, previous[r.inPlace])
		if i < 0 && r.size == 0 && !t.planned && !isWrong(r) {
			t.notef("rows of 0 bytes are left out, since nothing tells what size was asked for")
			continue
		} else if i < 0 {
			gap = cmp.Or(gap, fmt.Sprintf("a row of %d bytes is of none of the test's sizes", r.size))
			rows = append(rows, t.row(resolved, r, r.size, 0))
			continue
		}
		rows = append(rows, t.row(resolved, r, sizes[i], seen[r.inPlace][i]))
		seen[r.inPlace][i]++
		previous[r.inPlace], resolved.Cycles = i, max(resolved.Cycles, seen[r.inPlace][i])
	}
	for i, size := range sizes {
		for inPlace, wanted := range t.placements {
			if wanted && seen[inPlace][i] < max(1, resolved.Cycles) && gap == "" {
				gap = fmt.Sprintf("%v %s is missing from cycle %d", size, words.Placement(inPlace), seen[inPlace][i])
			}
		}
	}
	if !slices.ContainsFunc(rows, func(row schemas.Row) bool { return row.Size > 0 }) {
		gap = cmp.Or(gap, "every row is of 0 bytes, which shows nothing")
	}
	return rows, gap
}

func (t *test) row(resolved *schemas.Resolved, r reading, requested schemas.Size, cycle int) schemas.Row {
	collective := t.collective()
	row := schemas.Row{
		NumCycle: cycle, Name: collective.RowName(), Size: r.size, RequestedSize: requested, Count: r.count,
		Type: resolved.DataType, RedOp: string(cmp.Or(resolved.Op, schemas.NoOp)), InPlace: int(r.inPlace),
		Time: r.time, AlgBW: r.algBW, BusBW: r.busBW, Wrong: r.wrong,
		Ranks: t.group.NumRanks, Nodes: t.group.RequiredNodes, RanksPerNode: t.group.RanksPerNode, GPUsPerRank: 1,
	}
	if row.Count < 0 {
		row.Count = int64(r.size) / int64(resolved.DataType.Bytes())
		if collective.PerRank() {
			row.Count /= int64(max(1, row.Ranks))
		}
	}
	if resolved.Split != "" {
		row.Group = new(0)
	}
	// CVS writes 0 for N/A, even where there is no right result to compare with.
	checkable := r.inPlace == 0 || collective.CheckableInPlace()
	if !isWrong(r) && (!checkable || t.resolved.SkipDataCheck) {
		row.Wrong = nil
	}
	if row.Wrong == nil && checkable && !r.deviates {
		resolved.SkipDataCheck = true
	}
	return row
}

// sanity holds each row's bandwidth to its size and time, as far as their printed
// digits allow. That also shows up a wrong collective or count of ranks.
func (t *test) sanity(readings []reading) schemas.Check {
	if len(readings) == 0 {
		return schemas.Check{Name: schemas.CheckSanity, Status: schemas.NotChecked, Reason: "there are no rows"}
	}
	collective, ranks := t.collective(), t.group.NumRanks
	for _, r := range readings {
		algBW, busBW := figure{r.algBW, r.lastDigit.algBW}, figure{r.busBW, r.lastDigit.busBW}
		shortest, longest := figure{r.time, r.lastDigit.time}.bounds()
		gives := func(bandwidth figure, factor float64) bool {
			const share = 0.01
			bytes := float64(r.size) * factor / 1e3
			least, most := bandwidth.bounds()
			return most*longest >= bytes*(1-share) && least*shortest <= bytes*(1+share)
		}
		sound := true
		switch {
		case t.resolved.CPUTime || collective == schemas.AllToAllV: // their bandwidths come from other figures
		case ranks == 0:
			sound = gives(algBW, 1)
		default:
			// Early releases counted the bus factor into the algbw of all_gather and reduce_scatter.
			factor := collective.BusFactor(ranks)
			sound = gives(busBW, factor) && (gives(algBW, 1) || collective.PerRank() && gives(algBW, factor))
		}
		if !sound || r.time == 0 && r.size > 0 {
			return outcome(schemas.CheckSanity, fmt.Sprintf("the row of %d bytes %s makes no sense for %s on %s: %g µs, %g GB/s and %g GB/s on the bus",
				r.size, words.Placement(int(r.inPlace)), collective, words.Count(ranks, "rank"), r.time, r.algBW, r.busBW), "")
		}
	}
	if t.resolved.CPUTime || collective == schemas.AllToAllV || ranks == 0 {
		return schemas.Check{Name: schemas.CheckSanity, Status: schemas.NotChecked, Reason: "the file lacks what the bus bandwidth follows from"}
	}
	return outcome(schemas.CheckSanity, "", "times are positive, and bandwidths follow from them")
}

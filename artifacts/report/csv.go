package report

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// Scripts rely on these columns: add new ones only at the end.
var (
	runColumns  = []string{"run_id", "run_verdict", "run_notices"}
	caseColumns = []string{"case_id", "side", "case_status", "collective", "datatype", "op", "root", "variables"}
	rowColumns  = []string{
		"cycle", "group", "ranks", "requested_size", "size", "in_place", "time_us", "alg_bw_gb_s", "bus_bw_gb_s", "wrong",
		"time_min_us", "time_max_us", "slowest_rank", "slowest_node", "iter_p50_us", "iter_p99_us", "iter_max_us",
		"bus_bw_limit_gb_s", "latency_limit_us",
	}
	// Only an acceptance, or a run with a split, has these.
	unitColumns  = []string{"stage", "nodes", "unit_status", "attempt", "failed_attempts"}
	checkColumns = []string{"check", "subject", "check_status", "measured", "limit", "unit"}
)

// formulaStart also matches after a semicolon, where spreadsheets of many countries start a new cell.
var formulaStart = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@－＝＋＠])`)

// csvText keeps a text on one line, and keeps a spreadsheet from computing it.
func csvText(text string) string { return formulaStart.ReplaceAllString(words.OneLine(text), "$1'$2") }

func csvNumber(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }

// A csvLine has the fields of each group of columns. A group that is left out is written empty.
type csvLine struct {
	ofCase, ofRow, ofUnit, ofCheck []string
	why                            string
}

// writeCSV has a line for each measurement and each check of a unit, and one for each case, unit or run that has neither.
func (v *view) writeCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	header := slices.Concat(runColumns, caseColumns, rowColumns, []string{"error"})
	if v.acceptance || v.stages[0].split() != "" {
		header = slices.Concat(header, unitColumns, checkColumns)
	}
	_ = out.Write(header) // The writer keeps its first error.

	notices := strings.Join(each(v.notices(), func(f doc.Fact) string { return strings.ToLower(f.Label) }), ", ")
	run := []string{csvText(v.RunID), string(v.outcome()), csvText(notices)}
	orEmpty := func(fields, columns []string) []string {
		return append(fields, make([]string, len(columns)-len(fields))...)
	}
	count := 0
	write := func(l csvLine) {
		fields := slices.Concat(run, orEmpty(l.ofCase, caseColumns), orEmpty(l.ofRow, rowColumns), []string{csvText(l.why)},
			orEmpty(l.ofUnit, unitColumns), orEmpty(l.ofCheck, checkColumns))
		_ = out.Write(fields[:len(header)])
		count++
	}
	for _, s := range v.parts {
		for _, c := range s.cases {
			c.csvLines(write)
		}
		if v.acceptance {
			s.unitLines(write)
		}
	}
	if count == 0 {
		write(csvLine{why: strings.Join(each(v.problems(), factLine), "\n")})
	}
	out.Flush()
	return out.Error()
}

func (c *caseView) csvLines(write func(csvLine)) {
	r := c.Resolved
	own := []string{
		c.CaseID, string(c.Side), string(c.Status),
		string(r.Collective.Collective()), string(r.DataType), string(r.Op), optional(r.Root), r.Env.String(),
	}
	line := csvLine{ofCase: each(own, csvText), ofUnit: c.stage.unitFields(c.unit), why: brief(c.why(), 1)}
	if !c.measured() {
		write(line)
	}
	unitNodes := line.ofUnit[1]
	for _, row := range c.Metrics.Rows {
		line.ofRow = c.rowFields(row)
		if row.Group != nil {
			line.ofUnit[1] = cmp.Or(csvText(words.Nodes(c.nodesOfGroup(*row.Group))), unitNodes)
		}
		write(line)
	}
}

func (s *stage) unitLines(write func(csvLine)) {
	number := func(value *float64) string { return when(value != nil, csvNumber(valueOf(value))) }
	for _, unit := range s.Units {
		fields := s.unitFields(unit)
		if len(s.cases) == 0 && (len(unit.Checks) == 0 || unit.Error != "") {
			write(csvLine{ofUnit: fields, why: brief(cmp.Or(unit.Error, s.Error, s.SkipReason), 1)})
		}
		for _, check := range unit.Checks {
			own := each([]string{string(check.Name), check.Subject, string(check.Status)}, csvText)
			own = append(own, number(check.Measured), number(check.Limit), csvText(check.Unit))
			write(csvLine{ofUnit: fields, ofCheck: own, why: when(check.Status != schemas.Passed, brief(check.Reason, 1))})
		}
	}
}

// unitFields count, as failed attempts, the earlier ones in which any of the unit's nodes failed the stage.
func (s *stage) unitFields(unit schemas.Unit) []string {
	var failedIn []int
	for _, record := range s.recordsOf(unit.Nodes) {
		failedIn = append(append(failedIn, record.failedIn...), record.sharedIn...)
	}
	slices.Sort(failedIn)
	return []string{
		csvText(s.Name), csvText(words.Nodes(unit.Nodes)), csvText(string(unit.Status)),
		when(unit.Attempt > 0, fmt.Sprint(unit.Attempt)), fmt.Sprint(len(slices.Compact(failedIn))),
	}
}

func (c *caseView) rowFields(row schemas.Row) []string {
	known := func(value float64) string { return when(value != 0, csvNumber(value)) }
	limit := func(name schemas.CheckName) string {
		for _, g := range c.Checks {
			if g.Name == name && g.RequestedSize == row.RequestedSize && valueOf(g.InPlace) == row.InPlace {
				return known(valueOf(g.Limit))
			}
		}
		return ""
	}
	return []string{
		fmt.Sprint(row.NumCycle), optional(row.Group), fmt.Sprint(row.Ranks),
		fmt.Sprint(int64(row.RequestedSize)), fmt.Sprint(int64(row.Size)), fmt.Sprint(row.InPlace),
		csvNumber(row.Time), csvNumber(row.AlgBW), csvNumber(row.BusBW), optional(row.Wrong), known(row.TimeMin), known(row.TimeMax),
		when(row.TimeMax > 0, fmt.Sprint(row.SlowestRank)), when(row.TimeMax > 0, csvText(c.nodeOf(row.SlowestRank))),
		known(row.IterP50), known(row.IterP99), known(row.IterMax), limit(schemas.CheckBusBW), limit(schemas.CheckLatency),
	}
}

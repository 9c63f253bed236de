package report

import (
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
		"time_min_us", "time_max_us", "slowest_rank", "slowest_node", "iter_p50_us", "iter_p99_us", "iter_max_us", "bus_bw_limit_gb_s", "latency_limit_us",
	}
)

// formulaStart also matches after a semicolon, where spreadsheets of many countries start a new cell.
var formulaStart = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@－＝＋＠])`)

// csvText keeps a text on its line, and a spreadsheet from computing it.
func csvText(text string) string { return formulaStart.ReplaceAllString(words.OneLine(text), "$1'$2") }

func csvNumber(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }

// writeCSV has a line for each measurement, and one for each case, or for a run, that has none.
func (v *view) writeCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	line := func(parts ...[]string) { _ = out.Write(slices.Concat(parts...)) } // Error reports it
	// Case ids are unique only within a stage, so a run of several has one more column.
	lastFields := func(why, stage string) []string {
		if v.staged() {
			return []string{csvText(why), csvText(stage)}
		}
		return []string{csvText(why)}
	}
	line(runColumns, caseColumns, rowColumns, lastFields("error", "stage"))
	notices := strings.Join(each(v.notices(), func(f doc.Fact) string { return strings.ToLower(f.Label) }), ", ")
	run := []string{csvText(v.RunID), string(v.outcome()), csvText(notices)}
	noRow := make([]string, len(rowColumns))
	if len(v.cases) == 0 {
		reasons := each(v.problems(), factLine)
		line(run, make([]string, len(caseColumns)), noRow, lastFields(strings.Join(reasons, "\n"), ""))
	}
	for _, c := range v.cases {
		r := c.Resolved
		own := each([]string{c.CaseID, string(c.Side), string(c.Status), string(r.Collective.Collective()), string(r.DataType), string(r.Op), optional(r.Root), r.Env.String()}, csvText)
		why := lastFields(brief(c.Error, 1), c.Stage)
		if !c.measured() {
			line(run, own, noRow, why)
		}
		for _, row := range c.Metrics.Rows {
			line(run, own, c.rowFields(row), why)
		}
	}
	out.Flush()
	return out.Error()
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
		fmt.Sprint(row.NumCycle), optional(row.Group), fmt.Sprint(row.Ranks), fmt.Sprint(int64(row.RequestedSize)), fmt.Sprint(int64(row.Size)), fmt.Sprint(row.InPlace),
		csvNumber(row.Time), csvNumber(row.AlgBW), csvNumber(row.BusBW), optional(row.Wrong), known(row.TimeMin), known(row.TimeMax),
		when(row.TimeMax > 0, fmt.Sprint(row.SlowestRank)), when(row.TimeMax > 0, csvText(c.nodeOf(row.SlowestRank))),
		known(row.IterP50), known(row.IterP99), known(row.IterMax), limit(schemas.CheckBusBW), limit(schemas.CheckLatency),
	}
}

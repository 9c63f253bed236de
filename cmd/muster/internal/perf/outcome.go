package perf

import (
	"fmt"
	"os"
	"strings"

	"muster/runner/verdict"
	"muster/schemas"
)

// Caveats say where the run was not what the same command gives with rccl-tests and mpirun.
func (f *Flags) Caveats(run *schemas.Run) (caveats []string) {
	if f.op == all && f.collective.Reduces() {
		caveats = append(caveats, "Not run: mulsum, which muster does not have.")
	}
	if f.outOfPlaceAsked {
		caveats = append(caveats, "Both placements were measured. In recent releases of rccl-tests, -O 1 measures only out of place.")
	}
	if groups := groupCount(run.Config.Run); groups > 1 {
		caveats = append(caveats, fmt.Sprintf("Each line of the table sums up %d groups of ranks. run.json has the figures of each group.", groups))
	}
	onNodes := run.Environment.CapturedVars
	var local []string
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		ofLibrary := strings.HasPrefix(name, "NCCL_") || strings.HasPrefix(name, "RCCL_")
		_, sent := f.env[schemas.Variable(name)]
		if ofLibrary && !sent && onNodes != nil && onNodes[schemas.Variable(name)] != value {
			local = append(local, name)
		}
	}
	if len(local) > 0 {
		const format = "Set here, but not so on the nodes: %s. To pass a variable on to the ranks, give --env NAME."
		caveats = append(caveats, fmt.Sprintf(format, strings.Join(local, ", ")))
	}
	return caveats
}

// An outcome is a run's verdict in the terms of rccl-tests, whose footer can tell only of wrong data.
type outcome struct {
	// failures are all else that went wrong. If there is one, there is no footer.
	failures     []string
	wrongRows    int
	averageBusBW float64
}

func outcomeOf(run *schemas.Run) (o outcome) {
	concluded := verdict.Conclude(run)
	rows := 0
	totalBusBW := 0.0
	for i, c := range run.Cases {
		wrongRows := 0
		printed := printedRows(run.Config.Run, c.Metrics.Rows)
		for _, row := range printed {
			totalBusBW += row.BusBW
			if row.Wrong != nil && *row.Wrong != 0 {
				wrongRows++
			}
		}
		rows += len(printed)
		o.wrongRows += wrongRows
		wrongData := c.Failure != nil && c.Failure.Kind == schemas.FailureWrongData
		toldByFooter := wrongData && wrongRows > 0 && c.Validation.Parse == schemas.CasePassed
		if concluded.Cases[i] == schemas.CaseFailed && !toldByFooter {
			o.failures = append(o.failures, c.Name+": "+InTermsOfFlags(c.Error))
		}
	}
	o.averageBusBW = totalBusBW / float64(max(1, rows))
	switch {
	case run.Error != "":
		o.failures = append(o.failures, InTermsOfFlags(run.Error))
	case concluded.Status == schemas.RunInterrupted:
		o.failures = append(o.failures, "the run was interrupted")
	case concluded.Status != schemas.RunPassed && len(o.failures)+o.wrongRows == 0:
		o.failures = append(o.failures, "the run's verdict is "+string(concluded.Status)+"; see its run.json")
	}
	return o
}

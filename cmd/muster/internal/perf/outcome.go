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
	onNodes := run.Environment.CapturedVars
	var local []string
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		ofLibrary := strings.HasPrefix(name, "NCCL_") || strings.HasPrefix(name, "RCCL_")
		if ofLibrary && onNodes != nil && onNodes[schemas.Variable(name)] != value {
			local = append(local, name)
		}
	}
	if len(local) > 0 {
		const format = "Set here, but not so on the nodes: %s. The env script sets the ranks' variables."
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
		for _, row := range c.Metrics.Rows {
			totalBusBW += row.BusBW
			if row.Wrong != nil && *row.Wrong != 0 {
				wrongRows++
			}
		}
		rows += len(c.Metrics.Rows)
		o.wrongRows += wrongRows
		wrongData := c.Failure != nil && c.Failure.Kind == schemas.FailureWrongData
		toldByFooter := wrongData && wrongRows > 0 && c.Validation.Parse == schemas.CasePassed
		if concluded.Cases[i] == schemas.CaseFailed && !toldByFooter {
			o.failures = append(o.failures, c.Name+": "+c.Error)
		}
	}
	o.averageBusBW = totalBusBW / float64(max(1, rows))
	switch {
	case run.Error != "":
		o.failures = append(o.failures, run.Error)
	case concluded.Status == schemas.RunInterrupted:
		o.failures = append(o.failures, "the run was interrupted")
	case concluded.Status != schemas.RunPassed && len(o.failures)+o.wrongRows == 0:
		o.failures = append(o.failures, "the run's verdict is "+string(concluded.Status)+"; see its run.json")
	}
	return o
}
